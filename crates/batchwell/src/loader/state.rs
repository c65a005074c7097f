//! A loader's saved position. This is a stored format: later releases must open it.

use batchwell_column::{Result, ensure, error};
use batchwell_order::{Order, Resize};
use serde::{Deserialize, Serialize};

use super::{Picked, Shuffle, progress::Position};

/// Version 2 has the keys of version 1, since `torch.distributed.checkpoint` needs every key of a
/// fresh state to be in an old checkpoint. It is written only where its meaning differs.
/// Version 3 is that of a mixture.
const VERSION: u64 = 3;
/// Each change of ranks deepens every look-up, and no real epoch has this many.
const MOST_RESIZES: usize = 10_000;

/// Where a loader stands. Any rank's state resumes every rank.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct State {
    version: u64,
    /// In hexadecimal, since JSON cannot be trusted with large numbers. From version 2, a space and a
    /// digest of the names of categories in memory may follow.
    fingerprint: String,
    rows: u64,
    seed: u64,
    shuffle: Order,
    /// Under `shuffle=True`, the number of ranks that `shuffle` was picked for.
    picked_for_ranks: Option<u64>,
    /// A digest of the weights, if there are any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    weights: Option<String>,
    /// A digest of the lengths, if batches go by them. A batch size in `served` is then `max_tokens`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    lengths: Option<String>,
    /// Where the transform is a plan. It is JSON text, since `torch.distributed.checkpoint` loads only the keys that a fresh state has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) feeds: Option<String>,
    /// For a mixture, its sources and what it has drawn from them. It is JSON text, as `feeds` is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) mixture: Option<String>,
    epoch: u64,
    /// The ranks, batch size and steps of each part of the epoch so far.
    served: Vec<Resize>,
}

/// What a state and its loader must agree on. A mixture has no data here, since its sources may change.
pub(super) struct Identity {
    pub(super) fingerprint: u128,
    /// A digest of the names of categories in memory, which the fingerprint leaves out.
    pub(super) category_names: Option<u128>,
    pub(super) rows: u64,
    pub(super) seed: u64,
    pub(super) shuffle: Shuffle,
    pub(super) weights: Option<String>,
    pub(super) lengths: Option<String>,
}

impl Identity {
    fn data(&self, version: u64) -> String {
        let names = self.category_names.filter(|_| version > 1);
        let names = names.map(|digest| format!(" {:016x}", digest as u64));
        format!("{:032x}{}", self.fingerprint, names.unwrap_or_default())
    }
}

impl State {
    pub(super) fn new(
        of: &Identity,
        picked: Picked,
        position: Position,
        feeds: Option<String>,
        mixture: Option<String>,
    ) -> Self {
        let Position { epoch, served, has_version_1_steps, .. } = position;
        let differs = of.lengths.is_some() || of.category_names.is_some();
        let version = match mixture {
            Some(_) => VERSION,
            None if differs && !has_version_1_steps => 2,
            None => 1,
        };
        Self {
            version,
            fingerprint: of.data(version),
            rows: of.rows,
            seed: of.seed,
            shuffle: picked.order,
            picked_for_ranks: (of.shuffle == Shuffle::Auto).then_some(picked.ranks),
            weights: of.weights.clone(),
            lengths: of.lengths.clone(),
            feeds,
            mixture,
            epoch,
            served,
        }
    }

    /// The epoch that it is in.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    pub(super) fn position(&self) -> Position {
        let has_version_1_steps =
            self.version == 1 && self.lengths.is_some() && !self.served.is_empty();
        Position {
            epoch: self.epoch,
            served: self.served.clone(),
            has_version_1_steps,
            draws: None,
        }
    }

    /// The state as JSON.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// Reads what [`State::to_json`] wrote, in this release or an earlier one.
    pub fn from_json(json: &str) -> Result<Self> {
        let bad = |cause| error!(Value, "this is not a batchwell loader's state ({cause})");
        let value: serde_json::Value = serde_json::from_str(json).map_err(bad)?;
        if let Some(version) = value["version"].as_u64() {
            ensure!(
                version <= VERSION,
                Value,
                "the state has version {version}, and this release reads up to {VERSION}; upgrade batchwell"
            );
        }
        let state: Self = serde_json::from_value(value).map_err(bad)?;
        let is_possible =
            |part: &Resize| super::Ranks::new(0, part.ranks).is_ok() && part.batch_size > 0;
        let is_sound = state.version > 0
            && state.served.len() <= MOST_RESIZES
            && state.served.iter().all(is_possible)
            && state.shuffle.check().is_ok();
        ensure!(is_sound, Value, "the state is damaged: it has an impossible size");
        Ok(state)
    }

    /// The order to go on with, if the state is that of such a loader.
    pub(super) fn check(&self, loader: &Identity, ranks: u64) -> Result<Picked> {
        let Self { seed, rows, shuffle, .. } = *self;
        ensure!(
            seed == loader.seed,
            Value,
            suggest = ["seed"],
            "the state was saved with seed={seed}, but the loader has seed={}",
            loader.seed
        );
        let saved = if self.picked_for_ranks.is_some() { Shuffle::Auto } else { shuffle.into() };
        ensure!(
            [saved, shuffle.into()].contains(&loader.shuffle),
            Value,
            suggest = ["shuffle"],
            "the state was saved with shuffle={saved}, but the loader has shuffle={}",
            loader.shuffle
        );
        let difference = match rows == loader.rows {
            true => "its columns, layout, values or categories differ".into(),
            false => format!("it had {rows} rows, and this dataset has {}", loader.rows),
        };
        ensure!(
            rows == loader.rows && self.fingerprint == loader.data(self.version),
            Stale,
            "the state was saved for other data: {difference}; open the same files, columns and \
             views, or start afresh with set_epoch({})",
            self.epoch
        );
        ensure!(
            self.weights == loader.weights,
            Value,
            suggest = ["weights"],
            "the state was saved with other weights= than the loader has"
        );
        ensure!(
            self.lengths == loader.lengths,
            Value,
            suggest = ["length"],
            "the state was saved with another length= than the loader has; it cannot change between batch_size and max_tokens either"
        );
        Ok(Picked { order: shuffle, ranks: self.picked_for_ranks.unwrap_or(ranks) })
    }
}
