//! CF times: counts of a unit since a date.

use batchwell_column::{Convert, DType, NOT_A_TIME, Result, TimeUnit, error, map_scalars};
use jiff::civil;

pub(super) const SECOND: i128 = 1_000_000_000;
pub(super) const DAY: i128 = 86_400 * SECOND;
/// 15 October 1582, in days since 1970. Before it, the standard calendar is the Julian one.
const FIRST_GREGORIAN_DAY: i128 = -141_427;
/// A count this large is NetCDF's default fill value, so the time is missing.
pub(super) const UNWRITTEN: f64 = 1e36;
const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

/// Maps counts to dates. All fields but the last are in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Clock {
    unit: i128,
    /// The date that counts start from, as an offset from 1970.
    origin: i128,
    /// The unit of the result.
    tick: i128,
    /// Whether the calendar is Julian before October 1582.
    is_mixed: bool,
}

/// The nanoseconds in a unit of time.
pub(super) fn unit(word: &str) -> Option<i128> {
    Some(match word.strip_suffix('s').filter(|stem| stem.len() > 1).unwrap_or(word) {
        "week" => 7 * DAY,
        "day" | "d" => DAY,
        "hour" | "hr" | "h" => 3600 * SECOND,
        "minute" | "min" => 60 * SECOND,
        "second" | "sec" | "s" => SECOND,
        "millisecond" | "millisec" | "msec" | "ms" => 1_000_000,
        "microsecond" | "microsec" | "usec" | "us" => 1000,
        "nanosecond" | "ns" => 1,
        _ => return None,
    })
}

/// Whether `text` is this many digits, with no signs between its parts.
fn is_packed(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The year, month and day at the start of `text`, and the rest.
pub(super) fn date(text: &str) -> Option<([i128; 3], &str)> {
    if let Some(month) = MONTHS.iter().position(|name| text.starts_with(name)) {
        let (day, rest) = text.split_once(' ')?.1.split_once(',')?;
        let (year, rest) = rest.trim_start().split_once(' ').unwrap_or((rest, ""));
        return Some((
            [year.trim().parse().ok()?, month as i128 + 1, day.trim().parse().ok()?],
            rest,
        ));
    }
    let (date, rest) = text.split_once([' ', 't', '_']).unwrap_or((text.trim_end_matches('z'), ""));
    if is_packed(date, 8) {
        return Some((
            [date[..4].parse().ok()?, date[4..6].parse().ok()?, date[6..].parse().ok()?],
            rest,
        ));
    }
    let mut numbers = [1; 3];
    for (nth, part) in date.split('-').enumerate() {
        *numbers.get_mut(nth)? = part.parse().ok()?;
    }
    Some((numbers, rest))
}

/// Nanoseconds in `h`, `h:m`, `h:m:s.f`, `hmm`, `hhmm` or `hhmmss`.
fn clock_time(text: &str) -> Option<i128> {
    if [3, 4, 6].iter().any(|&digits| is_packed(text, digits)) {
        let (hours, rest) = text.split_at(2 - text.len() % 2);
        return clock_time(&format!("{hours}:{}:0{}", &rest[..2], &rest[2..]));
    }
    let parts: Vec<f64> = text
        .split(':')
        .map(|part| part.parse().ok().filter(|n| (0.0..=60.0).contains(n)))
        .collect::<Option<_>>()?;
    (parts.len() <= 3).then(|| {
        parts
            .iter()
            .zip([3600e9, 60e9, 1e9])
            .map(|(part, unit)| (part * unit).round() as i128)
            .sum()
    })
}

/// A time of day with any zone, as nanoseconds from midnight UTC.
pub(super) fn time_of_day(text: &str) -> Option<i128> {
    let text =
        text.trim().trim_end_matches("utc").trim_end_matches("gmt").trim_end_matches('z').trim();
    let (time, zone) = text.split_at(text.find(['+', '-', ' ']).unwrap_or(text.len()));
    let (zone, digits) = (zone.trim(), zone.trim().trim_start_matches(['+', '-']));
    let offset = if digits.is_empty() { 0 } else { clock_time(digits)? };
    Some(
        if time.is_empty() { 0 } else { clock_time(time)? }
            + if zone.starts_with('-') { offset } else { -offset },
    )
}

/// Days since 1970.
pub(super) fn days([year, month, day]: [i128; 3], is_mixed: bool) -> Option<i128> {
    let gregorian = |year: i128, day: i128| {
        let date =
            civil::Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?)
                .ok()?;
        Some(date.duration_since(civil::date(1970, 1, 1)).as_nanos() / DAY)
    };
    if !is_mixed || [year, month, day] >= [1582, 10, 15] {
        return gregorian(year, day);
    }
    // The Julian calendar keeps the leap days that the Gregorian drops. They agree in the 200s.
    let centuries = (year - i128::from(month <= 2)).div_euclid(100);
    (year > 0 && (1..=31).contains(&day))
        .then_some(gregorian(year, 1)? + day - 1 + centuries - centuries.div_euclid(4) - 2)
}

