//! Values in memory: dense, sparse, ragged and string columns, and the error type.
//!
//! ```
//! use batchwell_column::{Buffers, Column, Dense};
//!
//! let column = Column::from(Dense::from_slice(&[10i64, 11, 12]));
//! let taken = column.take(&[2, 0], &Buffers::unpooled())?;
//! assert_eq!(taken.dense()?.as_slice::<i64>()?, [12, 10]);
//! # Ok::<(), batchwell_column::Error>(())
//! ```

#[cfg(not(all(target_pointer_width = "64", target_endian = "little")))]
compile_error!("batchwell needs a 64-bit little-endian target");

mod allowance;
mod buffer;
mod cast;
pub mod contention;
mod convert;
mod dense;
mod densify;
mod dtype;
mod error;
mod field;
mod gather;
pub mod media;
mod nulls;
mod offsets;
pub mod packed;
mod raw;
mod recode;
pub mod text;
mod values;
mod widening;

pub use allowance::{Allowance, Reservation};
pub use buffer::{Buffer, Buffers, PageKeeper, check_room, zeros};
pub use cast::Cast;
pub use convert::{Conversion, Convert, SwapBytes, map_scalars};
pub use dense::{Dense, Shape};
pub use densify::Side;
pub use dtype::{DType, NOT_A_TIME, Scalar, TimeUnit};
pub use error::{Context, Error, ErrorKind, Location, Reason, Result};
pub use field::{Field, GraphPart, Kind};
pub use gather::{Span, interleave, scatter_pieces};
pub use offsets::Offsets;
pub use raw::{Arena, Canvas, Lease, Piece, as_atomics, copy_uncached, prefetch_item};
pub use recode::Recode;
pub use values::{Column, Ragged, Sparse, Strings, Values};
pub use widening::float_keeps_digits;
