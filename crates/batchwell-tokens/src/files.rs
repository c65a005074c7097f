//! What a model's folder says about its tokenizer.

use std::{collections::BTreeMap, io, path::Path};

use batchwell_column::{Context, Result, error};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The contents of a tokenizer's files.
#[derive(Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TokenizerFiles {
    /// The text of `tokenizer.json`.
    pub json: String,
    /// The Jinja template that turns a conversation into text.
    pub chat_template: Option<String>,
    /// The template for a conversation that has tools, if the model has another for those.
    #[serde(default)]
    pub tool_use_template: Option<String>,
    /// The tokens that a template may use, by names such as `eos_token`.
    pub special_tokens: BTreeMap<String, String>,
}

fn read_if_there(path: &Path) -> Result<Option<String>> {
    match std::fs::read_to_string(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        text => text.map(Some).in_file(|| path.display()),
    }
}

fn read_settings(path: &Path) -> Result<Value> {
    let parsed = read_if_there(path)?.map_or(Ok(Value::Null), |text| serde_json::from_str(&text));
    parsed.map_err(|cause| error!(Format, file = path.display(), "it is not JSON: {cause}"))
}

impl TokenizerFiles {
    /// A `tokenizer.json` with nothing beside it.
    pub fn new(json: impl Into<String>) -> Self {
        Self { json: json.into(), ..Self::default() }
    }

    /// Reads a `tokenizer.json`, or the one in a folder, and the settings beside it.
    pub fn read(path: &Path) -> Result<Self> {
        let file = if path.is_dir() { path.join("tokenizer.json") } else { path.into() };
        let json = read_if_there(&file)?.ok_or_else(|| {
            error!(
                NotFound,
                file = file.display(),
                "there is no such file; give the path of a tokenizer.json or of its folder, since nothing is downloaded by name"
            )
        })?;
        let config = read_settings(&file.with_file_name("tokenizer_config.json"))?;
        let older = read_settings(&file.with_file_name("special_tokens_map.json"))?;
        let named = [&older, &config].into_iter().filter_map(Value::as_object).flatten();
        let special_tokens =
            named.filter(|(name, _)| name.ends_with("_token")).filter_map(|(name, token)| {
                Some((name.clone(), token.as_str().or(token["content"].as_str())?.into()))
            });
        let template = |name: &str, own_file: &str| -> Result<_> {
            let in_config = match &config["chat_template"] {
                Value::Array(all) => {
                    all.iter().find(|own| own["name"] == name).map(|own| &own["template"])
                }
                only => (name == "default").then_some(only),
            };
            Ok(read_if_there(&file.with_file_name(own_file))?
                .or(in_config.and_then(Value::as_str).map(String::from)))
        };
        Ok(Self {
            json,
            chat_template: template("default", "chat_template.jinja")?,
            tool_use_template: template("tool_use", "additional_chat_templates/tool_use.jinja")?,
            special_tokens: special_tokens.collect(),
        })
    }
}
