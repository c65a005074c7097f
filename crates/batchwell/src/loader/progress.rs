//! Where a loader stands, and where its next pass begins.

use batchwell_order::{Draws, Resize, Split};

/// A point in the stream of batches.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Position {
    pub(super) epoch: u64,
    /// What was served of the epoch, under each number of ranks and batch size in turn.
    pub(super) served: Vec<Resize>,
    /// Whether the epoch began in a state of version 1, whose batches by length end in another way
    /// under `drop_last`.
    pub(super) has_version_1_steps: bool,
    /// What a mixture has drawn from its sources, in this epoch and in all before.
    pub(super) draws: Option<Draws>,
}

impl Position {
    /// The start of the next epoch. The sources of a mixture go on from where they stand.
    fn next_epoch(&self) -> Self {
        let draws = self.draws.as_ref().map(Draws::in_next_epoch);
        Self { epoch: self.epoch.saturating_add(1), draws, ..Self::default() }
    }

    /// The start of another epoch. A mixture stands there as if the epochs before had run to their ends.
    fn start_of(&self, epoch: u64) -> Self {
        let draws = self.draws.as_ref().map(|draws| match epoch.checked_sub(self.epoch) {
            Some(later) => draws.clone().skipping(later),
            None => draws.restarted().skipping(epoch),
        });
        Self { epoch, draws, ..Self::default() }
    }

    /// Moves on by `steps` steps under `split`.
    pub(super) fn advance(&mut self, split: Split, steps: u64) {
        self.draws.iter_mut().for_each(|draws| draws.advance(split, steps));
        let (earlier, before) = self.under(split);
        let (kept, Split { ranks, batch_size, .. }) = (earlier.len(), split);
        self.served.truncate(kept);
        self.served.extend((before + steps > 0).then_some(Resize {
            ranks,
            batch_size,
            steps: before + steps,
        }));
    }

    /// The parts that were served under other splits, and the steps since then under `split`.
    pub(super) fn under(&self, split: Split) -> (&[Resize], u64) {
        match self.served.split_last() {
            Some((last, earlier))
                if (last.ranks, last.batch_size) == (split.ranks, split.batch_size) =>
            {
                (earlier, last.steps)
            }
            _ => (&self.served, 0),
        }
    }
}

/// Tells one pass from the others. Only the latest moves the position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct PassId(u64);

#[derive(Default)]
pub(super) struct Progress {
    /// What a saved state holds.
    pub(super) now: Position,
    /// Where the next pass begins. After a `break` it differs from `now`.
    pub(super) next: Position,
    /// The pass that moves the position, while it lives.
    owner: Option<PassId>,
    passes: u64,
}

impl Progress {
    /// Of the pass that is under way, else of the next.
    pub(super) fn current(&self) -> &Position {
        if self.owner.is_some() { &self.now } else { &self.next }
    }

    pub(super) fn go_to(&mut self, position: Position) {
        (self.now, self.next, self.owner) = (position.clone(), position, None);
    }

    pub(super) fn set_epoch(&mut self, epoch: u64) {
        let target =
            if self.next.epoch == epoch { self.next.clone() } else { self.next.start_of(epoch) };
        match self.owner.is_some() && self.now.epoch == epoch {
            true => self.next = target,
            false => self.go_to(target),
        }
    }

    pub(super) fn begin(&mut self) -> PassId {
        self.passes += 1;
        self.now = self.next.clone();
        *self.owner.insert(PassId(self.passes))
    }

    /// Counts a batch, the `nth` of its pass from 1.
    pub(super) fn handed_out(&mut self, pass: PassId, split: Split, nth: u64) {
        if self.owner != Some(pass) {
            return;
        }
        self.now.advance(split, 1);
        // One batch is only a peek.
        let is_followed =
            self.now.draws.is_some() && self.next.epoch.wrapping_sub(1) == self.now.epoch;
        if nth == 2 || is_followed {
            self.next = self.now.next_epoch();
        }
    }

    pub(super) fn finish(&mut self, pass: PassId) {
        if self.owner == Some(pass) {
            self.go_to(self.now.next_epoch());
        }
    }

    /// After an error, the next pass goes on from the batch that failed, so that no row is lost.
    pub(super) fn fail(&mut self, pass: PassId) {
        if self.owner == Some(pass) {
            self.go_to(self.now.clone());
        }
    }

    /// Goes back to `position`, unless a later pass has begun.
    pub(super) fn retract(&mut self, pass: PassId, position: Position) {
        if pass == PassId(self.passes) {
            self.go_to(position);
        }
    }

    pub(super) fn leave(&mut self, pass: PassId) {
        self.owner.take_if(|owner| *owner == pass);
    }
}
