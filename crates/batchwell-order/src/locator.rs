//! Finding which of several consecutive parts holds a number, in constant time.

use std::ops::Range;

/// Parts laid end to end: files in a dataset, runs in a window.
#[derive(Clone, Debug)]
pub struct Locator {
    /// One more than there are parts.
    starts: Vec<u64>,
    /// For each multiple of `1 << shift`, the part that holds it.
    shortcuts: Vec<u32>,
    shift: u32,
}

impl Locator {
    /// Parts of these lengths. Empty ones are allowed.
    pub fn new(lengths: impl IntoIterator<Item = u64>) -> Self {
        let mut starts = vec![0];
        let mut total = 0;
        starts.extend(lengths.into_iter().map(|len| {
            total += len;
            total
        }));
        let shift = (total / starts.len() as u64).max(1).ilog2();
        let mut part = 0;
        let shortcut = |at: u64| {
            while part + 2 < starts.len() && starts[part + 1] <= at << shift {
                part += 1;
            }
            part as u32
        };
        let shortcuts = (0..=(total >> shift) + 1).map(shortcut).collect();
        Self { starts, shortcuts, shift }
    }

    /// The sum of the lengths.
    pub fn total(&self) -> u64 {
        self.starts[self.parts()]
    }

    /// The number of parts.
    pub fn parts(&self) -> usize {
        self.starts.len() - 1
    }

    /// The numbers that a part holds.
    #[inline]
    pub fn range(&self, part: usize) -> Range<u64> {
        self.starts[part]..self.starts[part + 1]
    }

    /// The part that holds `number`, which is below the total, and its offset in that part.
    #[inline]
    pub fn locate(&self, number: u64) -> (usize, u64) {
        let at = (number >> self.shift) as usize;
        let (first, last) = (self.shortcuts[at] as usize, self.shortcuts[at + 1] as usize);
        let part = match last - first {
            // The usual case, without a branch that the CPU would guess wrong.
            0 | 1 => first + usize::from(self.starts[first + 1] <= number),
            _ => first + self.starts[first + 1..=last].partition_point(|&start| start <= number),
        };
        (part, number - self.starts[part])
    }

    /// Cuts `numbers` where parts meet, giving each part and the range within it.
    pub fn cut(&self, mut numbers: Range<u64>) -> impl Iterator<Item = (usize, Range<u64>)> + '_ {
        std::iter::from_fn(move || {
            let (part, offset) = (!numbers.is_empty()).then(|| self.locate(numbers.start))?;
            let len = self.starts[part + 1].min(numbers.end) - numbers.start;
            numbers.start += len;
            Some((part, offset..offset + len))
        })
    }
}
