//! Which of how many processes this one is.

use batchwell_column::{Result, bail, ensure, error};

use super::LoaderOptions;

const MOST_RANKS: u64 = 1 << 32;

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
