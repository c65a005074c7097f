//! Pictures as the rows of a column. Pictures of one size are a dense array. Pictures of differing
//! sizes are sequences of lines, which are sequences of pixels.

use batchwell_column::{Buffer, Dense, Kind, Offsets, Ragged, Result, Shape, Values};

use crate::{Pixel, Size};

/// The kind of a row that is one picture, with its channels last.
pub fn kind_of(size: Option<Size>, pixel: Pixel) -> Kind {
    let dense = |shape: &[usize]| Kind::Dense(pixel.dtype, Shape::from_slice(shape));
    match size {
        Some(size) => dense(&[size.height, size.width, pixel.channels]),
        None => Kind::Ragged(Kind::Ragged(dense(&[pixel.channels]).into()).into()),
    }
}

/// A row for each of `sizes`, over the pictures that lie end to end in `data`. `fixed` is the size
/// that the pictures of every batch have, if there is one.
pub fn values_of(
    data: Buffer,
    sizes: &[Size],
    fixed: Option<Size>,
    pixel: Pixel,
    is_channels_first: bool,
) -> Result<Values> {
    let Pixel { dtype, channels } = pixel;
    if let Some(Size { height, width }) = fixed {
        let shape =
            if is_channels_first { [channels, height, width] } else { [height, width, channels] };
        return Ok(Dense::new(dtype, sizes.len(), &shape, data)?.into());
    }
    let (planes, inner) = if is_channels_first { (channels, vec![]) } else { (1, vec![channels]) };
    let each_plane = || sizes.iter().flat_map(|size| std::iter::repeat_n(size, planes));
    let widths = each_plane().flat_map(|size| std::iter::repeat_n(size.width, size.height));
    let lines = Offsets::from_lengths(widths);
    let numbers = Dense::new(dtype, lines.items(), &inner, data)?;
    let heights = Offsets::from_lengths(each_plane().map(|size| size.height));
    let pictures = Ragged::new(heights, Ragged::new(lines, numbers.into())?.into())?.into();
    if is_channels_first { grouped(pictures, sizes.len(), channels) } else { Ok(pictures) }
}

/// The values as `rows` rows, each of which is `len` of their rows.
pub fn grouped(values: Values, rows: usize, len: usize) -> Result<Values> {
    Ok(match values {
        Values::Dense(dense) => {
            let shape = [&[len], dense.row_shape()].concat();
            dense.reshaped(rows, &shape)?.into()
        }
        other => Ragged::new(Offsets::from_lengths(std::iter::repeat_n(len, rows)), other)?.into(),
    })
}
