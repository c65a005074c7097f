//! Tokenizers, and running one in Python where the crate cannot load its file.

use std::path::PathBuf;

use batchwell::{Encode, Result, TokenizerFiles};
use batchwell_column::error;
use pyo3::prelude::*;

use crate::{
    error::{OrRaise, detached},
    transform::{call, call_user},
};

#[pyclass(frozen, module = "batchwell._native")]
pub(crate) struct Tokenizer(pub(crate) batchwell::Tokenizer);

/// An object with the methods `encode` and `id_of`.
struct InPython(Py<PyAny>);

impl Encode for InPython {
    fn encode(
        &self,
        text: &str,
        adds_special_tokens: bool,
        max_length: Option<usize>,
        ids: &mut Vec<u32>,
    ) -> Result<()> {
        let encode = |py: Python<'_>| {
            call_user(&self.0.bind(py).getattr("encode")?, (text, adds_special_tokens, max_length))?
                .extract()
        };
        call(encode).map(|own: Vec<u32>| ids.extend(own))
    }

    fn id_of(&self, token: &str) -> Result<Option<u32>> {
        call(|py| self.0.bind(py).call_method1("id_of", (token,))?.extract())
    }
}

/// Options that the package has checked, from their JSON.
pub(crate) fn parsed<T: serde::de::DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|cause| error!(Value, "an option is wrong: {cause}"))
}

/// The contents of the files at `path`, as JSON.
#[pyfunction]
pub(crate) fn tokenizer_files(py: Python<'_>, path: PathBuf) -> PyResult<String> {
    TokenizerFiles::read(&path).map(|files| serde_json::json!(files).to_string()).or_raise(py)
}

#[pymethods]
impl Tokenizer {
    /// `files` is as `tokenizer_files` gives it.
    #[new]
    fn new(py: Python<'_>, files: &str, encoder: Option<Py<PyAny>>) -> PyResult<Self> {
        let load = || match encoder {
            Some(encoder) => batchwell::Tokenizer::with_encoder(parsed(files)?, InPython(encoder)),
            None => batchwell::Tokenizer::new(parsed(files)?),
        };
        detached(py, load).map(Self)
    }
}
