//! A first look at pictures and sound: a summary and a contact sheet, from evenly spread rows.

use std::collections::BTreeMap;

use batchwell_column::{
    Field, Kind, Result, bail, error,
    media::{Audio, Cell, Media},
};
use batchwell_engine::Scanner;
use batchwell_pictures::{File, Picture, Source, contact_sheet, thumbnail};
use batchwell_sound::Sound;
use batchwell_store::{default_threads, in_parallel};
use serde::Serialize;

use crate::{Dataset, media::cells_of};

/// The rows that a summary looks at.
const SAMPLED_ROWS: u64 = 256;
/// The most pictures on one sheet.
const MOST_TILES: u64 = 1024;

/// The least, the median and the greatest of some numbers.
#[derive(Clone, Copy, Debug, Serialize)]
#[expect(missing_docs)]
pub struct Spread {
    pub least: f64,
    pub median: f64,
    pub greatest: f64,
}

/// What a sample of a column of pictures or sound is like.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct MediaSummary {
    /// The number of files that were looked at.
    pub sampled: usize,
    /// How many of them are of each kind, such as "JPEG", "16000 Hz, 1 channel" or "unreadable".
    pub kinds: BTreeMap<String, usize>,
    /// The `height` and `width` of pictures in pixels, or the `seconds` of sound.
    pub sizes: BTreeMap<&'static str, Spread>,
}

impl Dataset {
    fn spread_rows(&self, count: u64) -> impl Iterator<Item = u64> + Send + use<> {
        let (rows, count) = (u128::from(self.len()), count.min(self.len()));
        (0..count).map(move |nth| (u128::from(nth) * rows / u128::from(count)) as u64)
    }

