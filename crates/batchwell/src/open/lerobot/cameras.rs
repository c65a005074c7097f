//! Finds the frame that each row of a LeRobot dataset has in the videos of one camera.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use batchwell_column::{Result, Strings, ensure, error, media::Cell};
use batchwell_engine::{ColumnOf, EndToEnd, InMemory, Reader, Selection, Subset};

use super::metadata::numbers;
use crate::{Dataset, Open};

/// A frame this many seconds from a timestamp is the one that it means, as in LeRobot.
const TOLERANCE: f64 = 1e-4;

/// The position of the one among rising `times` that is nearest to `wanted`.
fn nearest(times: &[f64], wanted: f64) -> Option<usize> {
    let after = times.partition_point(|&time| time < wanted);
    let around = after.saturating_sub(1)..times.len().min(after + 1);
    around.min_by(|&a, &b| (times[a] - wanted).abs().total_cmp(&(times[b] - wanted).abs()))
}

/// The videos, and a column with the frame of each of `rows`, which are an episode and a timestamp.
/// `open` takes the columns `frame` and `time`.
pub(super) fn column(
    open: &Open,
    episodes: &BTreeMap<u64, (PathBuf, f64)>,
    rows: impl Iterator<Item = (f64, f64)>,
) -> Result<(Dataset, ColumnOf)> {
    let (mut paths, mut numbered) = (Vec::new(), BTreeMap::new());
    for (path, _) in episodes.values() {
        numbered.entry(path).or_insert_with(|| (paths.len(), paths.push(path.clone())).0);
    }
    let videos = open.join(&paths, None)?;
    let (times, files) = (numbers(&videos, "time")?, videos.groups("@file")?.runs);
    ensure!(
        files.len() == paths.len(),
        Format,
        file = paths[0].display(),
        "this or another video of its camera has no frames"
    );
    let mut absent = Vec::new();
    let frame = |(episode, timestamp): (f64, f64)| {
        let (path, start) = episodes.get(&(episode as u64)).ok_or_else(|| {
            error!(Format, "the episode {episode} is not in the dataset's list of episodes")
        })?;
        let (frames, wanted) = (&files[numbered[path]].0, start + timestamp);
        let times = &times[frames.start as usize..frames.end as usize];
        let nth = nearest(times, wanted).unwrap_or(0);
        // Timestamps are float32, which is too coarse for the tolerance in a long episode.
        let tolerance = TOLERANCE.max(timestamp * f64::from(f32::EPSILON));
        if wanted.is_finite() && (times[nth] - wanted).abs() <= tolerance {
            return Ok(frames.start + nth as u64);
        }
        let failure = error!(
            Format,
            "it has no frame within {TOLERANCE} s of {wanted:.5} s, which episode {episode} asks for; the nearest is frame {nth}, at {:.5} s",
            times[nth]
        );
        absent.push(Cell::unreadable(&path.to_string_lossy(), &failure));
        Ok(videos.len() + absent.len() as u64 - 1)
    };
    let selection = Selection::of_rows(rows.map(frame).collect::<Result<Vec<_>>>()?);
    let mut frames = videos.encoded_reader("frame")?;
    if !absent.is_empty() {
        let (field, cells) =
            (frames.fields()[0].clone(), Strings::from_bytes(absent.iter().map(Vec::as_slice)));
        let absent = InMemory::column(field.clone(), cells.into()).alone()?;
        frames = Arc::new(EndToEnd::new(vec![field], vec![frames, absent])?) as Reader;
    }
    let is_all = selection.runs().eq(std::iter::once(0..frames.rows()));
    Ok((videos, ColumnOf::new(Subset::of(frames, &(!is_all).then(|| selection.into())), 0)))
}
