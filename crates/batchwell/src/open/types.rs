//! Casting columns as they are opened.

use std::{
    collections::{HashMap, HashSet},
    str::FromStr,
    sync::Arc,
};

use batchwell_column::{
    Buffers, Cast, Column, Conversion, DType, Error, Field, Kind, Result, bail, ensure, error,
    media::{Audio, Image, Media},
    text,
};
use batchwell_engine::{ColumnOf, Fingerprint, MapRows, Mapped};
use batchwell_formats::{Hint, ModelTime};
use serde_json::Value;

use super::{
    calendars, categories,
    codes::{self, Categories},
    dense_lists,
    parts::{Across, PartName},
    untyped,
};
use crate::{Open, dataset::spell_out};

/// What a column can be cast to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Type {
    /// Numbers of this type. A value that does not fit is an error when it is read.
    Number(DType),
    /// UTF-8 text, from bytes.
    Text,
    /// Bytes, from text.
    Bytes,
    /// Codes of the distinct values, which are sorted. The column is read once to find them.
    Category,
    /// Values of any structure, each as its JSON text.
    Json,
    /// Arrays, from lists that all have one shape or from sparse rows.
    Dense,
    /// A code below this number, from a hash of the value that never changes.
    Hashed(u64),
    /// Pictures or sound, from their encoded bytes or from paths.
    Media(Media),
}

/// What `types=` asks of one column.
#[derive(Clone)]
pub(super) enum Target {
    Type(Type),
    Categories(Arc<Categories>),
}

impl Target {
    pub(super) fn hint(&self) -> Option<Hint> {
        match self {
            Self::Type(Type::Number(dtype)) => Some(Hint::Number(*dtype)),
            Self::Type(Type::Text | Type::Bytes) => Some(Hint::Text),
            Self::Type(Type::Json) => Some(Hint::Json),
            Self::Type(Type::Hashed(_) | Type::Media(_)) => Some(Hint::Cells),
            Self::Type(Type::Category | Type::Dense) => None,
            Self::Categories(categories) => categories.are_text().then_some(Hint::Text),
        }
    }

    /// The form that options and recipes have.
    pub(super) fn to_value(&self) -> Value {
        match self {
            Self::Type(Type::Number(dtype)) => dtype.to_string().into(),
            Self::Type(Type::Text) => "str".into(),
            Self::Type(Type::Bytes) => "bytes".into(),
            Self::Type(Type::Category) => "category".into(),
            Self::Type(Type::Json) => "json".into(),
            Self::Type(Type::Dense) => "dense".into(),
            Self::Type(Type::Hashed(codes)) => format!("hashed:{codes}").into(),
            Self::Type(Type::Media(media)) => media.to_string().into(),
            Self::Categories(categories) => categories.to_value(),
        }
    }

    pub(super) fn from_value(value: Value) -> Result<Self> {
        match value {
            Value::String(name) => name.parse().map(Self::Type),
            other => {
                Categories::from_value(other).map(|categories| Self::Categories(categories.into()))
            }
        }
    }
}

impl From<DType> for Type {
    fn from(dtype: DType) -> Self {
        Self::Number(dtype)
    }
}

impl From<Image> for Type {
    fn from(image: Image) -> Self {
        Self::Media(Media::Image(image))
    }
}

impl From<Audio> for Type {
    fn from(audio: Audio) -> Self {
        Self::Media(Media::Audio(audio))
    }
}

/// Reads `"str"`, `"bytes"`, `"category"`, `"json"`, `"dense"`, `"hashed:COUNT"`, NumPy's name for a
/// type, or the text of a [`Media`].
impl FromStr for Type {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "str" => Ok(Self::Text),
            "bytes" => Ok(Self::Bytes),
            "category" => Ok(Self::Category),
            "json" => Ok(Self::Json),
            "dense" => Ok(Self::Dense),
            _ if matches!(name.split(':').next(), Some("image" | "audio")) => {
                name.parse().map(Self::Media)
            }
            _ => match name.strip_prefix("hashed:").map(str::parse) {
                Some(Ok(codes)) => Ok(Self::Hashed(codes)),
                Some(Err(_)) => {
                    Err(error!(Value, "{name:?} needs a number of codes, as in \"hashed:1000\""))
                }
                None => name.parse().map(Self::Number),
            },
        }
    }
}

/// Serves NaN as a missing value, and zero in its place.
struct NanAsMissing(Field);

impl MapRows for NanAsMissing {
    fn map(&self, mut rows: Column, _: &Buffers) -> Result<Column> {
        rows.mask_marked(&self.0)?;
        rows.zero_missing();
        Ok(rows)
    }

