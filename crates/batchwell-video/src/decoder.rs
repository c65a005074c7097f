//! One decoder, which works on the calling thread alone.

use std::{
    ffi::{CStr, c_int, c_void},
    ptr::{null, null_mut},
};

use batchwell_column::{Result, ensure, error};

use crate::library::{Library, Packet, RawFrame, library};

const END_OF_STREAM: c_int = -541_478_725;
/// The zeros that libavcodec wants after its input.
const PADDING_BYTES: usize = 64;
const FRAME_IS_CORRUPT: c_int = 1;
const UNSPECIFIED_MATRIX: c_int = 2;

/// The codecs that are decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum Codec {
    H264,
    Hevc,
    Vp9,
    Av1,
}

impl Codec {
    /// Its usual name.
    pub fn name(self) -> &'static str {
        match self {
            Self::H264 => "H.264",
            Self::Hevc => "HEVC",
            Self::Vp9 => "VP9",
            Self::Av1 => "AV1",
        }
    }

    fn decoder(self) -> &'static CStr {
        match self {
            Self::H264 => c"h264",
            Self::Hevc => c"hevc",
            Self::Vp9 => c"vp9",
            Self::Av1 => c"libdav1d",
        }
    }
}

/// A decoded frame, which lasts until its decoder is used again.
pub struct Frame<'a> {
    raw: &'a RawFrame,
    /// The number that its packet was sent with.
    pub number: i64,
    /// Its height and width.
    pub size: [usize; 2],
    /// How many times the height and the width of its second and third plane are halved, if it has those.
    pub halvings: Option<[u8; 2]>,
    /// The bits of a sample. Over 8, a sample takes two bytes.
    pub bits: u8,
    /// Its matrix by the numbers of H.273, if the stream names one. With 0, the planes are green, blue and red.
    pub matrix: Option<u8>,
    /// Whether its samples use their whole range, if the stream says.
    pub is_full_range: Option<bool>,
    /// Whether its samples of colour lie on the left pixel of each pair, and not between the two.
    pub is_left_sited: bool,
    /// Whether the decoder had to guess at some of it.
    pub is_damaged: bool,
}

impl Frame<'_> {
    /// The lines of one plane. There are none if the frame lacks it.
    pub fn lines(&self, plane: usize) -> impl Iterator<Item = &[u8]> {
        let halvings = [Some([0; 2]), self.halvings, self.halvings].get(plane).copied().flatten();
        let [height, width] =
            [0, 1].map(|axis| halvings.map_or(0, |own| self.size[axis].div_ceil(1 << own[axis])));
        (0..height).map(move |line| {
            // SAFETY: The frame's format has this plane, with so many lines of so many samples.
            unsafe {
                let start =
                    self.raw.data[plane].offset(line as isize * self.raw.linesize[plane] as isize);
                std::slice::from_raw_parts(start, width * usize::from(self.bits.div_ceil(8)))
            }
        })
    }
}

/// The halvings and the bits of a planar format, from FFmpeg's name for it, such as `yuv420p10le`.
fn planes_of(format: &str) -> Option<(Option<[u8; 2]>, u8)> {
    let format = format.replacen("yuvj", "yuv", 1);
    let known = [
        ("yuv420p", Some([1, 1])),
        ("yuv422p", Some([0, 1])),
        ("yuv440p", Some([1, 0])),
        ("yuv444p", Some([0, 0])),
        ("gbrp", Some([0, 0])),
        ("gray", None),
    ];
    let (halvings, depth) =
        known.into_iter().find_map(|(start, own)| Some((own, format.strip_prefix(start)?)))?;
    let bits = if depth.is_empty() { 8 } else { depth.strip_suffix("le")?.parse().ok()? };
    (8..=16).contains(&bits).then_some((halvings, bits))
}

/// Turns packets, in the order of decoding, into frames, in the order in which they are shown.
pub struct Decoder {
    library: &'static Library,
    context: *mut c_void,
    packet: *mut Packet,
    frame: *mut RawFrame,
}

// SAFETY: A context with one thread may be used by any thread, one at a time.
unsafe impl Send for Decoder {}

