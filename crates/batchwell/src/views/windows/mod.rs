//! Rows that are each several neighbouring rows of another dataset.

mod durations;
mod offsets;
mod reader;

use std::{ops::Range, sync::Arc};

use batchwell_column::{Result, ensure, error};
use batchwell_engine::{ColumnOf, Fingerprint, Reader};
use batchwell_order::Locator;
use offsets::Offsets;

use crate::Dataset;
use crate::dataset::{Cover, Derived, Leak};

/// No window is this long.
const MOST_REACH: u64 = 1 << 26;

/// How windows are cut. Each is anchored at a row, and takes the rows at some offsets from it.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Windows {
    length: Option<u64>,
    /// Each output's name, column and offsets.
    outputs: Vec<(String, String, Vec<i64>)>,
    stride: u64,
    pad: bool,
    within: Option<String>,
    /// Whether the offsets are nanoseconds.
    #[serde(default)]
    in_time: bool,
}

impl Windows {
    /// Every column, at the offsets from 0 up to `length`.
    pub fn of_length(length: u64) -> Self {
        Self { length: Some(length), ..Self::of_outputs([]) }
    }

    /// Outputs that are each given as a name, a column and offsets.
    pub fn of_outputs(outputs: impl IntoIterator<Item = (String, String, Vec<i64>)>) -> Self {
        Self {
            length: None,
            outputs: outputs.into_iter().collect(),
            stride: 1,
            pad: false,
            within: None,
            in_time: false,
        }
    }

    /// Like [`Windows::of_outputs`], with offsets in nanoseconds. A window is left out where one of
    /// its times is absent.
    pub fn of_durations(outputs: impl IntoIterator<Item = (String, String, Vec<i64>)>) -> Self {
        Self { in_time: true, ..Self::of_outputs(outputs) }
    }

    /// The rows from one anchor to the next; 1 by default.
    pub fn stride(self, stride: u64) -> Self {
        Self { stride, ..self }
    }

    /// Keeps windows that reach past a sequence's ends. They repeat its edge, marked as missing.
    pub fn pad(self, pad: bool) -> Self {
        Self { pad, ..self }
    }

    /// Keeps each window within one run of a value of this column.
    pub fn within(self, column: impl Into<String>) -> Self {
        Self { within: Some(column.into()), ..self }
    }
}

/// Where the windows are anchored.
struct Anchors {
    /// The runs of rows that no window leaves.
    sequences: Vec<Range<u64>>,
    /// The windows of each.
    windows: Locator,
    /// The rows of a sequence before its first anchor.
    lead: u64,
    stride: u64,
    /// The least and the greatest offset.
    reach: (i64, i64),
}

impl Anchors {
    /// The anchor of a window, and its sequence.
    #[inline]
    fn locate(&self, window: u64) -> (u64, &Range<u64>) {
        let (sequence, nth) = self.windows.locate(window);
        (self.sequences[sequence].start + self.lead + nth * self.stride, &self.sequences[sequence])
    }
}

/// The row at `offset` from `anchor`, or the nearest in `sequence`.
#[inline]
fn nearest(anchor: u64, offset: i64, sequence: &Range<u64>) -> u64 {
    anchor.saturating_add_signed(offset).clamp(sequence.start, sequence.end - 1)
}

impl Cover for Anchors {
    fn rows(&self) -> u64 {
        self.windows.total()
    }

    fn anchor(&self, window: u64) -> u64 {
        self.locate(window).0
    }

    fn span(&self, window: u64) -> Range<u64> {
        let (anchor, sequence) = self.locate(window);
        nearest(anchor, self.reach.0, sequence)..nearest(anchor, self.reach.1, sequence) + 1
    }

    fn leak(&self) -> Option<Leak> {
        (self.reach.1.abs_diff(self.reach.0) >= self.stride).then_some(|| error!(Value, suggest = ["by", "shuffle"],
            "these windows overlap, so a shuffled split would put the same rows in several parts; \
             pass by=\"@episode\" or another column, or split before windows() with shuffle=False"
        ))
    }

    fn describe(&self, to: &mut Fingerprint) {
        to.numbers(&[self.lead, self.stride]);
        to.stream(self.sequences.iter().flat_map(|rows| [rows.start, rows.end]));
    }
}

impl Dataset {
    /// The positions at which a sequence begins: an episode, or the rows after some that were removed.
    pub(crate) fn cuts(&self) -> Vec<u64> {
        let cuts = &self.table().cuts;
        let Some(selection) = self.selection() else { return cuts.to_vec() };
        let (mut position, mut found) = (0, Vec::new());
        for rows in selection.runs() {
            let inside = cuts[cuts.partition_point(|&cut| cut <= rows.start)..]
                .iter()
                .take_while(|&&cut| cut < rows.end);
            found.push(position);
            found.extend(inside.map(|cut| position + cut - rows.start));
            position += rows.end - rows.start;
        }
        found
    }

