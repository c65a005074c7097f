//! Where a loader stands, and where its next pass begins.

use batchwell_order::{Resize, Split};

/// A point in the stream of batches.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Position {
    pub(super) epoch: u64,
    /// What was served of the epoch, under each number of ranks and batch size in turn.
    pub(super) served: Vec<Resize>,
    /// Whether the epoch began in a state of version 1, whose batches by length end in another way
    /// under `drop_last`.
    pub(super) has_version_1_steps: bool,
}

impl Position {
    pub(super) fn start_of(epoch: u64) -> Self {
        Self { epoch, ..Self::default() }
    }

    /// Moves on by `steps` steps under `split`.
    pub(super) fn advance(&mut self, split: Split, steps: u64) {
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
            if self.next.epoch == epoch { self.next.clone() } else { Position::start_of(epoch) };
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
        if nth == 2 {
            self.next = Position::start_of(self.now.epoch.saturating_add(1));
        }
    }

    pub(super) fn finish(&mut self, pass: PassId) {
        if self.owner == Some(pass) {
            self.go_to(Position::start_of(self.now.epoch.saturating_add(1)));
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
