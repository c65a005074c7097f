//! Reading a gzip or zstd stream at random, with no unpacked copy.
//!
//! The index lists *entry points*, at which a decoder can start. In zstd those are the starts of
//! frames. In gzip any block will do, given the 32 KiB of text before it, which the index keeps. The
//! text from one entry point to the next is a *span*.

mod decoder;
mod entry_points;
mod inflater;
mod reader;

pub(crate) use decoder::Codec;
pub(crate) use entry_points::{EntryPoints, Noted, Noting};
pub(crate) use reader::Decompressed;
