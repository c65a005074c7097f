//! What is known about a column before any row is read.

use std::{fmt, sync::Arc};

use crate::{
    Buffer, Column, DType, Dense, Offsets, Ragged, Result, Shape, Sparse, Strings, Values,
    media::{Encoded, Media, PictureLayout},
    text,
};

/// The structure of a column's rows.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// Arrays of one shape; single numbers have the empty shape.
    Dense(DType, Shape),
    /// Rows of a sparse matrix of this width.
    Sparse(DType, usize),
    /// Sequences of any length.
    Ragged(Box<Kind>),
    /// UTF-8 text.
    Text,
    /// Any bytes.
    Bytes,
}

impl Kind {
    /// One number a row.
    pub fn scalar(dtype: DType) -> Self {
        Self::Dense(dtype, Shape::new())
    }

    /// The type of the numbers, however deep they are; `None` for strings.
    pub fn dtype(&self) -> Option<DType> {
        match self {
            Self::Dense(dtype, _) | Self::Sparse(dtype, _) => Some(*dtype),
            Self::Ragged(items) => items.dtype(),
            Self::Text | Self::Bytes => None,
        }
    }

    /// The kind inside any sequences.
    pub fn innermost(&self) -> &Self {
        match self {
            Self::Ragged(items) => items.innermost(),
            _ => self,
        }
    }

    /// How many sequences are around the innermost kind.
    pub fn depth(&self) -> usize {
        match self {
            Self::Ragged(items) => 1 + items.depth(),
            _ => 0,
        }
    }

    /// The same sequences around another kind.
    pub fn with_innermost(&self, inner: Self) -> Self {
        match self {
            Self::Ragged(items) => Self::Ragged(items.with_innermost(inner).into()),
            _ => inner,
        }
    }

    /// The bytes in a row, if it is dense.
    pub fn dense_bytes(&self) -> Option<usize> {
        match self {
            Self::Dense(dtype, shape) => Dense::bytes_for(*dtype, shape).ok(),
            _ => None,
        }
    }

    /// The same structure around numbers of another type.
    pub fn with_dtype(&self, dtype: DType) -> Self {
        match self {
            Self::Dense(_, shape) => Self::Dense(dtype, shape.clone()),
            Self::Sparse(_, width) => Self::Sparse(dtype, *width),
            Self::Ragged(items) => Self::Ragged(Box::new(items.with_dtype(dtype))),
            Self::Text | Self::Bytes => self.clone(),
        }
    }

    /// No rows of this kind.
    pub fn empty(&self) -> Result<Values> {
        let none = |dtype, shape: &[usize]| Dense::new(dtype, 0, shape, Buffer::copy_of(&[]));
        let offsets = Offsets::with_capacity(0);
        Ok(match self {
            Self::Dense(dtype, shape) => none(*dtype, shape)?.into(),
            Self::Sparse(dtype, width) => {
                Sparse::new(offsets, none(DType::I32, &[])?, none(*dtype, &[])?, *width)?.into()
            }
            Self::Ragged(items) => Ragged::new(offsets, items.empty()?)?.into(),
            Self::Text => Strings::from_text([]).into(),
            Self::Bytes => Strings::from_text([]).into_bytes().into(),
        })
    }
}

/// This wording is part of a dataset's fingerprint, so saved loader states depend on it.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dense(dtype, shape) if shape.is_empty() => write!(f, "{dtype}"),
            Self::Dense(dtype, shape) => write!(f, "{dtype} {}", text::shape(shape)),
            Self::Sparse(dtype, width) => write!(f, "sparse {dtype} ({width},)"),
            Self::Ragged(items) => write!(f, "ragged {items}"),
            Self::Text => f.write_str("str"),
            Self::Bytes => f.write_str("bytes"),
        }
    }
}

