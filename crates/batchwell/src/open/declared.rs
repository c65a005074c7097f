//! The options that are not a format's own, and access to every option by its name.

use std::path::PathBuf;

use batchwell_column::{Error, Result, ensure, error};
use batchwell_formats::{
    Accessor, Declaration, FormatOptions, OptionKind, OptionScope, OptionSpec, is_choice,
    option_field, path_from_value, path_to_value,
};
use serde::de::Error as _;
use serde_json::{Value, from_value, json};

use super::{genes::Genes, options::Open, types::Target};

type Declare = Declaration<Open>;

const TYPES: Accessor<Open> = Accessor {
    get: |open| open.types.iter().map(|(name, to)| json!([name, to.to_value()])).collect(),
    set: |open, value| {
        let cast = |(name, to): (String, Value)| Ok((name, Target::from_value(to)?));
        let casts = from_value::<Vec<_>>(value)?.into_iter().map(cast);
        open.types = casts.collect::<Result<_>>().map_err(serde_json::Error::custom)?;
        Ok(())
    },
};

const MISSING_COLUMNS: Accessor<Open> = Accessor {
    get: |open| open.fills_missing_columns.then_some("null").into(),
    set: |open, value| is_choice(value, "null").map(|fills| open.fills_missing_columns = fills),
};

const CACHE_DIR: Accessor<Open> = Accessor {
    get: |open| open.cache_dir.as_deref().map(path_to_value).into(),
    set: |open, value| optional_path(value).map(|folder| open.cache_dir = folder),
};

const INDEX: Accessor<Open> = Accessor {
    get: |open| open.index.as_deref().map(path_to_value).into(),
    set: |open, value| optional_path(value).map(|place| open.index = place),
};

const CHECK_COORDINATES: Accessor<Open> = Accessor {
    get: |open| json!(!open.ignores_coordinates),
    set: |open, value| from_value(value).map(|checks: bool| open.ignores_coordinates = !checks),
};

const GENES: Accessor<Open> = Accessor {
    get: |open| match &open.genes {
        None => Value::Null,
        Some(Genes::Intersection) => json!("intersection"),
        Some(Genes::Union) => json!("union"),
        Some(Genes::Named(names)) => json!(names),
        Some(Genes::Mask(name)) => json!(name),
    },
    set: |open, value| {
        open.genes = match value {
            Value::Null => None,
            word if word == "intersection" => Some(Genes::Intersection),
            word if word == "union" => Some(Genes::Union),
            Value::String(name) if name.contains("var/") => Some(Genes::Mask(name)),
            names => Some(Genes::Named(from_value(names)?)),
        };
        Ok(())
    },
};

const MISSING_GENES: Accessor<Open> = Accessor {
    get: |open| open.fills_missing_genes.then_some("zero").into(),
    set: |open, value| is_choice(value, "zero").map(|fills| open.fills_missing_genes = fills),
};

const ROWS: Accessor<Open> = Accessor {
    get: |open| {
        open.rows_are_files.then_some("file").or(open.rows_are_steps.then_some("steps")).into()
    },
    set: |open, value| {
        open.rows_are_steps = value == "steps";
        is_choice(value, "file").map(|are_files| open.rows_are_files = are_files)
    },
};

const CONSTANTS: Accessor<Open> = Accessor {
    get: |open| open.constants.iter().map(|file| path_to_value(file)).collect(),
    set: |open, value| {
        let files = from_value::<Vec<Value>>(value)?.into_iter().map(path_from_value);
        files.collect::<serde_json::Result<_>>().map(|files| open.constants = files)
    },
};

