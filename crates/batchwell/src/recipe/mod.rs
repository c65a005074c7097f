//! A dataset together with the steps that make it, so that another process can open it again.

mod steps;
mod view;

use std::path::PathBuf;

use batchwell_column::{Error, Result, ensure, error};
use serde::{Deserialize, Serialize};
use steps::{Start, Step, Steps, StoredSource, resolved_paths};
pub use view::View;

use crate::{Dataset, Join, Open, Source, Stamps};

const VERSION: u32 = 1;

/// A dataset that can be saved as JSON and opened again, as a Python dataset can be pickled.
///
/// The JSON holds the paths of the files, the options and the views, and none of the data. Where it has a
/// URL, it includes any credentials that were given to [`Open::storage_option`].
#[derive(Clone)]
pub struct Recipe {
    dataset: Dataset,
    steps: Steps,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    identity: String,
    #[serde(default)]
    stamps: Stamps,
    recipe: T,
}

impl Recipe {
    /// Opens `source`, as [`Open::dataset`] does.
    pub fn open(open: &Open, source: impl Into<Source>) -> Result<Self> {
        let source = source.into();
        let dataset = open.dataset(source.clone())?;
        let start = Start::Dataset(StoredSource::resolved(&source, &dataset)?);
        Ok(Self { steps: Steps::new(start, open, &dataset)?, dataset })
    }

    /// Opens the edges of a graph, as [`Open::edges`] does.
    pub fn edges(open: &Open, paths: Vec<PathBuf>, names: &[String]) -> Result<Self> {
        let dataset = open.edges(paths.clone(), names)?;
        let paths = resolved_paths(&paths, &mut dataset.files());
        Ok(Self {
            steps: Steps::new(Start::Edges { paths, names: names.into() }, open, &dataset)?,
            dataset,
        })
    }

    /// Puts the datasets of named recipes side by side, as [`Source::Beside`] does.
    pub fn beside(open: &Open, parts: &[(&str, &Self)]) -> Result<Self> {
        let (mut sources, mut stored) = (Vec::new(), Vec::new());
        for &(name, part) in parts {
            sources.push((name.into(), Source::Dataset(part.dataset.clone())));
            stored.push((name.into(), StoredSource::Recipe(part.steps.clone().into())));
        }
        let dataset = open.dataset(Source::Beside(sources))?;
        let steps = Steps::new(Start::Dataset(StoredSource::Beside(stored)), open, &dataset)?;
        Ok(Self { dataset, steps })
    }

    /// Puts the datasets of recipes end to end, as [`Dataset::concat`] does.
    pub fn concat(parts: &[&Self]) -> Result<Self> {
        let dataset =
            Dataset::concat(&Vec::from_iter(parts.iter().map(|part| part.dataset.clone())))?;
        let start = Start::Concat(parts.iter().map(|part| part.steps.clone()).collect());
        Ok(Self { steps: Steps::new(start, &Open::new(), &dataset)?, dataset })
    }

    /// The dataset that the recipe makes.
    pub fn dataset(&self) -> &Dataset {
        &self.dataset
    }

    /// The recipe of a view of this dataset.
    pub fn view(&self, view: View) -> Result<Self> {
        Ok(self.followed_by(view.of(&self.dataset)?, Step::View(view)))
    }

    /// The recipe of the view that [`Dataset::join`] makes.
    pub fn join(&self, other: &Self, on: (&str, &str), how: Join) -> Result<Self> {
        let joined = self.dataset.join(&other.dataset, on, how)?;
        let (other, on) = (other.steps.clone(), (on.0.into(), on.1.into()));
        Ok(self.followed_by(joined, Step::Join { other, on, how }))
    }

    fn followed_by(&self, dataset: Dataset, step: Step) -> Self {
        let mut steps = self.steps.clone();
        steps.steps.push(step);
        Self { dataset, steps }
    }

    /// The recipe as JSON, with a fingerprint of the data.
    // Inline, here and below, so that only programs that save recipes compile the serialisers.
    #[inline]
    pub fn to_json(&self) -> Result<String> {
        let (identity, stamps) = (identity(&self.dataset)?, self.dataset.stamps());
        serde_json::to_string(&Stored { version: VERSION, identity, stamps, recipe: &self.steps })
            .map_err(|cause| error!(Value, "the recipe cannot be saved: {cause}"))
    }

    /// Opens the files again and repeats the views. Data that has changed is a `Stale` error.
    #[inline]
    pub fn from_json(json: &str) -> Result<Self> {
        let malformed = |cause| error!(Value, "this is not a recipe: {cause}");
        let Stored::<serde::de::IgnoredAny> { version, .. } =
            serde_json::from_str(json).map_err(malformed)?;
        ensure!(version <= VERSION, Value, "a recipe of version {version} needs a newer batchwell");
        let stored: Stored<Steps> = serde_json::from_str(json).map_err(malformed)?;
        let dataset = stored.recipe.run()?;
        if identity(&dataset)? != stored.identity || dataset.changed_since(&stored.stamps).is_some()
        {
            return Err(stale(&dataset));
        }
        Ok(Self { dataset, steps: stored.recipe })
    }
}

impl std::fmt::Debug for Recipe {
    /// The options are left out, since they may hold credentials.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Recipe({:?})", self.dataset)
    }
}

/// A fingerprint only samples the bytes, so the versions of remote objects are compared too.
fn identity(dataset: &Dataset) -> Result<String> {
    let mut parts = vec![format!("{:032x}", dataset.fingerprint()?)];
    parts.extend(dataset.object_versions());
    Ok(parts.join(" "))
}

fn stale(dataset: &Dataset) -> Error {
    let advice = "changed after this recipe was saved; open it again";
    match dataset.files().collect::<Vec<_>>()[..] {
        [only] => error!(Stale, "{only} {advice}").about_file(only),
        ref files => error!(Stale, "one of {} files {advice}", files.len()),
    }
}
