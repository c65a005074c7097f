//! Opens each convention on a group in memory, which shows that they need nothing of HDF5.

use std::sync::Arc;

use batchwell_column::{Column, DType, Result, Strings, TimeUnit, Values};
use batchwell_engine::{ColumnOf, Scanner};
use batchwell_store::{IndexCache, MemoryStore, Storage, StorageOptions, Store};

use super::{anndata, cf};
use crate::{
    Array, Attribute, Attributes, Contents, Entry, FormatOptions, Opener,
    array::{Element, Encoding, FixedStrings, Meaning, Padding, StoredArray},
    format::{ArrayNode, Dimension, Format, Group, Node, Role},
};

/// A container with only the methods that [`Group`] requires.
struct MemoryGroup {
    store: MemoryStore,
    attributes: Attributes,
    children: Vec<(&'static str, Node)>,
}

impl Group for MemoryGroup {
    fn store(&self) -> &dyn Store {
        &self.store
    }

    fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    fn names(&self) -> Result<Vec<String>> {
        Ok(self.children.iter().map(|(name, _)| name.to_string()).collect())
    }

    fn child(&self, name: &str) -> Result<Option<Node>> {
        Ok(self.children.iter().find(|(known, _)| *known == name).map(|(_, node)| node.clone()))
    }
}

struct MemoryArray {
    array: Array,
    dimensions: Vec<Dimension>,
}

impl ArrayNode for MemoryArray {
    fn attributes(&self) -> &Attributes {
        self.array.attributes()
    }

    fn shape(&self) -> &[u64] {
        self.array.shape()
    }

    fn entries(&self, path: &str) -> Vec<Entry> {
        vec![Entry::new(path, self.shape().into(), Ok(self.array.kind()))]
    }

    fn open(&self, path: &str) -> Result<Array> {
        Ok(Array { name: path.into(), ..self.array.clone() })
    }

    fn dimensions(&self) -> Vec<Dimension> {
        self.dimensions.clone()
    }
}

impl MemoryArray {
    fn new(bytes: &[u8], element: Element, shape: &[u64]) -> Self {
        let store = Arc::new(MemoryStore::new("memory", bytes));
        let strides = StoredArray::packed_strides(shape, element.bytes, false).unwrap();
        let cells = StoredArray::plain("", store, 0, shape.into(), element.bytes, strides).unwrap();
        let (name, attributes) = Default::default();
        let array = Array { name, cells: Arc::new(cells), is_scalar: false, element, attributes };
        Self { array, dimensions: Vec::new() }
    }

    fn integers(values: &[i32], shape: &[u64]) -> Self {
        let element = Element::whole(4, Meaning::number(DType::I32, false));
        Self::new(bytemuck::cast_slice(values), element, shape)
    }

