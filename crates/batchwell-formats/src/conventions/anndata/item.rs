//! The ways in which a column is built from the arrays of a group.

use std::sync::Arc;

use batchwell_column::{
    Cast, Column, Conversion, DType, Field, Kind, Recode, Result, ensure, error,
};
use batchwell_engine::{ColumnOf, EndToEnd, Repeated, Scanner, Selection, Subset};

use super::nullable;
use crate::{Array, Entry, Opener, format::Group, sparse::Compressed};

/// How a column is stored. Each string is the path of an array, or of a field of one.
#[derive(Clone)]
pub(super) enum Item {
    Array(String),
    /// A column of a data frame, where NaN means missing.
    Series(String),
    Category {
        codes: String,
        categories: String,
        is_ordered: bool,
    },
    Nullable {
        values: String,
        mask: String,
    },
    /// A group with `indptr`, `indices` and `data`.
    Sparse {
        group: String,
        shape: [u64; 2],
        by_column: bool,
    },
    /// A matrix, and the names of its genes.
    Genes(Box<Item>, Box<Item>),
    /// A column of one modality, and the array with each cell's row in it from 1, or 0 for none.
    OfSomeCells(Box<Item>, String),
}

fn find(root: &dyn Group, path: &str) -> Result<Array> {
    root.array(path)?.ok_or_else(|| error!(Format, "{path:?} is missing"))
}

/// Opens the array at `path` as a column. These formats mean all strings as text, even if they are
/// stored as bytes.
fn plain(root: &dyn Group, path: &str) -> Result<ColumnOf> {
    let array = find(root, path)?;
    let column = Array::columns(vec![(array.whole(), array)])?.remove(0);
    let mut field = column.field.clone();
    field.kind = as_text(field.kind);
    Ok(column.converted(&Conversion::default(), field))
}

fn as_text(kind: Kind) -> Kind {
    if kind == Kind::Bytes { Kind::Text } else { kind }
}

fn values(column: ColumnOf) -> Result<Arc<Column>> {
    Scanner::all(&column.alone()?).map(Arc::new)
}

/// `rows` has each cell's row in `column`, counted from 1. A cell with 0 is missing.
fn of_all_cells(column: ColumnOf, rows: Vec<u64>) -> Result<ColumnOf> {
    let (count, field) = (column.rows(), column.field.clone());
    if rows.iter().copied().eq(1..=count) {
        return Ok(column);
    }
    ensure!(
        rows.iter().all(|&row| row <= count),
        Format,
        "obsmap names a cell that {:?} lacks",
        field.name
    );
    let blanks = Repeated::column(field.clone(), field.blank()?, [rows.len() as u64]);
    let both = EndToEnd::new(vec![field], vec![column.alone()?, blanks.alone()?])?;
    let rows = rows.iter().zip(count..).map(|(row, blank)| row.checked_sub(1).unwrap_or(blank));
    Ok(ColumnOf::new(Subset::of(Arc::new(both), &Some(Selection::of_rows(rows).into())), 0))
}

impl Item {
    /// The paths of the arrays and sparse groups that the column is built from.
    pub(super) fn paths(&self) -> Vec<&str> {
        match self {
            Self::Array(path) | Self::Series(path) | Self::Sparse { group: path, .. } => vec![path],
            Self::Category { codes: first, categories: second, .. }
            | Self::Nullable { values: first, mask: second } => vec![first, second],
            Self::Genes(inner, _) | Self::OfSomeCells(inner, _) => inner.paths(),
        }
    }

