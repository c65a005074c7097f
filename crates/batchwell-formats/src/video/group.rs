//! Decodes some frames that follow one keyframe, and stops after the last that is wanted.
//!
//! A packet is sent with its sample's number, which the decoder gives back with the frame. A frame
//! is therefore never found by counting, and cannot be mistaken for its neighbour.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::{Mutex, PoisonError},
};

use batchwell_column::{
    Buffer, Buffers, Error, ErrorKind, Result, ensure,
    media::{Cell, Image, Mode},
};
use batchwell_engine::Context;
use batchwell_order::Key;
use batchwell_pictures::{Chroma, File, Filter, HeldFrame, Job, Planes, Scratch, Size, Step};
use batchwell_video::{Codec, Decoder, Frame};

use super::track::Track;

/// The matrix of BT.601, which FFmpeg too takes for a video that names none.
const USUAL_MATRIX: u8 = 6;

/// The decoders of a pass that are not in use, each with its codec and configuration.
#[derive(Default)]
struct Idle(Mutex<Vec<(Codec, Vec<u8>, Decoder)>>);

/// Makes the cells of one video.
pub(super) struct Cells {
    /// What follows the frame in each cell.
    trailer: Vec<u8>,
    /// A frame as the track describes it.
    expected: HeldFrame,
    /// If frames are smaller at the size that they are served with, they are held at that size.
    resized: Option<(HeldFrame, Image)>,
}

/// Writes the planes of `frame` end to end, with 8 bits a sample.
fn copy_planes(frame: &Frame<'_>, is_full_range: bool, mut out: &mut [u8]) {
    let (spare, most) = (u32::from(frame.bits) - 8, (1u32 << frame.bits) - 1);
    for (plane, line) in (0..3).flat_map(|plane| frame.lines(plane).map(move |line| (plane, line)))
    {
        let to;
        (to, out) = out.split_at_mut(line.len() / usize::from(frame.bits.div_ceil(8)));
        if spare == 0 {
            to.copy_from_slice(line);
            continue;
        }
        // In a full range white is the greatest number. Otherwise the levels are only shifted.
        let is_stretched = is_full_range && (plane == 0 || frame.matrix == Some(0));
        let factor = if is_stretched { (255 << 16) / most } else { 1 << (16 - spare) };
        for (to, from) in to.iter_mut().zip(line.as_chunks().0) {
            *to =
                ((u32::from(u16::from_le_bytes(*from)) * factor + (1 << 15)) >> 16).min(255) as u8;
        }
    }
}

impl Cells {
    pub(super) fn new(track: &Track, image: Image, file: &str) -> Self {
        let (own, mut trailer) = (&track.description, Vec::new());
        Cell::finish(&mut trailer, file);
        let (matrix, is_full_range) = own.colors.unwrap_or((USUAL_MATRIX, false));
        let matrix = if matches!(matrix, 0 | 2) { USUAL_MATRIX } else { matrix };
        let expected = HeldFrame {
            size: own.size,
            planes: own.planes,
            chroma: Chroma::Nearest,
            matrix,
            is_full_range,
            orientation: own.orientation,
        };
        let served = |[height, width]: [usize; 2]| HeldFrame {
            size: Size::new(height, width),
            planes: Planes::Rgb,
            orientation: 1,
            ..expected
        };
        let resized = image
            .size
            .map(served)
            .filter(|own| own.bytes() < expected.bytes() && image.conversion() == Some(Mode::Rgb));
        Self { trailer, expected, resized: resized.map(|own| (own, image)) }
    }

    /// The usual bytes of a cell, without its trailer.
    pub(super) fn bytes(&self) -> usize {
        self.resized.map_or(self.expected, |(own, _)| own).bytes()
    }

    /// A cell of `len` bytes that `fill` writes.
    pub(super) fn filled(
        &self,
        len: usize,
        buffers: &Buffers,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Buffer> {
        let mut cell = buffers.get(len + self.trailer.len())?;
        cell[len..].copy_from_slice(&self.trailer);
        fill(&mut cell[..len]).map(|()| cell)
    }

    fn of(&self, frame: &Frame<'_>, buffers: &Buffers) -> Result<Buffer> {
        let (size, stated) = (Size::new(frame.size[0], frame.size[1]), self.expected.size);
        ensure!(
            size == stated,
            Format,
            "it is {size}, but the file's header says {stated}; encode the video again at one size"
        );
        let held = HeldFrame {
            planes: frame.halvings.map_or(Planes::Grey, Planes::Three),
            chroma: match frame.bits == 8 && size.height.is_multiple_of(2) {
                true => Chroma::Nearest,
                false if frame.is_left_sited => Chroma::BlendedFromLeft,
                false => Chroma::Blended,
            },
            matrix: frame.matrix.unwrap_or(self.expected.matrix),
            is_full_range: frame.is_full_range.unwrap_or(self.expected.is_full_range)
                || frame.matrix == Some(0),
            ..self.expected
        };
        let write = |out: &mut [u8]| {
            copy_planes(frame, held.is_full_range, held.start(out));
            Ok(())
        };
        let Some((small, image)) = &self.resized else {
            return self.filled(held.bytes(), buffers, write);
        };
        let mut whole = Scratch::new(held.bytes())?;
        write(&mut whole)?;
        let source = File::open(&whole, image)?;
        let mut job = Job::new(source.size(), source.pixel(), false);
        job.push(&Step::Resize { size: small.size, filter: Filter::Bilinear }, Key::new(0, ""))?;
        self.filled(small.bytes(), buffers, |out| job.run(&source, false, small.start(out)))
    }
}

/// The cell of each wanted sample, or why it has none. The reason is `None` if the decoder left it out.
pub(super) type Decoded = BTreeMap<u32, Result<Buffer, Option<Error>>>;

struct Run<'a> {
    track: &'a Track,
    cells: &'a Cells,
    buffers: &'a Buffers,
    key: u32,
    decoded: Decoded,
    /// The samples that have given a frame.
    shown: BTreeSet<u32>,
    /// The first sample that is damaged. Later ones may be built on it.
    damage: Option<(u32, Error)>,
}

