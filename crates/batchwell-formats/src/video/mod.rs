//! MP4 and MOV files, with a row for each frame in the order in which they are shown.

mod boxes;
mod description;
mod frames;
mod group;
mod samples;
mod track;

use std::sync::Arc;

use batchwell_column::{
    DType, Dense, Field, Kind, Result, bail,
    media::{Image, Media},
};
use batchwell_engine::{ColumnOf, InMemory};
use batchwell_store::{Io, Store};
use track::Track;

use crate::{
    Array, Contents, Entry, Opener,
    format::{Format, Match, Role, no_such_column},
};

const FRAME: &str = "frame";
const TIME: &str = "time";

/// The name of the format of videos.
pub const VIDEO: &str = "video";
/// The name of the format of LeRobot's datasets, which are folders of tables and videos.
pub const LEROBOT: &str = "lerobot";

pub(crate) const FORMAT: Format = Format {
    name: VIDEO,
    extensions: &["mp4", "mov", "m4v"],
    score: |probe| {
        probe.by_content(probe.head.get(4..8) == Some(b"ftyp") && probe.head.starts_with(&[0, 0]))
    },
    open,
    role: Role::Members,
};

pub(crate) const LEROBOT_FORMAT: Format = Format {
    name: LEROBOT,
    extensions: &[],
    score: |_| Match::No,
    open: |_, _| {
        bail!(
            Value,
            suggest = ["format"],
            "format=\"lerobot\" makes a dataset of a whole folder; to look at its files, name them and leave format= out"
        )
    },
    role: Role::Members,
};

struct Video {
    store: Arc<dyn Store>,
    track: Arc<Track>,
    /// How the frames are served.
    image: Image,
    skips_errors: bool,
}

fn open(store: &Arc<dyn Store>, opener: &Arc<Opener>) -> Result<Box<dyn Contents>> {
    let file = store.open(&Io::new())?;
    let track = Track::read(&*file);
    let track = file.verify().and(track)?;
    let asked = opener.options.images.iter().rfind(|(name, _)| name == FRAME);
    let mut image = asked.map_or_else(Image::default, |(_, image)| *image);
    image.size.get_or_insert(track.size(image.orient));
    Ok(Box::new(Video {
        store: store.clone(),
        track: track.into(),
        image,
        skips_errors: opener.options.text.skips_errors,
    }))
}

impl Video {
    fn column(&self, name: &str) -> Result<ColumnOf> {
        match name {
            FRAME => Ok(frames::column(
                Field::media(FRAME, Media::Image(self.image), self.skips_errors),
                &self.store,
                &self.track,
                self.image,
            )),
            TIME => {
                let mut field = Field::new(TIME, Kind::scalar(DType::F64));
                field.units = Some("seconds".into());
                Ok(InMemory::column(field, Dense::from_slice(&self.track.times).into()))
            }
            _ => Err(no_such_column(name, self)),
        }
    }
}

impl Contents for Video {
    fn entries(&self) -> Vec<Entry> {
        let entry = |name: &str, kind| Entry::new(name, vec![self.track.rows()], Ok(kind));
        let frames = Entry {
            media: Some(Media::Image(self.image)),
            stored_bytes: self.track.samples.iter().map(|sample| u64::from(sample.size)).sum(),
            chunks: Some(vec![self.track.mean_group_rows()]),
            filters: vec![self.track.description.codec.name().into()],
            ..entry(FRAME, Kind::Bytes)
        };
        vec![frames, entry(TIME, Kind::scalar(DType::F64))]
    }

    fn array(&self, _: &str) -> Result<Array> {
        bail!(Value, "a video gives a row for each frame, not arrays; use bw.open")
    }

    fn columns(&self, names: &[String]) -> Result<Vec<ColumnOf>> {
        names.iter().map(|name| self.column(name)).collect()
    }

    fn whole(&self, name: &str) -> Result<(ColumnOf, bool)> {
        Ok((self.column(name)?, false))
    }

    fn is_plain_container(&self) -> bool {
        false
    }
}