    pub(super) fn entry(&self, root: &dyn Group) -> Result<Entry> {
        let stored =
            |path: &str| root.entry(path)?.ok_or_else(|| error!(Format, "{path:?} is missing"));
        Ok(match self {
            Self::Array(path) | Self::Series(path) | Self::Nullable { values: path, .. } => {
                stored(path)
                    .map(|entry| Entry { kind: entry.kind.clone().map(as_text), ..entry })?
            }
            Self::Category { codes, .. } => {
                Entry { kind: Ok(Kind::scalar(DType::I64)), is_category: true, ..stored(codes)? }
            }
            Self::Sparse { group, shape, by_column } => {
                let (data, indices) =
                    (stored(&format!("{group}/data"))?, stored(&format!("{group}/indices"))?);
                let in_row =
                    data.shape.first().map_or(1, |entries| entries / shape[0].max(1)).max(1);
                let chunk_rows = data
                    .chunks
                    .as_ref()
                    .map(|chunks| if *by_column { shape[0] } else { chunks[0].div_ceil(in_row) });
                Entry {
                    kind: data.kind.clone().map(|kind| {
                        Kind::Sparse(kind.dtype().unwrap_or(DType::F32), shape[1] as usize)
                    }),
                    shape: shape.to_vec(),
                    chunks: chunk_rows.map(|rows| vec![rows, shape[1]]),
                    stored_bytes: data.stored_bytes + indices.stored_bytes,
                    ..data
                }
            }
            Self::Genes(matrix, _) => matrix.entry(root)?,
            Self::OfSomeCells(inner, rows) => {
                let (mut entry, cells) = (inner.entry(root)?, stored(rows)?.shape);
                entry.shape.iter_mut().zip(cells).take(1).for_each(|(own, cells)| *own = cells);
                entry
            }
        })
    }

    pub(super) fn column(&self, name: &str, root: &dyn Group, opener: &Opener) -> Result<ColumnOf> {
        match self {
            Self::Array(path) => plain(root, path),
            Self::Series(path) => {
                let mut column = plain(root, path)?;
                if column.field.kind.dtype().is_some_and(DType::is_float) {
                    column.field = column.field.marking_missing();
                }
                Ok(column)
            }
            Self::Category { codes, categories, is_ordered } => {
                let (codes, categories) = (plain(root, codes)?, values(plain(root, categories)?)?);
                let dtype = codes
                    .field
                    .kind
                    .dtype()
                    .filter(|&t| t.is_integer() && codes.field.kind == Kind::scalar(t));
                let dtype = dtype
                    .ok_or_else(|| error!(Format, "the codes of {name:?} are not integers"))?;
                let checked = Recode::by((0..categories.rows() as i64).collect());
                let mut field = Field::category(name, categories);
                field.is_ordered = *is_ordered;
                Ok(codes.converted(&Cast::between(dtype, DType::I64)?.then(&checked), field))
            }
            Self::Nullable { values, mask } => {
                nullable::column(plain(root, values)?, plain(root, mask)?)
            }
            Self::Sparse { group, shape, by_column } => {
                let [pointers, indices, values] = ["indptr", "indices", "data"]
                    .map(|part| find(root, &format!("{group}/{part}")));
                Compressed::open(
                    name,
                    [pointers?, indices?, values?],
                    *shape,
                    *by_column,
                    (root.store(), opener),
                )
            }
            Self::OfSomeCells(inner, rows) => {
                let rows = values(plain(root, rows)?)?.dense()?.to_vec::<u64>()?;
                of_all_cells(inner.column(name, root, opener)?, rows)
            }
            Self::Genes(matrix, genes) => {
                let (mut column, genes) =
                    (matrix.column(name, root, opener)?, genes.column(name, root, opener)?);
                let (count, is_text) = (genes.rows() as usize, genes.field.kind == Kind::Text);
                let fits = matches!(&column.field.kind, Kind::Sparse(_, width) if *width == count)
                    || matches!(&column.field.kind, Kind::Dense(_, shape) if shape[..] == [count]);
                ensure!(
                    fits,
                    Format,
                    "a row of {name:?} is {}, but there are {count} genes",
                    column.field.kind
                );
                column.field.genes =
                    match genes.field.categories.clone().filter(|names| names.strings().is_ok()) {
                        Some(names) => {
                            let codes = values(genes)?
                                .dense()?
                                .to_vec::<u64>()
                                .map_err(|_| error!(Format, "a gene of {name:?} has no name"))?;
                            Some(names.take(&codes, &batchwell_column::Buffers::unpooled())?.into())
                        }
                        None => is_text.then(|| values(genes)).transpose()?,
                    };
                Ok(column)
            }
        }
    }
}
