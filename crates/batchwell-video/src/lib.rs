//! Decodes the packets of a video stream with libavcodec. The library is loaded when the first
//! decoder is made, so that nothing else needs it.

#![expect(unsafe_code)]

mod decoder;
mod library;

pub use decoder::{Codec, Decoder, Frame};
pub use library::set_ffmpeg_folder;
