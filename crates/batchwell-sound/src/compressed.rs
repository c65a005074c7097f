//! FLAC, MP3 and Ogg Vorbis, each through its library.

use std::io::Cursor;

use batchwell_column::Result;
use lewton::{inside_ogg::OggStreamReader, samples::InterleavedSamples};

use crate::{Sound, damaged, reserve, unsupported};

fn check_length(format: &str, sound: Sound, stated: Option<u64>) -> Result<Sound> {
    let found = (sound.samples.len() / sound.channels.max(1)) as u64;
    match stated.filter(|&stated| found < stated) {
        Some(stated) => {
            Err(damaged(format, format_args!("it has {found} of its {stated} samples")))
        }
        None => Ok(sound),
    }
}

pub(crate) fn flac(bytes: &[u8]) -> Result<Sound> {
    let failure = |cause| match cause {
        claxon::Error::Unsupported(feature) => unsupported("FLAC", feature),
        other => damaged("FLAC", other),
    };
    let options = claxon::FlacReaderOptions { metadata_only: false, read_vorbis_comment: false };
    let mut reader = claxon::FlacReader::new_ext(bytes, options).map_err(failure)?;
    let info = reader.streaminfo();
    let (channels, scale) = (info.channels as usize, 0.5f32.powi(info.bits_per_sample as i32 - 1));
    let (mut blocks, mut spare, mut samples) = (reader.blocks(), Vec::new(), Vec::new());
    // A tag may follow the last block.
    while info.samples.is_none_or(|stated| ((samples.len() / channels) as u64) < stated)
        && let Some(block) = blocks.read_next_or_eof(spare).map_err(failure)?
    {
        if block.channels() != info.channels {
            return Err(unsupported("FLAC", "its number of channels changes"));
        }
        let start = samples.len();
        reserve(&mut samples, block.len() as usize)?;
        samples.resize(start + block.len() as usize, 0.0);
        for channel in 0..channels {
            let moments = samples[start..].chunks_exact_mut(channels);
            moments
                .zip(block.channel(channel as u32))
                .for_each(|(to, &from)| to[channel] = from as f32 * scale);
        }
        spare = block.into_buffer();
    }
    check_length("FLAC", Sound { samples, channels, rate: info.sample_rate }, info.samples)
}

pub(crate) fn mp3(bytes: &[u8]) -> Result<Sound> {
    let mut reader = nanomp3::SliceReader::<f32>::new(bytes);
    let channels = reader.channels().ok_or_else(|| damaged("MP3", "it has no frame of sound"))?;
    let mut samples = Vec::new();
    while let Some(frame) = reader.read_frame().map_err(|cause| damaged("MP3", cause))? {
        reserve(&mut samples, frame.len())?;
        samples.extend_from_slice(frame);
    }
    // Only a file with a Xing or Info tag states its length. Encoders miscount by a frame or two.
    let stated = reader.total_samples().filter(|_| reader.has_vbr_tag());
    let sound = Sound { samples, channels: channels.num().into(), rate: reader.sample_rate() };
    check_length("MP3", sound, stated.map(|stated| stated.saturating_sub(2 * 1152)))
}

/// Whether the last whole page of an Ogg file says that it ends a stream.
fn has_last_page(mut bytes: &[u8]) -> bool {
    let mut is_last = false;
    while let Some((head @ [b'O', b'g', b'g', b'S', ..], rest)) = bytes.split_first_chunk::<27>() {
        let Some((lengths, body)) = rest.split_at_checked(head[26].into()) else { return false };
        let Some(after) = body.get(lengths.iter().copied().map(usize::from).sum()..) else {
            return false;
        };
        (is_last, bytes) = (head[5] & 4 != 0, after);
    }
    is_last
}

pub(crate) fn vorbis(bytes: &[u8]) -> Result<Sound> {
    if bytes.get(28..36) == Some(b"OpusHead") {
        return Err(unsupported("Ogg", "it holds Opus; convert it to FLAC"));
    }
    if !has_last_page(bytes) {
        return Err(damaged("Ogg", "its last page is missing"));
    }
    let failure = |cause: lewton::VorbisError| damaged("Ogg Vorbis", cause);
    let mut reader = OggStreamReader::new(Cursor::new(bytes)).map_err(failure)?;
    let (stream, mut samples) = (reader.stream_serial(), Vec::new());
    while let Some(packet) =
        reader.read_dec_packet_generic::<InterleavedSamples<f32>>().map_err(failure)?
    {
        if reader.stream_serial() != stream {
            return Err(unsupported("Ogg", "it is a chain of several streams"));
        }
        reserve(&mut samples, packet.samples.len())?;
        samples.extend(packet.samples);
    }
    let (channels, rate) =
        (reader.ident_hdr.audio_channels.into(), reader.ident_hdr.audio_sample_rate);
    // The library leaves the padding on sound that fits in one page.
    samples.truncate(
        reader.get_last_absgp().map_or(usize::MAX, |end| (end as usize).saturating_mul(channels)),
    );
    Ok(Sound { samples, channels, rate })
}