    /// What `look` makes of the first file in each of `rows`. Rows with none are left out.
    fn look_at<T: Send>(
        &self,
        name: &str,
        rows: impl Iterator<Item = u64> + Send,
        look: impl Fn(u64, Cell<'_>) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let (reader, scanner) = (self.encoded_reader(name)?, Scanner::default());
        let found = in_parallel(default_threads(), rows, |row| {
            let column = scanner.read(&reader, row..row + 1)?;
            cells_of(&column.values)?
                .0
                .iter()
                .find_map(Cell::parse)
                .map(|cell| look(row, cell))
                .transpose()
        })?;
        Ok(found.into_iter().flatten().collect())
    }

    /// A summary of each column of pictures or sound, by its name.
    pub fn media_summaries(&self) -> Result<Vec<(String, MediaSummary)>> {
        let encoded = self
            .reader()
            .fields()
            .iter()
            .filter_map(|field| Some((&field.name, field.encoded.as_ref()?.media)));
        encoded.map(|(name, media)| Ok((name.clone(), self.media_summary(name, media)?))).collect()
    }

    fn media_summary(&self, name: &str, media: Media) -> Result<MediaSummary> {
        let measure = |cell: Cell<'_>| -> Result<_> {
            match media {
                Media::Image(image) => {
                    let file = File::open(cell.contents()?, &image)?;
                    let size = file.size();
                    Ok((
                        file.format().to_owned(),
                        vec![("height", size.height as f64), ("width", size.width as f64)],
                    ))
                }
                Media::Audio(_) => {
                    let mut as_stored = Audio::default();
                    as_stored.mono = false;
                    let Sound { samples, channels, rate } =
                        Sound::decode(cell.contents()?, &as_stored)?;
                    let seconds = (samples.len() / channels) as f64 / f64::from(rate);
                    Ok((
                        format!("{rate} Hz with {channels} channel(s)"),
                        vec![("seconds", seconds)],
                    ))
                }
            }
        };
        let look = |_, cell: Cell<'_>| {
            Ok(measure(cell).unwrap_or_else(|_| ("unreadable".into(), Vec::new())))
        };
        let (mut summary, mut numbers) = (MediaSummary::default(), BTreeMap::<_, Vec<f64>>::new());
        for (kind, sizes) in self.look_at(name, self.spread_rows(SAMPLED_ROWS), look)? {
            summary.sampled += 1;
            *summary.kinds.entry(kind).or_default() += 1;
            sizes
                .into_iter()
                .for_each(|(measure, size)| numbers.entry(measure).or_default().push(size));
        }
        for (measure, mut all) in numbers {
            all.sort_by(f64::total_cmp);
            summary.sizes.insert(
                measure,
                Spread { least: all[0], median: all[all.len() / 2], greatest: all[all.len() - 1] },
            );
        }
        Ok(summary)
    }

    /// The column that labels pictures: a category if there is one, else the first of integers.
    pub fn label_column(&self) -> Option<&Field> {
        let singles = || {
            self.fields().iter().filter(|field| matches!(&field.kind, Kind::Dense(dtype, shape) if shape.is_empty() && dtype.is_integer()))
        };
        let named =
            singles().find(|field| field.categories.is_some() || field.class_names.is_some());
        named.or_else(|| {
            singles().find(|field| ["label", "cls", "class", "y"].contains(&&*field.name))
        })
    }

    /// The name of a class of [`Dataset::label_column`], or else its number.
    fn class_name(field: &Field, code: i64) -> String {
        let names = field.categories.as_ref().or(field.class_names.as_ref());
        let name =
            names.filter(|names| (0..names.rows() as i64).contains(&code)).and_then(|names| {
                match names.strings() {
                    Ok(strings) => {
                        Some(String::from_utf8_lossy(strings.get(code as usize)).into_owned())
                    }
                    Err(_) => {
                        Some(names.dense().ok()?.to_vec::<f64>().ok()?[code as usize].to_string())
                    }
                }
            });
        name.unwrap_or_else(|| code.to_string())
    }

    /// Each class of [`Dataset::label_column`] that has rows, with their number.
    pub fn class_counts(&self) -> Result<Vec<(String, u64)>> {
        let (Some(field), mut counts) = (self.label_column(), BTreeMap::<i64, u64>::new()) else {
            return Ok(Vec::new());
        };
        Scanner::each(&self.column_reader(&field.name)?, |_, rows| {
            let is_known =
                |row: &usize| rows.missing.as_ref().is_none_or(|mask| mask.bytes()[*row] == 0);
            let codes = rows.dense()?.to_vec::<i64>()?;
            (0..codes.len())
                .filter(is_known)
                .for_each(|row| *counts.entry(codes[row]).or_default() += 1);
            Ok(())
        })?;
        Ok(counts.into_iter().map(|(code, rows)| (Self::class_name(field, code), rows)).collect())
    }

    /// A PNG file that shows `count` pictures of the first column that has any. Each is labelled
    /// with its class, or else with the end of its name.
    pub fn contact_sheet(&self, count: u64) -> Result<Vec<u8>> {
        if !(1..=MOST_TILES).contains(&count) {
            bail!(Value, "a sheet has from 1 to {MOST_TILES} pictures, not {count}");
        }
        let image_of = |field: &Field| match field.encoded.as_ref()?.media {
            Media::Image(image) => Some((field.name.clone(), image)),
            Media::Audio(_) => None,
        };
        let (name, image) = self.reader().fields().iter().find_map(image_of).ok_or_else(|| {
            error!(
                Value,
                suggest = ["types"],
                "no column holds pictures, in {self:?}; give one the type image in types="
            )
        })?;
        let labels = self
            .label_column()
            .map(|field| Ok::<_, crate::Error>((field, self.select([&field.name])?)))
            .transpose()?;
        let tile = |row: u64, cell: Cell<'_>| {
            let caption = match &labels {
                Some((field, labels)) => {
                    Self::class_name(field, labels.take(&[row])?.columns[0].dense()?.to_vec()?[0])
                }
                None => cell.name().into(),
            };
            let file = cell.contents().and_then(|bytes| File::open(bytes, &image));
            match file.and_then(|file| thumbnail(&file.read(file.size().into(), 1)?, image.mask)) {
                Ok(small) => Ok((small, caption)),
                Err(_) => Ok((Picture::blank(), format!("broken: row {row}"))),
            }
        };
        contact_sheet(&self.look_at(&name, self.spread_rows(count), tile)?)
    }
}
