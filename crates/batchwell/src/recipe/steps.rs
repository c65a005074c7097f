//! The stored form of a recipe: the files, the options and the views.
//!
//! ```json
//! {"start": {"dataset": {"paths": ["/data/a.csv"]}},
//!  "options": {"separator": ";"},
//!  "steps": [{"view": {"slice": {"start": 0, "end": 100}}}]}
//! ```

use std::path::{Path, PathBuf};

use batchwell_column::{Result, bail};
use batchwell_formats::{path_from_value, path_to_value};
use batchwell_store::url_of;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::view::View;
use crate::{Dataset, Join, Open, OptionKind, Source};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Steps {
    start: Start,
    /// Only those that are not the default.
    options: Map<String, Value>,
    pub(super) steps: Vec<Step>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Start {
    Dataset(StoredSource),
    Edges { paths: Vec<PathBuf>, names: Vec<String> },
    Concat(Vec<Steps>),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum StoredSource {
    Paths(Vec<PathBuf>),
    Beside(Vec<(String, StoredSource)>),
    Recipe(Box<Steps>),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Step {
    View(View),
    Join { other: Steps, on: (String, String), how: Join },
}

impl Steps {
    pub(super) fn new(start: Start, open: &Open, dataset: &Dataset) -> Result<Self> {
        let (defaults, mut options) = (Open::new(), Map::new());
        for spec in Open::options() {
            let mut value = open.get(spec.name)?;
            if value == defaults.get(spec.name)? {
                continue;
            }
            match (spec.kind, &mut value) {
                (OptionKind::Path, path) => make_absolute(path)?,
                (OptionKind::Paths, Value::Array(paths)) => {
                    paths.iter_mut().try_for_each(make_absolute)?;
                }
                _ => {}
            }
            options.insert(spec.name.into(), value);
        }
        let index = options.get("index").and_then(Value::as_str);
        if !dataset.is_remote() && index.is_none_or(|index| url_of(Path::new(index)).is_none()) {
            options.shift_remove("storage_options");
        }
        Ok(Self { start, options, steps: Vec::new() })
    }

    pub(super) fn run(&self) -> Result<Dataset> {
        let mut options = self.options.iter();
        let open =
            options.try_fold(Open::new(), |open, (name, value)| open.set(name, value.clone()))?;
        let opened = match &self.start {
            Start::Dataset(source) => open.dataset(source.to_source()?)?,
            Start::Edges { paths, names } => open.edges(paths.clone(), names)?,
            Start::Concat(parts) => {
                Dataset::concat(&parts.iter().map(Self::run).collect::<Result<Vec<_>>>()?)?
            }
        };
        self.steps.iter().try_fold(opened, |dataset, step| match step {
            Step::View(view) => view.of(&dataset),
            Step::Join { other, on, how } => dataset.join(&other.run()?, (&on.0, &on.1), *how),
        })
    }
}

/// Another process may have another working folder.
fn make_absolute(value: &mut Value) -> Result<()> {
    let path = path_from_value(value.clone()).map_err(std::io::Error::from)?;
    if url_of(&path).is_none() {
        *value = path_to_value(&std::path::absolute(path)?);
    }
    Ok(())
}

impl StoredSource {
    /// `source` with the files that it gave `dataset`, so that files that appear later are ignored.
    pub(super) fn resolved(source: &Source, dataset: &Dataset) -> Result<Self> {
        Self::taking(source, &mut dataset.files(), &mut dataset.files_by_source().iter())
    }

    fn taking(
        source: &Source,
        files: &mut dyn Iterator<Item = &str>,
        counts: &mut std::slice::Iter<'_, usize>,
    ) -> Result<Self> {
        match source {
            Source::Paths(paths) => {
                let count = counts.next().copied().unwrap_or(0);
                Ok(Self::Paths(resolved_paths(paths, &mut files.take(count))))
            }
            Source::Beside(parts) => {
                let part = |(name, part): &(String, Source)| {
                    Ok((name.clone(), Self::taking(part, files, counts)?))
                };
                parts.iter().map(part).collect::<Result<_>>().map(Self::Beside)
            }
            Source::Dataset(_) => {
                bail!(Type, "an open dataset does not say how it was made; use Recipe::beside")
            }
        }
    }

    fn to_source(&self) -> Result<Source> {
        match self {
            Self::Paths(paths) => Ok(Source::Paths(paths.clone())),
            Self::Beside(parts) => {
                let part = |(name, part): &(String, Self)| Ok((name.clone(), part.to_source()?));
                parts.iter().map(part).collect::<Result<_>>().map(Source::Beside)
            }
            Self::Recipe(steps) => steps.run().map(Source::Dataset),
        }
    }
}

/// The `files` that `paths` named. A file's name lacks the query of its URL, so such URLs stay as given.
pub(super) fn resolved_paths(
    paths: &[PathBuf],
    files: &mut dyn Iterator<Item = &str>,
) -> Vec<PathBuf> {
    let files = files.map(PathBuf::from).collect();
    let has_query =
        |path: &Path| url_of(path).is_some_and(|url| url.starts_with("http") && url.contains('?'));
    if paths.iter().any(|path| has_query(path)) { paths.into() } else { files }
}
