//! Decodes a part of a baseline JPEG. It stops after the last row of blocks that the part needs,
//! jumps over restart intervals before the part, and only counts the bits of blocks beside it.

use std::ops::Range;

use batchwell_column::Result;
use libjpeg_turbo_rs::{
    common::huffman_table::HuffmanTable,
    decode::marker::{JpegMetadata, MarkerReader},
};

use super::{
    Jpeg, Request,
    entropy::{AcTable, Bits, Scan, read_block},
    failure,
    planes::{Plane, pixels},
};
use crate::{Picture, Size};

struct Component<'a> {
    /// Its blocks in each unit. A unit (MCU) holds the blocks of all components at one place.
    blocks: Size,
    codes: (&'a HuffmanTable, &'a AcTable<'a>),
    steps: &'a [u16; 64],
    plane: Plane,
}

/// The blocks of the first component in a unit, if the file is of a kind that is decoded here.
fn luma_blocks(file: &JpegMetadata) -> Option<Size> {
    let (frame, scan) = (&file.frame, &file.scan);
    let ids = || frame.components.iter().map(|component| component.id);
    let is_one_scan = ids().eq(scan.components.iter().map(|component| component.component_id));
    if frame.is_progressive
        || frame.is_lossless
        || file.is_arithmetic
        || !is_one_scan
        || frame.width < 64
    {
        return None;
    }
    let is_ycbcr = file.saw_jfif_marker
        || if file.saw_adobe_marker { file.adobe_transform == 1 } else { !ids().eq(*b"RGB") };
    let sampling =
        frame.components.iter().map(|own| (own.vertical_sampling, own.horizontal_sampling));
    match sampling.collect::<Vec<_>>()[..] {
        [_] => Some(Size::new(1, 1)),
        [luma @ ((1, 1) | (1, 2) | (2, 2)), (1, 1), (1, 1)] if is_ycbcr => {
            Some(Size::new(luma.0.into(), luma.1.into()))
        }
        _ => None,
    }
}

/// The part that was asked for, or `None` if the file is one for the library.
pub(super) fn decode(bytes: &[u8], request: &Request) -> Result<Option<Picture<'static>>> {
    let file = MarkerReader::new(bytes).read_markers().map_err(failure)?;
    let (size, part) = (request.header.size, request.part);
    let is_expected = size == Size::new(file.frame.height.into(), file.frame.width.into());
    let Some(luma) = luma_blocks(&file).filter(|_| is_expected && part.size.area() > 0) else {
        return Ok(None);
    };
    let is_used =
        |nth: usize| file.scan.components.iter().any(|own| usize::from(own.ac_table_index) == nth);
    let ac_tables: Vec<_> = (file.ac_huffman_tables.iter().enumerate())
        .map(|(nth, codes)| codes.as_deref().filter(|_| is_used(nth)).map(AcTable::new))
        .collect();
    let mut components = Vec::new();
    for (nth, (own, scanned)) in file.frame.components.iter().zip(&file.scan.components).enumerate()
    {
        let (Some(Some(dc)), Some(Some(ac)), Some(Some(steps))) = (
            file.dc_huffman_tables.get(usize::from(scanned.dc_table_index)),
            ac_tables.get(usize::from(scanned.ac_table_index)),
            file.quant_tables.get(usize::from(own.quant_table_index)),
        ) else {
            return Ok(None);
        };
        let (side, single) = (8 / request.shrink, Size::new(1, 1));
        let (blocks, side, stretch) = match nth {
            0 => (luma, side, single),
            // A larger inverse DCT does the stretching.
            _ if side < 8 && luma.height == 2 => (single, 2 * side, single),
            _ => (single, side, luma),
        };
        let plane = Plane::new(size.shrunk(request.shrink), part, side, stretch)?;
        components.push(Component { blocks, codes: (dc, ac), steps: &steps.values, plane });
    }
    let units =
        Size::new(size.height.div_ceil(8 * luma.height), size.width.div_ceil(8 * luma.width));
    let scan = Scan::new(bytes.get(file.entropy_data_offset..).unwrap_or_default())?;
    let scan = scan.ok_or_else(|| Jpeg.damaged("its restart markers are out of order"))?;
    read_scan(&scan, file.restart_interval.into(), units, &mut components)?;
    pixels(&components.iter().map(|own| &own.plane).collect::<Vec<_>>(), part).map(Some)
}

fn read_scan(
    scan: &Scan,
    interval: usize,
    units: Size,
    components: &mut [Component<'_>],
) -> Result<()> {
    let cut_short = || Jpeg.damaged("its data ends before the picture does");
    let interval = if interval == 0 { units.area() } else { interval };
    if scan.intervals() < units.area().div_ceil(interval) {
        return Err(cut_short());
    }
    let rows = || components.iter().map(|own| (&own.plane.block_rows, own.blocks.height));
    let first_row = rows().map(|(rows, each)| rows.start / each).min().unwrap_or(0);
    let end_row = rows().map(|(rows, each)| rows.end.div_ceil(each)).max().unwrap_or(0);
    // A file that may be cut is read to its end, so that it fails whichever part is wanted.
    let end = if scan.is_closed { end_row * units.width } else { units.area() };
    for nth in first_row * units.width / interval..end.div_ceil(interval) {
        let ((mut bits, len), mut levels) = (scan.interval(nth), [0; 3]);
        let (mut unit, end) = (nth * interval, end.min((nth + 1) * interval));
        while unit < end {
            let (row, column) = (unit / units.width, unit % units.width);
            let columns = column..units.width.min(column + end - unit);
            unit += columns.len();
            let outcome = read_units(&mut bits, row, columns, components, &mut levels);
            if bits.consumed() > len {
                return Err(cut_short());
            }
            outcome.ok_or_else(|| Jpeg.damaged("it has a code that is not valid"))?;
        }
    }
    Ok(())
}

#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2"))]
fn read_units<'a>(
    bits: &mut Bits,
    row: usize,
    columns: Range<usize>,
    components: &mut [Component<'a>],
    levels: &mut [i16; 3],
) -> Option<()> {
    let mut block = [0; 64];
    for column in columns {
        for (Component { blocks, codes, steps, plane }, level) in
            components.iter_mut().zip(&mut *levels)
        {
            for y in row * blocks.height..(row + 1) * blocks.height {
                for x in column * blocks.width..(column + 1) * blocks.width {
                    if plane.block_rows.contains(&y) && plane.block_columns.contains(&x) {
                        read_block::<true>(bits, *codes, level, &mut block)?;
                        plane.put(y, x, &block, steps);
                        block = [0; 64];
                    } else {
                        read_block::<false>(bits, *codes, level, &mut block)?;
                    }
                }
            }
        }
    }
    Some(())
}
