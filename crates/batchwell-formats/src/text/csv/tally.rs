//! Counts, for each column, the types that its cells could be parsed as.
//!
//! The index stores these types and the bits of [`Traits`], so their layout is frozen.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Cell;
use crate::text::{
    Sighting,
    spelling::{Moment, Number},
};

const MISSING: [&str; 10] = ["", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "\\n"];

/// The cell without the spaces around it, including no-break spaces.
#[inline]
pub(super) fn trimmed(cell: &[u8]) -> &[u8] {
    match cell.trim_ascii() {
        [0xc2, 0xa0, inner @ ..] | [inner @ .., 0xc2, 0xa0] => trimmed(inner),
        plain => plain,
    }
}

/// Whether a trimmed cell means a missing value, in a column that is not text.
#[inline]
pub(in crate::text) fn is_missing(cell: &[u8], na_values: &[String]) -> bool {
    let is_word = cell.len() <= 4 && !cell.last().is_some_and(u8::is_ascii_digit);
    is_word && MISSING.iter().any(|word| cell.eq_ignore_ascii_case(word.as_bytes()))
        || na_values.iter().any(|word| word.as_bytes() == cell)
}

/// A set of flags that say how one cell could be parsed.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Traits(u32);

macro_rules! traits {
    ($($(#[$doc:meta])* $name:ident = $bit:literal),*) => {
        impl Traits { $($(#[$doc])* pub(super) const $name: Self = Self(1 << $bit);)* }
    };
}
traits!(
    MISSING = 0,
    /// The cell is a number if this is the decimal sign.
    POINT = 1,
    COMMA = 2,
    BOOL = 3,
    DAY_FIRST = 4,
    MONTH_FIRST = 5,
    /// The cell looks like a number or a date, even if it cannot be parsed.
    FIGURE = 6,
    /// The cell is not an integer if this is the decimal sign.
    POINT_FRACTION = 7,
    COMMA_FRACTION = 8,
    HAS_COMMA = 9,
    HAS_POINT = 10,
    PADDED = 11,
    NEGATIVE = 12,
    /// The integer overflows int64. A `HUGE` one overflows uint64 too.
    LARGE = 13,
    HUGE = 14,
    HAS_TIME = 15,
    NANOSECONDS = 16,
    /// The date depends on whether the day or the month comes first.
    TWO_DATES = 17,
    /// The cell is like `12e3`, which could also be an identifier.
    BARE_EXPONENT = 18,
    /// The number has a plain space in it, so it could also be a list.
    SPACED = 19,
    /// The cell is an integer that a float64 would round.
    INEXACT = 20,
    /// The cell is like `5.0`, as pandas writes the integers of a column that has a null.
    ZERO_FRACTION = 21
);

impl std::ops::BitOr for Traits {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// Whether the cell is a number or date that is not parsed, such as `$5`, `12%`, `(3.50)` or
/// `1/31/24`.
fn is_adorned(cell: &[u8]) -> bool {
    let text = String::from_utf8_lossy(cell);
    let bare = text.trim_matches(|sign: char| "$€£¥₹%()- \u{a0}".contains(sign));
    let is_number =
        [b'.', b','].iter().any(|&decimal| Number::read(bare.as_bytes(), decimal).is_some());
    let short_year = |sign| {
        text.split_once(' ')
            .map_or(&*text, |(date, _)| date)
            .rsplit_once(sign)
            .map(|(start, year)| format!("{start}{sign}20{year}"))
    };
    let is_date = |date: String| {
        [true, false].iter().any(|&day_first| Moment::read(date.as_bytes(), day_first).is_some())
    };
    is_number || ['/', '-'].into_iter().filter_map(short_year).any(is_date)
}

impl Traits {
    pub(super) const NONE: Self = Self(0);

    pub(super) fn has_any(self, of: Self) -> bool {
        self.0 & of.0 != 0
    }

    /// Whether the cell is a number, a boolean or a date.
    pub(super) fn is_value(self) -> bool {
        self.has_any(Self::POINT | Self::COMMA | Self::BOOL | Self::DAY_FIRST | Self::MONTH_FIRST)
    }

    fn when(self, holds: bool) -> Self {
        if holds { self } else { Self::NONE }
    }

    #[inline]
    pub(super) fn of(cell: &[u8], na_values: &[String]) -> Self {
        let cell = trimmed(cell);
        if is_missing(cell, na_values) {
            return Self::MISSING;
        }
        // Plain integers and decimals come first, since they are most of all cells.
        let unsigned = cell.strip_prefix(b"-").unwrap_or(cell);
        let whole = unsigned.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let sign = Self::NEGATIVE.when(unsigned.len() < cell.len()) | Self::FIGURE | Self::POINT;
        match &unsigned[whole..] {
            _ if !(1..=15).contains(&whole) || whole > 1 && unsigned[0] == b'0' => {
                Self::of_other(cell)
            }
            [] => sign | Self::COMMA,
            [b'.', fraction @ ..]
                if fraction.len() != 3 && fraction.iter().all(u8::is_ascii_digit) =>
            {
                sign | Self::HAS_POINT
                    | Self::POINT_FRACTION
                    | Self::ZERO_FRACTION.when(fraction == b"0")
            }
            _ => Self::of_other(cell),
        }
    }

    fn of_other(cell: &[u8]) -> Self {
        if [&b"true"[..], b"false"].iter().any(|word| cell.eq_ignore_ascii_case(word)) {
            return Self::BOOL;
        }
        let has_digit = || cell.iter().take(24).any(u8::is_ascii_digit);
        if !(has_digit()
            || cell.len() <= 11 && matches!(cell.last(), Some(b'f' | b'F' | b'y' | b'Y')))
        {
            return Self::NONE;
        }
        let mut traits = Self::NONE;
        for (decimal, fits, fraction) in
            [(b'.', Self::POINT, Self::POINT_FRACTION), (b',', Self::COMMA, Self::COMMA_FRACTION)]
        {
            let Some(number) = Number::read(cell, decimal) else { continue };
            let value = if number.is_whole { number.integer().unwrap_or(i128::MAX) } else { 0 };
            traits = traits
                | fits
                | fraction.when(!number.is_whole)
                | Self::PADDED.when(number.is_padded)
                | Self::INEXACT.when(number.loses_digits())
                | Self::NEGATIVE.when(value < 0);
            traits = traits
                | Self::LARGE.when(i64::try_from(value).is_err())
                | Self::HUGE.when(value > u64::MAX.into());
        }
        let signs =
            Self::HAS_COMMA.when(cell.contains(&b',')) | Self::HAS_POINT.when(cell.contains(&b'.'));
        if traits != Self::NONE {
            let has_bare_exponent = cell.iter().all(u8::is_ascii_alphanumeric)
                && cell.iter().any(|byte| byte.eq_ignore_ascii_case(&b'e'));
            return traits
                | signs
                | Self::FIGURE
                | Self::BARE_EXPONENT.when(has_bare_exponent)
                | Self::SPACED.when(cell.contains(&b' '));
        }
        let day_first = Moment::read(cell, true);
        let month_first = if cell.iter().take(4).all(u8::is_ascii_digit) {
            day_first
        } else {
            Moment::read(cell, false)
        };
        let Some(moment) = day_first.or(month_first) else {
            return Self::FIGURE.when(cell.len() <= 32 && is_adorned(cell));
        };
        // Every locale that writes dates with dots puts the day first.
        let is_dotted = cell.iter().take(3).any(|&byte| byte == b'.');
        let orders = Self::DAY_FIRST.when(day_first.is_some())
            | Self::MONTH_FIRST.when(month_first.is_some());
        let differs = day_first.zip(month_first).is_some_and(|(a, b)| a != b) && !is_dotted;
        orders
            | Self::FIGURE
            | Self::TWO_DATES.when(differs)
            | Self::HAS_TIME.when(moment.has_time)
            | Self::NANOSECONDS.when(moment.needs_nanoseconds())
    }
}

/// The cells of a column that have the same traits.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Class {
    pub(super) traits: Traits,
    pub(super) count: u64,
    pub(super) first: Sighting,
    pub(super) sample: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Tally {
    pub(super) name: String,
    is_named: bool,
    /// The classes in order of first appearance. Missing cells are not counted.
    pub(super) classes: Vec<Class>,
    pub(super) bytes: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(in crate::text) struct Tallies {
    pub(super) columns: Vec<Tally>,
    /// The last row, if it looks like a row of totals.
    pub(super) total: Option<Sighting>,
    /// The first row of bare separators that was left out.
    pub(super) empty_row: Option<Sighting>,
    /// The first quoted cell that may have swallowed rows.
    pub(super) long_quote: Option<Sighting>,
    /// This is `None` after merging files with different separators, which may differ in other ways
    /// too.
    pub(super) separator: Option<u8>,
    /// Positions in `columns`, sorted by name.
    by_name: Vec<usize>,
}

impl Tallies {
    pub(super) fn new(names: &[(String, bool)], separator: u8) -> Self {
        let tally = |(name, is_named): &(String, bool)| Tally {
            name: name.clone(),
            is_named: *is_named,
            classes: Vec::new(),
            bytes: 0,
        };
        let mut by_name: Vec<usize> = (0..names.len()).collect();
        by_name.sort_by_key(|&position| &names[position].0);
        Self {
            columns: names.iter().map(tally).collect(),
            total: None,
            empty_row: None,
            long_quote: None,
            separator: Some(separator),
            by_name,
        }
    }

    fn search(&self, name: &str) -> Result<usize, usize> {
        self.by_name.binary_search_by(|&position| self.columns[position].name.as_str().cmp(name))
    }

    pub(super) fn find(&self, name: &str) -> Option<usize> {
        self.search(name).ok().map(|nth| self.by_name[nth])
    }

    pub(super) fn add(
        &mut self,
        cells: &[Cell<'_>],
        na_values: &[String],
        here: &mut dyn FnMut() -> Sighting,
    ) {
        for (tally, cell) in self.columns.iter_mut().zip(cells) {
            tally.bytes += cell.raw.len() as u64;
            let traits = Traits::of(cell.raw, na_values);
            match tally.classes.iter_mut().find(|class| class.traits == traits) {
                Some(class) => class.count += 1,
                None if traits == Traits::MISSING => {}
                None => tally.classes.push(Class {
                    traits,
                    count: 1,
                    first: here(),
                    sample: cell.shown(),
                }),
            }
        }
    }

    pub(in crate::text) fn merge(&mut self, other: &Self) {
        self.total = other.total.clone();
        self.empty_row = self.empty_row.take().or_else(|| other.empty_row.clone());
        self.long_quote = self.long_quote.take().or_else(|| other.long_quote.clone());
        self.separator = self.separator.filter(|_| self.separator == other.separator);
        for theirs in &other.columns {
            let own = match self.search(&theirs.name) {
                Ok(nth) => &mut self.columns[self.by_name[nth]],
                Err(nth) => {
                    self.by_name.insert(nth, self.columns.len());
                    self.columns.push(theirs.clone());
                    continue;
                }
            };
            own.bytes += theirs.bytes;
            for class in &theirs.classes {
                match own.classes.iter_mut().find(|known| known.traits == class.traits) {
                    Some(known) => known.count += class.count,
                    None => own.classes.push(class.clone()),
                }
            }
        }
    }

    pub(in crate::text) fn set_file(&mut self, file: &Arc<str>) {
        let firsts = self
            .columns
            .iter_mut()
            .flat_map(|tally| &mut tally.classes)
            .map(|class| &mut class.first);
        firsts
            .chain(&mut self.total)
            .chain(&mut self.empty_row)
            .chain(&mut self.long_quote)
            .for_each(|seen| seen.file = Some(file.clone()));
    }

    /// Each column's name, and whether it is taken by default. Only unnamed, empty columns are not.
    pub(in crate::text) fn names(&self) -> Vec<(String, bool)> {
        self.columns
            .iter()
            .map(|tally| (tally.name.clone(), tally.is_named || tally.bytes > 0))
            .collect()
    }
}
