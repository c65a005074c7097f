//! What a track says about all of its frames: their codec, size, colours and rotation.

use batchwell_column::{Result, bail, ensure, media::MAX_PIXELS};
use batchwell_pictures::{Planes, Size};
use batchwell_video::Codec;

use super::boxes::{Fields, damaged};

pub(super) struct Description {
    pub(super) codec: Codec,
    pub(super) configuration: Vec<u8>,
    pub(super) size: Size,
    /// The layout that the configuration suggests. Only the memory budget rests on it.
    pub(super) planes: Planes,
    /// The matrix and whether the range is full, for streams that do not say.
    pub(super) colors: Option<(u8, bool)>,
    /// By the numbers of EXIF.
    pub(super) orientation: u8,
}

fn orientation(mut header: Fields<'_>) -> Result<u8> {
    let (time_bytes, _) = header.time_bytes_and_flags()?;
    header.take(3 * time_bytes + 24)?;
    let matrix = (0..5).map(|_| header.signed(4).map(i64::signum)).collect::<Result<Vec<_>>>()?;
    Ok(match [matrix[0], matrix[1], matrix[3], matrix[4]] {
        [1, 0, 0, 1] | [0, 0, 0, 0] => 1,
        [-1, 0, 0, 1] => 2,
        [-1, 0, 0, -1] => 3,
        [1, 0, 0, -1] => 4,
        [0, 1, 1, 0] => 5,
        [0, 1, -1, 0] => 6,
        [0, -1, -1, 0] => 7,
        [0, -1, 1, 0] => 8,
        _ => bail!(
            Format,
            reason = Unsupported,
            "it is to be shown at an angle that is no multiple of 90 degrees; encode it again"
        ),
    })
}

fn planes(codec: Codec, configuration: &[u8]) -> Planes {
    let byte = |at: usize| configuration.get(at).copied().unwrap_or(0);
    let (is_444, is_422) = match codec {
        Codec::H264 => (byte(1) == 244, byte(1) == 122),
        Codec::Hevc => (byte(16) & 3 == 3, byte(16) & 3 == 2),
        Codec::Vp9 => (byte(6) >> 1 & 7 == 3, byte(6) >> 1 & 7 == 2),
        Codec::Av1 => (byte(2) >> 2 & 3 == 0, byte(2) >> 2 & 3 == 2),
    };
    Planes::Three([u8::from(!is_444 && !is_422), u8::from(!is_444)])
}

fn colors(mut fields: Fields<'_>) -> Result<Option<(u8, bool)>> {
    if !matches!(fields.take(4)?, b"nclx" | b"nclc") {
        return Ok(None);
    }
    let matrix = fields.take(4).and_then(|_| fields.number(2))?;
    Ok(Some((matrix as u8, fields.rest.first().is_some_and(|flags| flags >> 7 == 1))))
}

impl Description {
    pub(super) fn of(track: Fields<'_>, tables: Fields<'_>) -> Result<Self> {
        let mut entries = tables.needed(&[b"stsd"])?;
        let entries = entries.take(8).and_then(|_| entries.children())?;
        let mut entry = *entries.first().ok_or_else(|| damaged("it names no codec"))?;
        ensure!(
            entries.iter().all(|other| other.rest == entry.rest),
            Format,
            reason = Unsupported,
            "its codec's settings change on the way, as they do in joined videos; encode it again"
        );
        let (codec, name) = match &entry.name {
            b"avc1" | b"avc3" => (Codec::H264, b"avcC"),
            b"hvc1" | b"hev1" => (Codec::Hevc, b"hvcC"),
            b"vp09" => (Codec::Vp9, b"vpcC"),
            b"av01" => (Codec::Av1, b"av1C"),
            other => bail!(
                Format,
                reason = Unsupported,
                "no frame can be read, since its codec is \"{}\", and only H.264, HEVC, VP9 and AV1 are decoded; encode it again with one of those",
                other.escape_ascii()
            ),
        };
        entry.take(24)?;
        let (width, height) = (entry.number(2)? as usize, entry.number(2)? as usize);
        ensure!(
            (1..=MAX_PIXELS).contains(&(height * width)),
            Format,
            "its frames are {height} high and {width} wide, and need from 1 to 256 million pixels"
        );
        entry.take(50)?;
        let configuration = entry.needed(&[name])?.rest;
        Ok(Self {
            codec,
            configuration: if codec == Codec::Vp9 { Vec::new() } else { configuration.into() },
            size: Size::new(height, width),
            planes: planes(codec, configuration),
            colors: entry.find(&[b"colr"])?.map(colors).transpose()?.flatten(),
            orientation: orientation(track.needed(&[b"tkhd"])?)?,
        })
    }
}
