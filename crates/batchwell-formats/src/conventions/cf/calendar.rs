//! Dates in the calendars of climate models, whose years all have one length, and in the usual one.
//!
//! An *instant* counts nanoseconds: since year 1 in a model's calendar, and otherwise since 1970.

use batchwell_column::Field;
use jiff::{SignedDuration, civil};

use super::time::{self, DAY, SECOND};

/// A float64 count of days since year 1 is good to about 10 microseconds.
const GRAIN: i128 = 1_000_000;

/// A model's calendar by its name, or the Gregorian one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Calendar(pub(super) Option<&'static str>);

impl Calendar {
    fn months(self) -> Option<[i128; 12]> {
        Some(match self.0? {
            "360_day" => [30; 12],
            name => {
                [31, 28 + i128::from(name == "all_leap"), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]
            }
        })
    }

    /// The instant at which a day starts, if the calendar has that day.
    fn start_of(self, [year, month, day]: [i128; 3]) -> Option<i128> {
        let Some(months) = self.months() else {
            return Some(time::days([year, month, day], false)? * DAY);
        };
        let (before, own) = months.split_at_checked(usize::try_from(month - 1).ok()?)?;
        let days = (year.abs() < 1 << 40).then(|| (year - 1) * months.iter().sum::<i128>())?;
        (1..=*own.first()?)
            .contains(&day)
            .then(|| (days + before.iter().sum::<i128>() + day - 1) * DAY)
    }

    /// The year, month and day of an instant.
    fn date(self, instant: i128) -> Option<[i128; 3]> {
        let days = instant.div_euclid(DAY);
        let Some(months) = self.months() else {
            let since = SignedDuration::from_secs((days * 86_400).try_into().ok()?);
            let date = civil::date(1970, 1, 1).checked_add(since).ok()?;
            return Some([date.year().into(), date.month().into(), date.day().into()]);
        };
        let year: i128 = months.iter().sum();
        let (mut month, mut day) = (0, days.rem_euclid(year));
        while day >= months[month] {
            (month, day) = (month + 1, day - months[month]);
        }
        Some([days.div_euclid(year) + 1, month as i128 + 1, day + 1])
    }

    /// An instant as ISO 8601 text.
    pub(super) fn text(self, instant: i128) -> Option<String> {
        let ([year, month, day], time) = (self.date(instant)?, instant.rem_euclid(DAY));
        let (hours, minutes, seconds) =
            (time / SECOND / 3600, time / SECOND / 60 % 60, time / SECOND % 60);
        let fraction = format!(".{:09}", time % SECOND);
        let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
        Some(format!(
            "{year:04}-{month:02}-{day:02}T{hours:02}:{minutes:02}:{seconds:02}{fraction}"
        ))
    }

    /// The instants of ISO 8601 text that may stop after any part, so that `2020` is a whole year.
    pub(super) fn period(self, text: &str) -> Option<std::ops::Range<i128>> {
        let text = text.trim().trim_end_matches('Z');
        let (text, fraction) = text.split_once('.').unwrap_or((text, ""));
        let (date, time) = text.split_once(['T', ' ']).unwrap_or((text, ""));
        let number = |part: &str| Some(i128::from(part.parse::<u32>().ok()?));
        let date: Vec<i128> = date.split('-').map(number).collect::<Option<_>>()?;
        let time: Vec<i128> = time.split_terminator(':').map(number).collect::<Option<_>>()?;
        let next_year = |year: i128| self.start_of([year + 1, 1, 1]);
        match (&date[..], time.len(), fraction.len() as u32) {
            (&[year], 0, 0) => Some(self.start_of([year, 1, 1])?..next_year(year)?),
            (&[year, 12], 0, 0) => Some(self.start_of([year, 12, 1])?..next_year(year)?),
            (&[year, month], 0, 0) => {
                Some(self.start_of([year, month, 1])?..self.start_of([year, month + 1, 1])?)
            }
            (&[year, month, day], 0..=3, digits @ 0) | (&[year, month, day], 3, digits @ 1..=9) => {
                let (mut start, mut len) = (self.start_of([year, month, day])?, DAY);
                let fraction = (digits > 0).then(|| Some((number(fraction)?, 10i128.pow(digits))));
                for part in time.into_iter().zip([24, 60, 60]).map(Some).chain(fraction) {
                    let (count, parts) = part.filter(|(count, parts)| count < parts)?;
                    len /= parts;
                    start += count * len;
                }
                Some(start..start + len)
            }
            _ => None,
        }
    }
}