/// What a column holds, where each row is a small graph.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GraphPart {
    /// An item for each node. Items that are lists have this shape.
    Nodes(Shape),
    /// An item for each edge, likewise.
    EdgeFeatures(Shape),
    /// The sources of the edges and then their targets, as `[2, E]`.
    EdgeIndex,
    /// The source and the target of each edge, as `[E, 2]`.
    EdgePairs,
    /// The source of each edge.
    Sources,
    /// The target of each edge.
    Targets,
    /// In a batch, the first node of each graph, and then the number of nodes.
    Starts,
}

/// The name and type of a column.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Field {
    /// The column's name.
    pub name: String,
    /// The structure of its rows.
    pub kind: Kind,
    /// For a category column, what each `int64` code stands for.
    pub categories: Option<Arc<Column>>,
    /// Whether the writer gave the values an order of their own. It is that of `categories`, if
    /// the column has any.
    pub is_ordered: bool,
    /// For integer labels, the name of each number from 0 on, where the file lists them.
    pub class_names: Option<Arc<Column>>,
    /// Whether NaN, NaT and the category code -1 mean that a value is missing.
    pub marks_missing: bool,
    /// The shape of one row of the column's mask of missing values.
    pub mask_shape: Shape,
    /// For a matrix of cells by genes, the name of each place in a row.
    pub genes: Option<Arc<Column>>,
    /// The unit of the values, where the file names one.
    pub units: Option<String>,
    /// For times that stay numbers, the name of their calendar.
    pub calendar: Option<&'static str>,
    /// The name of each axis of a row, where the file has them.
    pub axes: Option<Arc<[String]>>,
    /// For fields that are stacked, the name of each place along the axis of channels.
    pub channels: Option<Arc<[String]>>,
    /// Whether each ragged row is an array, whose sequences at one depth are all equally long.
    pub rows_are_arrays: bool,
    /// Whether its text is the JSON of nested values. An empty one is a null.
    pub is_json: bool,
    /// Whether it has only nulls and empty lists, so that its kind is a stand-in for any other.
    pub is_untyped: bool,
    /// Whether its one row is a single number for the whole batch, as a plan may give.
    pub is_scalar: bool,
    /// The `int64` that a filler row has throughout, in place of the values of the row that it repeats.
    pub filler: Option<i64>,
    /// For pictures and sound that are not decoded yet, what their bytes decode to.
    pub encoded: Option<Arc<Encoded>>,
    /// For decoded pictures, how their axes are laid out.
    pub picture: Option<PictureLayout>,
    /// For decoded sound, the sample rate in Hz.
    pub rate: Option<u32>,
    /// For rows that are small graphs, which part of them it holds.
    pub graph_part: Option<GraphPart>,
}

impl Field {
    /// A column with no categories and no missing values.
    pub fn new(name: impl Into<String>, kind: Kind) -> Self {
        Self {
            name: name.into(),
            kind,
            categories: None,
            is_ordered: false,
            class_names: None,
            marks_missing: false,
            mask_shape: Shape::new(),
            genes: None,
            units: None,
            calendar: None,
            axes: None,
            channels: None,
            rows_are_arrays: false,
            is_json: false,
            is_untyped: false,
            is_scalar: false,
            filler: None,
            encoded: None,
            picture: None,
            rate: None,
            graph_part: None,
        }
    }

    /// The field of plain values.
    pub fn of(name: impl Into<String>, column: &Column) -> Self {
        fn kind(values: &Values) -> Kind {
            match values {
                Values::Dense(dense) => Kind::Dense(dense.dtype(), dense.row_shape().into()),
                Values::Sparse(rows) => Kind::Sparse(rows.data().dtype(), rows.width()),
                Values::Ragged(rows) => Kind::Ragged(kind(rows.items()).into()),
                Values::Strings(strings) => {
                    if strings.is_text() {
                        Kind::Text
                    } else {
                        Kind::Bytes
                    }
                }
            }
        }
        let mask_shape =
            column.missing.as_ref().map(|mask| mask.row_shape().into()).unwrap_or_default();
        Self { mask_shape, ..Self::new(name, kind(&column.values)) }
    }

    /// A column of codes into `categories`.
    pub fn category(name: impl Into<String>, categories: Arc<Column>) -> Self {
        let codes = Self::new(name, Kind::scalar(DType::I64)).marking_missing();
        Self { categories: Some(categories), ..codes }
    }

