//! The options of tokenising and of packing.

use batchwell_column::{Result, ensure};
use serde::{Deserialize, Serialize};

const MOST_ROW_TOKENS: u64 = 1 << 26;

/// How [`Dataset::tokenize`](crate::Dataset::tokenize) makes ids.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TokenOptions {
    /// The column that is tokenised: `text` by default.
    pub column: String,
    /// A token that is added to the end of each text.
    pub eos: Option<String>,
    /// Whether the tokenizer adds its own special tokens to a text, as it does by default.
    pub special_tokens: bool,
    /// Cuts each row to this many tokens, special ones and `eos` included.
    pub max_length: Option<u64>,
    /// Saves the ids in the cache, so that the text is tokenised only once.
    pub keep_tokens: bool,
    /// A longer row is an error, since a row is tokenised whole: 16 MiB by default.
    pub max_bytes: u64,
    /// Leaves out the rows that cannot be tokenised. To find them, all rows are counted at once.
    pub skips_errors: bool,
    /// Takes the column as conversations. `eos` and `special_tokens` then have no effect.
    pub chat: Option<ChatOptions>,
}

/// How conversations become text.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ChatOptions {
    /// A Jinja template, in place of the tokenizer's own.
    pub template: Option<String>,
    /// What the template is given beside the messages. Without `tools` here, a column of that name gives them.
    pub variables: serde_json::Map<String, serde_json::Value>,
    /// The day that the template takes for today, such as `2026-01-31`.
    pub date: Option<String>,
}

impl Default for TokenOptions {
    fn default() -> Self {
        Self {
            column: "text".into(),
            eos: None,
            special_tokens: true,
            max_length: None,
            keep_tokens: false,
            max_bytes: 16 << 20,
            skips_errors: false,
            chat: None,
        }
    }
}

impl TokenOptions {
    /// The defaults for conversations in the column `messages`.
    pub fn for_chat() -> Self {
        Self { column: "messages".into(), chat: Some(ChatOptions::default()), ..Self::default() }
    }
}

/// How documents are laid into rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Packing {
    /// End to end, cut wherever a row ends. A shuffle cuts them anew in each epoch.
    Stream,
    /// Whole, with padding. Only a document that is longer than a row is cut.
    Whole,
}

/// How [`Dataset::pack_tokens`](crate::Dataset::pack_tokens) makes rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct PackOptions {
    /// The tokens in a row.
    pub length: u64,
    /// How documents are laid into rows.
    pub how: Packing,
    /// Decides which documents share a row.
    pub seed: u64,
    /// The id that fills the rest of a row.
    pub pad_id: i64,
}

impl PackOptions {
    /// Rows of `length` tokens, with a seed and a padding id of 0.
    pub fn new(length: u64, how: Packing) -> Self {
        Self { length, how, seed: 0, pad_id: 0 }
    }

    pub(super) fn check(&self) -> Result<()> {
        ensure!(
            (1..=MOST_ROW_TOKENS).contains(&self.length),
            Value,
            "a packed row must have from 1 to {MOST_ROW_TOKENS} tokens, not {}",
            self.length
        );
        Ok(())
    }
}
