//! Infers a column's type from the tally of all its cells.

use batchwell_column::{DType, Result, TimeUnit, bail, ensure};

use super::tally::{Class, Tallies, Tally, Traits};
use crate::{
    FormatOptions, Hint, TextOptions,
    text::{
        cells::{integer_among_floats, parsed_as},
        spelling::{Moment, is_counted},
    },
};

/// How the cells of a column are parsed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reading {
    /// A number with this decimal sign.
    Number(DType, u8),
    Bool,
    /// A date. The flag is true if the day comes before the month.
    Date(DType, bool),
    Text,
}

impl Reading {
    /// The readings that the options allow for a column of this type.
    pub(super) fn all_for(dtype: DType, options: &TextOptions) -> Vec<Self> {
        let decimals = options.decimal.map_or(vec![b'.', b','], |sign| vec![sign as u8]);
        let numbers = decimals
            .into_iter()
            .map(|decimal| Self::Number(parsed_as(dtype).unwrap_or(DType::F64), decimal));
        let DType::DateTime(unit) = dtype else { return numbers.chain([Self::Bool]).collect() };
        let orders = options.day_first.map_or(vec![true, false], |day_first| vec![day_first]);
        let dates = orders
            .into_iter()
            .map(|day_first| Self::Date(DType::DateTime(TimeUnit::Days), day_first));
        dates.chain(numbers.filter(|_| is_counted(unit))).collect()
    }
}

impl Tally {
    fn all(&self, traits: Traits) -> bool {
        self.classes.iter().all(|class| class.traits.has_any(traits))
    }

    fn first(&self, traits: Traits) -> Option<&Class> {
        self.classes.iter().find(|class| class.traits.has_any(traits))
    }

    fn any(&self, traits: Traits) -> bool {
        self.first(traits).is_some()
    }

    fn count(&self, traits: Traits) -> u64 {
        self.classes
            .iter()
            .filter(|class| class.traits.has_any(traits))
            .map(|class| class.count)
            .sum()
    }

    /// The decimal sign, if this column alone shows it.
    fn decimal(&self) -> Option<u8> {
        match (self.all(Traits::POINT), self.all(Traits::COMMA)) {
            (true, false) => Some(b'.'),
            (false, true) if self.any(Traits::HAS_COMMA) => Some(b','),
            _ => None,
        }
    }

    /// Whether the day comes first, if this column alone shows it.
    fn day_first(&self) -> Option<bool> {
        let day_first = self.all(Traits::DAY_FIRST);
        (day_first != self.all(Traits::MONTH_FIRST)).then_some(day_first)
    }
}

/// The one value that all items agree on, if there is one.
fn consensus<T: PartialEq>(mut shown: impl Iterator<Item = T>) -> Option<T> {
    shown.next().filter(|first| shown.all(|other| other == *first))
}

pub(super) struct TypeInference<'a> {
    options: &'a FormatOptions,
    separator: u8,
    /// Whether all files have the same separator, and so presumably the same writer.
    are_alike: bool,
    /// The decimal sign and date order that the table's other columns agree on.
    decimal: Option<u8>,
    day_first: Option<bool>,
    warn: &'a dyn Fn(String),
}

impl<'a> TypeInference<'a> {
    pub(super) fn new(
        all: &Tallies,
        options: &'a FormatOptions,
        separator: u8,
        warn: &'a dyn Fn(String),
    ) -> Self {
        let (decimal, day_first) = (
            consensus(all.columns.iter().filter_map(Tally::decimal)),
            consensus(all.columns.iter().filter_map(Tally::day_first)),
        );
        Self { options, separator, are_alike: all.separator.is_some(), decimal, day_first, warn }
    }