    /// A column of encoded pictures or sound.
    pub fn media(name: impl Into<String>, media: Media, skips_errors: bool) -> Self {
        let encoded = Some(Encoded::new(media, skips_errors).into());
        Self { encoded, ..Self::new(name, Kind::Bytes) }
    }

    /// The same column under another name.
    pub fn renamed(&self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self.clone() }
    }

    /// The same column, with rows of another kind.
    pub fn with_kind(&self, kind: Kind) -> Self {
        Self { kind, ..self.clone() }
    }

    /// The column's type, as people are told it.
    pub fn type_name(&self) -> String {
        let mut axes = Vec::new();
        let mut inner = &self.kind;
        while let Kind::Ragged(items) = inner {
            axes.push("None".to_owned());
            inner = items;
        }
        match inner {
            _ if self.is_json => format!("{}nested", "ragged ".repeat(axes.len())),
            Kind::Dense(dtype, shape) if self.rows_are_arrays => {
                axes.extend(shape.iter().map(usize::to_string));
                format!("{dtype} {}", text::shape(&axes))
            }
            _ => self.kind.to_string(),
        }
    }

    /// For pictures of differing sizes, how many of the innermost sequences are a picture's axes.
    pub fn picture_depth(&self) -> Option<usize> {
        let (depth, rest) = if self.picture?.is_channels_first { (3, 0) } else { (2, 1) };
        let fits = matches!(self.kind.innermost(), Kind::Dense(_, shape) if shape.len() == rest);
        (fits && self.kind.depth() >= depth).then_some(depth)
    }

    /// One row that is missing.
    pub fn blank(&self) -> Result<Column> {
        let (none, empty) =
            (|dtype| Dense::new(dtype, 0, &[], Buffer::copy_of(&[])), Offsets::from_lengths([0]));
        let filled = |dtype: DType, shape: &[usize], value: &[u8]| {
            Dense::new(dtype, 1, shape, Buffer::copy_of(&value.repeat(shape.iter().product())))
        };
        let values = match &self.kind {
            Kind::Dense(dtype, shape) if self.categories.is_some() => {
                filled(*dtype, shape, &vec![0xff; dtype.size()])?.into()
            }
            Kind::Dense(dtype, shape) => filled(*dtype, shape, &dtype.missing_value())?.into(),
            Kind::Sparse(dtype, width) => {
                Sparse::new(empty, none(DType::I32)?, none(*dtype)?, *width)?.into()
            }
            Kind::Ragged(items) => Ragged::new(empty, items.empty()?)?.into(),
            Kind::Text => Strings::from_text([""]).into(),
            Kind::Bytes => Strings::from_text([""]).into_bytes().into(),
        };
        Ok(Column { values, missing: Some(filled(DType::Bool, &self.mask_shape, &[1])?) })
    }

    /// The column whose rows are each `len` rows of this one.
    pub fn stacked(&self, len: usize) -> Self {
        let outer = |shape: &Shape| [len].into_iter().chain(shape.iter().copied()).collect();
        let kind = match &self.kind {
            Kind::Dense(dtype, shape) => Kind::Dense(*dtype, outer(shape)),
            other => Kind::Ragged(other.clone().into()),
        };
        let encoded = self.encoded.as_deref().cloned().map(|mut encoded| {
            if self.kind.depth() == encoded.stacked.len() {
                encoded.stacked.insert(0, len);
            }
            encoded.into()
        });
        let mask_shape = outer(&self.mask_shape);
        Self {
            kind,
            mask_shape,
            encoded,
            axes: None,
            rows_are_arrays: false,
            graph_part: None,
            ..self.clone()
        }
    }

    /// The same column, in which each NaN, NaT or code -1 is a missing value.
    pub fn marking_missing(self) -> Self {
        match &self.kind {
            Kind::Dense(_, shape) => {
                Self { marks_missing: true, mask_shape: shape.clone(), ..self }
            }
            _ => self,
        }
    }
}
