//! Which of how many processes this one is.

use std::ops::Range;

use batchwell_column::{Result, bail, ensure, error};
use batchwell_order::Split;

use super::LoaderOptions;

const MOST_RANKS: u64 = 1 << 32;
/// Where srun, Open MPI and MPICH give the number of tasks, and this task's number.
const LAUNCHERS: [[&str; 2]; 3] = [
    ["SLURM_STEP_NUM_TASKS", "SLURM_PROCID"],
    ["OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"],
    ["PMI_SIZE", "PMI_RANK"],
];

/// How an epoch is cut into shares, and which of them this process serves.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Sharding {
    /// The real ranks and their batches.
    pub(super) real: Split,
    pub(super) rank: u64,
    /// The cut of the order. It differs from `real` under `virtual_ranks`.
    pub(super) split: Split,
    pub(super) shares: Range<u64>,
}

impl Sharding {
    pub(super) fn new(options: &LoaderOptions, Ranks { rank, world_size }: Ranks) -> Result<Self> {
        let LoaderOptions { batch_size, drop_last, .. } = *options;
        let ranks = options.virtual_ranks.unwrap_or(world_size);
        ensure!(
            ranks.is_multiple_of(world_size),
            Value,
            suggest = ["virtual_ranks"],
            "virtual_ranks={ranks} must be a multiple of the number of ranks, which is {world_size}"
        );
        let each = ranks / world_size;
        ensure!(
            batch_size.is_multiple_of(each),
            Value,
            suggest = ["batch_size", "virtual_ranks"],
            "the total batch, which is {batch_size} rows on each of {world_size} ranks, must be a multiple of virtual_ranks={ranks}"
        );
        Ok(Self {
            real: Split { ranks: world_size, batch_size, drop_last },
            rank,
            split: Split { ranks, batch_size: batch_size / each, drop_last },
            shares: rank * each..(rank + 1) * each,
        })
    }
}

/// A rank, and the number of ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ranks {
    /// This process, counted from zero.
    pub rank: u64,
    /// The number of processes.
    pub world_size: u64,
}

fn variable(name: &str) -> Result<Option<u64>> {
    let Some(value) = std::env::var_os(name).filter(|value| !value.is_empty()) else {
        return Ok(None);
    };
    let number = value.to_str().and_then(|text| text.trim().parse().ok());
    number.map(Some).ok_or_else(|| {
        error!(Value, suggest = ["rank", "world_size"], "{name}={value:?} in the environment is not a count; mend it, or pass rank= and world_size=")
    })
}

impl Ranks {
    /// Rank `rank` of `world_size`.
    pub fn new(rank: u64, world_size: u64) -> Result<Self> {
        ensure!(
            (1..=MOST_RANKS).contains(&world_size),
            Value,
            suggest = ["world_size"],
            "world_size={world_size} is impossible"
        );
        ensure!(
            rank < world_size,
            Value,
            suggest = ["rank", "world_size"],
            "rank={rank} must be below world_size={world_size}"
        );
        Ok(Self { rank, world_size })
    }

    /// A warning if a launcher has started several tasks, and nothing tells the loader of them.
    pub(super) fn unknown_to_loader(
        options: &LoaderOptions,
        group: Option<Self>,
    ) -> Option<String> {
        let number = |name| variable(name).ok().flatten();
        if options.world_size.is_some() || group.is_some() || number("WORLD_SIZE").is_some() {
            return None;
        }
        let [size, rank] = LAUNCHERS.iter().find(|[size, _]| number(size) > Some(1))?;
        Some(format!(
            "{size} says that this is one of several tasks, but RANK and WORLD_SIZE are not set, so each task \
             serves every row; set them from {rank} and {size}, or pass world_size=1 to silence this"
        ))
    }

    /// From the options, else from the caller's process `group`, else from the environment.
    pub(super) fn find(options: &LoaderOptions, group: Option<Self>) -> Result<Self> {
        let (own_rank, own_size) = match (options.rank, options.world_size) {
            (Some(rank), Some(size)) => return Self::new(rank, size),
            (None, Some(1)) => return Self::new(0, 1),
            own => own,
        };
        let (rank, size) = match group {
            Some(group) => (Some(group.rank), Some(group.world_size)),
            None => (variable("RANK")?, variable("WORLD_SIZE")?),
        };
        if let Some((own, size)) = own_size.zip(size) {
            ensure!(
                own == size,
                Value,
                suggest = ["rank", "world_size"],
                "world_size={own}, but this job has {size} ranks; pass rank= too"
            );
        }
        match (own_rank.or(rank), own_size.or(size)) {
            (Some(rank), Some(size)) => Self::new(rank, size),
            (None | Some(0), None) | (None, Some(1)) => Self::new(0, 1),
            (Some(rank), None) => {
                bail!(
                    Value,
                    suggest = ["world_size"],
                    "this is rank {rank}, but of how many? Pass world_size=, or set WORLD_SIZE"
                )
            }
            (None, Some(size)) => bail!(
                Value,
                suggest = ["rank", "world_size"],
                "there are {size} ranks, but which is this? Pass rank=, or set RANK; \
                 world_size=1 turns sharding off"
            ),
        }
    }
}
