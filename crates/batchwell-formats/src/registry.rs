//! The list of formats, and how a file finds its own.

use std::{path::Path, sync::Arc};

use batchwell_column::{Context, Result, ensure, error, text::names};
use batchwell_store::{FileSet, IndexKey, Io, KeyFolder, ReadAt, Store};

use crate::{
    Contents, InferredTypes, Opener,
    containers::{files, hdf5, nifti, npy, zarr},
    conventions::{anndata, cf},
    format::{Format, Match, PlainArrays, Probe, Role, extension},
    members,
    tables::{arrow, parquet},
    text, tokens, video,
};

/// Of the formats that match a file equally well, the first in this list reads it.
const FORMATS: &[Format] = &[
    npy::NPY,
    npy::NPZ,
    cf::FORMAT,
    anndata::H5AD,
    anndata::TENX,
    parquet::FORMAT,
    arrow::FORMAT,
    hdf5::FORMAT,
    zarr::FORMAT,
    nifti::FORMAT,
    video::FORMAT,
    video::LEROBOT_FORMAT,
    tokens::FORMAT,
    members::TAR,
    members::ZIP,
    members::IMAGE_FILES,
    members::AUDIO_FILES,
    text::JSON,
    text::CTF,
    text::CSV,
    text::LINES,
    text::EDGES,
    files::FORMAT,
];

/// The names that `format=` takes.
pub fn format_names() -> Vec<&'static str> {
    FORMATS.iter().map(|format| format.name).collect()
}

/// Whether a file has the extension of a text format, so that it has no rows if it is empty.
pub fn is_named_as_text(path: &Path) -> bool {
    let extension = extension(path);
    FORMATS
        .iter()
        .any(|format| matches!(format.role, Role::Text) && format.extensions.contains(&&*extension))
}

/// Whether a file has an extension of `format`, or without one, of any format.
///
/// A format that has no extensions of its own takes those of all. For `"files"`, any name will do.
pub fn is_named_as_data(path: &Path, format: Option<&str>) -> bool {
    match format.and_then(named) {
        Some(format) if format.name == files::FORMAT.name => true,
        Some(format) if !format.extensions.is_empty() => format.is_named_like(path),
        _ => FORMATS
            .iter()
            .any(|format| !matches!(format.role, Role::Members) && format.is_named_like(path)),
    }
}

/// Whether a file has the extension of a tar or zip archive.
pub fn is_named_as_archive(path: &Path) -> bool {
    members::TAR.is_named_like(path) || members::ZIP.is_named_like(path)
}

/// Whether a file has the extension of a NIfTI scan, or of the header of one.
pub fn is_named_as_scan(path: &Path) -> bool {
    nifti::FORMAT.is_named_like(path)
}

/// Whether a file has the extension of a video.
pub fn is_named_as_video(path: &Path) -> bool {
    video::FORMAT.is_named_like(path)
}

/// Whether a Zarr store may be opened under this value of `format=`.
pub fn may_be_zarr(format: Option<&str>) -> bool {
    let fits =
        |own: &Format| own.name == zarr::FORMAT.name || matches!(own.role, Role::Convention(_));
    format.is_none_or(|name| named(name).is_some_and(fits))
}

/// The format that has this name, or this extension.
fn named(name: &str) -> Option<&'static Format> {
    let by_extension = || FORMATS.iter().find(|format| format.extensions.contains(&name));
    FORMATS.iter().find(|format| format.name == name).or_else(by_extension)
}

/// A file, indexed and ready to give readers.
pub struct OpenedFile {
    /// Its bytes.
    pub store: Arc<dyn Store>,
    /// What it holds.
    pub contents: Box<dyn Contents>,
    /// The name of its format.
    pub format: &'static str,
}

impl OpenedFile {
    /// Gives files whose types are inferred from their values the types that fit them all. Returns
    /// those types, once for each such format.
    pub fn share_schemas(files: &mut [Self]) -> Vec<Arc<dyn InferredTypes>> {
        let mut joint: Vec<Box<dyn InferredTypes>> = Vec::new();
        let several = files.iter().filter(|_| files.len() > 1);
        for own in several.filter_map(|file| file.contents.inferred_types()) {
            match joint.iter_mut().find(|known| known.is_like(own)) {
                Some(known) => known.merge_from(own),
                None => joint.push(own.boxed()),
            }
        }
        let joint: Vec<Arc<dyn InferredTypes>> = joint.into_iter().map(Arc::from).collect();
        for types in &joint {
            let alike = files.iter_mut().filter(|file| {
                file.contents.inferred_types().is_some_and(|own| own.is_like(&**types))
            });
            alike.for_each(|file| file.contents.adopt(types));
        }
        joint
    }

