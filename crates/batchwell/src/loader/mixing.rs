//! What a loader does differently for a mixture. Each source has its own order, plan and share of
//! the memory, and a batch is put together from all of them.

use std::{ops::Range, sync::Arc};

use batchwell_column::{Result, ensure, error, text};
use batchwell_engine::{Plan, Sampler, Source};
use batchwell_order::{Draws, Key, Order, SourcePass, SourceShare, Split, Window};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    LoaderOptions, Shuffle,
    arrangement::{Arrangement, Part},
    planning::{Planned, Stream},
    ranks::Sharding,
};
use crate::Mixture;

/// Shares are whole numbers that sum to about this, so that all ranks count alike.
const WEIGHT_SCALE: f64 = (1u64 << 40) as f64;
const MOST_STEP_ROWS: u64 = 1 << 40;

/// How far a source of a mixture has come, over all ranks.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SourceStats {
    /// The source's name.
    pub name: String,
    /// The rows that were drawn from it.
    pub rows: u64,
    /// Those rows, as a number of passes over the source.
    pub passes: f64,
}

/// A source that the job has now, or had before a resume. States hold it, so this is a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Known {
    name: String,
    fingerprint: String,
    rows: u64,
    /// Its order, and the ranks that this was picked for. A pass may outlast an epoch, so it never changes.
    picked: Option<(Order, u64)>,
}

/// The part of a state that only a mixture has.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    /// In the order by which `draws` numbers them.
    sources: Vec<Known>,
    draws: Draws,
}

struct Drawn {
    known: Known,
    rows: Arrangement,
    share: f64,
    /// Half of the memory is shared equally and half by weight, so that a light source still has windows.
    memory_share: f64,
}

pub(super) struct Mixing {
    sources: Vec<Drawn>,
    pub(super) rows: u64,
}

impl Mixing {
    pub(super) fn new(mixture: &Mixture, options: &LoaderOptions) -> Result<Self> {
        ensure!(
            options.lengths.is_none() && options.weights.is_none(),
            Value,
            "a mixture takes neither max_tokens nor a loader's weights; give its weights to mix(), and make rows of one length with pack_tokens()"
        );
        let count = mixture.sources.iter().filter(|source| source.share > 0.0).count() as f64;
        let drawn = |source: &crate::mixture::Ingredient| {
            let names = source.given.table().origin.category_names.unwrap_or(0);
            let fingerprint = format!("{:032x}", source.given.fingerprint()? ^ names);
            Ok(Drawn {
                known: Known {
                    name: source.name.clone(),
                    fingerprint,
                    rows: source.given.len(),
                    picked: None,
                },
                rows: Arrangement::new(&source.served, options)?,
                share: source.share,
                memory_share: (1.0 / count + source.share) / 2.0,
            })
        };
        Ok(Self {
            sources: mixture.sources.iter().map(drawn).collect::<Result<_>>()?,
            rows: mixture.rows(),
        })
    }

    fn source(&self, known: &Known) -> Option<&Drawn> {
        self.sources.iter().find(|source| source.known.name == known.name)
    }

