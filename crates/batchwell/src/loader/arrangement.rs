//! The rows that an order is laid over.

use std::{
    ops::Range,
    sync::{Arc, OnceLock},
};

use batchwell_column::Result;
use batchwell_engine::{Cost, Reader, Sampler, Selection, Source, Subset};
use batchwell_order::{Order, Share, Window};

use super::Weighing;
use crate::Dataset;

/// A dataset, and its rows in storage order if it has them in another.
pub(super) struct Arrangement {
    pub(super) dataset: Dataset,
    /// With the position that each of those rows has in the dataset.
    stored: OnceLock<(Dataset, Arc<Selection>)>,
    weighing: Option<Weighing>,
    costs: OnceLock<Vec<Cost>>,
}

impl Arrangement {
    pub(super) fn new(dataset: Dataset, weighing: Option<Weighing>) -> Self {
        Self { dataset, stored: OnceLock::new(), weighing, costs: OnceLock::new() }
    }

    fn unsorted(&self) -> Option<&Selection> {
        self.dataset.selection().as_deref().filter(|rows| !rows.is_sorted())
    }

    /// What is read, and the dataset's position for each of its rows. Runs of rows are only cheap
    /// where they are neighbours in the files, so `in_runs` asks for storage order.
    fn each_once(&self, in_runs: bool) -> Result<(Reader, Option<Arc<Selection>>)> {
        let Some(rows) = self.unsorted().filter(|_| in_runs) else {
            return Ok((self.dataset.reader().clone(), None));
        };
        let (stored, positions) = match self.stored.get() {
            Some(known) => known,
            None => {
                let (sorted, positions) = rows.sorted();
                let stored = Dataset::new(self.dataset.table().clone(), Some(sorted.into()))?;
                self.stored.get_or_init(|| (stored, positions.into()))
            }
        };
        Ok((stored.reader().clone(), Some(positions.clone())))
    }

    /// Like [`Arrangement::each_once`], for the rows that an epoch draws.
    fn reader(&self, in_runs: bool, epoch: u64) -> Result<(Reader, Option<Arc<Selection>>)> {
        let (reader, positions) = self.each_once(in_runs)?;
        let Some(weighing) = &self.weighing else { return Ok((reader, positions)) };
        let drawn = Arc::new(weighing.draw(epoch, positions.as_deref())?);
        let positions =
            positions.map_or(drawn.clone(), |positions| positions.narrowed(&drawn).into());
        Ok((Subset::of(reader, &Some(drawn)), Some(positions)))
    }

    pub(super) fn costs(&self) -> Result<&[Cost]> {
        if let Some(known) = self.costs.get() {
            return Ok(known);
        }
        let reader = self.reader(true, 0)?.0;
        Ok(self
            .costs
            .get_or_init(|| (0..reader.fields().len()).map(|column| reader.cost(column)).collect()))
    }

    /// The order as the files see it.
    pub(super) fn access(&self, order: Order) -> Order {
        if order == Order::Sequential && self.unsorted().is_some() { Order::Exact } else { order }
    }

    pub(super) fn source(&self, order: Order, epoch: u64, share: Share) -> Result<Source> {
        let (reader, positions) = self.reader(matches!(order, Order::Blocks { .. }), epoch)?;
        let sampler: Arc<dyn Sampler> = match positions {
            Some(positions) => Arc::new(Relabelled { share, positions }),
            None => Arc::new(share),
        };
        Ok(Source { reader, sampler })
    }
}

struct Relabelled {
    share: Share,
    positions: Arc<Selection>,
}

impl Sampler for Relabelled {
    fn steps(&self) -> u64 {
        self.share.steps()
    }

    fn places(&self, step: u64) -> Range<u64> {
        self.share.places(step)
    }

    fn filler(&self) -> u64 {
        self.share.filler()
    }

    fn rows(&self, places: Range<u64>) -> Vec<u64> {
        self.share.rows(places)
    }

    fn places_around(&self, place: u64, run_rows: u64, scattered_rows: u64) -> Range<u64> {
        self.share.places_around(place, run_rows, scattered_rows)
    }

    fn window(&self, places: Range<u64>) -> Arc<Window> {
        self.share.window(places)
    }

    fn relabel(&self, rows: &mut [u64]) {
        rows.iter_mut().for_each(|row| *row = self.positions.row(*row));
    }
}
