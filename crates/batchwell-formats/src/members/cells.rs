//! Pictures and sound in the cells of a table: as their bytes, as paths, or as both.

use std::sync::Arc;

use batchwell_column::{
    Column, DType, Dense, ErrorKind, Field, Kind, Offsets, Ragged, Result, Strings, Values, bail,
    media::{Cell, Media},
};
use batchwell_engine::{
    BoxFuture, ColumnOf, ColumnReader, Context, Cost, Fingerprint, Picks, Reader, Target, read_only,
};
use batchwell_store::Io;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};

use crate::{Opener, format::AllowedFolders};

/// What a file that a path names is taken to weigh. The real bytes are counted as they are read.
const USUAL_FILE_BYTES: f64 = 128.0 * 1024.0;
const FILES_AT_ONCE: usize = 32;

struct Shared {
    field: [Field; 1],
    bytes: Option<Reader>,
    /// Names the files, and leads to those that have no bytes.
    paths: Option<Reader>,
    /// The table's file.
    holder: String,
    allowed: AllowedFolders,
    opener: Arc<Opener>,
}

struct Cells(Arc<Shared>);

/// The sequences around the files of a column that holds bytes or text.
fn depth_of(kind: &Kind) -> Option<usize> {
    match kind.innermost() {
        Kind::Bytes | Kind::Text => Some(kind.depth()),
        // HDF5 has no bytes, so files are kept as arrays of uint8.
        Kind::Dense(DType::U8, shape) => {
            (kind.depth() + shape.len()).checked_sub(1).filter(|_| shape.len() <= 1)
        }
        _ => None,
    }
}

/// `column` as encoded `media`. Its cells are files' bytes, or paths from the folder of the file `holder`.
/// For a struct of both, `paths` is the other half.
pub fn encoded_cells(
    column: ColumnOf,
    paths: Option<ColumnOf>,
    media: Media,
    holder: &str,
    opener: &Arc<Opener>,
) -> Result<ColumnOf> {
    let Field { name, kind, is_json, .. } = column.field.clone();
    let Some(depth) = depth_of(&kind).filter(|_| !is_json) else {
        bail!(
            Type,
            "it is {}, and a {} needs encoded bytes or a path",
            column.field.type_name(),
            media.noun()
        );
    };
    let field = Field::media(name, media, opener.options.text.skips_errors);
    let field =
        [field.with_kind((0..depth).fold(Kind::Bytes, |kind, _| Kind::Ragged(kind.into())))];
    let (bytes, paths) = match kind.innermost() {
        Kind::Text => (None, Some(column)),
        _ => (
            Some(column),
            paths.filter(|paths| paths.field.kind == field[0].kind.with_innermost(Kind::Text)),
        ),
    };
    let [bytes, paths] = [bytes, paths].map(|column| column.map(ColumnOf::alone).transpose());
    let (holder, allowed) = (holder.to_owned(), AllowedFolders::of(holder, opener));
    Ok(ColumnOf::only(Cells(
        Shared { field, bytes: bytes?, paths: paths?, holder, allowed, opener: opener.clone() }
            .into(),
    )))
}

/// The outer `depth` sequences of `values`, and the bytes of each item in them.
fn items(mut values: &Values, depth: usize) -> Result<(Vec<&Offsets>, Vec<&[u8]>)> {
    let mut levels = Vec::new();
    while let (Values::Ragged(rows), true) = (values, levels.len() < depth) {
        levels.push(rows.offsets());
        values = rows.items();
    }
    let items = match values {
        Values::Strings(strings) => strings.iter().collect(),
        Values::Dense(rows) => (0..rows.rows())
            .map(|row| &rows.bytes()[row * rows.row_bytes()..][..rows.row_bytes()])
            .collect(),
        Values::Ragged(rows) => match rows.items() {
            Values::Dense(bytes) => {
                (0..values.rows()).map(|row| &bytes.bytes()[rows.offsets().row(row)]).collect()
            }
            _ => bail!(Internal, "these are no bytes"),
        },
        _ => bail!(Internal, "these are no bytes"),
    };
    Ok((levels, items))
}

impl Shared {
    fn any_source(&self) -> Option<&Reader> {
        self.bytes.as_ref().or(self.paths.as_ref())
    }

    fn place(&self, row: u64) -> String {
        format!("{}: {:?}, row {row}", self.holder, self.field[0].name)
    }

    /// The cell of the file that a row names. A file that is not there can be skipped like a damaged one.
    fn file_cell(&self, path: &str, row: u64, io: &Io) -> Result<Vec<u8>> {
        let path = self
            .allowed
            .resolve(&self.holder, path)
            .map_err(|failure| failure.at(self.place(row)))?;
        let name = path.display().to_string();
        let read = self.opener.storage.open(&path).and_then(|store| {
            let file = store.open(io)?;
            file.read(0..store.size()).and_then(|bytes| file.verify().map(|()| bytes))
        });
        match read {
            Ok(mut cell) => {
                Cell::finish(&mut cell, &name);
                Ok(cell)
            }
            Err(failure) if matches!(failure.kind(), ErrorKind::NotFound | ErrorKind::Value) => {
                Ok(Cell::unreadable(
                    &format!("{}: {name}", self.place(row)),
                    &batchwell_column::error!(Format, "there is no such file"),
                ))
            }
            Err(failure) => Err(failure),
        }
    }

