//! WAV, in its RIFF, big-endian RIFX and 64-bit RF64 forms.

use batchwell_column::Result;

use crate::{Sound, damaged, reserve, unsupported};

const INTEGERS: u64 = 1;
const FLOATS: u64 = 3;
const A_LAW: u64 = 6;
const MU_LAW: u64 = 7;
const EXTENSIBLE: u64 = 0xfffe;
/// A program that writes to a pipe cannot know the length, and states at least this.
const UNKNOWN_LENGTH: u64 = 0x7fff_f000;

fn number(bytes: &[u8], is_big_endian: bool) -> u64 {
    let add = |sum: u64, &byte: &u8| sum << 8 | u64::from(byte);
    if is_big_endian { bytes.iter().fold(0, add) } else { bytes.iter().rev().fold(0, add) }
}

/// The contents of the chunks `fmt ` and `data`.
fn chunks(bytes: &[u8], is_big_endian: bool) -> Result<[&[u8]; 2]> {
    let (mut rest, mut format, mut long_len) = (bytes.get(12..).unwrap_or_default(), None, None);
    while let Some((head, after)) = rest.split_first_chunk::<8>() {
        let len = number(&head[4..], is_big_endian);
        match &head[..4] {
            b"fmt " => format = after.get(..len as usize),
            b"ds64" => long_len = after.get(8..16).map(|len| number(len, false)),
            b"data" => {
                let data = match after.get(..long_len.unwrap_or(len) as usize) {
                    // A recorder that was stopped leaves the length at zero.
                    Some([])
                        if number(&bytes[4..8], is_big_endian) as usize
                            <= bytes.len() - after.len() =>
                    {
                        after
                    }
                    Some(data) => data,
                    None if len >= UNKNOWN_LENGTH && long_len.is_none() => after,
                    None => {
                        return Err(damaged("WAV", "its samples end before their stated length"));
                    }
                };
                return Ok([format.ok_or_else(|| damaged("WAV", "it states no format"))?, data]);
            }
            _ => {}
        }
        rest = after.get(len.next_multiple_of(2) as usize..).unwrap_or_default();
    }
    Err(damaged("WAV", "it has no samples"))
}

/// The two codes of telephones, from ITU-T G.711.
fn expanded(byte: u8, is_mu_law: bool) -> f32 {
    let code = if is_mu_law { !byte } else { byte ^ 0xd5 };
    let (exponent, mantissa) = (code >> 4 & 7, i32::from(code & 15));
    let magnitude = match exponent {
        _ if is_mu_law => ((8 * mantissa + 132) << exponent) - 132,
        0 => 16 * mantissa + 8,
        _ => (16 * mantissa + 264) << (exponent - 1),
    };
    (if code & 128 == 0 { magnitude } else { -magnitude }) as f32 / 32768.0
}

pub(crate) fn decode(bytes: &[u8]) -> Result<Sound> {
    if bytes.get(8..12) != Some(b"WAVE") {
        return Err(damaged("WAV", "it is a RIFF file of another kind"));
    }
    let is_big = bytes[3] == b'X';
    let [format, data] = chunks(bytes, is_big)?;
    let field = |at: usize, len: usize| {
        let own = format.get(at..at + len).ok_or_else(|| damaged("WAV", "its format is too short"));
        own.map(|own| number(own, is_big))
    };
    let coding = match field(0, 2)? {
        EXTENSIBLE => field(24, 4)?,
        coding => coding,
    };
    let (channels, moment_bytes) = (field(2, 2)? as usize, field(12, 2)? as usize);
    let width = moment_bytes
        .checked_div(channels)
        .filter(|&width| width > 0 && width * channels == moment_bytes);
    let width = width.ok_or_else(|| damaged("WAV", "its channels and block size disagree"))?;
    let data = &data[..data.len() - data.len() % moment_bytes];
    let mut samples = Vec::new();
    reserve(&mut samples, data.len() / width)?;
    let numbers = data.chunks_exact(width).map(|own| number(own, is_big));
    match (coding, width) {
        (INTEGERS, 1) => samples.extend(data.iter().map(|&byte| (f32::from(byte) - 128.0) / 128.0)),
        (INTEGERS, 2) if !is_big => samples.extend(
            data.as_chunks().0.iter().map(|&own| f32::from(i16::from_le_bytes(own)) / 32768.0),
        ),
        // Samples of any depth fill their bytes from the top.
        (INTEGERS, 2..=8) => {
            samples.extend(
                numbers.map(|own| (own << (64 - 8 * width)) as i64 as f32 / -(i64::MIN as f32)),
            );
        }
        (FLOATS, 4) => samples.extend(numbers.map(|own| f32::from_bits(own as u32))),
        (FLOATS, 8) => samples.extend(numbers.map(|own| f64::from_bits(own) as f32)),
        (A_LAW | MU_LAW, 1) => {
            samples.extend(data.iter().map(|&byte| expanded(byte, coding == MU_LAW)))
        }
        _ => return Err(unsupported("WAV", format_args!("its coding has the number {coding}"))),
    }
    Ok(Sound { samples, channels, rate: field(4, 4)? as u32 })
}