    /// Whether the files seem to be episodes, and one of them starts at none of `cuts`.
    fn episodes_cross(&self, cuts: &[u64]) -> Result<bool> {
        let Ok(episode) = self.table().column("@episode") else { return Ok(false) };
        let is_served =
            self.table().columns.iter().any(|column| Arc::ptr_eq(&column.reader, &episode.reader));
        let is_named =
            |file: &str| file.rsplit('/').next().is_some_and(|name| name.contains("episode"));
        if self.files().len() < 2 || !(is_served || self.files().all(is_named)) {
            return Ok(false);
        }
        let episodes = self.classes("@episode")?;
        Ok(episodes.runs.iter().any(|(rows, _)| cuts.binary_search(&rows.start).is_err()))
    }

    /// The windows that cross none of `cuts`.
    fn windows_between(&self, cuts: &[u64], how: &Windows) -> Result<(Self, Arc<Anchors>)> {
        ensure!(how.stride > 0, Value, "stride must be at least 1");
        let listed = |(name, column, offsets): &(String, String, Vec<i64>)| {
            (name.clone(), column.clone(), Offsets::listed(offsets))
        };
        let mut outputs: Vec<_> = how.outputs.iter().map(listed).collect();
        if let Some(length) = how.length {
            ensure!(
                (1..=MOST_REACH).contains(&length),
                Value,
                "the length of a window must be from 1 to {MOST_REACH}"
            );
            outputs.extend(
                self.fields()
                    .iter()
                    .map(|field| (field.name.clone(), field.name.clone(), Offsets::up_to(length))),
            );
        }
        ensure!(!outputs.is_empty(), Value, "windows need at least one output");
        for (name, _, offsets) in &how.outputs {
            let is_sound = !offsets.is_empty()
                && offsets.iter().all(|offset| offset.unsigned_abs() <= MOST_REACH);
            ensure!(
                is_sound,
                Value,
                "{name:?} needs one or more offsets, within {MOST_REACH} of zero"
            );
        }
        let offsets = outputs.iter().flat_map(|(.., offsets)| offsets.runs());
        let reach = offsets.fold((i64::MAX, i64::MIN), |(least, greatest), (first, last)| {
            (least.min(first), greatest.max(last))
        });
        let (lead, tail) =
            if how.pad { (0, 0) } else { (reach.0.min(0).unsigned_abs(), reach.1.max(0) as u64) };

        let sequences: Vec<Range<u64>> = cuts
            .windows(2)
            .map(|ends| ends[0]..ends[1])
            .filter(|rows| rows.end - rows.start > lead + tail)
            .collect();
        let windows = Locator::new(
            sequences.iter().map(|rows| (rows.end - rows.start - lead - tail).div_ceil(how.stride)),
        );
        let starts = (0..windows.parts()).map(|sequence| windows.range(sequence).start).collect();
        let anchors = Arc::new(Anchors { sequences, windows, lead, stride: how.stride, reach });

        let reader: Reader = Arc::new(reader::Windowed::new(self, anchors.clone(), &outputs)?);
        let sources = ColumnOf::all(&reader)
            .into_iter()
            .zip(outputs.into_iter().map(|(_, source, _)| source))
            .collect();
        let view = Derived { base: self.clone(), cover: anchors.clone(), sources }
            .dataset(Vec::new(), starts)?;
        Ok((view, anchors))
    }

    /// `cuts` in order, with the ends of the rows and the start of each run of `within`.
    fn all_cuts(&self, mut cuts: Vec<u64>, how: &Windows) -> Result<Vec<u64>> {
        if let Some(name) = &how.within {
            cuts.extend(self.groups(name)?.runs.iter().map(|(rows, _)| rows.start));
        }
        cuts.extend([0, self.len()]);
        cuts.sort_unstable();
        Ok(cuts)
    }

    /// A view whose rows are windows over these rows.
    pub fn windows(&self, how: &Windows) -> Result<Self> {
        if how.in_time {
            return self.windows_in_time(how);
        }
        let cuts = self.all_cuts(self.cuts(), how)?;
        let (view, anchors) = self.windows_between(&cuts, how)?;
        let reach = anchors.reach;
        let crosses_episodes =
            reach != (0, 0) && how.within.is_none() && self.episodes_cross(&cuts)?;
        let span = reach.1.max(0).abs_diff(reach.0.min(0)) + 1;
        let in_short_runs: u64 = self
            .selection()
            .iter()
            .filter(|rows| rows.runs().len() > 1)
            .flat_map(|rows| rows.runs())
            .map(|rows| rows.end - rows.start)
            .filter(|&len| len < span)
            .sum();
        if crosses_episodes {
            return Ok(view.noting("these files seem to be episodes, and windows run from one into the next; within=\"@episode\" keeps each in its own".into()));
        }
        if 4 * in_short_runs <= self.len() {
            return Ok(view);
        }
        Ok(view.noting(format!("windows never cross rows that a view removed, and {in_short_runs} of {} rows are in runs too short for one; split with by= or shuffle=False, and thin out with offsets such as [0, 2, 4]", self.len())))
    }
}