impl Decoder {
    /// `configuration` is what the container keeps for the codec, such as the contents of `avcC`.
    pub fn new(codec: Codec, configuration: &[u8]) -> Result<Self> {
        let library = library()?;
        let size = c_int::try_from(configuration.len())
            .map_err(|_| error!(Format, "its configuration is too large"))?;
        // SAFETY: Each pointer is checked before it is used, and `extradata` has room for the copy.
        unsafe {
            let found = (library.avcodec_find_decoder_by_name)(codec.decoder().as_ptr());
            ensure!(
                !found.is_null(),
                Io,
                "this build of FFmpeg has no decoder {:?}; run `pip install 'batchwell[video]'`",
                codec.decoder()
            );
            let (context, packet, frame) = (
                (library.avcodec_alloc_context3)(found),
                (library.av_packet_alloc)(),
                (library.av_frame_alloc)(),
            );
            let (decoder, mut parameters) =
                (Self { library, context, packet, frame }, (library.avcodec_parameters_alloc)());
            let extradata = (library.av_mallocz)(configuration.len() + PADDING_BYTES);
            let all = [context, packet.cast(), frame.cast(), parameters.cast(), extradata.cast()];
            ensure!(!all.contains(&null_mut()), Memory, "there is no memory for a video decoder");
            (library.avcodec_parameters_from_context)(parameters, context);
            extradata.copy_from_nonoverlapping(configuration.as_ptr(), configuration.len());
            ((*parameters).extradata, (*parameters).extradata_size) = (extradata, size);
            let status = (library.avcodec_parameters_to_context)(context, parameters);
            (library.avcodec_parameters_free)(&raw mut parameters);
            decoder.check(status)?;
            // H.264 marks the frames that it had to mend, and complains harmlessly at the start of an
            // open group. The others mark nothing, and must stop.
            let on_damage = if codec == Codec::H264 { c"0" } else { c"explode" };
            let options = [
                (c"threads", c"1"),
                (c"log_level_offset", c"100"),
                (c"max_pixels", c"256000000"),
                (c"err_detect", on_damage),
            ];
            for (name, value) in options {
                decoder.check((library.av_opt_set)(context, name.as_ptr(), value.as_ptr(), 0))?;
            }
            decoder.check((library.avcodec_open2)(context, found, null_mut())).map(|()| decoder)
        }
    }

    fn check(&self, status: c_int) -> Result<()> {
        if status >= 0 {
            return Ok(());
        }
        let mut text = [0u8; 128];
        // SAFETY: The length is that of the buffer.
        unsafe { (self.library.av_strerror)(status, text.as_mut_ptr().cast(), text.len()) };
        let text = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy();
        Err(match std::io::Error::from_raw_os_error(-status).kind() {
            std::io::ErrorKind::OutOfMemory => {
                error!(Memory, "there is no memory to decode the video")
            }
            _ => error!(Format, "the decoder says: {text}"),
        })
    }

    /// Decodes one packet, whose frame will have `number`. Take all frames before the next packet.
    pub fn send(&mut self, bytes: &[u8], number: i64) -> Result<()> {
        let size = c_int::try_from(bytes.len()).ok().filter(|&size| size > 0);
        let size = size.ok_or_else(|| error!(Format, "its packet has {} bytes", bytes.len()))?;
        // SAFETY: The packet is given room for the bytes before they are copied.
        unsafe {
            self.check((self.library.av_new_packet)(self.packet, size))?;
            (*self.packet).data.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            (*self.packet).pts = number;
            let status = (self.library.avcodec_send_packet)(self.context, self.packet);
            (self.library.av_packet_unref)(self.packet);
            self.check(status)
        }
    }

    /// Says that no more packets come, so that the frames that were held back can be taken.
    pub fn finish(&mut self) -> Result<()> {
        // SAFETY: No packet means the end of the stream.
        self.check(unsafe { (self.library.avcodec_send_packet)(self.context, null()) })
    }

    /// Makes the decoder ready to start at another keyframe.
    pub fn reset(&mut self) {
        // SAFETY: The context is open, and nothing borrows the frame.
        unsafe {
            (self.library.av_frame_unref)(self.frame);
            (self.library.avcodec_flush_buffers)(self.context);
        }
    }

    /// The next frame, if one is ready.
    pub fn receive(&mut self) -> Result<Option<Frame<'_>>> {
        // SAFETY: The context is open, and nothing borrows the frame.
        let status = unsafe { (self.library.avcodec_receive_frame)(self.context, self.frame) };
        if status == END_OF_STREAM
            || std::io::Error::from_raw_os_error(-status).kind() == std::io::ErrorKind::WouldBlock
        {
            return Ok(None);
        }
        self.check(status)?;
        // SAFETY: The frame was just filled, and the names of formats are static.
        let (raw, format) = unsafe {
            let name = (self.library.av_get_pix_fmt_name)((*self.frame).format);
            (
                &*self.frame,
                if name.is_null() {
                    "unknown".into()
                } else {
                    CStr::from_ptr(name).to_string_lossy()
                },
            )
        };
        let (halvings, bits) = planes_of(&format).ok_or_else(|| {
            error!(Format, reason = Unsupported, "the pixel format {format} is not read")
        })?;
        Ok(Some(Frame {
            raw,
            number: raw.pts,
            size: [raw.height as usize, raw.width as usize],
            halvings,
            bits,
            matrix: match format.starts_with("gbr") {
                true => Some(0),
                false => (![0, UNSPECIFIED_MATRIX].contains(&raw.colorspace))
                    .then_some(raw.colorspace as u8),
            },
            is_full_range: (raw.color_range != 0).then_some(raw.color_range == 2),
            is_left_sited: matches!(raw.chroma_location, 1 | 3 | 5),
            is_damaged: raw.flags & FRAME_IS_CORRUPT != 0 || raw.decode_error_flags != 0,
        }))
    }
}

impl Drop for Decoder {
    fn drop(&mut self) {
        // SAFETY: Each pointer is null or this decoder's own, and both may be freed.
        unsafe {
            (self.library.av_frame_free)(&raw mut self.frame);
            (self.library.av_packet_free)(&raw mut self.packet);
            (self.library.avcodec_free_context)(&raw mut self.context);
        }
    }
}
