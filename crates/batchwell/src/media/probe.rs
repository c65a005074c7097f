//! Finds the type, the channels and the rate of a column, where only its files can tell.

use batchwell_column::{
    Context, DType, ErrorKind, Result,
    media::{Audio, Cell, Encoded, Media, Samples},
};
use batchwell_engine::{ColumnOf, Scanner};
use batchwell_pictures::File;
use batchwell_sound::Sound;

use super::cells_of;

/// The search for a sound file gives up after this many that are not.
const MOST_FAILURES: usize = 100;
const MOST_ROWS_AT_ONCE: u64 = 64;

fn from_settings(media: Media) -> Option<Samples> {
    match media {
        Media::Image(image) => {
            Some(Samples { dtype: DType::U8, channels: image.conversion()?.channels(), rate: 0 })
        }
        Media::Audio(Audio { rate: Some(rate), mono: true, .. }) => {
            Some(Samples { dtype: DType::F32, channels: 1, rate })
        }
        Media::Audio(_) => None,
    }
}

fn from_file(media: Media, bytes: &[u8]) -> Result<Samples> {
    Ok(match media {
        Media::Image(image) => {
            let pixel = File::open(bytes, &image)?.pixel();
            Samples { dtype: pixel.dtype, channels: pixel.channels, rate: 0 }
        }
        Media::Audio(audio) => {
            let Sound { channels, rate, .. } = Sound::decode(bytes, &audio)?;
            Samples { dtype: DType::F32, channels, rate }
        }
    })
}

/// What the first file that can be read decodes to. It is `None` if every cell is missing.
fn from_rows(column: &ColumnOf, media: Media) -> Result<Option<Samples>> {
    let (reader, scanner, mut failures) = (column.clone().alone()?, Scanner::default(), Vec::new());
    let mut rows = 0..reader.rows().min(1);
    while !rows.is_empty() && failures.len() < MOST_FAILURES {
        let read = scanner.read(&reader, rows.clone())?;
        for cell in cells_of(&read.values)?.0.iter().filter_map(Cell::parse) {
            match cell.contents().and_then(|bytes| from_file(media, bytes)) {
                Err(failure) if failure.kind() == ErrorKind::Format => {
                    failures.push(failure.in_file(cell.name()))
                }
                outcome => return outcome.map(Some).in_file(|| cell.name()),
            }
        }
        rows = rows.end..reader.rows().min(rows.end + rows.end.min(MOST_ROWS_AT_ONCE));
    }
    failures.into_iter().next().map_or(Ok(None), Err)
}

/// The column, with what its cells decode to noted in its field.
pub(crate) fn probed(mut column: ColumnOf) -> Result<ColumnOf> {
    if let Some(encoded) = column.field.encoded.clone().filter(|encoded| encoded.samples.is_none())
    {
        let samples = from_settings(encoded.media)
            .map_or_else(|| from_rows(&column, encoded.media), |known| Ok(Some(known)))?;
        column.field.encoded = Some(Encoded { samples, ..(*encoded).clone() }.into());
    }
    Ok(column)
}
