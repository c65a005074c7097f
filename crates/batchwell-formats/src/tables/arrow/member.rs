//! The columns of a table: its fields, the members of its structs, and the members of structs in lists.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, cast::AsArray, make_array};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Fields};
use batchwell_column::{Column, Field, Kind, Location, Result, bail, error};

use super::{decimals, guarded, json, tensor::Tensor, values};
use crate::{Entry, FormatOptions, Hint};

/// The key in a field's metadata which says that it was an ordered dictionary.
pub(crate) const ORDERED: &str = "batchwell:ordered";

/// A column: a field of a table, or a member of a struct in one.
#[derive(Clone)]
pub(crate) struct Member {
    pub(crate) name: String,
    /// The column's position in the table, followed by its position in each nested struct. A list
    /// on the way adds a 0.
    pub(crate) path: Vec<usize>,
    /// The type at the end of the path.
    pub(crate) data_type: DataType,
    /// Whether it is taken by default. A struct is left out if its members are taken.
    pub(crate) is_default: bool,
    /// The type inside the lists on the path, which is the type that is served.
    served_type: DataType,
    pub(super) hint: Option<Hint>,
    is_ordered: bool,
    pub(super) extension: Option<String>,
    tensor: Option<Tensor>,
    pub(super) class_names: Option<Arc<Column>>,
}

pub(super) fn members(fields: &Fields, options: &FormatOptions) -> Vec<Member> {
    fn list(
        fields: &Fields,
        parent: Option<(&Member, bool)>,
        options: &FormatOptions,
        all: &mut Vec<Member>,
    ) {
        for (position, field) in fields.iter().enumerate() {
            let (name, path, is_default) = match parent {
                Some((parent, is_default)) => (
                    format!("{}/{}", parent.name, field.name()),
                    [&parent.path[..], &[position]].concat(),
                    is_default,
                ),
                None => (field.name().clone(), vec![position], true),
            };
            let mut member = Member::new(name, path, field, options);
            let as_json = member.hint == Some(Hint::Json);
            let inner =
                if let DataType::Struct(inner) = field.data_type() { Some(inner) } else { None };
            member.is_default = is_default && (inner.is_none() || as_json);
            all.push(member.clone());
            if let Some(inner) = inner {
                list(inner, Some((&member, is_default && !as_json)), options, all);
            }
        }
    }
    let mut all = Vec::new();
    list(fields, None, options, &mut all);
    all
}

/// The field that `name` leads to through the lists and structs of `of`, and its type inside those
/// lists. The positions on the way are added to `path`.
fn find<'a>(
    of: &'a DataType,
    name: &str,
    path: &mut Vec<usize>,
) -> Option<(&'a arrow_schema::Field, DataType)> {
    let DataType::Struct(fields) = of else {
        let items = values::item_type(of)?;
        path.push(0);
        let (field, inner) = find(items, name, path)?;
        return Some((field, values::with_items(of, inner)));
    };
    let before = path.len();
    fields.iter().enumerate().find_map(|(position, field)| {
        path.truncate(before);
        path.push(position);
        match name.strip_prefix(field.name())? {
            "" => Some((&**field, field.data_type().clone())),
            rest => find(field.data_type(), rest.strip_prefix('/')?, path),
        }
    })
}

/// The member of `array` at `path`, and which of its rows lie under a null struct.
fn follow(array: &ArrayRef, path: &[usize]) -> Result<(ArrayRef, Option<NullBuffer>)> {
    let Some((&position, rest)) = path.split_first() else { return Ok((array.clone(), None)) };
    if let Some(parent) = array.as_struct_opt() {
        let child = parent.columns().get(position);
        let (member, nulls) =
            follow(child.ok_or_else(|| error!(Format, "a struct lacks a member"))?, rest)?;
        return Ok((member, NullBuffer::union(nulls.as_ref(), parent.nulls())));
    }
    let list = values::with_changed_items(array, |items| match follow(items, rest)? {
        (member, Some(nulls)) if !member.data_type().is_null() => {
            let nulls = NullBuffer::union(Some(&nulls), member.nulls());
            guarded(|| member.to_data().into_builder().nulls(nulls).build()).map(make_array)
        }
        (member, _) => Ok(member),
    })?;
    Ok((list, None))
}

impl Member {
    fn new(
        name: String,
        path: Vec<usize>,
        field: &arrow_schema::Field,
        options: &FormatOptions,
    ) -> Self {
        Self {
            hint: options.hint(&name),
            name,
            path,
            data_type: field.data_type().clone(),
            is_default: false,
            served_type: field.data_type().clone(),
            is_ordered: field.dict_is_ordered() == Some(true)
                || field.metadata().contains_key(ORDERED),
            extension: field.extension_type_name().map(String::from),
            tensor: Tensor::of(field),
            class_names: None,
        }
    }