    async fn read(self: Arc<Self>, picks: &Picks, keep: bool, cx: &Context) -> Result<Column> {
        let (packed, depth) = (picks.packed(), self.field[0].kind.depth());
        let read = async |source: &Option<Reader>| match source {
            Some(source) => read_only(&**source, &packed, keep, cx).await.map(Some),
            None => Ok(None),
        };
        let (bytes, paths) = (read(&self.bytes).await?, read(&self.paths).await?);
        let [contents, names] = [&bytes, &paths]
            .map(|own| own.as_ref().map(|own| items(&own.values, depth)).transpose());
        let (contents, names) = (contents?, names?);
        let Some((levels, _)) = contents.as_ref().or(names.as_ref()) else {
            bail!(Internal, "there is no column")
        };
        let is_null = |column: &Option<Column>, nth: usize| {
            column.as_ref().is_none_or(|own| {
                own.missing
                    .as_ref()
                    .is_some_and(|mask| mask.row_bytes() == 1 && mask.bytes()[nth] != 0)
            })
        };
        let (mut cells, mut missing) = (Vec::new(), Vec::new());
        for (nth, (row, _)) in picks.each().enumerate() {
            missing.push(is_null(&bytes, nth) && is_null(&paths, nth));
            for item in levels.iter().fold(nth..nth + 1, |span, level| level.span(span)) {
                let [own, path] = [&contents, &names].map(|all| {
                    all.as_ref().and_then(|all| all.1.get(item).copied()).unwrap_or_default()
                });
                let (path, shared) = (String::from_utf8_lossy(path).into_owned(), self.clone());
                if own.is_empty() && !path.is_empty() {
                    cells.push(
                        async move {
                            cx.io().in_background(move |io| shared.file_cell(&path, row, io)).await
                        }
                        .boxed(),
                    );
                    continue;
                }
                // An empty path is how CSV writes a missing value.
                missing[nth] |= depth == 0 && bytes.is_none();
                let mut cell = Vec::with_capacity(own.len() + 256);
                if !missing[nth] {
                    cell.extend_from_slice(own);
                    Cell::finish(
                        &mut cell,
                        &if path.is_empty() {
                            self.place(row)
                        } else {
                            format!("{} ({path})", self.place(row))
                        },
                    );
                }
                cells.push(std::future::ready(Ok(cell)).boxed());
            }
        }
        let cells: Vec<Vec<u8>> =
            stream::iter(cells).buffered(FILES_AT_ONCE).boxed().try_collect().await?;
        let offsets = Offsets::from_lengths(cells.iter().map(Vec::len));
        let mut data = cx.buffers().get(offsets.items())?;
        cells
            .into_iter()
            .enumerate()
            .for_each(|(nth, cell)| data[offsets.row(nth)].copy_from_slice(&cell));
        let wrap = |items, level: &&Offsets| {
            Ok::<Values, batchwell_column::Error>(Ragged::new((*level).clone(), items)?.into())
        };
        let values = levels.iter().rev().try_fold(Strings::new(offsets, data)?.into(), wrap)?;
        Ok(Column { values, missing: missing.contains(&true).then(|| Dense::from_flags(&missing)) })
    }
}

impl ColumnReader for Cells {
    fn fields(&self) -> &[Field] {
        &self.0.field
    }

    fn rows(&self) -> u64 {
        self.0.any_source().map_or(0, |source| source.rows())
    }

    fn cost(&self, _: usize) -> Cost {
        let source = self.0.any_source().map_or(Cost::free(0.0), |source| source.cost(0));
        let has_bytes =
            self.0.bytes.is_some() && (self.0.paths.is_none() || source.row_bytes > 32.0);
        let more = if has_bytes { 160.0 } else { USUAL_FILE_BYTES };
        Cost {
            row_bytes: source.row_bytes + more,
            buffered_bytes: source.buffered_bytes + more,
            ..source
        }
    }

    fn describe(&self, _: usize, to: &mut Fingerprint) {
        self.0.bytes.iter().chain(&self.0.paths).for_each(|source| source.describe(0, to));
    }

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        let work = move |picks: Picks, cx: Context| {
            let (shared, targets) = (self.0.clone(), targets.to_vec());
            async move {
                Target::put_all(
                    &targets,
                    &picks,
                    shared.read(&picks, targets[0].wanted.keep, &cx).await?,
                )
            }
        };
        cx.in_tasks(picks, self.cost(0), work).boxed()
    }
}
