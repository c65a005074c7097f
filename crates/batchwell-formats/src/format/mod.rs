//! What every format implements, and what it is given: the traits, the options and the opener.

mod allowed_folders;
mod cache_keys;
mod contents;
mod declaration;
mod declared;
mod descriptor;
mod group;
mod opener;
mod options;
mod text_options;

pub(crate) use allowed_folders::AllowedFolders;
pub(crate) use contents::no_such_column;
pub use contents::{Contents, CoordinatesAndConstants, Entry, InferredTypes, Skipped};
pub use declaration::{
    Accessor, Declaration, OptionKind, OptionScope, OptionSpec, is_choice, path_from_value,
    path_to_value,
};
pub use descriptor::extension;
pub(crate) use descriptor::{Convention, Format, Match, Probe, Role};
pub(crate) use group::{ArrayNode, Dimension, Group, Node, PlainArrays, Variable};
pub use opener::Opener;
pub use options::{Coordinate, FormatOptions, Hint, Selector, Slice};
pub use text_options::{Header, Stream, TextOptions};
