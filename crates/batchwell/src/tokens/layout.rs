//! Which tokens lie in each packed row. The rows for a seed are a stored format.
//!
//! All rows end to end are one line of *places*. The documents are cut into *groups* of about 128
//! rows, and each group is laid out by itself: shuffled for a stream, or by best-fit decreasing for
//! whole documents. So any row is found from the token counts of one group.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap},
    ops::Range,
    sync::{Arc, Mutex, PoisonError},
};

use batchwell_column::Result;
use batchwell_engine::{BlockSeries, Context};
use batchwell_order::{Key, Locator, Permutation};
use batchwell_store::{Threads, default_threads};

use super::{PackOptions, Packing};
use crate::dataset::Counts;

const GROUP_ROWS: u64 = 128;
/// Short rows get larger groups, so that a group still has many documents.
const LEAST_GROUP_TOKENS: u64 = 1 << 15;
const GROUPS_IN_TASK: u64 = 256;
/// What a remembered layout takes for each of its pieces.
const PIECE_BYTES: usize = 40;

/// Some consecutive tokens of one document.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub(super) document: u64,
    /// The tokens of the document that come before.
    pub(super) skipped: u64,
    pub(super) length: u64,
}

/// The documents, in groups by the token at which they start. A long one leaves the next groups empty.
pub(super) struct Groups {
    pub(super) counts: Arc<Counts>,
    pub(super) tokens: u64,
}

impl Groups {
    pub(super) fn count(&self) -> u64 {
        self.counts.total().div_ceil(self.tokens)
    }

    pub(super) fn of_document(&self, document: u64) -> u64 {
        self.counts.start(document) / self.tokens
    }

    pub(super) fn documents(&self, group: u64) -> Range<u64> {
        let first_from = |token: u64| match token {
            0 => 0,
            _ if token >= self.counts.total() => self.counts.rows(),
            _ => self.counts.holding(token - 1) + 1,
        };
        first_from(group * self.tokens)..first_from((group + 1) * self.tokens)
    }

    /// The documents of a group that have any tokens, shuffled if there is a `key`.
    fn pieces(&self, group: u64, key: Option<Key>) -> Vec<Piece> {
        let whole = |document| Piece { document, skipped: 0, length: self.counts.length(document) };
        let pieces: Vec<Piece> =
            self.documents(group).map(whole).filter(|piece| piece.length > 0).collect();
        let Some(key) = key else { return pieces };
        let mut order: Vec<u64> = (0..pieces.len() as u64).collect();
        Permutation::new(pieces.len() as u64, key.with(group)).apply(&mut order);
        order.into_iter().map(|nth| pieces[nth as usize]).collect()
    }
}

/// The places of one group. `None` is padding.
struct GroupLayout {
    pieces: Vec<Option<Piece>>,
    places: Locator,
}

impl GroupLayout {
    fn end_to_end(pieces: Vec<Piece>) -> Self {
        let places = Locator::new(pieces.iter().map(|piece| piece.length));
        Self { pieces: pieces.into_iter().map(Some).collect(), places }
    }

    /// Long documents first fill rows of their own. The rest, from the longest down, each go to the
    /// fullest row that has room.
    fn best_fit(documents: Vec<Piece>, row_length: u64) -> Self {
        let (mut laid, mut rests) = (Vec::new(), Vec::new());
        for Piece { document, length, .. } in documents {
            let (filling, rest) = (length - length % row_length, length % row_length);
            laid.extend(
                (filling > 0)
                    .then_some((Some(Piece { document, skipped: 0, length: filling }), filling)),
            );
            rests.extend((rest > 0).then_some(Piece { document, skipped: filling, length: rest }));
        }
        rests.sort_by_key(|piece| Reverse(piece.length));
        let (mut rows, mut by_room) = (Vec::<Vec<Piece>>::new(), BTreeSet::new());
        for piece in rests {
            let fullest = by_room.range((piece.length, 0)..).next().copied();
            let (room, row) = fullest.unwrap_or((row_length, rows.len()));
            by_room.remove(&(room, row));
            by_room.insert((room - piece.length, row));
            rows.resize_with(rows.len().max(row + 1), Vec::new);
            rows[row].push(piece);
        }
        for row in rows {
            let padding = row_length - row.iter().map(|piece| piece.length).sum::<u64>();
            laid.extend(
                row.into_iter().map(|piece| (Some(piece), piece.length)).chain([(None, padding)]),
            );
        }
        let (pieces, lengths): (_, Vec<_>) = laid.into_iter().unzip();
        Self { pieces, places: Locator::new(lengths) }
    }
}

/// The layouts that one pass used last, by layout, key and group, and the number of their pieces.
#[derive(Default)]
struct Recent(Mutex<(ByName, usize)>);
type ByName = HashMap<[u64; 3], Arc<GroupLayout>>;

