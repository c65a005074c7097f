//! Parses numbers and dates in the spellings that people use.

use batchwell_column::{DType, TimeUnit, float_keeps_digits};
use jiff::civil;
use smallvec::SmallVec;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const GROUP_MARKS: [&str; 5] = [" ", "'", "\u{a0}", "\u{202f}", "\u{2019}"];

/// A number, rewritten in the spelling that Rust parses.
pub(super) struct Number {
    text: SmallVec<[u8; 32]>,
    pub(super) is_whole: bool,
    /// Whether it has leading zeros or a plus sign that parsing would lose, as in a postcode or a
    /// telephone number.
    pub(super) is_padded: bool,
}

fn digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len()))
}

impl Number {
    /// Reads a number with this decimal sign. Its thousands may be set apart by the other sign, or by spaces.
    pub(super) fn read(cell: &[u8], decimal: u8) -> Option<Self> {
        let negative = cell.strip_prefix(b"-").or_else(|| cell.strip_prefix("\u{2212}".as_bytes()));
        let unsigned = negative.or_else(|| cell.strip_prefix(b"+")).unwrap_or(cell);
        let (first, mut rest) = digits(unsigned);
        let mut text: SmallVec<[u8; 32]> = negative.map(|_| b'-').into_iter().collect();
        if first.is_empty()
            && [&b"inf"[..], b"infinity"].iter().any(|word| rest.eq_ignore_ascii_case(word))
        {
            text.extend_from_slice(b"inf");
            return Some(Self { text, is_whole: false, is_padded: false });
        }
        text.extend_from_slice(first);
        let other = [if decimal == b'.' { b',' } else { b'.' }];
        let marks = || GROUP_MARKS.iter().map(|mark| mark.as_bytes()).chain([&other[..]]);
        if let Some(mark) = (!rest.is_empty() && rest[0] != decimal)
            .then(|| marks().find(|mark| rest.starts_with(mark)))
            .flatten()
        {
            let mut last = 0;
            while let Some((group, after)) = rest.strip_prefix(mark).map(digits) {
                // Indian numbering groups digits by twos, except for the last three.
                (group.len() == 3 || group.len() == 2 && mark == b",").then_some(())?;
                text.extend_from_slice(group);
                (last, rest) = (group.len(), after);
            }
            (last == 3 && (1..=3).contains(&first.len()) && first[0] != b'0').then_some(())?;
        }
        let (mut is_whole, mut has_digits) = (true, !first.is_empty());
        if let Some((fraction, after)) = rest.strip_prefix(&[decimal]).map(digits) {
            text.push(b'.');
            text.extend_from_slice(fraction);
            (is_whole, has_digits, rest) = (false, has_digits || !fraction.is_empty(), after);
        }
        if let [b'e' | b'E', exponent @ ..] = rest {
            let (power, after) = digits(
                exponent
                    .strip_prefix(b"-")
                    .or_else(|| exponent.strip_prefix(b"+"))
                    .unwrap_or(exponent),
            );
            (after.is_empty() && (1..=3).contains(&power.len())).then_some(())?;
            text.extend_from_slice(rest);
            (is_whole, rest) = (false, after);
        }
        let is_padded = first.len() > 1 && first[0] == b'0'
            || is_whole && cell.starts_with(b"+") && text.len() >= 8;
        (has_digits && rest.is_empty()).then_some(Self { text, is_whole, is_padded })
    }

    pub(super) fn integer(&self) -> Option<i128> {
        std::str::from_utf8(&self.text).ok()?.parse().ok()
    }

    /// The number without its fraction, as a cast would give it, but exact at any size.
    pub(super) fn truncated(&self) -> Option<i128> {
        let text = std::str::from_utf8(&self.text).ok()?;
        let exact = text
            .split('.')
            .next()
            .filter(|_| !text.contains(['e', 'E']))
            .and_then(|whole| whole.parse().ok());
        exact.or_else(|| self.float().filter(|value| value.is_finite()).map(|value| value as i128))
    }

    /// Whether this is an integer that a float64 would round.
    pub(super) fn loses_digits(&self) -> bool {
        self.is_whole && self.float().is_some_and(|value| !float_keeps_digits(value, &self.text))
    }

    pub(super) fn float(&self) -> Option<f64> {
        fast_float2::parse(&self.text).ok()
    }
}

/// A date, and perhaps a time of day.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Moment {
    /// Nanoseconds since 1970, in UTC.
    nanoseconds: i128,
    pub(super) has_time: bool,
}

fn month(word: &str) -> Option<i8> {
    let lower = word.to_ascii_lowercase();
    (lower.len() >= 3)
        .then(|| MONTHS.iter().position(|name| name.starts_with(&lower)))?
        .map(|nth| nth as i8 + 1)
}

fn whole<T: std::str::FromStr>(text: &str, lengths: std::ops::RangeInclusive<usize>) -> Option<T> {
    (lengths.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit()))
        .then(|| text.parse().ok())?
}