    /// The column `name`, if it is a member of the structs in this list.
    pub(super) fn inside_lists(&self, name: &str, options: &FormatOptions) -> Option<Self> {
        let (rest, mut path) =
            (name.strip_prefix(&self.name)?.strip_prefix('/')?, self.path.clone());
        let (field, served_type) = find(&self.data_type, rest, &mut path)?;
        Some(Self { served_type, tensor: None, ..Self::new(name.into(), path, field, options) })
    }

    /// The kind of decimals that are not read as floats.
    fn exact_kind(&self) -> Option<Kind> {
        decimals::exact_kind(&self.served_type, self.hint)
    }

    /// Whether the column has decimals with more digits than the floats that they are read as.
    pub(super) fn may_round(&self) -> bool {
        self.hint.is_none()
            && self.exact_kind().is_none()
            && decimals::exceed_floats(&self.served_type)
    }

    /// The field of the values as Arrow has them, before a tensor gets its shape.
    fn flat_field(&self) -> Result<Field> {
        let kind = match self.exact_kind() {
            Some(exact) => values::kind(&decimals::exact_type(&self.served_type, &exact)),
            None => values::kind(&self.served_type),
        };
        // A text column with the type "json" is assumed to hold JSON already.
        let is_json = self.hint == Some(Hint::Json) || kind.is_none();
        if is_json
            && kind != Some(Kind::Text)
            && let Err(refusal) = json::check(&self.served_type)
        {
            let Some(member) = self.first_bytes() else { return Err(refusal) };
            bail!(
                Format,
                suggest = ["columns"],
                from = &refusal,
                "{refusal}; name its members in columns=, such as {member:?}"
            );
        }
        let mut field = Field::new(&self.name, kind.filter(|_| !is_json).unwrap_or(Kind::Text));
        (field.is_json, field.is_untyped) =
            (is_json, !is_json && values::is_untyped(&self.served_type));
        field.is_ordered = self.is_ordered;
        field.class_names = self
            .class_names
            .clone()
            .filter(|_| field.kind.dtype().is_some_and(|dtype| dtype.is_integer()));
        Ok(field)
    }

    /// The name of the first member that holds bytes.
    fn first_bytes(&self) -> Option<String> {
        fn below(name: String, of: &DataType) -> Option<String> {
            match (of, values::item_type(of)) {
                (DataType::Struct(fields), _) => fields
                    .iter()
                    .find_map(|field| below(format!("{name}/{}", field.name()), field.data_type())),
                (_, Some(items)) => below(name, items),
                _ => (values::kind(of) == Some(Kind::Bytes)).then_some(name),
            }
        }
        below(self.name.clone(), &self.data_type).filter(|member| *member != self.name)
    }

    pub(crate) fn field(&self) -> Result<Field> {
        let field = self.flat_field()?;
        Ok(match (&self.tensor, &field.kind) {
            (Some(tensor), Kind::Dense(dtype, _)) => {
                field.with_kind(Kind::Dense(*dtype, tensor.shape()))
            }
            _ => field,
        })
    }

    /// The location of some of the column's rows, for an error.
    pub(crate) fn place(&self, file: &str, rows: std::ops::Range<u64>) -> Location {
        Location::of_column(file, &self.name).and(format_args!(
            "rows {} to {}",
            rows.start,
            rows.end - 1
        ))
    }

    pub(crate) fn entry(&self, rows: u64) -> Entry {
        let field = self.field();
        let is_json = field.as_ref().is_ok_and(|field| field.is_json);
        Entry {
            is_default: self.is_default,
            is_json,
            ..Entry::new(&self.name, vec![rows], field.map(|field| field.kind))
        }
    }

    /// Extracts the column from `top`, the array of a table's field. `path` leads through nested
    /// structs and lists.
    pub(crate) fn column(
        &self,
        top: &ArrayRef,
        path: impl Iterator<Item = usize>,
    ) -> Result<Column> {
        let (array, nulls) = follow(top, &path.collect::<Vec<_>>())?;
        let (field, mut array) = (self.flat_field()?, values::plain(&array)?);
        if let Some(kind) = self.exact_kind() {
            array = decimals::exactly(&array, &kind)?;
        }
        let nulls = NullBuffer::union(nulls.as_ref(), array.logical_nulls().as_ref())
            .filter(|nulls| nulls.null_count() > 0);
        if field.is_json && values::kind(array.data_type()) != Some(Kind::Text) {
            return json::column(&array, nulls);
        }
        let column = values::column(&array, nulls, &field)?;
        match (&self.tensor, &field.kind) {
            (Some(tensor), Kind::Dense(..)) => tensor.shaped(column),
            _ => Ok(column),
        }
    }
}
