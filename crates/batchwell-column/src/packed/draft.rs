//! Training a dictionary for some strings, and encoding them.

use onpair::{Config, MaxDictBits, Parser, Threshold};

use super::{
    bits::{self, Frames},
    segment::{MOST_ROWS, TOKEN_BYTES, assemble, check_size},
};
use crate::{Result, error};

/// The share of the bytes that a dictionary is trained on.
const TRAINED_SHARE: f64 = 0.3;
/// The smallest dictionary is larger than what it could save on fewer bytes.
const LEAST_BYTES: usize = 2048;
/// Packing must save a tenth to be worth decoding.
const WORTH: f64 = 0.9;

/// The strings of a segment to be.
pub struct Draft {
    bytes: Vec<u8>,
    starts: Vec<u32>,
    nulls: Vec<bool>,
}

impl Default for Draft {
    fn default() -> Self {
        Self { bytes: Vec::new(), starts: vec![0], nulls: Vec::new() }
    }
}

impl Draft {
    /// Adds a row.
    pub fn push(&mut self, row: Option<&[u8]>) -> Result<()> {
        check_size(self.bytes.len() + row.map_or(0, <[u8]>::len))?;
        self.bytes.extend_from_slice(row.unwrap_or_default());
        self.starts.push(self.bytes.len() as u32);
        self.nulls.push(row.is_none());
        Ok(())
    }

    /// Whether it has no rows.
    pub fn is_empty(&self) -> bool {
        self.nulls.is_empty()
    }

    /// Whether its rows take `bytes` or more, with what is kept about each while they are packed.
    pub fn is_full(&self, bytes: usize) -> bool {
        self.bytes.len() + 12 * self.nulls.len() >= bytes || self.nulls.len() >= MOST_ROWS
    }

    fn null_bits(&self) -> Vec<u8> {
        if self.nulls.contains(&true) {
            bits::packed(self.nulls.iter().map(|&is_null| is_null.into()), 1)
        } else {
            Vec::new()
        }
    }

    /// The segment with codes of `width` bits, from 9 to 16.
    pub fn encode_with(&self, width: u8) -> Result<Vec<u8>> {
        let refused =
            |cause| error!(Value, "strings cannot be packed in codes of {width} bits ({cause})");
        let (max_dict_bits, threshold) = (
            MaxDictBits::new(width).map_err(refused)?,
            Threshold::new(TRAINED_SHARE).map_err(refused)?,
        );
        let parser = Parser::train(
            &self.bytes,
            &self.starts,
            Config { max_dict_bits, threshold, seed: Some(0) },
        )
        .map_err(refused)?;
        let onpair::Column { dict, codes, row_offsets } =
            parser.parse(&self.bytes, &self.starts).map_err(refused)?;
        let mut tokens = dict.bytes().to_vec();
        tokens.resize(dict.offsets()[dict.num_tokens()] as usize + TOKEN_BYTES, 0);
        let (codes, starts) = (
            bits::packed(codes.into_iter().map(u32::from), width.into()),
            Frames::encode(&row_offsets),
        );
        let lengths = Frames::encode(
            &self.starts.windows(2).map(|ends| ends[1] - ends[0]).collect::<Vec<_>>(),
        );
        Ok(assemble(
            self.nulls.len(),
            width.into(),
            [
                &tokens,
                bytemuck::cast_slice(dict.offsets()),
                &codes,
                &starts,
                &lengths,
                &self.null_bits(),
            ],
        ))
    }

    /// The segment in the smallest form that is found. The same strings always give the same bytes.
    pub fn encode(&self) -> Result<Vec<u8>> {
        let starts = Frames::encode(&self.starts);
        let plain = || {
            assemble(self.nulls.len(), 0, [&[], &[], &self.bytes, &starts, &[], &self.null_bits()])
        };
        if self.bytes.len() < LEAST_BYTES {
            return Ok(plain());
        }
        // From a width that suits most text of this size, go on while the segment shrinks.
        let first = (self.bytes.len() >> 8).ilog2().clamp(9, 16) as u8;
        let (mut width, mut best) = (first, self.encode_with(first)?);
        for step in [-1, 1] {
            while let next @ 9..=16 = width.saturating_add_signed(step)
                && (step < 0 || width >= first)
            {
                let tried = self.encode_with(next)?;
                if tried.len() >= best.len() {
                    break;
                }
                (width, best) = (next, tried);
            }
        }
        Ok(if (best.len() as f64) < WORTH * (self.bytes.len() + starts.len()) as f64 {
            best
        } else {
            plain()
        })
    }
}