    fn number(&self, tally: &Tally, to: Option<DType>) -> Result<Option<Reading>> {
        let (name, given) = (&tally.name, self.options.text.decimal.map(|sign| sign as u8));
        let fits = |decimal| tally.all(if decimal == b'.' { Traits::POINT } else { Traits::COMMA });
        let may_be_comma = self.decimal.map_or(self.separator == b';', |sign| sign == b',');
        let unclear = tally
            .first(Traits::HAS_COMMA)
            .or(tally.first(Traits::HAS_POINT).filter(|_| may_be_comma));
        let decimal = match (given.or(tally.decimal()), unclear) {
            (Some(decimal), _) => decimal,
            (None, Some(_)) if !fits(b'.') => self.decimal.unwrap_or(b'.'),
            (None, Some(Class { traits, first, sample, .. })) => {
                match self.decimal.filter(|_| traits.has_any(Traits::HAS_COMMA)) {
                    Some(decimal) => decimal,
                    None => bail!(
                        Value,
                        suggest = ["decimal", "types"],
                        "{name:?} is {sample:?} on {first}, which may have thousands or decimals; pass decimal=\".\" or decimal=\",\", or types={{{name:?}: \"str\"}}"
                    ),
                }
            }
            (None, None) => b'.',
        };
        let is_code = tally.any(Traits::PADDED)
            || tally.any(Traits::BARE_EXPONENT)
                && !tally.any(Traits::HAS_POINT | Traits::HAS_COMMA | Traits::NEGATIVE);
        if !fits(decimal) || to.is_none() && is_code {
            return Ok(None);
        }
        if let Some(dtype) = to.and_then(parsed_as) {
            return Ok(Some(Reading::Number(dtype, decimal)));
        }
        let has_fraction = tally.any(if decimal == b'.' {
            Traits::POINT_FRACTION
        } else {
            Traits::COMMA_FRACTION
        });
        let is_inexact = has_fraction && to.is_none() && tally.any(Traits::INEXACT);
        if is_inexact
            && tally.count(Traits::ZERO_FRACTION)
                < tally.count(Traits::POINT_FRACTION | Traits::HAS_COMMA)
        {
            return Ok(None);
        }
        let has_fraction = has_fraction && !is_inexact;
        let dtype = match (tally.any(Traits::LARGE), tally.any(Traits::HUGE | Traits::NEGATIVE)) {
            _ if has_fraction || to.map_or(tally.classes.is_empty(), DType::is_float) => DType::F64,
            (false, _) => DType::I64,
            (true, false) => DType::U64,
            (true, true) => return Ok(None),
        };
        Ok(Some(Reading::Number(dtype, decimal)))
    }

    fn date(&self, tally: &Tally) -> Result<Option<Reading>> {
        let day_first = match (
            self.options.text.day_first.or(tally.day_first()),
            tally.first(Traits::TWO_DATES),
        ) {
            (Some(day_first), _) => day_first,
            (None, Some(Class { first, sample, .. })) if tally.all(Traits::DAY_FIRST) => {
                match self.day_first {
                    Some(day_first) => day_first,
                    None => bail!(
                        Value,
                        suggest = ["day_first"],
                        "{:?} is {sample:?} on {first}, and no date in it shows if the day or the month comes first; pass day_first=True or False",
                        tally.name
                    ),
                }
            }
            (None, _) => true,
        };
        let unit = match (tally.any(Traits::NANOSECONDS), tally.any(Traits::HAS_TIME)) {
            (true, _) => TimeUnit::Nanoseconds,
            (_, true) => TimeUnit::Microseconds,
            _ => TimeUnit::Days,
        };
        Ok(tally
            .all(if day_first { Traits::DAY_FIRST } else { Traits::MONTH_FIRST })
            .then_some(Reading::Date(DType::DateTime(unit), day_first)))
    }

    /// Chooses the reading for a column. `tally` covers all files, and `own` covers only this one.
    pub(super) fn reading(&self, tally: &Tally, own: &Tally) -> Result<Reading> {
        let (reading, name) = (self.choose(tally)?, &tally.name);
        let text = &self.options.text;
        let (unclear, option) = match reading {
            Reading::Number(..) if text.decimal.is_none() && own.decimal().is_none() => {
                (own.first(Traits::HAS_COMMA | Traits::HAS_POINT), "decimal")
            }
            Reading::Date(..) if text.day_first.is_none() && own.day_first().is_none() => {
                (own.first(Traits::TWO_DATES), "day_first")
            }
            _ => (None, ""),
        };
        let is_usual = matches!(reading, Reading::Number(_, b'.')) && !own.any(Traits::HAS_COMMA);
        if let Some(Class { first, sample, .. }) = unclear.filter(|_| !self.are_alike && !is_usual)
        {
            bail!(
                Value,
                suggest = [option],
                "{name:?} is {sample:?} on {first}, which can be read in two ways, and the other files are written differently; pass {option}=, or open them apart"
            );
        }
        let marks = if text.decimal.is_some() {
            Traits::SPACED
        } else {
            Traits::SPACED | Traits::HAS_COMMA | Traits::HAS_POINT
        };
        let is_whole = matches!(reading, Reading::Number(dtype, _) if dtype.is_integer())
            && self.options.hint_for_cells(name).is_none()
            && !tally.any(Traits::ZERO_FRACTION);
        if let Some(Class { first, sample, .. }) = own.first(marks).filter(|_| is_whole) {
            (self.warn)(format!(
                "{name:?} is {sample:?} on {first}, and is read as one number with thousands; types={{{name:?}: \"int64\"}} silences this, and \"str\" keeps it text"
            ));
        }
        let is_odd = text.decimal.is_none()
            && self.separator != b';'
            && matches!(reading, Reading::Number(dtype, b',') if dtype.is_float() || self.options.hint_for_cells(name).is_some());
        if let Some(Class { first, sample, .. }) = own.first(Traits::HAS_COMMA).filter(|_| is_odd) {
            (self.warn)(format!(
                "{name:?} is {sample:?} on {first}, and is read with a decimal comma; decimal=\",\" silences this, and types={{{name:?}: \"str\"}} keeps it text"
            ));
        }
        Ok(reading)
    }

