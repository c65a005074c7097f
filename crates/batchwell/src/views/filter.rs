//! The rows for which a condition holds.

use std::cmp::Ordering;

use batchwell_column::{
    Column, Kind, Result, Values, bail, ensure, error,
    packed::{Match, Pattern},
};
use batchwell_engine::{Reader, Scanner, Subset};
use batchwell_formats::ModelTime;

use crate::{
    Dataset, Literal,
    dataset::labels,
    dataset::spell_out,
    dataset::value::{Family, Value},
};

/// How two values are compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs)]
pub enum Comparison {
    Less,
    LessOrEqual,
    Equal,
    NotEqual,
    GreaterOrEqual,
    Greater,
}

/// Something that holds for some rows. As in SQL, it neither holds nor fails for a missing value.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Condition {
    /// A column, compared with a value.
    Compare(String, Comparison, Literal),
    /// A column, compared with another.
    CompareColumns(String, Comparison, String),
    /// A column is one of these.
    IsIn(String, Vec<Literal>),
    /// A column of strings matches a pattern.
    Matches(String, Match, Vec<u8>),
    /// A column is missing.
    IsMissing(String),
    /// All hold.
    All(Vec<Condition>),
    /// One or more hold.
    Any(Vec<Condition>),
    /// This fails.
    Not(Box<Condition>),
    /// The items of a ragged column, or the bytes of a string, compared with a number.
    CompareLength(String, Comparison, Literal),
}

/// In this order, "and" is the least and "or" the greatest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Truth {
    False,
    Unknown,
    True,
}

fn truth(holds: Option<bool>) -> Truth {
    holds.map_or(Truth::Unknown, |holds| if holds { Truth::True } else { Truth::False })
}

impl Comparison {
    pub(super) fn holds(self, a: Value<'_>, b: Value<'_>) -> bool {
        let order = a.compare(b);
        match self {
            Self::Less => order == Some(Ordering::Less),
            Self::LessOrEqual => order.is_some_and(Ordering::is_le),
            Self::Equal => order == Some(Ordering::Equal),
            Self::NotEqual => order != Some(Ordering::Equal),
            Self::GreaterOrEqual => order.is_some_and(Ordering::is_ge),
            Self::Greater => order == Some(Ordering::Greater),
        }
    }
}

/// A column of single values, with categories as their names.
pub(crate) struct Comparable {
    pub(crate) reader: Reader,
    pub(crate) family: Family,
}

impl Comparable {
    /// `purpose` starts any message.
    pub(crate) fn of(dataset: &Dataset, name: &str, purpose: &str) -> Result<Self> {
        let column = crate::media::decoded_column(dataset.table().column(name)?.clone())?;
        labels::check_single(&column.field, purpose)?;
        ensure!(!column.field.is_json, Type, "{purpose} {name:?}: it holds nested values");
        let column = spell_out(column)?;
        let family = Family::of(&column.field.kind)
            .ok_or_else(|| error!(Type, "{purpose} {name:?}: it is {}", column.field.kind))?;
        Ok(Self { reader: Subset::of(column.alone()?, dataset.selection()), family })
    }

    pub(crate) fn literal(&self, given: &Literal) -> Result<Literal> {
        let field = &self.reader.fields()[0];
        let count = match (ModelTime::of(field), given) {
            (Some(clock), Literal::Text(date)) => {
                Some(clock.count_at(&String::from_utf8_lossy(date)))
            }
            (Some(clock), Literal::Time(nanoseconds)) => Some(clock.count_at_time(*nanoseconds)),
            _ => None,
        };
        let no_date = || {
            let calendar = field.calendar.unwrap_or_default();
            error!(
                Value,
                "{:?} is in the {calendar} calendar, which has no date {}",
                field.name,
                given.value()
            )
        };
        let count = count.map(|count| count.map(Literal::Float).ok_or_else(no_date)).transpose()?;
        let meant = count.as_ref().unwrap_or(given).meant_for(&field.kind);
        ensure!(
            meant.family() == self.family,
            Type,
            "{:?} is {}, and cannot be compared with {}",
            field.name,
            field.kind,
            meant.value()
        );
        Ok(meant)
    }

