//! Named tensors in a safetensors file. This is a stored format.
//!
//! The metadata has one entry, `batchwell`: a JSON object with `version`, `about`, and `checksum`,
//! the XXH3 of the text `about` and then of each tensor's name and bytes, in the order of their names.

use std::path::Path;

use batchwell_column::{Buffer, Context, DType, Result, bail, ensure, error};
use safetensors::{Dtype, SafeTensors, tensor::TensorView};
use serde_json::{Value as Json, json};

use crate::{Slots, Tensor};

const ENTRY: &str = "batchwell";
const VERSION: u64 = 1;
const TYPES: [(DType, Dtype); 4] = [
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
];

/// The contents of a weights file or a checkpoint.
#[derive(Clone, Debug, Default)]
pub struct Weights {
    /// Arrays of floats, by name.
    pub tensors: Vec<(String, Tensor)>,
    /// What else is known, as JSON text. It is empty in a file that other software wrote.
    pub about: String,
}

impl Weights {
    /// These parameters.
    pub fn of(parameters: &Slots, about: String) -> Self {
        Self {
            tensors: parameters
                .iter()
                .map(|(name, value)| (name.clone(), value.data.clone()))
                .collect(),
            about,
        }
    }

    fn checksum(&self) -> String {
        let (mut hash, mut sorted) =
            (xxhash_rust::xxh3::Xxh3::new(), Vec::from_iter(&self.tensors));
        sorted.sort_by_key(|(name, _)| name);
        hash.update(self.about.as_bytes());
        sorted
            .iter()
            .flat_map(|(name, tensor)| [name.as_bytes(), tensor.bytes()])
            .for_each(|bytes| hash.update(bytes));
        format!("{:016x}", hash.digest())
    }

    /// Replaces the file in one step, so that a kill leaves the old one or the new.
    pub fn save(&self, path: &Path) -> Result<()> {
        let unfit = |cause| error!(Value, "the weights cannot be saved ({cause})");
        let mut views = Vec::new();
        for (name, tensor) in &self.tensors {
            let Some(&(_, dtype)) = TYPES.iter().find(|(own, _)| *own == tensor.dtype) else {
                bail!(Type, "{name:?} is {tensor}, and weights are floats")
            };
            views.push((
                name,
                TensorView::new(dtype, tensor.shape.to_vec(), tensor.bytes()).map_err(unfit)?,
            ));
        }
        let entry = json!({"version": VERSION, "about": self.about, "checksum": self.checksum()});
        let bytes = safetensors::serialize(views, Some([(ENTRY.into(), entry.to_string())].into()))
            .map_err(unfit)?;
        batchwell_store::replace_file(path, |file| Ok(std::io::Write::write_all(file, &bytes)?))
    }

    /// Reads any safetensors file of floats.
    pub fn load(path: &Path) -> Result<Self> {
        std::fs::read(path)
            .map_err(Into::into)
            .and_then(|bytes| Self::parse(&bytes))
            .in_file(|| path.display())
    }

    /// Likewise, from the bytes of one.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let damaged =
            |cause| error!(Format, "it is not a safetensors file, or is damaged ({cause})");
        let (file, (_, header)) = (
            SafeTensors::deserialize(bytes).map_err(damaged)?,
            SafeTensors::read_metadata(bytes).map_err(damaged)?,
        );
        let mut weights = Self::default();
        for (name, view) in file.iter() {
            let Some(&(dtype, _)) = TYPES.iter().find(|(_, theirs)| *theirs == view.dtype()) else {
                bail!(Format, "{name:?} is {:?}, and weights are floats", view.dtype())
            };
            weights.tensors.push((
                name.into(),
                Tensor::new(dtype, view.shape(), Buffer::copy_of(view.data()))?,
            ));
        }
        weights.tensors.sort_by(|a, b| a.0.cmp(&b.0));
        if let Some(entry) = header.metadata().as_ref().and_then(|entries| entries.get(ENTRY)) {
            let entry: Json = serde_json::from_str(entry).unwrap_or_default();
            ensure!(
                entry["version"].as_u64() <= Some(VERSION),
                Format,
                "a later release wrote it; upgrade batchwell"
            );
            weights.about = entry["about"].as_str().unwrap_or_default().into();
            ensure!(
                entry["checksum"] == weights.checksum(),
                Format,
                "it is damaged: its checksum is wrong"
            );
        }
        Ok(weights)
    }
}