    fn choose(&self, tally: &Tally) -> Result<Reading> {
        let (name, to) = match self.options.hint_for_cells(&tally.name) {
            Some(Hint::Text | Hint::Json | Hint::Cells) => return Ok(Reading::Text),
            Some(Hint::Number(dtype)) => (&tally.name, Some(dtype)),
            None => (&tally.name, None),
        };
        let is_compact = |class: &Class| {
            class.traits.has_any(Traits::POINT)
                && Moment::read(class.sample.trim().as_bytes(), true).is_some()
        };
        let found = match to {
            Some(DType::DateTime(_)) if tally.classes.first().is_some_and(is_compact) => {
                Some(Reading::Date(DType::DateTime(TimeUnit::Days), true))
            }
            Some(DType::DateTime(unit)) if is_counted(unit) => {
                self.date(tally)?.or(self.number(tally, to)?)
            }
            Some(DType::DateTime(_)) => match tally.first(Traits::POINT | Traits::COMMA) {
                Some(Class { first, sample, .. }) => bail!(
                    Format,
                    suggest = ["on_error"],
                    "{name:?} is {sample:?} on {first}, which is no date; read the column as numbers, or pass on_error=\"skip\""
                ),
                None => self.date(tally)?,
            },
            _ => self.number(tally, to)?.or(tally.all(Traits::BOOL).then_some(Reading::Bool)),
        };
        if let Some(reading) = found.map_or_else(
            || if to.is_none() { self.date(tally) } else { Ok(None) },
            |found| Ok(Some(found)),
        )? {
            return Ok(reading);
        }
        if let Some(Class { first, .. }) = tally.first(Traits::INEXACT)
            && to.is_none()
            && (tally.all(Traits::POINT) && tally.any(Traits::HAS_POINT)
                || tally.all(Traits::COMMA) && tally.any(Traits::HAS_COMMA))
            && !tally.any(Traits::PADDED)
        {
            (self.warn)(integer_among_floats(name, first, "text"));
            return Ok(Reading::Text);
        }
        // No reading fits, so find the first cell that breaks the one that fits the most cells.
        let readings =
            [Traits::MONTH_FIRST, Traits::DAY_FIRST, Traits::BOOL, Traits::COMMA, Traits::POINT];
        let given = |traits: &Traits| match (self.options.text.decimal, self.options.text.day_first)
        {
            (Some(sign), _)
                if *traits == if sign == '.' { Traits::COMMA } else { Traits::POINT } =>
            {
                false
            }
            (_, Some(day_first)) => {
                *traits != if day_first { Traits::MONTH_FIRST } else { Traits::DAY_FIRST }
            }
            _ => true,
        };
        let best = readings
            .into_iter()
            .filter(given)
            .max_by_key(|&traits| tally.count(traits))
            .unwrap_or(Traits::POINT);
        let outlier = tally.classes.iter().find(|class| !class.traits.has_any(best));
        let outlier = outlier.or(tally
            .first(Traits::HUGE | Traits::LARGE | Traits::BARE_EXPONENT)
            .filter(|_| to.is_some() || !tally.any(Traits::LARGE)));
        let outlier =
            outlier.or(tally.first(Traits::HAS_POINT).filter(|_| !tally.any(Traits::PADDED)));
        let Some(Class { first, sample, .. }) = outlier else { return Ok(Reading::Text) };
        let fix = "na_values= makes it missing, and skip_lines= or on_error=\"skip\"";
        if let Some(dtype) = to {
            ensure!(
                !self.options.text.skips_errors,
                Format,
                suggest = ["decimal", "day_first"],
                "{name:?} is {sample:?} on {first}, and its other cells are {dtype} in another spelling; decimal= or day_first= says which to keep"
            );
            bail!(
                Format,
                suggest = ["na_values", "skip_lines", "on_error"],
                "{name:?} is {sample:?} on {first}, which is no {dtype}; {fix} leaves its row out"
            );
        }
        let cells: u64 = tally.classes.iter().map(|class| class.count).sum();
        if 2 * tally.count(Traits::FIGURE | Traits::BOOL) > cells && !tally.any(Traits::PADDED) {
            (self.warn)(format!(
                "{name:?} looks like numbers or dates, but stays text since it is {sample:?} on {first}; {fix} with a type in types= leaves \
                 its row out; types={{{name:?}: \"str\"}} silences this"
            ));
        }
        Ok(Reading::Text)
    }
}
