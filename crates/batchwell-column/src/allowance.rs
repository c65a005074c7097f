//! Counts the real bytes of rows that differ in size, since a plan knows only their mean.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use crate::{Result, error};

/// The bytes that one piece of work may hold, such as the rows of a shuffle window.
pub struct Allowance {
    limit_bytes: usize,
    used_bytes: AtomicUsize,
}

/// Bytes that count against an [`Allowance`] until this is dropped.
#[derive(Default)]
#[must_use]
pub struct Reservation(Option<(Arc<Allowance>, usize)>);

impl Allowance {
    /// An allowance of which nothing is used.
    pub fn new(limit_bytes: usize) -> Arc<Self> {
        Arc::new(Self { limit_bytes, used_bytes: AtomicUsize::new(0) })
    }

    /// The bytes that are reserved now.
    pub fn used_bytes(&self) -> usize {
        self.used_bytes.load(Relaxed)
    }

    /// Whether nothing more fits.
    pub fn is_spent(&self) -> bool {
        self.used_bytes() >= self.limit_bytes
    }

    /// Counts `bytes`, whether or not they fit.
    pub fn count(self: &Arc<Self>, bytes: usize) -> Reservation {
        // All threads share the count, so touching it for nothing is not free.
        if bytes == 0 {
            return Reservation::default();
        }
        self.used_bytes.fetch_add(bytes, Relaxed);
        Reservation(Some((self.clone(), bytes)))
    }

    /// Counts `bytes` if they fit. Otherwise the error has [`Reason::OverBudget`](crate::Reason).
    pub fn reserve(self: &Arc<Self>, bytes: usize) -> Result<Reservation> {
        let add = |used: usize| used.checked_add(bytes).filter(|&sum| sum <= self.limit_bytes);
        match self.used_bytes.fetch_update(Relaxed, Relaxed, add) {
            Ok(_) => Ok(Reservation(Some((self.clone(), bytes)))),
            Err(_) => Err(error!(Memory, reason = OverBudget, "the rows exceed their budget")),
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let Some((allowance, bytes)) = &self.0 {
            allowance.used_bytes.fetch_sub(*bytes, Relaxed);
        }
    }
}