pub(super) struct Layout {
    pub(super) groups: Arc<Groups>,
    options: PackOptions,
    /// For whole documents, the places of each group. In a stream they are those of its tokens.
    padded_places: Option<Locator>,
    id: u64,
}

impl Layout {
    /// `remember` may take the rows of each group from the cache, in place of calling what it is given.
    pub(super) fn new(
        counts: Arc<Counts>,
        options: &PackOptions,
        remember: impl FnOnce(&dyn Fn() -> Result<Vec<u64>>) -> Result<Vec<u64>>,
    ) -> Result<Self> {
        let length = options.length;
        let groups =
            Arc::new(Groups { counts, tokens: (GROUP_ROWS * length).max(LEAST_GROUP_TOKENS) });
        let count_rows = || {
            let (groups, count) = (groups.clone(), groups.count());
            let of_some = move |first: u64| {
                // The seed only breaks ties between equal lengths, so it does not change the count.
                let rows = |group| {
                    GroupLayout::best_fit(groups.pieces(group, None), length).places.total()
                        / length
                };
                Ok((first..count.min(first + GROUPS_IN_TASK)).map(rows).collect::<Vec<_>>())
            };
            let firsts = (0..count).step_by(GROUPS_IN_TASK as usize).collect();
            Ok(Threads::new("batchwell", default_threads()).map(firsts, of_some)?.concat())
        };
        let rows = (options.how == Packing::Whole).then(|| remember(&count_rows)).transpose()?;
        let padded_places =
            rows.map(|rows| Locator::new(rows.into_iter().map(|rows| rows * length)));
        Ok(Self { groups, options: options.clone(), padded_places, id: BlockSeries::new(0).id() })
    }

    fn places(&self) -> u64 {
        self.padded_places.as_ref().map_or(self.groups.counts.total(), Locator::total)
    }

    pub(super) fn rows(&self) -> u64 {
        self.places() / self.options.length
    }

    /// The group that has `place`, and the first place of that group.
    fn group_at(&self, place: u64) -> (u64, u64) {
        if let Some(places) = &self.padded_places {
            let (group, offset) = places.locate(place);
            return (group as u64, place - offset);
        }
        let group = self.groups.of_document(self.groups.counts.holding(place));
        (group, self.groups.counts.start(self.groups.documents(group).start))
    }

    fn of_group(&self, group: u64, key: Option<Key>, cx: &Context) -> Arc<GroupLayout> {
        let (recent, name) = (cx.scratch::<Recent>(), [self.id, key.map_or(0, Key::bits), group]);
        let lock = || recent.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = lock().0.get(&name) {
            return known.clone();
        }
        let layout = Arc::new(match self.options.how {
            Packing::Stream => GroupLayout::end_to_end(self.groups.pieces(group, key)),
            Packing::Whole => {
                GroupLayout::best_fit(self.groups.pieces(group, key), self.options.length)
            }
        });
        let (layouts, pieces) = &mut *lock();
        if *pieces * PIECE_BYTES > cx.resources().in_flight_bytes as usize / 4 {
            (*layouts, *pieces) = Default::default();
        }
        *pieces += layout.pieces.len() + 8;
        layouts.insert(name, layout.clone());
        layout
    }

    /// Hands the pieces of each of `rows` to `visit` in turn, each with the row's place in `rows`.
    pub(super) fn visit(
        &self,
        rows: impl Iterator<Item = u64>,
        cx: &Context,
        mut visit: impl FnMut(usize, Piece),
    ) {
        let (resources, seeded) = (cx.resources(), Key::new(self.options.seed, "packing"));
        let (key, shift) = match self.options.how {
            Packing::Whole => (Some(seeded), 0),
            Packing::Stream if resources.is_shuffled => {
                // The line starts anywhere and wraps round, so that the tail is other text in each epoch.
                let key = seeded.with(resources.seed).with(cx.epoch());
                (Some(key), key.below(self.places()))
            }
            Packing::Stream => (None, 0),
        };
        let mut last: Option<(Range<u64>, Arc<GroupLayout>)> = None;
        for (nth, row) in rows.enumerate() {
            let (mut place, mut left) = (row * self.options.length + shift, self.options.length);
            while left > 0 {
                place %= self.places();
                last.take_if(|(places, _)| !places.contains(&place));
                let (places, layout) = last.get_or_insert_with(|| {
                    let (group, first) = self.group_at(place);
                    let layout = self.of_group(group, key, cx);
                    (first..first + layout.places.total(), layout)
                });
                let end = places.end.min(place + left);
                for (piece, within) in layout.places.cut(place - places.start..end - places.start) {
                    if let Some(Piece { document, skipped, .. }) = layout.pieces[piece] {
                        let (skipped, length) = (skipped + within.start, within.end - within.start);
                        visit(nth, Piece { document, skipped, length });
                    }
                }
                (place, left) = (end, left - (end - place));
            }
        }
    }
}