    /// The sources that are drawn from, each with its number among `known`.
    fn in_use<'a>(&'a self, known: &'a [Known]) -> impl Iterator<Item = (usize, &'a Drawn)> {
        let numbered =
            known.iter().enumerate().filter_map(|(nth, known)| Some((nth, self.source(known)?)));
        numbered.filter(|(_, source)| source.share > 0.0)
    }

    fn weights(&self, known: &[Known]) -> Arc<[u64]> {
        let share = |known| self.source(known).map_or(0.0, |source| source.share);
        known.iter().map(|known| (share(known) * WEIGHT_SCALE).ceil() as u64).collect()
    }

    /// The sources, and a position before the first step.
    pub(super) fn start(&self) -> (Vec<Known>, Draws) {
        let known: Vec<Known> = self.sources.iter().map(|source| source.known.clone()).collect();
        let draws = Draws::new(self.rows, self.weights(&known));
        (known, draws)
    }

    pub(super) fn to_json(sources: &[Known], draws: &Draws) -> String {
        serde_json::json!(Stored { sources: sources.into(), draws: draws.clone() }).to_string()
    }

    /// The sources of a state with any new ones, and its position under this mixture's weights.
    pub(super) fn restored(&self, json: &str) -> Result<(Vec<Known>, Draws)> {
        let Stored { mut sources, draws } = serde_json::from_str(json)
            .map_err(|cause| error!(Value, "the state's mixture is damaged ({cause})"))?;
        for Drawn { known: own, .. } in &self.sources {
            let Some(saved) = sources.iter().find(|saved| saved.name == own.name) else {
                sources.push(own.clone());
                continue;
            };
            ensure!(
                (&saved.fingerprint, saved.rows) == (&own.fingerprint, own.rows),
                Stale,
                "the state was saved for other data in the source {:?}, which had {} rows and has {}; open the \
                 same files, views and tokenizer, or give the source another name to start it afresh",
                own.name,
                saved.rows,
                own.rows
            );
        }
        let draws = draws.going_on_with(self.rows, self.weights(&sources));
        let are_orders_sound =
            sources.iter().filter_map(|known| known.picked).all(|(order, _)| order.check().is_ok());
        ensure!(
            draws.is_possible() && are_orders_sound,
            Value,
            "the state is damaged: it has an impossible size"
        );
        ensure!(
            draws.is_replayable(),
            Value,
            "the state has too many changes of weights, ranks or batch size: the changes times the \
             sources may be 2**22, and the ranks of all changes may sum to 2**26; start a new mixture with another seed"
        );
        Ok((sources, draws))
    }

    /// Gives each source in use its order, unless it has one. Returns a warning if one does not mix well.
    pub(super) fn pick_orders(
        &self,
        known: &mut [Known],
        draws: &Draws,
        (options, ranks): (&LoaderOptions, u64),
    ) -> Option<String> {
        let mut warnings = Vec::new();
        for known in known {
            let Some(source) = self.source(known).filter(|source| source.share > 0.0) else {
                continue;
            };
            if known.picked.is_some_and(|(_, picked_for)| draws.has_begun() || picked_for == ranks)
            {
                continue;
            }
            let memory = source.memory_bytes(options) / options.virtual_ranks.unwrap_or(1);
            let (order, warning) = match options.shuffle {
                Shuffle::Fixed(order) => (order, None),
                Shuffle::Auto => source.rows.choose_order(memory.max(1), ranks),
            };
            known.picked = Some((order, ranks));
            warnings.extend(warning.map(|warning| (source, warning)));
        }
        about_sources(warnings, options)
    }

    /// The name and the order of each source in use.
    pub(super) fn orders(&self, known: &[Known]) -> Vec<(String, Order)> {
        self.in_use(known)
            .map(|(nth, source)| (source.known.name.clone(), order_of(&known[nth])))
            .collect()
    }

    pub(super) fn check(draws: &Draws, Split { ranks, batch_size, .. }: Split) -> Result<()> {
        ensure!(
            ranks <= Draws::MOST_RANKS && ranks.saturating_mul(batch_size) <= MOST_STEP_ROWS,
            Value,
            "a mixture can have at most 2**20 ranks, and 2**40 rows in a step"
        );
        ensure!(
            draws.is_possible(),
            Value,
            "a mixture cannot go that far: it counts at most 10**18 rows over all epochs"
        );
        Ok(())
    }

    /// For each share of `part`, what it serves of each source.
    pub(super) fn lanes(
        &self,
        part: &Part,
        (known, draws): &(Vec<Known>, Draws),
        seed: u64,
    ) -> Result<Vec<Source>> {
        let Sharding { split, shares, .. } = &part.sharding;
        let numbered = |(nth, source): (usize, &Drawn)| {
            let own_seed =
                Key::new(seed, "source").with(xxh3_64(source.known.name.as_bytes())).bits();
            (nth, source.known.rows, order_of(&known[nth]), own_seed)
        };
        let sources: Vec<_> = self.in_use(known).map(numbered).collect();
        let mut lanes = Vec::new();
        for ((nth, source), all) in
            self.in_use(known).zip(draws.shares(seed, (*split, shares.clone()), &sources))
        {
            let samplers =
                all.into_iter().map(|share| Arc::new(AfterSteps(share, part.steps_done)) as _);
            let own =
                source.rows.lanes_of(order_of(&known[nth]), split.ranks, samplers.collect())?;
            lanes.extend(own.into_iter().enumerate());
        }
        lanes.sort_by_key(|(share, _)| *share);
        Ok(lanes.into_iter().map(|(_, lane)| lane).collect())
    }

    pub(super) fn plan(
        &self,
        known: &[Known],
        sharding: &Sharding,
        options: &LoaderOptions,
        threads: usize,
    ) -> Planned {
        let (mut plans, mut streams, mut warnings, mut row_bytes) =
            (Vec::new(), Vec::new(), Vec::new(), 0.0);
        for (nth, source) in self.in_use(known) {
            let batch_size = (sharding.real.batch_size as f64 * source.share).ceil() as u64;
            let own = Sharding { real: Split { batch_size, ..sharding.real }, ..sharding.clone() };
            let budget = (source.memory_bytes(options), threads);
            let (mut plan, stream) =
                source.rows.plan(order_of(&known[nth]), &own, options.shuffle, budget);
            warnings.extend(plan.warning.take().map(|warning| (source, warning)));
            row_bytes +=
                source.share * source.rows.costs.iter().map(|cost| cost.row_bytes).sum::<f64>();
            plans.push(plan);
            streams.push(stream);
        }
        let mut batches =
            Plan::for_mixture(&plans, row_bytes, sharding.real, options.memory_bytes, threads);
        batches.warning = about_sources(warnings, options);
        Planned {
            batches,
            sources: plans,
            most_skipped_bytes: Stream::most_skipped_bytes(&streams),
        }
    }

    pub(super) fn stats(
        &self,
        known: &[Known],
        draws: &Draws,
        seed: u64,
        split: Split,
    ) -> Vec<SourceStats> {
        let totals = draws.totals(seed, split);
        let of_source = |Drawn { known: own, .. }: &Drawn| {
            let rows =
                known.iter().position(|known| known.name == own.name).map_or(0, |nth| totals[nth]);
            SourceStats { name: own.name.clone(), rows, passes: rows as f64 / own.rows as f64 }
        };
        self.sources.iter().map(of_source).collect()
    }
}

