//! The index of a video: which sample each row is, and the keyframe from which it is decoded.

use std::ops::Range;

use batchwell_column::{Result, bail, ensure, error};
use batchwell_order::Locator;
use batchwell_store::ReadAt;

use super::{
    boxes::{Fields, TopBox, damaged},
    description::Description,
    samples::{MOST_FRAMES, Sample, Samples},
};

pub(super) struct Track {
    pub(super) description: Description,
    pub(super) samples: Vec<Sample>,
    /// The sample of each row.
    pub(super) shown: Vec<u32>,
    /// The seconds at which each row is shown.
    pub(super) times: Vec<f64>,
    /// The runs of rows that are decoded from one keyframe.
    pub(super) groups: Locator,
    /// The sample of that keyframe, for each group.
    pub(super) keys: Vec<u32>,
}

/// The number that follows two times in a header: a timescale, or the id of a track.
fn after_times(mut header: Fields<'_>) -> Result<u64> {
    let (time_bytes, _) = header.time_bytes_and_flags()?;
    header.take(2 * time_bytes).and_then(|_| header.number(4))
}

/// The ranges of a track's time that are shown, each with the time in the movie at which it starts.
/// `ticks` has those of a second in the track and in the movie.
fn edits(
    track: Fields<'_>,
    ticks: [u64; 2],
    is_fragmented: bool,
) -> Result<Vec<(Range<i64>, i64)>> {
    let (mut all, mut clock) = (Vec::new(), 0i64);
    if let Some(list) = track.find(&[b"edts", b"elst"])? {
        let (len, _) = { list }.time_bytes_and_flags()?;
        for mut entry in list.table(2 * len + 4)? {
            let (duration, start, rate) =
                (entry.number(len)?, entry.signed(len)?, entry.number(4)?);
            let duration = (u128::from(duration) * u128::from(ticks[0]) + u128::from(ticks[1] / 2))
                / u128::from(ticks[1]);
            let duration = duration.try_into().unwrap_or(i64::MAX);
            if start >= 0 {
                ensure!(
                    rate == 1 << 16,
                    Format,
                    reason = Unsupported,
                    "its edit list changes the speed; encode it again"
                );
                // The writer of a fragmented file may not have known its length yet.
                let end = if duration == 0 && is_fragmented {
                    i64::MAX
                } else {
                    start.saturating_add(duration)
                };
                all.push((start..end, clock));
            }
            clock = clock.saturating_add(duration);
        }
    }
    Ok(all)
}

/// The sample of each row, and the tick at which it is shown.
fn shown(samples: &[Sample], edits: &[(Range<i64>, i64)]) -> Result<Vec<(u32, i64)>> {
    let mut by_time: Vec<(u32, i64)> =
        (0..).zip(samples.iter().map(|sample| sample.time)).collect();
    by_time.sort_by_key(|&(_, time)| time);
    if edits.is_empty() {
        return Ok(by_time);
    }
    let mut rows = Vec::new();
    for (times, start) in edits {
        let [first, end] =
            [times.start, times.end].map(|edge| by_time.partition_point(|&(_, time)| time < edge));
        ensure!(
            (rows.len() + end - first) as u64 <= MOST_FRAMES,
            Format,
            "{}",
            damaged("its edit list is endless")
        );
        rows.extend(
            by_time[first..end]
                .iter()
                .map(|&(sample, time)| (sample, start.saturating_add(time - times.start))),
        );
    }
    Ok(rows)
}

fn is_video(track: &Fields<'_>) -> bool {
    let handler = track.find(&[b"mdia", b"hdlr"]).ok().flatten();
    track.name == *b"trak" && handler.is_some_and(|own| own.rest.get(8..12) == Some(b"vide"))
}