    /// Opens `store` as the format that was asked for, else by its content, else by its extension.
    pub fn new(store: Arc<dyn Store>, opener: &Arc<Opener>) -> Result<Self> {
        let opened = open(&store, opener);
        // Whatever went wrong, a file that changed meanwhile is the better explanation.
        store.check_unchanged()?;
        let (format, contents) = opened.in_file(|| store.name())?;
        Ok(Self { contents, store, format })
    }
}

fn open(store: &Arc<dyn Store>, opener: &Arc<Opener>) -> Result<(&'static str, Box<dyn Contents>)> {
    let (path, options) = (Path::new(store.name()), &opener.options);
    let unknown = |name: &str| {
        let known = names(format_names());
        error!(Value, suggest = ["format"], "format={name:?} is not known; use one of {known}")
    };
    let asked = options.format.as_deref().map(|name| named(name).ok_or_else(|| unknown(name)));
    let is_zarr_folder = opener.storage.folder::<KeyFolder>(store.name()).is_some();
    let may_be_empty = is_zarr_folder
        || options.format.as_deref() == Some(files::FORMAT.name)
        || members::IMAGE_FILES.is_named_like(path)
        || members::AUDIO_FILES.is_named_like(path);
    ensure!(store.size() > 0 || may_be_empty, Format, "the file is empty");
    let format = match (asked, opener.storage.folder::<FileSet>(store.name())) {
        (Some(format), _) => format?,
        (None, Some(set)) => members::format_of(&set),
        (None, None) if is_zarr_folder => &zarr::FORMAT,
        (None, None) => match recognise(&**store, opener)? {
            format
                if format.name == npy::NPZ.name && members::is_zip_of_samples(store, opener)? =>
            {
                if zarr::is_zipped_store(store, opener)? {
                    &zarr::FORMAT
                } else {
                    &members::ZIP
                }
            }
            format => format,
        },
    };
    if let (Role::Convention(convention), true) = (&format.role, is_zarr_folder) {
        options.check_for(format.name)?;
        return Ok((zarr::FORMAT.name, (convention.open)(zarr::root(store, opener)?, opener)?));
    }
    let (Role::Container(open_root), None) = (&format.role, &options.format) else {
        options.check_for(format.name)?;
        return Ok((format.name, (format.open)(store, opener)?));
    };
    let root = open_root(store, opener)?;
    for other in FORMATS {
        if let Role::Convention(convention) = &other.role
            && (convention.recognises)(&*root, path, options)
        {
            options.check_for(other.name)?;
            // The names of the conventions are those of kinds of HDF5 file.
            let name = if format.name == zarr::FORMAT.name { format.name } else { other.name };
            return Ok((name, (convention.open)(root, opener)?));
        }
    }
    options.check_for(format.name)?;
    Ok((format.name, Box::new(PlainArrays(root))))
}

/// The format of a file. A shared index remembers it, so that a later open does not read the file.
fn recognise(store: &dyn Store, opener: &Opener) -> Result<&'static Format> {
    // The list of formats and their scores may differ in another release.
    let kind = format!("format {} {}", env!("CARGO_PKG_VERSION"), opener.options.expects_edges);
    let name = opener.cache.fact(IndexKey { source: store, kind: &kind, revision: 1 }, || {
        let file = store.open(&Io::new())?;
        let best = best_match(&*file, Path::new(store.name()), opener);
        file.verify().and(best).map(|format| format.name.into())
    })?;
    named(&name).ok_or_else(|| error!(Internal, "the format {name:?} is not in the registry"))
}

fn best_match(file: &dyn ReadAt, path: &Path, opener: &Opener) -> Result<&'static Format> {
    let head = &file.read(0..file.size().min(512))?;
    text::refuse_other_compression(head)?;
    let (mut best, mut best_score) = (None, Match::No);
    for format in FORMATS {
        let score = (format.score)(&Probe { head, file, path, options: &opener.options, format });
        if score > best_score {
            (best, best_score) = (Some(format), score);
        }
        // Later formats cannot do better, and some read much more of the file to find out.
        if score == Match::Content {
            break;
        }
    }
    best.ok_or_else(|| {
        error!(
            Format,
            suggest = ["format"],
            "neither its content nor its name is that of a known format; pass one of {} as format=",
            names(format_names())
        )
    })
}
