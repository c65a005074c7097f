//! One array of a store, as a node of its tree.

use std::sync::Arc;

use batchwell_column::{Context, DType, Result, error};
use batchwell_store::OneObject;
use serde_json::{Value, json};

use super::{
    chunks::Chunks,
    json,
    keys::Keys,
    metadata::{Metadata, lengths},
    strings::AnyLength,
    tree::Described,
};
use crate::{
    Array, Attribute, Attributes, Entry,
    array::{Blocks, ChunkSource, Element, Meaning, StoredArray},
    containers::npy,
    format::{ArrayNode, Dimension},
};

/// The attribute in which xarray names the dimensions of an array of version 2.
const DIMENSIONS: &str = "_ARRAY_DIMENSIONS";

struct Readable {
    cells: Arc<StoredArray>,
    codecs: Vec<String>,
    /// The array itself, or each field of its records.
    fields: Vec<(String, Result<Element>)>,
}

pub(super) struct ZarrArray {
    name: String,
    shape: Vec<u64>,
    attributes: Attributes,
    /// The name of each axis, if the store has one for all of them.
    pub(super) dimensions: Option<Vec<String>>,
    readable: Result<Readable>,
}

fn readable(keys: &Arc<dyn Keys>, name: &str, described: &Described) -> Result<Readable> {
    let (metadata, store) = (Metadata::parse(&described.metadata)?, keys.clone().store());
    let is_any_length = metadata.descr == "|O";
    let (mut fields, size) = match is_any_length {
        true => (Vec::new(), 8),
        false => npy::fields_of_json(&metadata.descr, name, store.name())?,
    };
    if let [(_, Err(refusal))] = &fields[..] {
        return Err(refusal.clone());
    }
    // A single value is held as an array of one.
    let or_one = |lengths: &[u64]| if lengths.is_empty() { vec![1] } else { lengths.to_vec() };
    let (shape, chunk_shape) = (or_one(&metadata.shape), or_one(&metadata.chunk_shape));
    let order = if metadata.order.is_empty() { vec![0] } else { metadata.order.clone() };
    let as_stored: Vec<u64> = order.iter().map(|&axis| chunk_shape[axis]).collect();
    let mut strides = StoredArray::packed_strides(&as_stored, size, false)?;
    order.iter().zip(strides.clone()).for_each(|(&axis, stride)| strides[axis] = stride);

    let shards = metadata.shards.iter().map(|_| "shards");
    let codecs = metadata
        .filters
        .iter()
        .map(|filter| filter.name())
        .chain(shards)
        .map(String::from)
        .collect();
    let chunks = Arc::new(Chunks {
        largest_stored: Default::default(),
        keys: keys.clone(),
        store: store.clone(),
        folder: described.folder.clone(),
        metadata_key: described.key.clone(),
        description: json!([
            metadata.chunk_shape,
            metadata.descr,
            metadata.fill,
            metadata.order,
            codecs
        ])
        .to_string(),
        fill: if is_any_length { metadata.fill_string() } else { metadata.fill_element(size)? },
        chunk_bytes: as_stored.iter().product::<u64>() * size as u64,
        metadata,
    });
    let source: Arc<dyn ChunkSource> = match is_any_length {
        true => {
            let strings = Arc::new(AnyLength::new(chunks, name));
            fields
                .push((name.into(), Ok(Element::whole(size, Meaning::Assembled(strings.clone())))));
            strings
        }
        false => chunks,
    };
    let cells = StoredArray::new(
        name,
        OneObject::of(store),
        shape,
        size,
        chunk_shape,
        strides,
        Blocks::Found(source),
    )?;
    Ok(Readable { cells: Arc::new(cells.chunked()), codecs, fields })
}

/// The value that xarray masks. In version 2 it is the array's own fill value. In version 3 it is
/// an attribute, which for floats is a double in base64.
fn masked_value(Described { metadata, attributes, .. }: &Described) -> Option<Attribute> {
    if metadata["zarr_format"] == 2 {
        return json::float(&metadata["fill_value"])
            .map(|_| json::attribute(&metadata["fill_value"]));
    }
    let is_float = metadata["data_type"].as_str()?.starts_with("float");
    let bytes =
        json::base64(&attributes["_FillValue"]).filter(|bytes| is_float && bytes.len() == 8)?;
    Some(Attribute::Numbers(DType::F64, Vec::new(), bytes))
}

impl ZarrArray {
    pub(super) fn new(keys: &Arc<dyn Keys>, name: &str, described: &Described) -> Self {
        let shape = lengths(&described.metadata["shape"], "shape").unwrap_or_default();
        let names = |list: &Value| serde_json::from_value::<Vec<String>>(list.clone()).ok();
        let dimensions = names(&described.metadata["dimension_names"])
            .or_else(|| names(&described.attributes[DIMENSIONS]));
        let dimensions = dimensions.filter(|names| names.len() == shape.len());
        let mut attributes = json::attributes(&described.attributes);
        if let Some(masked) = masked_value(described).filter(|_| {
            dimensions.is_some() || shape.is_empty() && described.metadata["zarr_format"] == 3
        }) {
            attributes.0.retain(|(name, _)| name != "_FillValue");
            attributes.0.push(("_FillValue".into(), masked));
        }
        Self {
            name: name.into(),
            shape,
            attributes,
            dimensions,
            readable: readable(keys, name, described),
        }
    }
}

impl ArrayNode for ZarrArray {
    fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    fn shape(&self) -> &[u64] {
        &self.shape
    }

    fn entries(&self, _: &str) -> Vec<Entry> {
        let Readable { cells, codecs, fields } = match &self.readable {
            Ok(readable) => readable,
            Err(refusal) => {
                return vec![Entry::new(&self.name, self.shape.clone(), Err(refusal.clone()))];
            }
        };
        let entry = |(name, element): &(String, Result<Element>)| Entry {
            chunks: (!self.shape.is_empty()).then(|| cells.block_shape.clone()),
            filters: codecs.clone(),
            is_size_unknown: true,
            ..Entry::new(name, self.shape.clone(), element.clone().map(|own| own.kind(&[])))
        };
        fields.iter().map(entry).collect()
    }

    fn open(&self, path: &str) -> Result<Array> {
        let (path, unreadable) =
            (path.trim_start_matches('/'), || format!("{path:?} cannot be read"));
        let Readable { cells, fields, .. } =
            self.readable.as_ref().map_err(Clone::clone).at(unreadable)?;
        let found =
            fields.iter().find(|(name, _)| name == path).map(|(_, element)| element.clone());
        let fields = || batchwell_column::text::names(fields.iter().map(|(name, _)| name));
        let element =
            found.ok_or_else(|| error!(Key, "{path:?} is none of the fields {}", fields()))?;
        Ok(Array {
            name: path.into(),
            cells: cells.clone(),
            is_scalar: self.shape.is_empty(),
            element: element.at(unreadable)?,
            attributes: self.attributes.clone(),
        })
    }

    fn dimensions(&self) -> Vec<Dimension> {
        let unnamed =
            || (0..self.shape.len()).map(|axis| format!("{}_axis_{axis}", self.name)).collect();
        let names: Vec<String> = self.dimensions.clone().unwrap_or_else(unnamed);
        names.into_iter().map(|name| Dimension { name, is_unlimited: false }).collect()
    }
}
