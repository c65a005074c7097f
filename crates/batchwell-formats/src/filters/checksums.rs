//! The checksums of four bytes that Zarr puts before or after a chunk.

use batchwell_column::{Result, bail};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Checksum {
    pub(super) name: &'static str,
    of: fn(&[u8]) -> u32,
    is_at_start: bool,
}

impl Checksum {
    /// The checksum that numcodecs calls `name`, at its `location` or else in its usual place.
    pub(crate) fn named(name: &str, location: Option<&str>) -> Option<Self> {
        let (name, of, is_at_start): (_, fn(&[u8]) -> u32, _) = match name {
            "crc32c" => ("crc32c", crc32c::crc32c, false),
            "crc32" => ("crc32", libdeflater::crc32, true),
            "adler32" => ("adler32", libdeflater::adler32, true),
            _ => return None,
        };
        Some(Self { name, of, is_at_start: location.map_or(is_at_start, |own| own == "start") })
    }

    /// The bytes that the checksum covers, if it matches.
    pub(super) fn verify<'a>(&self, bytes: &'a [u8]) -> Result<&'a [u8]> {
        let parts = match self.is_at_start {
            true => bytes.split_first_chunk().map(|(sum, body)| (body, sum)),
            false => bytes.split_last_chunk(),
        };
        match parts {
            Some((body, sum)) if (self.of)(body) == u32::from_le_bytes(*sum) => Ok(body),
            _ => bail!(Format, "its {} checksum does not match", self.name),
        }
    }
}
