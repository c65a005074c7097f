//! The schema of CTF: what has been seen of each stream.

use std::sync::Arc;

use batchwell_column::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::MOST_STREAMS;
use crate::records::Sighting;

/// What has been seen of one stream.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Seen {
    pub(super) name: String,
    /// The first dense sample and the first sparse one.
    pub(super) forms: [Option<Sighting>; 2],
    pub(super) width: usize,
    /// The shortest dense sample.
    pub(super) shortest: Option<(usize, Sighting)>,
    pub(super) samples: u64,
    pub(super) values: u64,
    /// Whether a value is beyond float32.
    pub(super) is_large: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(in crate::records) struct Streams {
    pub(super) seen: Vec<Seen>,
    /// Whether only the streams in `streams=` are here.
    pub(super) is_given: bool,
}

impl Streams {
    pub(in crate::records) fn check_count(&self) -> Result<()> {
        ensure!(
            self.seen.len() <= MOST_STREAMS,
            Format,
            "it has over {MOST_STREAMS} streams; name those to read in streams="
        );
        Ok(())
    }

    pub(super) fn named(&mut self, name: &[u8]) -> &mut Seen {
        let place =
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
        &mut self.seen[place]
    }

    pub(in crate::records) fn merge(&mut self, other: &Self) {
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

    pub(in crate::records) fn set_file(&mut self, file: &Arc<str>) {
        for Seen { forms, shortest, .. } in &mut self.seen {
            forms
                .iter_mut()
                .flatten()
                .chain(shortest.as_mut().map(|(_, seen)| seen))
                .for_each(|seen| seen.file = Some(file.clone()));
        }
    }

    pub(in crate::records) fn names(&self) -> impl Iterator<Item = (String, bool)> {
        self.seen.iter().map(|seen| (seen.name.clone(), true))
    }
}