impl Run<'_> {
    fn note_damage(&mut self, sample: u32, failure: Error) -> Result<()> {
        if failure.kind() != ErrorKind::Format {
            return Err(failure);
        }
        // The first frames of an open group cannot be decoded from its keyframe, and nothing needs them.
        let time = |sample: u32| self.track.samples.get(sample as usize).map(|own| own.time);
        let matters = time(sample) >= time(self.key) || self.decoded.contains_key(&sample);
        if matters && self.damage.as_ref().is_none_or(|(first, _)| sample < *first) {
            self.damage = Some((sample, failure));
        }
        Ok(())
    }

    /// Takes the frames that are ready after `sent` was sent.
    fn receive(&mut self, decoder: &mut Decoder, sent: u32) -> Result<()> {
        loop {
            let frame = match decoder.receive() {
                Ok(Some(frame)) => frame,
                Ok(None) => return Ok(()),
                Err(failure) => return self.note_damage(sent, failure),
            };
            let sample = u32::try_from(frame.number).unwrap_or(u32::MAX);
            self.shown.insert(sample);
            if frame.is_damaged {
                self.note_damage(
                    sample,
                    Error::new(ErrorKind::Format, "the decoder found damage"),
                )?;
            } else if let Some(place) = self.decoded.get_mut(&sample) {
                match self.cells.of(&frame, self.buffers) {
                    Err(failure) if failure.kind() != ErrorKind::Format => return Err(failure),
                    cell => *place = cell.map_err(Some),
                }
            }
        }
    }
}

/// Whether a sample of H.264 is a frame that no other is built on.
fn is_disposable(configuration: &[u8], mut sample: &[u8]) -> bool {
    const SLICE: u8 = 1;
    const NOTES: [u8; 2] = [6, 9];
    let width = configuration.get(4).map_or(4, |byte| usize::from(byte & 3) + 1);
    let mut has_slice = false;
    while let Some((length, rest)) = sample.split_at_checked(width) {
        let length = length.iter().fold(0, |length, &byte| length << 8 | usize::from(byte));
        // A unit's first byte is its type alone if nothing refers to it.
        match rest.split_at_checked(length) {
            Some(([kind, ..], rest)) if *kind == SLICE || NOTES.contains(kind) => {
                (has_slice, sample) = (has_slice || *kind == SLICE, rest);
            }
            _ => return false,
        }
    }
    has_slice && sample.is_empty()
}

/// Decodes `samples`, the first of which is a keyframe, from their `bytes`, and keeps those in `wanted`.
pub(super) fn decode(
    (track, cells): (&Track, &Cells),
    (samples, bytes): (Range<u32>, &[u8]),
    wanted: impl Iterator<Item = u32>,
    buffers: &Buffers,
    cx: &Context,
) -> Result<Decoded> {
    let (idle, own) = (cx.scratch::<Idle>(), &track.description);
    let idle = || idle.0.lock().unwrap_or_else(PoisonError::into_inner);
    let reused = idle()
        .extract_if(.., |(codec, known, _)| *codec == own.codec && *known == own.configuration)
        .next();
    let mut decoder = reused
        .map_or_else(|| Decoder::new(own.codec, &own.configuration), |(.., decoder)| Ok(decoder))?;
    let decoded = wanted.map(|sample| (sample, Err(None))).collect();
    let (mut run, start) = (
        Run {
            track,
            cells,
            buffers,
            key: samples.start,
            decoded,
            shown: BTreeSet::new(),
            damage: None,
        },
        track.bytes_of(samples.clone()).start,
    );
    for number in samples.clone() {
        let sample = track.samples[number as usize];
        let packet = &bytes[(sample.offset - start) as usize..][..sample.size as usize];
        let is_wanted = run.decoded.contains_key(&number);
        if !is_wanted && own.codec == Codec::H264 && is_disposable(&own.configuration, packet) {
            continue;
        }
        let sent = decoder.send(packet, number.into());
        sent.or_else(|failure| run.note_damage(number, failure))?;
        run.receive(&mut decoder, number)?;
        if run.damage.is_some() {
            break;
        }
    }
    // A frame that is held back may show damage that an earlier one was built on.
    decoder.finish().or_else(|failure| run.note_damage(samples.end - 1, failure))?;
    run.receive(&mut decoder, samples.end - 1)?;
    // Each sample of these codecs shows a frame. Their decoders may drop a damaged one without an
    // error, and then show an older frame in place of one that it held.
    if matches!(own.codec, Codec::Av1 | Codec::Vp9)
        && let Some(lost) = samples.clone().find(|sample| !run.shown.contains(sample))
    {
        run.note_damage(lost, Error::new(ErrorKind::Format, "the decoder dropped a frame"))?;
    }
    cx.count_decoded(samples.len() * cells.bytes());
    match run.damage {
        Some((first, failure)) => {
            run.decoded.range_mut(first..).for_each(|(_, cell)| *cell = Err(Some(failure.clone())))
        }
        None => {
            decoder.reset();
            let mut idle = idle();
            idle.push((own.codec, own.configuration.clone(), decoder));
            let spare = idle.len().saturating_sub(2 * cx.resources().threads);
            idle.drain(..spare);
        }
    }
    Ok(run.decoded)
}