    fn variable(mut self, dimensions: &[&str], attributes: &[(&str, Attribute)]) -> Node {
        let dimension = |name: &&str| Dimension { name: name.to_string(), is_unlimited: false };
        self.dimensions = dimensions.iter().map(dimension).collect();
        self.array.attributes = named(attributes);
        Node::Array(Arc::new(self))
    }
}

fn vector(values: &[i32]) -> Node {
    Node::Array(Arc::new(MemoryArray::integers(values, &[values.len() as u64])))
}

/// A vector of strings, each of which is one of these letters.
fn letters(letters: &str) -> Node {
    let (location, padding, encoding) = (Default::default(), Padding::None, Encoding::Utf8);
    let meaning = Meaning::Assembled(Arc::new(FixedStrings { location, padding, encoding }));
    let shape = [letters.len() as u64];
    Node::Array(Arc::new(MemoryArray::new(letters.as_bytes(), Element::whole(1, meaning), &shape)))
}

fn named(attributes: &[(&str, Attribute)]) -> Attributes {
    Attributes(attributes.iter().map(|(name, value)| (name.to_string(), value.clone())).collect())
}

fn text(value: &str) -> Attribute {
    Attribute::Strings(Vec::new(), vec![value.into()])
}

fn numbers(values: &[f64]) -> Attribute {
    Attribute::Numbers(DType::F64, vec![values.len() as u64], bytemuck::cast_slice(values).into())
}

fn group(attributes: &[(&str, Attribute)], children: Vec<(&'static str, Node)>) -> Arc<dyn Group> {
    let store = MemoryStore::new("memory", []);
    Arc::new(MemoryGroup { store, attributes: named(attributes), children })
}

/// Recognises and opens `root` as the registry does for any container.
fn open(format: &Format, file_name: &str, root: Arc<dyn Group>) -> Box<dyn Contents> {
    let Role::Convention(convention) = &format.role else { panic!("not a convention") };
    let options = FormatOptions::default();
    assert!((convention.recognises)(&*root, file_name.as_ref(), &options));
    let storage = Arc::new(Storage::new(&StorageOptions::default(), None).unwrap());
    let opener = Arc::new(Opener::new(IndexCache::new(None), storage, options));
    (convention.open)(root, &opener).unwrap()
}

fn read(contents: &dyn Contents, name: &str) -> (ColumnOf, Column) {
    let column = contents.columns(&[name.into()]).unwrap().remove(0);
    let values = Scanner::all(&column.clone().alone().unwrap()).unwrap();
    (column, values)
}

#[test]
fn anndata_reads_categories_and_a_csr_matrix() {
    let kind = group(
        &[("encoding-type", text("categorical"))],
        vec![("codes", vector(&[1, -1, 0])), ("categories", letters("BT"))],
    );
    let matrix = group(
        &[("encoding-type", text("csr_matrix")), ("shape", numbers(&[3.0, 4.0]))],
        vec![
            ("indptr", vector(&[0, 2, 2, 3])),
            ("indices", vector(&[0, 3, 1])),
            ("data", vector(&[5, 6, 7])),
        ],
    );
    let frame = |children| Node::Group(group(&[("_index", text("id"))], children));
    let obs = frame(vec![("id", letters("abc")), ("kind", Node::Group(kind))]);
    let var = frame(vec![("id", letters("wxyz"))]);
    let root = group(&[], vec![("X", Node::Group(matrix)), ("obs", obs), ("var", var)]);
    let contents = open(&anndata::H5AD, "cells", root);

    let (column, codes) = read(&*contents, "obs/kind");
    assert_eq!(codes.dense().unwrap().as_slice::<i64>().unwrap(), [1, -1, 0]);
    let categories = column.field.categories.clone().unwrap();
    assert_eq!(*categories.strings().unwrap(), Strings::from_text(["B", "T"]));

    let (column, rows) = read(&*contents, "X");
    let Values::Sparse(rows) = rows.values else { panic!("X is not sparse") };
    assert_eq!(rows.offsets().as_slice(), [0, 2, 2, 3]);
    assert_eq!(rows.indices().as_slice::<i32>().unwrap(), [0, 3, 1]);
    assert_eq!(rows.data().as_slice::<i32>().unwrap(), [5, 6, 7]);
    let genes = column.field.genes.clone().unwrap();
    assert_eq!(*genes.strings().unwrap(), Strings::from_text(["w", "x", "y", "z"]));
}

#[test]
fn cf_decodes_packing_fill_values_and_times() {
    let packing = [
        ("scale_factor", numbers(&[0.5])),
        ("add_offset", numbers(&[100.0])),
        ("_FillValue", numbers(&[-1.0])),
    ];
    // Time is the second axis here, so the convention must also move it to the front.
    let heat = MemoryArray::integers(&[2, 4, -1, 8], &[2, 2]).variable(&["site", "time"], &packing);
    let time = MemoryArray::integers(&[0, 2], &[2])
        .variable(&["time"], &[("units", text("days since 1970-01-02"))]);
    let contents = open(&cf::FORMAT, "heat.nc", group(&[], vec![("heat", heat), ("time", time)]));

    let values = read(&*contents, "heat").1.dense().unwrap().to_vec::<f64>().unwrap();
    let known: Vec<_> =
        values.into_iter().map(|value| (!value.is_nan()).then_some(value)).collect();
    assert_eq!(known, [Some(101.0), None, Some(102.0), Some(104.0)]);

    let layout = contents.coordinates_and_constants(&["heat".into()]).unwrap();
    assert_eq!(layout.dimensions, [["time", "site"]]);
    let times = Scanner::all(&layout.coordinate.unwrap().alone().unwrap()).unwrap();
    let (times, day) = (times.dense().unwrap(), 86_400_000_000_000);
    assert_eq!(times.dtype(), DType::DateTime(TimeUnit::Nanoseconds));
    assert_eq!(times.as_slice::<i64>().unwrap(), [day, 3 * day]);
}
