//! The options that any format may look at.

use serde_json::{Value, from_value};

use crate::{
    format::{
        declaration::{
            Accessor, Declaration, Effect, OptionKind, OptionScope, path_from_value, path_to_value,
        },
        options::FormatOptions,
    },
    option_field,
};

type Declare = Declaration<FormatOptions>;

const ALLOW_FOLDERS: Accessor<FormatOptions> = Accessor {
    get: |options| options.allow_folders.iter().map(|folder| path_to_value(folder)).collect(),
    set: |options, value| {
        let folders = from_value::<Vec<Value>>(value)?.into_iter().map(path_from_value);
        options.allow_folders = folders.collect::<Result<_, _>>()?;
        Ok(())
    },
};

pub(super) const OPTIONS: &[Declare] = &[
    Declare::new("format", OptionKind::Text, option_field!(format))
        .changes(Effect::Values)
        .help("Read the files as this format, whatever they look like")
        .advised_value("NAME"),
    Declare::new("allow_folders", OptionKind::Paths, ALLOW_FOLDERS)
        .help("Let links in the files lead into this folder too")
        .long_flag("allow-folder")
        .value_name("FOLDER"),
    Declare::new("memory_bytes", OptionKind::Bytes(1 << 16), option_field!(memory_bytes))
        .help("The budget for building an index, or a copy in the cache [default: 256MiB]")
        .value_name("SIZE"),
    Declare::new("expects_edges", OptionKind::Boolean, option_field!(expects_edges))
        .scope(OptionScope::Internal),
];