    pub(crate) fn check_like(&self, other: &Self) -> Result<()> {
        let [own, theirs] = [self, other].map(|of| &of.reader.fields()[0]);
        ensure!(
            ModelTime::of(own).zip(ModelTime::of(theirs)).is_none_or(|(own, theirs)| own == theirs),
            Type,
            suggest = ["types"],
            "{:?} and {:?} count time from different dates, or in different units or calendars; open both as \"str\" with types= to compare their dates",
            own.name,
            theirs.name
        );
        if self.family != other.family {
            bail!(
                Type,
                suggest = ["types"],
                "{:?} is {}, and cannot be compared with {:?}, which is {}; open one of them with types=",
                own.name,
                own.kind,
                theirs.name,
                theirs.kind
            );
        }
        Ok(())
    }
}

fn each_row(reader: &Reader, test: impl Fn(&Column, usize) -> Truth) -> Result<Vec<Truth>> {
    let mut all = Vec::with_capacity(reader.rows() as usize);
    Scanner::each(reader, |_, rows| {
        all.extend((0..rows.rows()).map(|row| test(&rows, row)));
        Ok(())
    })?;
    Ok(all)
}

impl Dataset {
    fn truths_of_lengths(
        &self,
        name: &str,
        how: Comparison,
        limit: &Literal,
    ) -> Result<Vec<Truth>> {
        let field = &crate::media::served(&self.column(name)?.field);
        let has_lengths = matches!(field.kind, Kind::Ragged(_))
            || matches!(field.kind, Kind::Text | Kind::Bytes) && !field.is_json;
        ensure!(
            has_lengths,
            Type,
            "len() needs a ragged column or strings, and {name:?} is {}",
            field.type_name()
        );
        ensure!(
            limit.family() == Family::Number,
            Type,
            "a length cannot be compared with {}",
            limit.value()
        );
        let holds = |length: u64| how.holds(Value::Integer(length.into()), limit.value());
        if let Some(counts) = self.counts_if_cheaper(name)? {
            return Ok((0..self.len()).map(|row| truth(Some(holds(counts.length(row))))).collect());
        }
        each_row(&self.column_reader(name)?, |rows, row| {
            let length = match &rows.values {
                Values::Ragged(ragged) => Some(ragged.offsets().row(row).len()),
                Values::Strings(strings) => Some(strings.get(row).len()),
                _ => None,
            };
            let mask = rows.missing.as_ref().filter(|mask| mask.row_shape().is_empty());
            let is_there = mask.is_none_or(|mask| mask.bytes()[row] == 0);
            truth(length.filter(|_| is_there).map(|length| holds(length as u64)))
        })
    }

