//! The floor for a gzip dataset: libdeflate alone, over chunks that are in memory already.
//!
//! It takes a file and a number of threads, reads "address size" lines from standard input, and
//! prints the seconds of the better of two runs. `make bench` calls it.

use std::{error::Error, io, thread, time::Instant};

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

fn inflate<'a>(mut chunks: impl Iterator<Item = &'a &'a [u8]>) -> Outcome<()> {
    let (mut inflater, mut room) = (libdeflater::Decompressor::new(), vec![0; 1 << 24]);
    Ok(chunks.try_for_each(|chunk| inflater.zlib_decompress(chunk, &mut room).map(drop))?)
}

fn main() -> Outcome<()> {
    let [_, path, threads] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: inflate_floor FILE THREADS < CHUNKS".into());
    };
    let (file, threads): (_, usize) = (std::fs::read(path)?, threads.parse()?);
    let listing = io::read_to_string(io::stdin())?;
    let numbers: Vec<usize> =
        listing.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
    let chunks: Vec<&[u8]> = numbers.chunks_exact(2).map(|at| &file[at[0]..][..at[1]]).collect();
    let mut best = f64::INFINITY;
    for _ in 0..2 {
        let started = Instant::now();
        thread::scope(|scope| {
            let share = |first| chunks.iter().skip(first).step_by(threads);
            let start = |first| scope.spawn(move || inflate(share(first)));
            let running: Vec<_> = (0..threads).map(start).collect();
            running.into_iter().try_for_each(|run| run.join().map_err(|_| "a thread failed")?)
        })?;
        best = best.min(started.elapsed().as_secs_f64());
    }
    println!("{best}");
    Ok(())
}
