//! Strings that are padded to one size.

use batchwell_column::{
    Buffers, Dense, Kind, Location, Offsets, Result, Strings, Values, check_room,
};
use batchwell_engine::{BoxFuture, Context, Cost};
use futures_util::FutureExt;
use serde::{Deserialize, Serialize};

use super::Assemble;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Padding {
    /// Every byte is part of the value.
    None,
    /// The value ends at the first zero.
    Terminated,
    /// Zeros at the end are padding, and others are part of the value.
    Zeros,
    Spaces,
}

impl Padding {
    pub(crate) fn strip(self, bytes: &[u8]) -> &[u8] {
        let before_trailing =
            |pad: &[u8]| bytes.iter().rposition(|b| !pad.contains(b)).map_or(0, |at| at + 1);
        &bytes[..match self {
            Self::None => bytes.len(),
            Self::Terminated => bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len()),
            Self::Zeros => before_trailing(b"\0"),
            Self::Spaces => before_trailing(b"\0 "),
        }]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    Bytes,
    Utf8,
    Utf32 { big_endian: bool },
}

impl Encoding {
    pub(crate) fn kind(self) -> Kind {
        if self == Self::Bytes { Kind::Bytes } else { Kind::Text }
    }
}

pub(crate) struct FixedStrings {
    /// The file and the array, for errors.
    pub(crate) location: Location,
    pub(crate) padding: Padding,
    pub(crate) encoding: Encoding,
}

impl FixedStrings {
    /// A string for each row of `elements`, not yet checked as text.
    pub(crate) fn cut(&self, elements: &Dense, buffers: &Buffers) -> Result<Strings> {
        let size = elements.row_bytes();
        check_room(elements.rows().saturating_mul(16 + 2 * size))
            .map_err(|cause| cause.located(&self.location))?;
        let padded = (0..elements.rows()).map(|nth| &elements.bytes()[nth * size..][..size]);
        if let Encoding::Utf32 { big_endian } = self.encoding {
            return Ok(Strings::from_bytes(padded.map(|units| from_utf32(units, big_endian))));
        }
        let offsets =
            Offsets::from_lengths(padded.clone().map(|bytes| self.padding.strip(bytes).len()));
        let mut data = buffers.get(offsets.items())?;
        for (nth, bytes) in padded.enumerate() {
            data[offsets.row(nth)].copy_from_slice(&bytes[..offsets.row(nth).len()]);
        }
        Strings::new(offsets, data)
    }
}

/// Converts to UTF-8. An invalid code unit becomes an invalid byte, which the later check reports.
fn from_utf32(units: &[u8], big_endian: bool) -> Vec<u8> {
    let mut text = Vec::with_capacity(units.len() / 4);
    for &unit in units.as_chunks::<4>().0 {
        let code = if big_endian { u32::from_be_bytes(unit) } else { u32::from_le_bytes(unit) };
        match char::from_u32(code) {
            Some(character) => {
                text.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes())
            }
            None => text.push(0xff),
        }
    }
    text.truncate(Padding::Zeros.strip(&text).len());
    text
}

impl Assemble for FixedStrings {
    fn kind(&self) -> Kind {
        self.encoding.kind()
    }

    fn location(&self) -> &Location {
        &self.location
    }

    fn cost(&self, elements: Cost, values: f64) -> Cost {
        // The padded bytes and the strings are both in memory for a moment.
        let row_bytes = elements.row_bytes + 8.0 * values;
        Cost { row_bytes, buffered_bytes: 1.5 * row_bytes + 8.0, ..elements }
    }

    fn assemble<'a>(
        &'a self,
        elements: Dense,
        _row_of: &'a (dyn Fn(usize) -> u64 + Sync),
        _keep: bool,
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<Values>> {
        std::future::ready(self.cut(&elements, cx.buffers()).map(Values::from)).boxed()
    }
}
