//! A view of a dataset, as data that can be saved.

use std::ops::Range;

use batchwell_column::{Result, error};
use serde::{Deserialize, Serialize};

use crate::{
    Condition, Dataset, Episodes, PackOptions, Patches, Shares, SmallGraphs, SplitOptions, Stack,
    TokenOptions, Tokenizer, Windows,
};

/// The arguments of a method of [`Dataset`] that makes a view.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum View {
    /// [`Dataset::select_as`].
    Select(Vec<(String, String)>),
    /// [`Dataset::subset`].
    Subset(Vec<u64>),
    /// [`Dataset::slice`].
    Slice(Range<u64>),
    /// [`Dataset::masked`].
    Masked(Vec<bool>),
    /// [`Dataset::split`], and which of its parts is taken, counted from 0.
    Split(Shares, SplitOptions, usize),
    /// [`Dataset::filter`].
    Filter(Condition),
    /// [`Dataset::pack`].
    Pack(Vec<String>, Option<u64>),
    /// [`Dataset::episodes`].
    Episodes(Episodes),
    /// [`Dataset::windows`].
    Windows(Windows),
    /// [`Dataset::patches`].
    Patches(Patches),
    /// [`Dataset::stack`].
    Stack(Stack),
    /// [`Dataset::graphs`].
    Graphs(SmallGraphs),
    /// [`Dataset::tokenize`].
    Tokenize(Tokenizer, TokenOptions),
    /// [`Dataset::pack_tokens`].
    PackTokens(PackOptions),
}

impl View {
    pub(super) fn of(&self, dataset: &Dataset) -> Result<Dataset> {
        match self {
            Self::Select(columns) => dataset.select_as(columns),
            Self::Subset(rows) => dataset.subset(rows),
            Self::Slice(rows) => dataset.slice(rows.clone()),
            Self::Masked(keep) => dataset.masked(keep),
            Self::Split(shares, options, part) => {
                let parts = dataset.split(shares, options)?;
                parts.get(*part).cloned().ok_or_else(|| {
                    error!(Index, "part {part} is out of range: the split has {}", parts.len())
                })
            }
            Self::Filter(condition) => dataset.filter(condition),
            Self::Pack(columns, memory_bytes) => dataset.pack(columns, *memory_bytes),
            Self::Episodes(how) => dataset.episodes(how),
            Self::Windows(how) => dataset.windows(how),
            Self::Patches(how) => dataset.patches(how),
            Self::Stack(how) => dataset.stack(how),
            Self::Graphs(how) => dataset.graphs(how),
            Self::Tokenize(tokenizer, options) => dataset.tokenize(tokenizer, options),
            Self::PackTokens(options) => dataset.pack_tokens(options),
        }
    }
}
