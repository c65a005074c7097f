//! Pictures or sound files in a folder for each class.

use std::sync::Arc;

use batchwell_column::{
    DType, Dense, Error, Field, Kind, Result, Strings, bail,
    media::{AUDIO_ENDINGS, Audio, IMAGE_ENDINGS, Image, Media},
    text,
};
use batchwell_engine::{ColumnOf, Fingerprint, Repeated};
use batchwell_store::{FileSet, Objects, OneObject, Store};

use super::{
    form::Form,
    names::Names,
    reader::{Member, MemberReader, Members, Place},
};
use crate::{
    Array, Contents, Entry, Hint, Opener,
    format::{Format, Role, no_such_column},
};

/// The name of the format of pictures, and their kind in a [`FileSet`].
pub const IMAGES: (&str, u8) = ("images", 0);
/// The name of the format of sound files, and their kind in a [`FileSet`].
pub const AUDIO: (&str, u8) = ("audio", 1);

const LABEL: &str = "label";
const PATH: &str = "path";

pub(crate) const IMAGE_FILES: Format = Format {
    name: IMAGES.0,
    extensions: IMAGE_ENDINGS,
    score: |probe| probe.by_name(),
    open: |store, opener| open(store, opener, "image", Media::Image(Image::default())),
    role: Role::Members,
};

pub(crate) const AUDIO_FILES: Format = Format {
    name: AUDIO.0,
    extensions: AUDIO_ENDINGS,
    score: |probe| probe.by_name(),
    open: |store, opener| open(store, opener, "audio", Media::Audio(Audio::default())),
    role: Role::Members,
};

pub(crate) fn format_of(set: &FileSet) -> &'static Format {
    if set.survey().kinds == 1 << AUDIO.1 { &AUDIO_FILES } else { &IMAGE_FILES }
}

/// The files that are rows.
#[derive(Clone)]
enum Files {
    /// Those of a set, from this one on.
    Many(Arc<FileSet>, u64),
    One(Arc<dyn Store>),
}

impl Members for Files {
    fn rows(&self) -> u64 {
        match self {
            Self::Many(set, first) => set.count() - first,
            Self::One(_) => 1,
        }
    }

    fn member(&self, _: usize, row: u64) -> Option<Member> {
        let (object, size) = match self {
            Self::Many(set, first) => (first + row, Objects::size(&**set, first + row)),
            Self::One(file) => (0, file.size()),
        };
        Some(Member { object, range: 0..size, inflated: None, crc: None })
    }

    fn name(&self, _: usize, row: u64) -> String {
        match self {
            Self::Many(set, first) => set.path_of(first + row).display().to_string(),
            Self::One(file) => file.name().into(),
        }
    }

    fn note_failure(&self, failure: &Error) {
        if let Self::Many(set, _) = self {
            set.note_failure(failure.kind());
        }
    }
}

impl Files {
    fn describe_names(&self, to: &mut Fingerprint) {
        if let Self::Many(set, first) = self {
            (*first..set.count()).for_each(|file| to.bytes(set.relative_path(file)));
        }
    }
}

struct Folder {
    files: Files,
    place: Place,
    column: (Field, Form),
    /// The name of each class, and its number of rows.
    classes: Vec<(String, u64)>,
}

/// The first file that is in a class's folder, and the classes. The root's own files sort first.
fn classes_of(set: &FileSet) -> (u64, Vec<(String, u64)>) {
    let top = |file: u64| {
        let path = set.relative_path(file);
        memchr::memchr(b'/', path).map(|slash| &path[..slash])
    };
    let Some(first) = (0..set.count()).find(|&file| top(file).is_some()) else {
        return (0, Vec::new());
    };
    let mut next = first;
    let class = |name: &String| {
        let start = next;
        let is_in = |file| {
            top(file)
                .is_some_and(|own| own == name.as_bytes() || String::from_utf8_lossy(own) == **name)
        };
        next = (start..set.count()).find(|&file| !is_in(file)).unwrap_or(set.count());
        (name.clone(), next - start)
    };
    (first, set.survey().top_folders.iter().map(class).collect())
}