const OPTIONS: &[Declare] = &[
    Declare::new("columns", OptionKind::Columns, option_field!(columns))
        .scope(OptionScope::Dataset)
        .help("The columns to take, with commas between them; NEW=OLD renames one [default: all]")
        .short_flag('c')
        .value_name("NAMES")
        .advised_value("A,B"),
    Declare::new("types", OptionKind::Types, TYPES)
        .scope(OptionScope::Dataset)
        .help("Cast columns, as in x=float32, y=category:cat|dog or id=hashed:1000")
        .value_name("NAME=TYPE"),
    Declare::new("cache_dir", OptionKind::Path, CACHE_DIR)
        .help("Keep indexes here, and not in $BATCHWELL_CACHE or the user's cache folder")
        .value_name("FOLDER"),
    Declare::new("storage_options", OptionKind::Settings, option_field!(storage.settings))
        .help("An option for object stores, as in anonymous=true; keep secrets in the environment")
        .long_flag("storage-option")
        .value_name("NAME=VALUE"),
    Declare::new("disk_cache_bytes", OptionKind::Bytes(0), option_field!(storage.disk_cache_bytes))
        .help("Keep up to this much of decoded chunks and fetched objects on disk, as in 20G")
        .value_name("SIZE"),
    Declare::new("index", OptionKind::Path, INDEX)
        .help("Take indexes from the file or object that `index --out` wrote")
        .value_name("PLACE"),
    Declare::new("rows", OptionKind::Choice(&["file", "steps"]), ROWS)
        .scope(OptionScope::Dataset)
        .help("Make each file one row|Make a row of each step of arrays of trajectories by steps")
        .long_flag("row-per-file|row-per-step"),
    Declare::new("constants", OptionKind::Paths, CONSTANTS)
        .scope(OptionScope::Dataset)
        .help("Add the fields of this file, which have no rows, to the constants")
        .value_name("FILE"),
    Declare::new("partitions", OptionKind::Boolean, option_field!(partitions))
        .scope(OptionScope::Dataset)
        .help("Whether the names of Hive's folders, such as day=2024-01-31, become columns"),
    Declare::new("split", OptionKind::Text, option_field!(split))
        .help("Take one split of a Hugging Face folder, such as train")
        .value_name("NAME"),
    Declare::new("missing_columns", OptionKind::Choice(&["null"]), MISSING_COLUMNS)
        .scope(OptionScope::Dataset)
        .help("Serve a column that a file lacks as missing values")
        .advised_value("null"),
    Declare::new("dense", OptionKind::Boolean, option_field!(dense))
        .scope(OptionScope::Dataset)
        .help("Give sparse rows as dense ones"),
    Declare::new("check_coordinates", OptionKind::Boolean, CHECK_COORDINATES)
        .scope(OptionScope::Dataset)
        .help("Join files as they are, whatever their coordinates or cell names")
        .long_flag("no-check-coordinates"),
    Declare::new("genes", OptionKind::Genes, GENES)
        .scope(OptionScope::Dataset)
        .help("Match genes by name: intersection, union, a mask in var/, or names with commas between them"),
    Declare::new("missing_genes", OptionKind::Choice(&["zero"]), MISSING_GENES)
        .scope(OptionScope::Dataset)
        .help("Serve 0 for a gene that a file lacks, even if no file has it"),
];

fn optional_path(value: Value) -> serde_json::Result<Option<PathBuf>> {
    (!value.is_null()).then(|| path_from_value(value)).transpose()
}

/// The declaration of an option, in whichever struct keeps its value.
enum Found {
    Own(&'static Declaration<Open>),
    OfFormats(&'static Declaration<FormatOptions>),
}

fn find(name: &str) -> Result<Found> {
    let own = OPTIONS.iter().find(|option| option.spec.name == name).map(Found::Own);
    let of_formats = || FormatOptions::declarations().find(|option| option.spec.name == name);
    own.or_else(|| of_formats().map(Found::OfFormats))
        .ok_or_else(|| error!(Type, "there is no option {name}="))
}

fn check_choice(spec: &OptionSpec, value: &Value) -> Result<()> {
    if let (OptionKind::Choice(words), Some(word)) = (spec.kind, value.as_str()) {
        let name = spec.name;
        ensure!(
            words.contains(&word),
            Value,
            suggest = [name],
            "{name}= takes one of {words:?}, not {word:?}"
        );
    }
    Ok(())
}

fn refusal(spec: &OptionSpec, cause: serde_json::Error) -> Error {
    let name = spec.name;
    match spec.kind {
        // The cause would quote the value, which may be a secret.
        OptionKind::Settings => error!(Value, suggest = [name], "{name}= takes pairs of strings"),
        OptionKind::Types => error!(Value, "{cause}"),
        _ => error!(Value, suggest = [name], "{name}= cannot take this value: {cause}"),
    }
}

impl Open {
    /// Describes every option that [`Open::set`] takes.
    pub fn options() -> impl Iterator<Item = &'static OptionSpec> {
        let of_formats = FormatOptions::declarations().map(|option| &option.spec);
        OPTIONS.iter().map(|option| &option.spec).chain(of_formats)
    }

    /// The value of the option that Python calls `name`, in the form that its [`OptionKind`] documents.
    pub fn get(&self, name: &str) -> Result<Value> {
        Ok(match find(name)? {
            Found::Own(option) => (option.accessor.get)(self),
            Found::OfFormats(option) => (option.accessor.get)(&self.format),
        })
    }

    /// Replaces the value of the option that Python calls `name`. [`OptionKind`] documents the forms of values.
    pub fn set(mut self, name: &str, value: Value) -> Result<Self> {
        let found = find(name)?;
        let spec = match found {
            Found::Own(option) => &option.spec,
            Found::OfFormats(option) => &option.spec,
        };
        check_choice(spec, &value)?;
        let outcome = match found {
            Found::Own(option) => (option.accessor.set)(&mut self, value),
            Found::OfFormats(option) => (option.accessor.set)(&mut self.format, value),
        };
        outcome.map(|()| self).map_err(|cause| refusal(spec, cause))
    }
}
