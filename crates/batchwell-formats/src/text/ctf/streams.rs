//! The schema of a CTF file. The index stores these types, so their layout is frozen.

use std::sync::Arc;

use batchwell_column::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::MOST_STREAMS;
use crate::text::Sighting;

/// What the scan found in one stream.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Seen {
    pub(super) name: String,
    /// The first dense sample and the first sparse one.
    pub(super) forms: [Option<Sighting>; 2],
    pub(super) width: usize,
    /// The length and line of the shortest dense sample.
    pub(super) shortest: Option<(usize, Sighting)>,
    pub(super) samples: u64,
    pub(super) values: u64,
    /// Whether a value overflows float32.
    pub(super) is_large: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(in crate::text) struct Streams {
    pub(super) seen: Vec<Seen>,
    /// Whether `streams=` chose the streams, so that others are ignored.
    pub(super) is_given: bool,
}

impl Streams {
    pub(in crate::text) fn check_count(&self) -> Result<()> {
        ensure!(
            self.seen.len() <= MOST_STREAMS,
            Format,
            suggest = ["streams"],
            "it has over {MOST_STREAMS} streams; name those to read in streams="
        );
        Ok(())
    }

    pub(super) fn named(&mut self, name: &[u8]) -> &mut Seen {
        let position =
            self.seen.iter().position(|seen| seen.name.as_bytes() == name).unwrap_or_else(|| {
                self.seen.push(Seen {
                    name: String::from_utf8_lossy(name).into(),
                    forms: [None, None],
                    width: 0,
                    shortest: None,
                    samples: 0,
                    values: 0,
                    is_large: false,
                });
                self.seen.len() - 1
            });
        &mut self.seen[position]
    }

    pub(in crate::text) fn merge(&mut self, other: &Self) {
        for theirs in &other.seen {
            let own = self.named(theirs.name.as_bytes());
            own.forms
                .iter_mut()
                .zip(&theirs.forms)
                .for_each(|(own, theirs)| *own = own.take().or_else(|| theirs.clone()));
            own.is_large |= theirs.is_large;
            own.shortest = own
                .shortest
                .take()
                .into_iter()
                .chain(theirs.shortest.clone())
                .min_by_key(|(len, _)| *len);
            (own.width, own.samples, own.values) = (
                own.width.max(theirs.width),
                own.samples + theirs.samples,
                own.values + theirs.values,
            );
        }
    }

    pub(in crate::text) fn set_file(&mut self, file: &Arc<str>) {
        for Seen { forms, shortest, .. } in &mut self.seen {
            forms
                .iter_mut()
                .flatten()
                .chain(shortest.as_mut().map(|(_, seen)| seen))
                .for_each(|seen| seen.file = Some(file.clone()));
        }
    }

    pub(in crate::text) fn names(&self) -> impl Iterator<Item = (String, bool)> {
        self.seen.iter().map(|seen| (seen.name.clone(), true))
    }
}