fn open(
    store: &Arc<dyn Store>,
    opener: &Arc<Opener>,
    name: &str,
    media: Media,
) -> Result<Box<dyn Contents>> {
    let form = if opener.options.hint(name) == Some(Hint::Text) {
        Form::Bytes
    } else {
        Form::Media(media)
    };
    let (column, is_remote) = ((form.field(name, &opener.options), form), store.is_remote());
    let Some(set) = opener.storage.folder::<FileSet>(store.name()) else {
        let place = Place { objects: OneObject::of(store.clone()), is_remote };
        return Ok(Box::new(Folder {
            files: Files::One(store.clone()),
            place,
            column,
            classes: Vec::new(),
        }));
    };
    let (first, classes) = classes_of(&set);
    if first > 0 {
        let names =
            text::names((0..first).map(|file| String::from_utf8_lossy(set.relative_path(file))));
        opener.warn(format!(
            "{}: left out, since they are in no class's folder: {names}",
            store.name()
        ));
    }
    let empty: Vec<_> =
        classes.iter().filter(|(_, rows)| *rows == 0).map(|(name, _)| name).collect();
    if !empty.is_empty() {
        opener.warn(format!(
            "{}: these folders have no {}, and still count as classes: {}; a pattern such as \"*/*.jpg\" leaves them out",
            store.name(),
            media.noun(),
            text::names(empty)
        ));
    }
    let place = Place { objects: set.clone(), is_remote };
    Ok(Box::new(Folder { files: Files::Many(set, first), place, column, classes }))
}

impl Folder {
    fn column(&self, name: &str) -> Result<ColumnOf> {
        let (files, named) = (self.files.clone(), self.files.clone());
        Ok(match name {
            PATH => Names::column(
                PATH,
                files.rows(),
                Box::new(move |row| named.name(0, row)),
                Box::new(move |to| files.describe_names(to)),
            ),
            LABEL if !self.classes.is_empty() => {
                let names = Strings::from_text(self.classes.iter().map(|(name, _)| &**name));
                let codes = Dense::from_slice(&Vec::from_iter(0..self.classes.len() as i64));
                let rows = self.classes.iter().map(|(_, rows)| *rows);
                Repeated::column(Field::category(LABEL, Arc::new(names.into())), codes.into(), rows)
            }
            _ if name == self.column.0.name => {
                let place = Place { objects: self.place.objects.clone(), ..self.place };
                MemberReader::columns(files, place, vec![self.column.clone()]).remove(0)
            }
            _ => return Err(no_such_column(name, self)),
        })
    }
}

impl Contents for Folder {
    fn entries(&self) -> Vec<Entry> {
        let entry = |name: &str, kind| Entry::new(name, vec![self.files.rows()], Ok(kind));
        let sizes = (0..self.files.rows()).filter_map(|row| self.files.member(0, row));
        let files = Entry {
            stored_bytes: sizes.map(|member| member.range.end).sum(),
            media: self.column.0.encoded.as_ref().map(|encoded| encoded.media),
            ..entry(&self.column.0.name, Kind::Bytes)
        };
        let label = Entry { is_category: true, ..entry(LABEL, Kind::scalar(DType::I64)) };
        let label = (!self.classes.is_empty()).then_some(label);
        [files].into_iter().chain(label).chain([entry(PATH, Kind::Text)]).collect()
    }

    fn array(&self, _: &str) -> Result<Array> {
        bail!(Value, "this format gives a row for each file, not arrays; use bw.open")
    }

    fn columns(&self, names: &[String]) -> Result<Vec<ColumnOf>> {
        names.iter().map(|name| self.column(name)).collect()
    }

    fn whole(&self, name: &str) -> Result<(ColumnOf, bool)> {
        Ok((self.column(name)?, matches!(self.files, Files::One(_))))
    }

    fn is_plain_container(&self) -> bool {
        false
    }
}