/// Nanoseconds from midnight UTC, of text such as `1:05 PM` or `13:05:07.25+01:00`.
fn time_of_day(text: &str) -> Option<i128> {
    let (clock, rest) = text.split_at(
        text.find(|sign: char| !sign.is_ascii_digit() && !":.".contains(sign))
            .unwrap_or(text.len()),
    );
    let (clock, fraction) = clock.split_once('.').unwrap_or((clock, "0"));
    let mut parts = clock.split(':');
    let (mut hour, minute): (i128, i128) =
        (whole(parts.next()?, 1..=2)?, whole(parts.next()?, 2..=2)?);
    let second: i128 = parts.next().map_or(Some(0), |second| whole(second, 2..=2))?;
    let (mut zone, nanoseconds) =
        (rest.trim(), whole::<i128>(fraction, 1..=9)? * 10i128.pow(9 - fraction.len() as u32));
    if let Some(half) = ["am", "pm"]
        .iter()
        .position(|half| zone.get(..2).is_some_and(|word| word.eq_ignore_ascii_case(half)))
    {
        (hour, zone) =
            ((1..=12).contains(&hour).then_some(hour % 12 + 12 * half as i128)?, zone[2..].trim());
    }
    let east = match zone.split_at_checked(1) {
        _ if ["", "Z", "UTC", "GMT"].contains(&zone) => 0,
        Some((sign @ ("+" | "-"), offset)) => {
            let (hours, minutes) = offset.split_at_checked(2)?;
            let minutes: i128 =
                if minutes.is_empty() { 0 } else { whole(minutes.trim_start_matches(':'), 2..=2)? };
            (whole::<i128>(hours, 2..=2)? * 60 + minutes) * if sign == "+" { 1 } else { -1 }
        }
        _ => return None,
    };
    (hour < 24 && minute < 60 && second < 60 && parts.next().is_none())
        .then_some(((hour * 60 + minute - east) * 60 + second) * 1_000_000_000 + nanoseconds)
}

/// Whether a plain number can be a count of this unit since 1970. For coarser units than seconds,
/// it is more likely a year or a date such as `20240131`.
pub(super) fn is_counted(unit: TimeUnit) -> bool {
    unit.nanoseconds().is_some_and(|nanoseconds| nanoseconds <= 1_000_000_000)
}

impl Moment {
    /// `day_first` matters only to a date whose year comes last and whose month is a number.
    pub(super) fn read(cell: &[u8], day_first: bool) -> Option<Self> {
        let text = std::str::from_utf8(cell).ok().filter(|text| (8..=48).contains(&text.len()))?;
        if text.len() == 8 && text.bytes().all(|byte| byte.is_ascii_digit()) {
            return Self::read(
                format!("{}-{}-{}", &text[..4], &text[4..6], &text[6..]).as_bytes(),
                day_first,
            );
        }
        let (date, time) = match text.find(':') {
            Some(colon) => text.split_at(text[..colon].rfind([' ', 'T'])?),
            None => (text, ""),
        };
        let mut words = date.split(['-', '/', '.', ' ', ',']).filter(|word| !word.is_empty());
        let (a, b, c) =
            (words.next()?, words.next()?, words.next().filter(|_| words.next().is_none())?);
        let number = |word| whole::<i8>(word, 1..=2);
        let has_signs = date.contains(['-', '/', '.']);
        let (year, month, day) = match (whole(a, 4..=4), number(a), number(b)) {
            (Some(year), _, numbered) => {
                (year, numbered.filter(|_| has_signs).or_else(|| month(b))?, number(c)?)
            }
            (_, Some(_), Some(_)) if !has_signs => return None,
            (_, Some(day), Some(month)) if day_first => (whole(c, 4..=4)?, month, day),
            (_, Some(month), Some(day)) => (whole(c, 4..=4)?, month, day),
            (_, Some(day), None) => (whole(c, 4..=4)?, month(b)?, day),
            (_, None, day) => (whole(c, 4..=4)?, month(a)?, day?),
        };
        let midnight = civil::Date::new(year, month, day)
            .ok()?
            .duration_since(civil::date(1970, 1, 1))
            .as_nanos();
        let since = if time.is_empty() { 0 } else { time_of_day(time[1..].trim())? };
        Some(Self { nanoseconds: midnight + since, has_time: !time.is_empty() })
    }

    pub(super) fn needs_nanoseconds(self) -> bool {
        self.nanoseconds % 1000 != 0
    }

    /// The time since 1970 in the unit of `dtype`, if an int64 can hold it.
    pub(super) fn count(self, dtype: DType) -> Option<i64> {
        let unit = if let DType::DateTime(unit) = dtype { unit } else { TimeUnit::Nanoseconds };
        self.nanoseconds.div_euclid(unit.nanoseconds()?.into()).try_into().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_by_their_decimal_sign() {
        let read = |text: &str, decimal| {
            Number::read(text.as_bytes(), decimal).and_then(|number| number.float())
        };
        for (text, point, comma) in [
            ("1,234", Some(1234.0), Some(1.234)),
            ("-1.234,5", None, Some(-1234.5)),
            ("1\u{a0}234.5e1", Some(12345.0), None),
            ("12,34,567", Some(1234567.0), None),
            ("0,125", None, Some(0.125)),
            (".5", Some(0.5), None),
            ("1,2,3", None, None),
            ("-", None, None),
            ("1e", None, None),
        ] {
            assert_eq!((read(text, b'.'), read(text, b',')), (point, comma), "{text}");
        }
    }

    #[test]
    fn spellings_of_one_moment_agree() {
        let seconds = |text: &str| {
            Moment::read(text.as_bytes(), true)?.count(DType::DateTime(TimeUnit::Seconds))
        };
        for text in [
            "2024-01-31T13:05:00Z",
            "2024/1/31 14:05+01:00",
            "31.01.2024 13:05",
            "Jan 31, 2024 1:05 PM",
            "31-JAN-2024 08:05:00 -0500",
        ] {
            assert_eq!(seconds(text), Some(1_706_706_300), "{text}");
        }
        for text in
            ["2023-02-29", "1 2 2024", "1/31/24", "2024-01-31 25:00", "2024-01-31 12:00 EST"]
        {
            assert_eq!(seconds(text), None, "{text}");
        }
    }
}
