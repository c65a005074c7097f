//! The types of an edge list's columns. The index stores them, so their layout is frozen.

use std::sync::Arc;

use batchwell_column::float_keeps_digits;
use serde::{Deserialize, Serialize};

use super::{Syntax, integer};
use crate::text::{Sighting, csv::is_missing};

/// The type of a field. Each type can hold the values of those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(in crate::text) enum Class {
    Integer,
    Float,
    Text,
}

#[derive(Clone, Serialize, Deserialize)]
struct Tally {
    class: Class,
    numbers: u64,
    words: u64,
    /// How many fields are words for a missing value, such as `n/a`.
    missing: u64,
    first_word: Option<(Sighting, String)>,
    /// The first integer that a float64 would round.
    inexact: Option<Sighting>,
}

impl Tally {
    fn of(class: Class) -> Self {
        Self { class, numbers: 0, words: 0, missing: 0, first_word: None, inexact: None }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(in crate::text) struct Columns {
    pub(super) syntax: Syntax,
    tallies: Vec<Tally>,
}

fn class(field: &[u8]) -> Class {
    match (integer(field), fast_float2::parse::<f64, _>(field)) {
        (Some(_), _) => Class::Integer,
        (_, Ok(_)) if !field.iter().all(u8::is_ascii_digit) => Class::Float,
        _ => Class::Text,
    }
}

impl Columns {
    /// `is_numbered` says whether the sources, and the targets, are integers.
    pub(super) fn new(syntax: Syntax, count: usize, is_numbered: [bool; 2]) -> Self {
        let class =
            |at| if is_numbered.get(at) == Some(&false) { Class::Text } else { Class::Integer };
        Self { syntax, tallies: (0..count).map(class).map(Tally::of).collect() }
    }

    /// The columns of an index of revision 2, which split lines at any white space.
    pub(in crate::text) fn released(classes: &[Class]) -> Self {
        Self {
            syntax: Syntax::default(),
            tallies: classes.iter().copied().map(Tally::of).collect(),
        }
    }

    pub(in crate::text) fn len(&self) -> usize {
        self.tallies.len()
    }

    pub(super) fn add(&mut self, edge: &[&[u8]], here: &mut dyn FnMut() -> Sighting) {
        for (tally, field) in self.tallies.iter_mut().zip(edge).skip(2) {
            if field.len() > 15
                && integer(field).is_some_and(|whole| !float_keeps_digits(whole as f64, field))
            {
                tally.inexact.get_or_insert_with(&mut *here);
            }
            match class(field) {
                Class::Text if is_missing(field, &[]) => tally.missing += 1,
                Class::Text => {
                    (tally.class, tally.words) = (Class::Text, tally.words + 1);
                    let word = || format!("{:.40}", String::from_utf8_lossy(field));
                    tally.first_word.get_or_insert_with(|| (here(), word()));
                }
                number => {
                    (tally.class, tally.numbers) = (tally.class.max(number), tally.numbers + 1)
                }
            }
        }
    }

    pub(in crate::text) fn merge(&mut self, other: &Self) {
        for (own, other) in self.tallies.iter_mut().zip(&other.tallies) {
            *own = Tally {
                class: own.class.max(other.class),
                numbers: own.numbers + other.numbers,
                words: own.words + other.words,
                missing: own.missing + other.missing,
                first_word: own.first_word.take().or_else(|| other.first_word.clone()),
                inexact: own.inexact.take().or_else(|| other.inexact.clone()),
            };
        }
        self.tallies.extend(other.tallies.iter().skip(self.tallies.len()).cloned());
    }

    pub(in crate::text) fn set_file(&mut self, file: &Arc<str>) {
        for Tally { first_word, inexact, .. } in &mut self.tallies {
            let sightings = first_word.iter_mut().map(|(sighting, _)| sighting).chain(inexact);
            sightings.for_each(|sighting| sighting.file = Some(file.clone()));
        }
    }

    /// The type of a column. Words for a missing value are text only where there is no number.
    pub(super) fn class(&self, at: usize) -> Class {
        let Tally { class, numbers, missing, .. } = self.tallies[at];
        if missing > 0 && numbers == 0 { Class::Text } else { class }
    }

    pub(super) fn inexact(&self, at: usize) -> Option<&Sighting> {
        self.tallies[at].inexact.as_ref()
    }

    /// The first word in a column that is mostly numbers, or whose first word is one with a comma.
    pub(super) fn stray_word(&self, at: usize) -> Option<&(Sighting, String)> {
        let tally = &self.tallies[at];
        let has_comma =
            |word: &str| word.contains(',') && word.replace(',', "").parse::<f64>().is_ok();
        tally.first_word.as_ref().filter(|(_, word)| tally.numbers > tally.words || has_comma(word))
    }
}
