//! Gives the columns of tables the types of pictures and sound.

use std::{path::Path, sync::Arc};

use batchwell_column::{
    Result, ensure,
    media::{Encoded, Media},
};
use batchwell_engine::ColumnOf;
use batchwell_formats::{OpenedFile, Opener, encoded_cells};

use super::{columns::Names, types::in_types};
use crate::Open;

/// Hugging Face keeps a file as a struct of these two, which tables serve as two columns.
const BYTES: &str = "/bytes";
const PATH: &str = "/path";

impl Open {
    /// Where a struct of bytes and path is asked for as pictures or sound, takes its bytes under
    /// the struct's name. `are_defaults` says that the user did not name the columns.
    pub(crate) fn with_structs_as_media(
        &self,
        file: &OpenedFile,
        names: Names,
        are_defaults: bool,
    ) -> Names {
        if !self.has_media_types() {
            return names;
        }
        let entries = file.contents.entries();
        let has_bytes = |stored: &str| {
            entries.iter().any(|entry| entry.name.strip_suffix(BYTES) == Some(stored))
        };
        let is_media =
            |name: &&str| are_defaults && self.media_type(name).is_some() && has_bytes(name);
        let renamed =
            |(name, stored): (String, String)| match name.strip_suffix(BYTES).filter(is_media) {
                Some(whole) => Some((whole.to_owned(), stored)),
                None if name.strip_suffix(PATH).filter(is_media).is_some() => None,
                None if self.media_type(&name).is_some() && has_bytes(&stored) => {
                    Some((name, stored + BYTES))
                }
                None => Some((name, stored)),
            };
        names.into_iter().filter_map(renamed).collect()
    }

    /// The column that `file` calls `stored`, as pictures or sound if its served name is asked for so.
    pub(crate) fn as_media(
        &self,
        column: ColumnOf,
        stored: &str,
        file: &OpenedFile,
        opener: &Arc<Opener>,
    ) -> Result<ColumnOf> {
        let name = column.field.name.clone();
        let Some(media) = self.media_type(&name).filter(|_| !column.field.is_untyped) else {
            return Ok(column);
        };
        let paths = stored
            .strip_suffix(BYTES)
            .and_then(|whole| file.contents.whole(&format!("{whole}{PATH}")).ok());
        match column.field.encoded {
            Some(_) => self.cast_to_media(column, media),
            None => encoded_cells(
                column,
                paths.map(|(paths, _)| paths),
                media,
                file.store.name(),
                opener,
            ),
        }
        .map_err(|failure| in_types(failure, &name))
    }

    /// Like [`Open::as_media`], for a column whose file is no longer at hand.
    pub(super) fn cast_to_media(&self, mut column: ColumnOf, mut media: Media) -> Result<ColumnOf> {
        if let Some(encoded) = column.field.encoded.as_deref() {
            // The frames of a video are known to have one size.
            if let (Media::Image(new), Media::Image(old)) = (&mut media, encoded.media) {
                new.size = new.size.or(old.size.filter(|_| old.orient == new.orient));
            }
            let skips_errors = encoded.skips_errors || self.format.text.skips_errors;
            column.field.encoded =
                Some(Encoded { media, skips_errors, samples: None, ..encoded.clone() }.into());
            return Ok(column);
        }
        if column.field.is_untyped {
            return Ok(column);
        }
        let files = column.within_files().1;
        let folder = |file: &String| Path::new(file).parent().map(Path::to_owned);
        ensure!(
            *column.field.kind.innermost() != crate::Kind::Text
                || files.iter().all(|file| folder(file) == folder(&files[0])),
            Value,
            "its paths come from tables in several folders; give it the type where those are opened"
        );
        let in_memory =
            || std::path::absolute("arrays in memory").map(|path| path.display().to_string());
        encoded_cells(
            column,
            None,
            media,
            &files.first().cloned().map_or_else(in_memory, Ok)?,
            &self.opener()?,
        )
    }
}