    fn row_bytes(&self, before: f64) -> f64 {
        before
    }

    fn describe(&self, _: &mut Fingerprint) {}
}

/// Prepares floats for a cast to integers, which have no NaN.
pub(super) fn nan_as_missing(column: ColumnOf) -> Result<ColumnOf> {
    let marking = column.field.clone().marking_missing();
    if marking.mask_shape != column.field.mask_shape || !marking.marks_missing {
        return Ok(column);
    }
    Mapped::column(column, marking.clone(), NanAsMissing(marking))
}

/// `missing` has the words that are no category.
fn cast(column: ColumnOf, to: &Target, missing: &[String]) -> Result<ColumnOf> {
    if let Some(encoded) = &column.field.encoded {
        bail!(
            Type,
            "each row is a {}, which cannot be cast; give it bw.Image or bw.Audio, or \"bytes\" where its files are opened, and cast it in a plan",
            encoded.media.noun()
        );
    }
    match (ModelTime::of(&column.field), to) {
        (Some(clock), Target::Type(Type::Text)) => return calendars::dates(column, clock, None),
        (Some(clock), &Target::Type(Type::Number(DType::DateTime(unit)))) => {
            return calendars::dates(column, clock, Some(unit));
        }
        _ => {}
    }
    let inner = match to {
        Target::Type(Type::Dense) => return Ok(column),
        Target::Type(Type::Number(dtype)) => Kind::scalar(*dtype),
        _ => Kind::Text,
    };
    let typed = Field::new(&column.field.name, column.field.kind.with_innermost(inner));
    let column = untyped::adopt(column, &typed)?;
    let to = match to {
        Target::Categories(categories) => return codes::fixed(column, categories, missing),
        Target::Type(to) => *to,
    };
    let mut column = match to {
        Type::Category => return categories::categorize(column, missing),
        Type::Hashed(codes) => return codes::hashed(column, codes, missing),
        // Text categories cannot be cast to numbers, so the cast applies to their codes.
        Type::Number(_) if has_text_categories(&column) => column,
        Type::Text | Type::Bytes => spell_out(categories::of_class_names(column))?,
        _ => spell_out(column)?,
    };
    let conversion = match (column.field.kind.dtype(), to) {
        (Some(from), Type::Number(to)) => {
            if column.field.marks_missing
                && from.is_float()
                && (to.is_integer() || to == DType::Bool)
            {
                column = nan_as_missing(column)?;
            }
            Cast::between(from, to)?
        }
        (None, Type::Text | Type::Bytes | Type::Json) => Conversion::default(),
        (Some(_), _) => bail!(Type, "{} cannot be cast to strings", column.field.kind),
        (None, _) => bail!(Type, "{} cannot be cast to numbers", column.field.kind),
    };
    let mut field = column.field.clone();
    match to {
        Type::Number(to) => field.kind = field.kind.with_dtype(to),
        _ => {
            (field.is_json, field.is_ordered) = (to == Type::Json, false);
            let strings = if to == Type::Bytes { Kind::Bytes } else { Kind::Text };
            field.kind = field.kind.with_innermost(strings);
        }
    }
    Ok(column.converted(&conversion, field))
}

fn has_text_categories(column: &ColumnOf) -> bool {
    column.field.categories.as_ref().is_some_and(|names| names.strings().is_ok())
}

/// What `types=` asks for, in the order that it was given. The last cast of a column counts.
#[derive(Clone, Default)]
pub(super) struct Casts {
    all: Vec<(String, Target)>,
    last_by_name: HashMap<String, usize>,
}

impl Casts {
    pub(super) fn push(&mut self, cast: (String, Target)) {
        self.last_by_name.insert(cast.0.clone(), self.all.len());
        self.all.push(cast);
    }

    pub(super) fn iter(&self) -> std::slice::Iter<'_, (String, Target)> {
        self.all.iter()
    }
}

impl FromIterator<(String, Target)> for Casts {
    fn from_iter<I: IntoIterator<Item = (String, Target)>>(casts: I) -> Self {
        let mut all = Self::default();
        casts.into_iter().for_each(|cast| all.push(cast));
        all
    }
}

/// Refuses a type for a column that is not among `columns`.
pub(super) fn check_names(types: &Casts, columns: &[ColumnOf]) -> Result<()> {
    let names = || columns.iter().map(|column| &column.field.name);
    let known: HashSet<&String> = names().collect();
    for (name, _) in types.iter() {
        ensure!(
            known.contains(name),
            Key,
            suggest = ["types"],
            "types= names {name:?}, but the columns are {}",
            text::names(names())
        );
    }
    Ok(())
}