impl Track {
    /// Reads the index of the first video track.
    pub(super) fn read(file: &dyn ReadAt) -> Result<Self> {
        let boxes = TopBox::all(file)?;
        let Some(movie) = boxes.iter().find(|own| own.name == *b"moov") else {
            bail!(
                Format,
                "no frame can be read, since it has no index (the box moov); it is cut short, was never finished, or is no MP4 or MOV file"
            );
        };
        let movie = Fields { name: movie.name, rest: &movie.read(file)? };
        let track = movie
            .children()?
            .into_iter()
            .find(is_video)
            .ok_or_else(|| error!(Format, "it has no video track"))?;
        let tables = track.needed(&[b"mdia", b"minf", b"stbl"])?;
        let (description, mut samples) =
            (Description::of(track, tables)?, Samples::of_tables(tables, file.size())?);
        let (id, fragments) = (
            after_times(track.needed(&[b"tkhd"])?)?,
            boxes.iter().filter(|own| own.name == *b"moof"),
        );
        for fragment in fragments.clone() {
            let contents = Fields { name: fragment.name, rest: &fragment.read(file)? };
            samples.add_fragment((contents, fragment.start), movie, id, file.size())?;
        }
        let ticks = [
            after_times(track.needed(&[b"mdia", b"mdhd"])?)?,
            after_times(movie.needed(&[b"mvhd"])?)?,
        ];
        ensure!(!ticks.contains(&0), Format, "{}", damaged("a second has no ticks"));
        let rows = shown(&samples.all, &edits(track, ticks, fragments.count() > 0)?)?;
        let own = Self::new(description, samples.all, &rows, ticks[0]);
        own.check_length(file.size()).map(|()| own)
    }

    fn new(
        description: Description,
        samples: Vec<Sample>,
        rows: &[(u32, i64)],
        ticks: u64,
    ) -> Self {
        let all_keys: Vec<u32> =
            (0..).zip(&samples).filter(|(_, own)| own.is_key).map(|(nth, _)| nth).collect();
        // In an open group, a frame that is shown before its keyframe needs the group before.
        let key_of = |sample: u32| {
            let earlier = all_keys[..all_keys.partition_point(|&key| key <= sample)].iter().rev();
            earlier
                .take(2)
                .copied()
                .find(|&key| samples[key as usize].time <= samples[sample as usize].time)
                .unwrap_or(0)
        };
        let keys: Vec<u32> = rows.iter().map(|&(sample, _)| key_of(sample)).collect();
        let groups = || keys.chunk_by(|a, b| a == b);
        Self {
            description,
            shown: rows.iter().map(|&(sample, _)| sample).collect(),
            times: rows.iter().map(|&(_, time)| time as f64 / ticks as f64).collect(),
            groups: Locator::new(groups().map(|rows| rows.len() as u64)),
            keys: groups().map(|rows| rows[0]).collect(),
            samples,
        }
    }

    fn check_length(&self, file_bytes: u64) -> Result<()> {
        let Some(cut) = self
            .samples
            .iter()
            .position(|own| own.offset.saturating_add(own.size.into()) > file_bytes)
        else {
            return Ok(());
        };
        let frame = self
            .shown
            .iter()
            .position(|&sample| sample as usize >= cut)
            .unwrap_or(self.shown.len());
        bail!(
            Format,
            "it is cut short at {file_bytes} bytes, so that frame {frame} of {} and later ones are lost",
            self.rows()
        )
    }

    pub(super) fn rows(&self) -> u64 {
        self.shown.len() as u64
    }

    pub(super) fn mean_group_rows(&self) -> u64 {
        let count = self.keys.len() as u64;
        // The last group is often short.
        if count > 1 {
            self.groups.range(count as usize - 1).start.div_ceil(count - 1)
        } else {
            self.rows().max(1)
        }
    }

    /// The height and width of a frame, as it is stored or once it is turned upright.
    pub(super) fn size(&self, is_upright: bool) -> [usize; 2] {
        let Description { size, orientation, .. } = self.description;
        if is_upright && orientation >= 5 {
            [size.width, size.height]
        } else {
            [size.height, size.width]
        }
    }

    /// The keyframe before `key`, if there is one.
    pub(super) fn key_before(&self, key: u32) -> Option<u32> {
        self.samples[..key as usize].iter().rposition(|own| own.is_key).map(|own| own as u32)
    }

    /// The bytes of the file that hold these samples.
    pub(super) fn bytes_of(&self, samples: Range<u32>) -> Range<u64> {
        let samples = self.samples[samples.start as usize..samples.end as usize].iter();
        let end = samples.clone().map(|own| own.offset + u64::from(own.size)).max();
        samples.map(|own| own.offset).min().unwrap_or(0)..end.unwrap_or(0)
    }
}