impl Drawn {
    fn memory_bytes(&self, options: &LoaderOptions) -> u64 {
        ((options.memory_bytes as f64 * self.memory_share) as u64).max(1)
    }
}

fn order_of(known: &Known) -> Order {
    known.picked.map_or(Order::Sequential, |(order, _)| order)
}

/// The warning of the heaviest source that has one.
fn about_sources(warnings: Vec<(&Drawn, String)>, options: &LoaderOptions) -> Option<String> {
    let others = warnings.len().checked_sub(1)?;
    let (source, warning) = warnings.into_iter().max_by(|a, b| a.0.share.total_cmp(&b.0.share))?;
    let more = if others > 0 {
        format!(". The like holds for {others} more of the sources")
    } else {
        String::new()
    };
    Some(format!(
        "the source {:?} gets {} of memory_bytes, so multiply these sizes by {:.1}: {warning}{more}",
        source.known.name,
        text::bytes(source.memory_bytes(options)),
        1.0 / source.memory_share
    ))
}

/// A share whose steps are numbered on from those that the epoch has had already.
struct AfterSteps(SourceShare, u64);

impl Sampler for AfterSteps {
    fn steps(&self) -> u64 {
        self.1 + self.0.steps()
    }

    fn places(&self, step: u64) -> Range<u64> {
        self.0.places(step.saturating_sub(self.1))
    }

    fn filler(&self) -> u64 {
        0
    }

    fn rows(&self, places: Range<u64>) -> Vec<u64> {
        self.0.rows(places)
    }

    fn places_around(&self, place: u64, run_rows: u64, scattered_rows: u64) -> Range<u64> {
        self.0.places_around(place, run_rows, scattered_rows)
    }

    fn window(&self, places: Range<u64>) -> Arc<Window> {
        self.0.window(places)
    }

    fn pass_at(&self, place: u64) -> Option<SourcePass> {
        Some(self.0.pass_at(place))
    }
}