impl Open {
    fn target(&self, name: &str) -> Option<&Target> {
        self.types.last_by_name.get(name).map(|&nth| &self.types.all[nth].1)
    }

    /// How the column of this name is to be decoded, if it is asked for as pictures or sound.
    pub(crate) fn media_type(&self, name: &str) -> Option<Media> {
        if let Some(Target::Type(Type::Media(media))) = self.target(name) {
            Some(*media)
        } else {
            None
        }
    }

    pub(super) fn has_media_types(&self) -> bool {
        self.types.iter().any(|(name, _)| self.media_type(name).is_some())
    }

    /// Whether some cast reads its column before it can serve it.
    pub(super) fn has_scanning_cast(&self) -> bool {
        self.types.iter().any(|(_, to)| matches!(to, Target::Type(Type::Category | Type::Dense)))
    }

    /// Whether the categories of this column are found in its values.
    pub(super) fn finds_categories(&self, name: &str) -> bool {
        matches!(self.target(name), Some(Target::Type(Type::Category)))
    }

    fn cast_if_named(&self, column: ColumnOf) -> Result<ColumnOf> {
        let name = column.field.name.clone();
        match self.target(&name) {
            None => Ok(column),
            Some(Target::Type(Type::Media(media))) => self.cast_to_media(column, *media),
            Some(to) => cast(column, to, &self.format.text.na_values),
        }
        .map_err(|failure| in_types(failure, &name))
    }

    /// Casts a column that is whole already.
    pub(super) fn cast_whole(&self, column: ColumnOf) -> Result<ColumnOf> {
        let name = column.field.name.clone();
        if !matches!(self.target(&name), Some(Target::Type(Type::Dense))) {
            return self.cast_if_named(column);
        }
        let shape =
            dense_lists::first_shape(&column).map_err(|failure| in_types(failure, &name))?;
        dense_lists::column(column, shape.as_ref(), |failure| failure)
            .map_err(|failure| in_types(failure, &name))
    }

    /// Applies the casts that add or remove categories. They come before the join, since all files must
    /// agree on categories.
    pub(super) fn cast_before_joining(&self, columns: Vec<ColumnOf>) -> Result<Vec<ColumnOf>> {
        let early = |column: ColumnOf| match self.target(&column.field.name) {
            Some(Target::Type(Type::Number(_)))
                if column.field.categories.is_none() || has_text_categories(&column) =>
            {
                Ok(column)
            }
            _ if self.waits_for_classes(&column) => Ok(column),
            _ => self.cast_if_named(column),
        };
        columns.into_iter().map(early).collect()
    }

    /// Whether the cast of a column applies to its class numbers, which the files must agree on first.
    fn waits_for_classes(&self, column: &ColumnOf) -> bool {
        column.field.class_names.is_some()
            && matches!(
                self.target(&column.field.name),
                Some(Target::Type(Type::Category) | Target::Categories(_))
            )
    }

    /// Applies the casts to categories that waited for the class numbers of all files.
    pub(super) fn cast_classes(&self, across: &mut Across<'_>) -> Result<()> {
        for (part, column) in across.iter_mut().filter(|(_, own)| self.waits_for_classes(own)) {
            **column =
                self.cast_if_named(column.clone()).map_err(|failure| part.locate(failure))?;
        }
        Ok(())
    }

    /// Applies the casts that need the other files: to numbers, which follow shared codes, and to one shape.
    pub(super) fn cast_after_joining(&self, across: &mut Across<'_>) -> Result<()> {
        let name = across[0].1.field.name.clone();
        match self.target(&name) {
            Some(Target::Type(Type::Number(_))) => {
                for (_, column) in across {
                    **column = self.cast_if_named(column.clone())?;
                }
            }
            Some(Target::Type(Type::Dense)) => {
                let mut shapes = across.iter().map(|(_, column)| dense_lists::first_shape(column));
                let shape = shapes
                    .find_map(Result::transpose)
                    .transpose()
                    .map_err(|failure| in_types(failure, &name))?;
                for (part, column) in across {
                    let part = PartName::clone(part);
                    **column =
                        dense_lists::column(column.clone(), shape.as_ref(), move |failure| {
                            part.locate(failure)
                        })
                        .map_err(|failure| in_types(failure, &name))?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}

pub(super) fn in_types(failure: Error, name: &str) -> Error {
    failure.at(format!("types= for {name:?}")).suggesting(&["types"])
}
