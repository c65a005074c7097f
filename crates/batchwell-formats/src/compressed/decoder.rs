//! A decoder of gzip or zstd that is handed its input, so that it can be put aside and go on later.

use std::io;

use serde::{Deserialize, Serialize};
use zstd::stream::raw::{self, DParameter, Operation};

use super::inflater::{Checkpoint, Inflater, Stop};

/// Indexes store this, so the order of its variants is frozen.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Codec {
    Gzip,
    Zstd,
}

pub(super) enum Decoder {
    Gzip(Inflater),
    Zstd(raw::Decoder<'static>),
}

impl Decoder {
    pub(super) fn new(codec: Codec, checkpoint: Option<&Checkpoint>) -> io::Result<Self> {
        match codec {
            Codec::Gzip => Inflater::new(checkpoint).map(Self::Gzip),
            Codec::Zstd => {
                let mut decoder = raw::Decoder::new()?;
                // Large corpora are often compressed with `--long=31`.
                decoder.set_parameter(DParameter::WindowLogMax(31))?;
                Ok(Self::Zstd(decoder))
            }
        }
    }

    /// As [`Inflater::run`].
    pub(super) fn run(
        &mut self,
        input: &[u8],
        output: &mut [u8],
        stops_at_blocks: bool,
    ) -> io::Result<(usize, usize, Stop)> {
        match self {
            Self::Gzip(inflater) => inflater.run(input, output, stops_at_blocks),
            Self::Zstd(decoder) => {
                let done = decoder.run_on_buffers(input, output)?;
                let stop = if done.remaining == 0 { Stop::BetweenMembers } else { Stop::Inside };
                Ok((done.bytes_read, done.bytes_written, stop))
            }
        }
    }
}
