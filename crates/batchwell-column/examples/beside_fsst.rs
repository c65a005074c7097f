//! Packs the lines of standard input with OnPair and with FSST. For each, it prints the bytes, the
//! seconds to pack, and the rows a second in random batches of 256 on one thread.

use std::{hint::black_box, io::Read, time::Instant};

use batchwell_column::{
    Buffers, Result,
    packed::{Draft, Packed, Segment},
};

fn rows_per_second(order: &[u64], mut take: impl FnMut(&[u64])) -> f64 {
    let mut once = || {
        let started = Instant::now();
        order.chunks(256).for_each(&mut take);
        order.len() as f64 / started.elapsed().as_secs_f64()
    };
    (0..5).map(|_| once()).fold(0.0, f64::max)
}

fn main() -> Result<()> {
    let mut text = Vec::new();
    std::io::stdin().read_to_end(&mut text)?;
    let lines: Vec<&[u8]> = text.split(|&byte| byte == b'\n').collect();
    let mut order: Vec<u64> = (0..lines.len() as u64).collect();
    order.sort_by_key(|row| xxhash_rust::xxh3::xxh3_64(&row.to_le_bytes()));

    let (started, mut draft) = (Instant::now(), Draft::default());
    lines.iter().try_for_each(|line| draft.push(Some(line)))?;
    let packed = Packed::new(vec![Segment::from_encoded(&draft.encode()?)?], false);
    let (seconds, buffers) = (started.elapsed().as_secs_f64(), Buffers::pooled(1 << 20));
    let rate = rows_per_second(&order, |rows| drop(black_box(packed.take(rows, &buffers))));
    println!("{} {seconds} {rate}", packed.bytes());

    let started = Instant::now();
    let (table, mut codes, mut starts) = (fsst::Compressor::train(&lines), Vec::new(), vec![0u32]);
    for line in &lines {
        codes.extend(table.compress(line));
        starts.push(codes.len() as u32);
    }
    let (seconds, decoder, mut out) =
        (started.elapsed().as_secs_f64(), table.decompressor(), Vec::<u8>::new());
    let rate = rows_per_second(&order, |rows| {
        let own =
            |&row: &u64| &codes[starts[row as usize] as usize..starts[row as usize + 1] as usize];
        out.reserve(rows.iter().map(|row| decoder.max_decompression_capacity(own(row)) + 8).sum());
        let decode = |end: &mut usize, row| {
            *end += decoder.decompress_into(own(row), &mut out.spare_capacity_mut()[*end..]);
            Some(*end)
        };
        black_box(rows.iter().scan(0, decode).collect::<Vec<_>>());
    });
    println!("{} {seconds} {rate}", codes.len() + 4 * starts.len() + 255 * 9);
    Ok(())
}
