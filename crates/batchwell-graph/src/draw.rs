//! Choosing some entries of one list.

use std::ops::Range;

use batchwell_order::Key;

/// How entries are chosen from a list that has more than are wanted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Choice {
    /// At random, each at most once.
    #[default]
    Distinct,
    /// At random with replacement, so that a short list gives as many as a long one.
    Repeating,
    /// The last ones, which in a timed list are the latest.
    Latest,
}

/// A stream of draws, with the room that they need.
pub(crate) struct Draws {
    key: Key,
    count: u64,
    /// A bit for each entry of a long list. All are clear between calls.
    taken: Vec<u64>,
    sums: Vec<f64>,
}

impl Draws {
    pub(crate) fn new(key: Key) -> Self {
        Self { key, count: 0, taken: Vec::new(), sums: Vec::new() }
    }

    #[inline(always)]
    pub(crate) fn next(&mut self) -> Key {
        self.count += 1;
        self.key.with(self.count)
    }

    /// Appends `wanted` of `list`, or all for `None`, each as likely as any other.
    #[inline(always)]
    pub(crate) fn uniform(
        &mut self,
        list: Range<u64>,
        wanted: Option<u64>,
        choice: Choice,
        out: &mut Vec<u64>,
    ) {
        let (first, len) = (list.start, list.end - list.start);
        match (wanted, choice) {
            (Some(wanted), Choice::Repeating) if len > 0 => {
                out.extend((0..wanted).map(|_| first + self.next().below(len)));
            }
            (Some(wanted), Choice::Latest) if wanted < len => {
                out.extend(list.end - wanted..list.end)
            }
            // Floyd's method, which makes one draw for each entry that it takes.
            (Some(wanted), _) if wanted < len && len <= 64 => {
                let mut taken = 0u64;
                out.extend((len - wanted..len).map(|last| {
                    let drawn = self.next().below(last + 1);
                    let at = if taken >> drawn & 1 == 0 { drawn } else { last };
                    taken |= 1 << at;
                    first + at
                }));
            }
            (Some(wanted), _) if wanted < len => self.of_long(first, len, wanted, out),
            _ => out.extend(list),
        }
    }

    fn of_long(&mut self, first: u64, len: u64, wanted: u64, out: &mut Vec<u64>) {
        self.taken.resize(self.taken.len().max(len.div_ceil(64) as usize), 0);
        let before = out.len();
        out.extend((len - wanted..len).map(|last| {
            let drawn = self.next().below(last + 1);
            let at =
                if self.taken[drawn as usize / 64] >> (drawn % 64) & 1 == 0 { drawn } else { last };
            self.taken[at as usize / 64] |= 1 << (at % 64);
            first + at
        }));
        out[before..].iter().for_each(|at| self.taken[(at - first) as usize / 64] = 0);
    }

    /// Appends `wanted` of `open`, whose `weights` are above zero. Each draw is in proportion to the
    /// weights of those that are left. It reorders `open`.
    pub(crate) fn weighted(
        &mut self,
        open: &mut Vec<u64>,
        weights: &[f64],
        wanted: usize,
        choice: Choice,
        out: &mut Vec<u64>,
    ) {
        let (before, repeats) = (out.len(), choice == Choice::Repeating);
        if open.is_empty() || !repeats && open.len() <= wanted {
            return out.extend_from_slice(open);
        }
        while out.len() - before < wanted {
            let largest = open.iter().map(|&at| weights[at as usize]).fold(0.0, f64::max);
            let mut total = 0.0;
            self.sums.clear();
            self.sums.extend(open.iter().map(|&at| {
                total += weights[at as usize] / largest;
                total
            }));
            // Drawing again after a repeat is exact. Where that gets slow, the taken are left out.
            let mut misses = 0;
            while out.len() - before < wanted && misses < 4 + open.len() / 16 {
                let point = self.next().fraction() * total;
                let nth = self.sums.partition_point(|&sum| sum <= point).min(open.len() - 1);
                match open[nth] {
                    u64::MAX => misses += 1,
                    at if repeats => out.push(at),
                    _ => out.push(std::mem::replace(&mut open[nth], u64::MAX)),
                }
            }
            open.retain(|&at| at != u64::MAX);
        }
    }
}
