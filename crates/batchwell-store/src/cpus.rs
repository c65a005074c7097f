//! How many CPUs this process should count on.

/// Where torchrun, Open MPI, MPICH and Slurm say how many ranks the machine runs.
const LOCAL_RANKS: [&str; 4] = [
    "LOCAL_WORLD_SIZE",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "SLURM_STEP_TASKS_PER_NODE",
];

/// The CPUs that affinity and quotas leave to this process, shared among the machine's ranks.
pub fn default_threads() -> usize {
    let cpus = std::thread::available_parallelism().map_or(1, usize::from);
    // Slurm writes "4(x2),3".
    let count = |name| std::env::var(name).ok()?.split(['(', ',']).next()?.parse().ok();
    match LOCAL_RANKS.into_iter().find_map(count) {
        Some(ranks) if ranks > 1 && !is_pinned(ranks) => cpus.div_ceil(ranks),
        _ => cpus,
    }
}

/// Whether the launcher has shared the CPUs out already, by giving each rank its own.
fn is_pinned(ranks: usize) -> bool {
    crate::os::own_and_parent_cpus().is_some_and(|(own, launcher)| own <= launcher / ranks)
}
