//! Patches of pictures, whose sizes must be known before any of them is decoded.

use std::sync::Arc;

use batchwell_column::{
    Field, Kind, Result, Shape,
    media::{Cell, Media},
};
use batchwell_engine::{
    BoxFuture, ColumnReader, Context, Cost, Fingerprint, Picks, Reader, Scanner, Target,
};
use batchwell_pictures::File;

use crate::{Dataset, dataset::Saved};

/// Decoded pictures, with the height and the width of each.
struct Measured {
    source: Reader,
    sizes: Vec<(u32, u32)>,
}

impl Dataset {
    /// Like [`Dataset::column_reader`], with the shapes of pictures that differ in size. Their
    /// headers are read once, and the sizes are saved.
    pub(super) fn measured_reader(&self, name: &str) -> Result<Reader> {
        let (source, encoded) = (self.column_reader(name)?, self.encoded_reader(name)?);
        let media = encoded.fields()[0].encoded.as_ref().map(|encoded| encoded.media);
        let Some(Media::Image(image)) = media.filter(|_| source.fields()[0].rows_are_arrays) else {
            return Ok(source);
        };
        let measure = || {
            let mut sizes = Vec::new();
            Scanner::each(&encoded, |_, rows| {
                for cell in rows.strings()?.iter().map(Cell::parse) {
                    let file = cell.map(|cell| {
                        let file = cell.contents().and_then(|bytes| File::open(bytes, &image));
                        file.map_err(|failure| failure.in_file(cell.name()))
                    });
                    let size = file.transpose()?.map(|file| file.size()).unwrap_or_default();
                    sizes.push((size.height as u32, size.width as u32));
                }
                Ok(())
            })
            .map(|()| sizes)
        };
        let saved = Saved::new(
            "sizes of pictures",
            1,
            std::slice::from_ref(&encoded),
            &self.table().origin,
        )?;
        Ok(Arc::new(Measured { sizes: Saved::remember(saved, measure)?, source }))
    }
}

impl ColumnReader for Measured {
    fn fields(&self) -> &[Field] {
        self.source.fields()
    }

    fn rows(&self) -> u64 {
        self.source.rows()
    }

    fn cost(&self, column: usize) -> Cost {
        self.source.cost(column)
    }

    fn describe(&self, column: usize, to: &mut Fingerprint) {
        self.source.describe(column, to);
    }

    fn row_shape(&self, _: usize, row: u64) -> Option<Shape> {
        let Kind::Dense(_, pixel) = self.fields()[0].kind.innermost() else { return None };
        let (height, width) = self.sizes[row as usize];
        Some([height as usize, width as usize].into_iter().chain(pixel.iter().copied()).collect())
    }

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        self.source.read(picks, targets, cx)
    }
}