/// How a column counts time in a model's calendar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ModelTime {
    pub(super) calendar: Calendar,
    unit: i128,
    origin: i128,
}

impl ModelTime {
    /// Parses CF's `units` and `calendar`.
    pub(super) fn parse(units: &str, calendar: &str) -> Option<Self> {
        let calendar = Calendar(Some(match calendar {
            "noleap" | "365_day" => "noleap",
            "all_leap" | "366_day" => "all_leap",
            "360_day" => "360_day",
            _ => return None,
        }));
        let lower = units.to_lowercase();
        let (word, origin) = lower.split(", in the ").next()?.split_once(" since ")?;
        let (date, rest) = time::date(origin.trim())?;
        let origin = calendar.start_of(date)? + time::time_of_day(rest)?;
        Some(Self { calendar, unit: time::unit(word.trim())?, origin })
    }

    /// How this column counts, if its numbers are such times.
    pub fn of(field: &Field) -> Option<Self> {
        let is_number = field.kind.dtype().is_some_and(|own| own.is_float() || own.is_integer());
        Self::parse(field.units.as_deref().filter(|_| is_number)?, field.calendar?)
    }

    /// The factor and the offset that turn a count into days since year 1.
    pub(super) fn to_days(self) -> (f64, f64) {
        (
            self.unit as f64 / DAY as f64,
            (self.origin / DAY) as f64 + (self.origin % DAY) as f64 / DAY as f64,
        )
    }

    pub(super) fn instant(self, count: f64) -> Option<i128> {
        let grain = GRAIN.min(self.unit);
        let grains =
            (count.abs() < 1e19).then(|| (count.fract() * (self.unit / grain) as f64).round())?;
        Some(self.origin + count.trunc() as i128 * self.unit + grains as i128 * grain)
    }

    fn count(self, instant: i128) -> f64 {
        let since = instant - self.origin;
        if since % self.unit == 0 {
            (since / self.unit) as f64
        } else {
            (since / 1000) as f64 / (self.unit as f64 / 1000.0)
        }
    }

    /// The count that `other` gives the same moment. It is NaN for NaN.
    pub fn recount(self, count: f64, other: Self) -> f64 {
        self.instant(count).map_or(f64::NAN, |instant| other.count(instant))
    }

    /// Whether whole counts are whole in `other` too.
    pub fn stays_whole_in(self, other: Self) -> bool {
        self.unit % other.unit == 0 && (self.origin - other.origin) % other.unit == 0
    }

    /// The count at which a date in ISO 8601 text starts, if the calendar has that date.
    pub fn count_at(self, date: &str) -> Option<f64> {
        Some(self.count(self.calendar.period(date)?.start))
    }

    /// Like [`ModelTime::count_at`], for the date that is so many nanoseconds after 1970.
    pub fn count_at_time(self, nanoseconds: i128) -> Option<f64> {
        self.count_at(&Calendar(None).text(nanoseconds)?)
    }

    /// The date of a count, as ISO 8601 text.
    pub fn text(self, count: f64) -> Option<String> {
        self.calendar.text(self.instant(count)?)
    }

    /// The nanoseconds since 1970 of the Gregorian date that is written the same, if there is one.
    pub fn gregorian(self, count: f64) -> Option<i128> {
        let instant = self.instant(count)?;
        Some(Calendar(None).start_of(self.calendar.date(instant)?)? + instant.rem_euclid(DAY))
    }
}
