//! A tokenizer, whichever library runs it.

use std::{collections::HashMap, path::Path, sync::Arc};

use batchwell_column::{Context, Result, ensure, error};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use tokenizers::{EncodeOptions, TruncationParams};

use crate::{TokenizerFiles, identity};

/// Turns text into ids. Implement it for a tokenizer file that the `tokenizers` crate cannot load.
pub trait Encode: Send + Sync + 'static {
    /// Appends the ids of `text`, with no padding. `max_length` counts any special tokens too.
    fn encode(
        &self,
        text: &str,
        adds_special_tokens: bool,
        max_length: Option<usize>,
        ids: &mut Vec<u32>,
    ) -> Result<()>;

    /// The id of a token, if it is in the vocabulary.
    fn id_of(&self, token: &str) -> Result<Option<u32>>;
}

impl Encode for tokenizers::Tokenizer {
    fn encode(
        &self,
        text: &str,
        adds_special_tokens: bool,
        max_length: Option<usize>,
        ids: &mut Vec<u32>,
    ) -> Result<()> {
        let options = EncodeOptions::default().with_add_special_tokens(adds_special_tokens);
        let options = match max_length {
            Some(max_length) => options.with_truncation(TruncationParams::new(max_length)),
            None => options.without_truncation(),
        };
        let mut tokens = Vec::with_capacity(text.len() / 3);
        self.encode_into(text, &options.without_padding(), &mut tokens)
            .map_err(|cause| error!(Value, "the tokenizer cannot encode it: {cause}"))?;
        ids.extend(tokens.into_iter().map(u32::from));
        Ok(())
    }

    fn id_of(&self, token: &str) -> Result<Option<u32>> {
        Ok(self.token_to_id(token))
    }
}

/// A token that the tokenizer finds in the text before it cuts the rest up.
pub(crate) struct SpecialToken {
    pub(crate) text: String,
    /// Whether it is found wherever it stands, exactly as it is written.
    pub(crate) is_literal: bool,
}

struct Inner {
    files: TokenizerFiles,
    encoder: Box<dyn Encode>,
    digest: u128,
    special_by_id: HashMap<u32, SpecialToken>,
}

/// A Hugging Face tokenizer. Clones are cheap.
#[derive(Clone)]
pub struct Tokenizer(Arc<Inner>);

impl Tokenizer {
    /// Loads a `tokenizer.json`, or the one in a folder.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::new(TokenizerFiles::read(path.as_ref())?).in_file(|| path.as_ref().display())
    }

    /// Loads a tokenizer with the `tokenizers` crate.
    pub fn new(files: TokenizerFiles) -> Result<Self> {
        Self::loading(files, |json| {
            let loaded = tokenizers::from_str(json).map_err(|cause| {
                error!(Format, reason = Unsupported, "the tokenizer cannot be loaded: {cause}")
            })?;
            Ok(Box::new(loaded))
        })
    }

    /// The tokenizer that `files` describe, run by `encoder`.
    pub fn with_encoder(files: TokenizerFiles, encoder: impl Encode) -> Result<Self> {
        Self::loading(files, |_| Ok(Box::new(encoder)))
    }

    fn loading(
        files: TokenizerFiles,
        load: impl FnOnce(&str) -> Result<Box<dyn Encode>>,
    ) -> Result<Self> {
        let json: Value = serde_json::from_str(&files.json)
            .map_err(|cause| error!(Format, "the tokenizer is not JSON: {cause}"))?;
        ensure!(
            json["model"].is_object(),
            Format,
            "this is no tokenizer.json, since it has no \"model\""
        );
        ensure!(
            json["model"]["dropout"].as_f64().is_none_or(|dropout| dropout == 0.0),
            Value,
            "the tokenizer has BPE dropout, so its ids would never repeat; set its \"dropout\" to null"
        );
        let special = |token: &Value| {
            let (id, text) = (token["id"].as_u64()? as u32, token["content"].as_str()?.into());
            let is_literal = token["normalized"] != true && token["single_word"] != true;
            (token["special"] == true).then_some((id, SpecialToken { text, is_literal }))
        };
        let special_by_id =
            json["added_tokens"].as_array().into_iter().flatten().filter_map(special).collect();
        let digest = identity::digest(&json);
        drop(json);
        Ok(Self(Arc::new(Inner { encoder: load(&files.json)?, files, digest, special_by_id })))
    }

    /// What it was loaded from.
    pub fn files(&self) -> &TokenizerFiles {
        &self.0.files
    }

    /// What turns text into ids.
    pub fn encoder(&self) -> &dyn Encode {
        &*self.0.encoder
    }

    /// A digest of all that decides its ids.
    pub fn digest(&self) -> u128 {
        self.0.digest
    }

    /// Its special tokens, in the order of their ids.
    pub fn special_tokens(&self) -> Vec<&str> {
        let by_id: std::collections::BTreeMap<_, _> = self.special_by_id().iter().collect();
        by_id.into_values().map(|token| &*token.text).collect()
    }

    pub(crate) fn special_by_id(&self) -> &HashMap<u32, SpecialToken> {
        &self.0.special_by_id
    }
}

impl std::fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Tokenizer({:032x})", self.digest())
    }
}

/// It is saved as the contents of its files.
impl Serialize for Tokenizer {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.files().serialize(to)
    }
}

impl<'de> Deserialize<'de> for Tokenizer {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::new(TokenizerFiles::deserialize(from)?).map_err(serde::de::Error::custom)
    }
}
