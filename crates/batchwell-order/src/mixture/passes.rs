//! The passes over one source of a mixture, end to end.
//!
//! The rows of all passes are numbered as *tickets*, and the `j`th draw of rank `r` is ticket
//! `j * ranks + r`. A rank's tickets within a pass walk through one share of that pass.

use std::{
    collections::VecDeque,
    ops::Range,
    sync::{Arc, Mutex, PoisonError},
};

use super::pattern::Pattern;
use crate::{Epoch, Key, Locator, Order, Share, Split, Window};

pub(super) struct Passes {
    rows: u64,
    order: Order,
    seed: u64,
    /// What other numbers of ranks have left of some passes, each with its number. These come first.
    begun: Vec<(u64, Epoch)>,
    begun_tickets: Locator,
    /// The number of the pass after those.
    first_fresh: u64,
}

impl Passes {
    pub(super) fn new(rows: u64, order: Order, seed: u64) -> Self {
        Self {
            rows,
            order,
            seed,
            begun: Vec::new(),
            begun_tickets: Locator::new([]),
            first_fresh: 0,
        }
    }

    /// The number and the tickets of the pass that has `ticket`.
    fn holding(&self, ticket: u64) -> (u64, Range<u64>) {
        let Some(beyond) = ticket.checked_sub(self.begun_tickets.total()) else {
            let nth = self.begun_tickets.locate(ticket).0;
            return (self.begun[nth].0, self.begun_tickets.range(nth));
        };
        let first = ticket - beyond % self.rows;
        (self.first_fresh + beyond / self.rows, first..first + self.rows)
    }

    fn rest_of(&self, pass: u64) -> Epoch {
        match self.begun.binary_search_by_key(&pass, |(number, _)| *number) {
            Ok(nth) => self.begun[nth].1.clone(),
            Err(_) => Epoch::new(self.rows, self.order, self.seed, pass),
        }
    }

    /// What is left once each rank has made its number of draws.
    pub(super) fn after(self, drawn: &[u64]) -> Self {
        let ranks = drawn.len() as u64;
        let next_tickets = drawn.iter().zip(0..).map(|(drawn, rank)| drawn * ranks + rank);
        let mut ticket = next_tickets.clone().min().unwrap_or(0);
        let end = next_tickets.max().unwrap_or(0).max(self.begun_tickets.total());
        let (mut begun, mut first_fresh) = (Vec::new(), 0);
        while ticket <= end {
            let (pass, tickets) = self.holding(ticket);
            let served = |share| {
                let first = tickets.start + share;
                drawn[(first % ranks) as usize].saturating_sub(first / ranks)
            };
            let rest = self.rest_of(pass).after_each(ranks, served);
            begun.extend((rest.rows() > 0).then_some((pass, rest)));
            (ticket, first_fresh) = (tickets.end, pass + 1);
        }
        let begun_tickets = Locator::new(begun.iter().map(|(_, rest)| rest.rows()));
        Self { begun, begun_tickets, first_fresh, ..self }
    }
}

/// One rank's steps in the rest of an epoch, as one source sees them.
pub(super) struct Steps {
    pub(super) pattern: Pattern,
    /// Where the first step starts in the pattern.
    pub(super) first_place: u64,
    pub(super) batch_size: u64,
    pub(super) full: u64,
    pub(super) all: u64,
    pub(super) draws: Range<u64>,
}

/// The pass over a source that some draws belong to.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SourcePass {
    /// Its number, which is the epoch as the source sees it.
    pub number: u64,
    /// The rank's draws from it.
    pub places: Range<u64>,
    /// A key that no other pass of any source has.
    pub key: Key,
}

/// The rows that one rank draws from one source. A *place* counts those draws.
pub struct SourceShare {
    passes: Arc<Passes>,
    steps: Steps,
    ranks: u64,
    rank: u64,
    /// The rank's shares of the latest passes, since each remembers its shuffle windows.
    recent: Mutex<VecDeque<(u64, Arc<Share>)>>,
}

impl SourceShare {
    pub(super) fn new(passes: Arc<Passes>, steps: Steps, ranks: u64, rank: u64) -> Self {
        Self { passes, steps, ranks, rank, recent: Mutex::default() }
    }

    /// The steps that are left of the mixture's epoch.
    pub fn steps(&self) -> u64 {
        self.steps.all
    }

    /// The places that are served at one of those steps.
    pub fn places(&self, step: u64) -> Range<u64> {
        let Steps { pattern, first_place, batch_size, full, draws, .. } = &self.steps;
        let before = |step: u64| match step <= *full {
            true => draws.start + pattern.count(*first_place..first_place + step * batch_size),
            false => draws.end,
        };
        before(step)..before(step + 1)
    }

    /// The pass that serves `place`.
    pub fn pass_at(&self, place: u64) -> SourcePass {
        let (number, tickets) = self.passes.holding(place * self.ranks + self.rank);
        let place_of = |ticket: u64| ticket.saturating_sub(self.rank).div_ceil(self.ranks);
        let key = Key::new(self.passes.seed, "pass").with(number);
        SourcePass { number, places: place_of(tickets.start)..place_of(tickets.end), key }
    }

    /// The rank's share of the pass that serves `place`, and the places of that share.
    fn share_at(&self, place: u64) -> (Arc<Share>, Range<u64>) {
        let SourcePass { number, places, .. } = self.pass_at(place);
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, share)) = recent.iter().find(|(known, _)| *known == number) {
            return (share.clone(), places);
        }
        let ticket = places.start * self.ranks + self.rank;
        let nth = ticket - self.passes.holding(ticket).1.start;
        let split = Split { ranks: self.ranks, batch_size: 1, drop_last: false };
        let share = Arc::new(self.passes.rest_of(number).share(split, nth));
        recent.truncate(1);
        recent.push_front((number, share.clone()));
        (share, places)
    }

    /// The rows served at `places`, in order.
    pub fn rows(&self, mut places: Range<u64>) -> Vec<u64> {
        let mut rows = Vec::new();
        while !places.is_empty() {
            let (share, own) = self.share_at(places.start);
            let end = own.end.min(places.end);
            rows.extend(share.rows(places.start - own.start..end - own.start));
            places.start = end;
        }
        rows
    }

    /// As [`Share::places_around`]. The places are all of one pass.
    pub fn places_around(&self, place: u64, run_rows: u64, scattered_rows: u64) -> Range<u64> {
        let (share, own) = self.share_at(place);
        let around = share.places_around(place - own.start, run_rows, scattered_rows);
        own.start + around.start..own.start + around.end
    }

    /// As [`Share::window`].
    pub fn window(&self, places: Range<u64>) -> Arc<Window> {
        let (share, own) = self.share_at(places.start);
        let window = share.window(places.start - own.start..places.end - own.start);
        Arc::new(Arc::unwrap_or_clone(window).shifted(own.start))
    }
}