    fn truths(&self, condition: &Condition) -> Result<Vec<Truth>> {
        let column = |name| Comparable::of(self, name, "rows cannot be filtered by");
        let each_value = |column: &Comparable, test: &dyn Fn(Value<'_>) -> bool| {
            each_row(&column.reader, |rows, row| truth(Value::at(rows, row).map(test)))
        };
        let combined = |parts: &[Condition], start: Truth, with: fn(Truth, Truth) -> Truth| {
            parts.iter().try_fold(vec![start; self.len() as usize], |all, part| {
                Ok(all.into_iter().zip(self.truths(part)?).map(|(a, b)| with(a, b)).collect())
            })
        };
        match condition {
            Condition::Matches(name, how, pattern) => {
                let (column, test) = (column(name)?, Pattern::new(*how, pattern));
                column.literal(&Literal::Text(pattern.clone()))?;
                ensure!(column.family == Family::Text, Type, "{name:?} holds no strings");
                let Some(packed) = self.packed(name) else {
                    return each_value(
                        &column,
                        &|value| matches!(value, Value::Text(text) if test.matches(text)),
                    );
                };
                let found = match self.selection() {
                    Some(rows) => packed.search_in(rows.runs(), test),
                    None => packed.search_in(std::iter::once(0..self.len()), test),
                };
                Ok(found?.into_iter().map(truth).collect())
            }
            Condition::Compare(
                name,
                how @ (Comparison::Equal | Comparison::NotEqual),
                Literal::Text(text),
            ) if self.packed(name).is_some() => {
                let equals = Condition::Matches(name.clone(), Match::Equals, text.clone());
                self.truths(&if *how == Comparison::Equal {
                    equals
                } else {
                    Condition::Not(equals.into())
                })
            }
            Condition::Compare(name, how, literal) => {
                let column = column(name)?;
                let literal = column.literal(literal)?;
                each_value(&column, &|value| how.holds(value, literal.value()))
            }
            Condition::CompareColumns(left, how, right) => {
                let [own, other] =
                    [left, right].map(|name| self.table().column(name).map(|column| &column.field));
                let (own, other) = (own?, other?);
                let by_code = own.is_ordered
                    && other.is_ordered
                    && own.categories.is_some()
                    && own.categories == other.categories;
                let side = |name| match by_code {
                    true => column(name)
                        .and(self.column_reader(name))
                        .map(|reader| Comparable { reader, family: Family::Number }),
                    false => column(name),
                };
                let (left, right, scanner, mut all) =
                    (side(left)?, side(right)?, Scanner::default(), Vec::new());
                left.check_like(&right)?;
                for rows in Scanner::row_ranges(&left.reader) {
                    let (a, b) = (
                        scanner.read(&left.reader, rows.clone())?,
                        scanner.read(&right.reader, rows)?,
                    );
                    all.extend((0..a.rows()).map(|row| {
                        truth(
                            Value::at(&a, row)
                                .zip(Value::at(&b, row))
                                .map(|(a, b)| how.holds(a, b)),
                        )
                    }));
                }
                Ok(all)
            }
            Condition::IsIn(name, literals) => {
                let column = column(name)?;
                let mut literals: Vec<Literal> = literals
                    .iter()
                    .map(|literal| column.literal(literal))
                    .collect::<Result<_>>()?;
                literals.retain(|literal| literal.value().compare(literal.value()).is_some());
                literals.sort_by(|a, b| a.value().compare(b.value()).unwrap_or(Ordering::Equal));
                each_value(&column, &|value| {
                    literals
                        .binary_search_by(|literal| {
                            literal.value().compare(value).unwrap_or(Ordering::Less)
                        })
                        .is_ok()
                })
            }
            Condition::IsMissing(name) => each_row(&self.encoded_reader(name)?, |rows, row| {
                truth(Some(rows.missing.as_ref().is_some_and(|mask| {
                    mask.bytes()[row * mask.row_bytes()..][..mask.row_bytes()].contains(&1)
                })))
            }),
            Condition::CompareLength(name, how, limit) => self.truths_of_lengths(name, *how, limit),
            Condition::All(parts) => combined(parts, Truth::True, Ord::min),
            Condition::Any(parts) => combined(parts, Truth::False, Ord::max),
            Condition::Not(inner) => Ok(self
                .truths(inner)?
                .into_iter()
                .map(|was| truth((was != Truth::Unknown).then_some(was == Truth::False)))
                .collect()),
        }
    }

    /// Whether a condition can be decided without reading a file, as one on partitions can.
    fn is_free(&self, condition: &Condition) -> bool {
        let is_free = |name: &String| {
            self.table()
                .column(name)
                .is_ok_and(|column| column.reader.cost(column.column).decoded_bytes == 0.0)
        };
        match condition {
            Condition::Compare(name, ..)
            | Condition::CompareLength(name, ..)
            | Condition::IsIn(name, _)
            | Condition::Matches(name, ..)
            | Condition::IsMissing(name) => is_free(name),
            Condition::CompareColumns(left, _, right) => is_free(left) && is_free(right),
            Condition::All(parts) | Condition::Any(parts) => {
                parts.iter().all(|part| self.is_free(part))
            }
            Condition::Not(inner) => self.is_free(inner),
        }
    }

    fn rows_where(&self, condition: &Condition) -> Result<Self> {
        if let Condition::All(parts) = condition {
            let (free, costly): (Vec<_>, Vec<_>) =
                parts.iter().cloned().partition(|part| self.is_free(part));
            if !free.is_empty() && !costly.is_empty() {
                return self.rows_where(&Condition::All(free))?.rows_where(&Condition::All(costly));
            }
        }
        self.masked(
            &self
                .truths(condition)?
                .into_iter()
                .map(|truth| truth == Truth::True)
                .collect::<Vec<_>>(),
        )
    }

    /// A view of the rows for which `condition` holds. The columns that it names are read now.
    pub fn filter(&self, condition: &Condition) -> Result<Self> {
        self.check_rows_are_fixed()?;
        let mut notes = Vec::new();
        let view = self.rows_where(&self.with_categories_resolved(condition, &mut notes)?)?;
        Ok(if notes.is_empty() { view } else { view.noting(notes.join(". ")) })
    }
}
