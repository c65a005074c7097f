//! The options for AnnData and 10x files.

use crate::{
    format::{
        declaration::{Declaration, OptionKind, OptionScope},
        options::FormatOptions,
    },
    option_field,
};

type Declare = Declaration<FormatOptions>;

pub(super) const OPTIONS: &[Declare] =
    &[Declare::new("genes_by", OptionKind::Text, option_field!(genes_by))
        .only_for(&["h5ad", "10x"])
        .scope(OptionScope::Dataset)
        .help("Take the names of genes from this column of var")
        .value_name("COLUMN")];