impl Clock {
    /// Parses units and a calendar. The error says why they cannot give dates.
    pub(super) fn parse(units: &str, calendar: &str) -> Result<Self, String> {
        let is_mixed = match calendar {
            "standard" | "gregorian" => true,
            "proleptic_gregorian" => false,
            _ => return Err(format!("datetime64 has no {calendar:?} calendar")),
        };
        let lower = units.to_lowercase();
        let (word, origin) = lower.split_once(" since ").unwrap_or_default();
        let unit =
            unit(word.trim()).ok_or_else(|| format!("{word:?} is not a unit of fixed length"))?;
        let parsed = date(origin.trim())
            .and_then(|(date, rest)| Some(days(date, is_mixed)? * DAY + time_of_day(rest)?));
        Ok(Self {
            unit,
            origin: parsed.ok_or_else(|| format!("{origin:?} is not a date in its calendar"))?,
            tick: 1,
            is_mixed,
        })
    }

    /// Chooses the result's unit: nanoseconds if they can hold this range of counts, and otherwise
    /// microseconds.
    pub(super) fn fitted(self, range: Option<(f64, f64)>) -> Result<Self, String> {
        let Some((least, greatest)) = range else { return Ok(self) };
        let holds = |clock: &Self| clock.at(least).and(clock.at(greatest)).is_some();
        [self, Self { tick: 1000, ..self }]
            .into_iter()
            .find(holds)
            .ok_or_else(|| "datetime64 cannot hold its dates".into())
    }

    pub(super) fn dtype(self) -> DType {
        DType::DateTime(if self.tick == 1 { TimeUnit::Nanoseconds } else { TimeUnit::Microseconds })
    }

    fn after(self, nanoseconds: i128) -> Option<i64> {
        let time = self
            .origin
            .checked_add(nanoseconds)
            .filter(|&time| !self.is_mixed || time >= FIRST_GREGORIAN_DAY * DAY)?;
        time.div_euclid(self.tick).try_into().ok().filter(|&time| time != NOT_A_TIME)
    }

    /// A float64 count of days is good to about a microsecond, so finer digits would be noise.
    fn at(self, count: f64) -> Option<i64> {
        let grain = if self.unit > SECOND { 1000 } else { 1 };
        let fraction = (count.fract() * (self.unit / grain) as f64).round() as i128 * grain;
        self.after((count.trunc() as i128).checked_mul(self.unit)?.checked_add(fraction)?)
    }
}

/// Converts counts to `datetime64` values.
pub(super) struct Times {
    pub(super) clock: Clock,
    /// For int64 counts, the values that mark a missing time. If this is `None`, counts are
    /// float64.
    pub(super) whole_marks: Option<Vec<i64>>,
}

impl Convert for Times {
    fn sizes(&self) -> (usize, usize) {
        (8, 8)
    }

    fn convert(&self, from: &[u8], to: &mut [u8]) -> Result<()> {
        let (clock, mut unfit) = (self.clock, None);
        let mut checked = |time: Option<i64>, count: f64| {
            unfit = unfit.or(time.is_none().then_some(count));
            time.unwrap_or(NOT_A_TIME)
        };
        match &self.whole_marks {
            Some(marks) => map_scalars(from, to, |count: i64| {
                match count == NOT_A_TIME || marks.contains(&count) {
                    true => NOT_A_TIME,
                    false => checked(clock.after(i128::from(count) * clock.unit), count as f64),
                }
            }),
            None => map_scalars(from, to, |count: f64| {
                if count.abs() < UNWRITTEN { checked(clock.at(count), count) } else { NOT_A_TIME }
            }),
        }
        unfit.map_or(Ok(()), |count| {
            Err(error!(
                Value,
                suggest = ["decode"],
                "the time {count:?} does not fit {}; pass decode=False",
                clock.dtype()
            ))
        })
    }
}
