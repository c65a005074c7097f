//! Folders and patterns of pictures or sound files. Each is opened as one file with many rows.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
    sync::Arc,
};

use batchwell_column::{Result, bail, ensure, media::Media, text};
use batchwell_formats::{AUDIO, IMAGES, Opener, is_named_as_data};
use batchwell_store::{Choice, FileSet, Listing, Objects, pattern_root, url_of};

use super::{choice::is_note, leftovers::is_marker, splits};
use crate::Open;

/// The kind of file that a name shows.
pub(super) fn kind_of(name: &Path) -> Option<(&'static str, u8)> {
    Media::for_ending(name.extension()?.to_str()?)
        .map(|media| if let Media::Image(_) = media { IMAGES } else { AUDIO })
}

/// What is known of a source so far.
pub(super) enum Found {
    Media(PathBuf),
    /// It is no folder or pattern of pictures or sound. Any listing that was made is kept.
    Other(Option<Listing>),
}

/// Without `format=`, a folder that has files of another format is opened as that format.
fn choose(name: &OsStr, wanted: Option<u8>) -> Choice {
    let path = Path::new(name);
    match kind_of(path) {
        Some((_, kind)) if wanted.is_none_or(|wanted| wanted == kind) => Choice::Take(kind),
        Some(_) => Choice::Ignore,
        None if wanted.is_some() => Choice::Ignore,
        None if is_named_as_data(path, None) => Choice::GiveUp,
        None if is_note(path)
            || is_marker(&name.to_string_lossy())
            || name.eq_ignore_ascii_case("thumbs.db") =>
        {
            Choice::Ignore
        }
        None => Choice::Stray,
    }
}

fn list(
    source: &Path,
    wanted: Option<u8>,
    opener: &Opener,
) -> Result<(Option<FileSet>, Option<Listing>)> {
    let choose = |name: &OsStr| choose(name, wanted);
    if url_of(source).is_none() && source.is_dir() {
        return Ok((opener.list_folder(source, &format!("{wanted:?}"), &choose)?, None));
    }
    let listing = opener.storage.list(source)?;
    let set = match &listing {
        Listing::File(_) => None,
        Listing::Folder(files) => {
            FileSet::of_files((source, source), files, &choose, &opener.storage)?
        }
        Listing::Glob(files) => {
            FileSet::of_files((source, &pattern_root(source)), files, &choose, &opener.storage)?
        }
    };
    Ok((set, Some(listing)))
}

pub(super) fn find(source: &Path, open: &Open, opener: &Opener) -> Result<Found> {
    let format = open.format.format.as_deref();
    let named = |format: &str| [IMAGES, AUDIO].into_iter().find(|(name, _)| *name == format);
    let wanted = match format
        .map(|format| named(format).or_else(|| kind_of(&Path::new("name").with_extension(format))))
    {
        Some(None) => return Ok(Found::Other(None)),
        wanted => wanted.flatten().map(|(_, kind)| kind),
    };
    let (set, listing) = list(source, wanted, opener)?;
    let Some(set) = set.filter(|set| set.count() > 0) else { return Ok(Found::Other(listing)) };
    let (survey, name) = (set.survey(), source.display());
    if let Some(split) = open.split.as_deref().filter(|split| !splits::is_folder_of(source, split))
    {
        let folder = survey.top_folders.iter().find(|own| *own == split);
        let folder = folder.or_else(|| {
            survey.top_folders.iter().find(|own| splits::is_folder_of(Path::new(own), split))
        });
        return match folder.filter(|_| !matches!(listing, Some(Listing::Glob(_)))) {
            Some(folder) => find(&source.join(folder), open, opener),
            None => bail!(
                Key,
                file = name,
                suggest = ["split"],
                "it is no folder with the split {split:?} in it; name the split's own folder"
            ),
        };
    }
    ensure!(
        survey.kinds.is_power_of_two(),
        Value,
        file = name,
        suggest = ["format"],
        "it has both pictures and sound files; choose with format=\"images\" or format=\"audio\""
    );
    if survey.top_folders.len() > 1
        && survey.top_folders.iter().all(|folder| splits::exactly(folder).is_some())
    {
        opener.warn(format!(
            "{name}: its folders {} look like splits, but they are taken for classes; split= takes one, and so does naming its folder",
            text::names(&survey.top_folders)
        ));
    }
    if survey.stray_count > 0 {
        opener.warn(format!(
            "{name}: {} file(s) are left out, since they are of no format that is read, such as {}; format= silences this",
            survey.stray_count,
            text::names(&survey.strays)
        ));
    }
    Ok(Found::Media(opener.storage.add_folder(Arc::new(set))))
}
