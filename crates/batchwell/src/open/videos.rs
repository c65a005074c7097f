//! What videos need when they are joined: a label from their folders, and one type for their frames.

use std::{collections::BTreeSet, ffi::OsStr, path::Path, sync::Arc};

use batchwell_column::{
    Dense, Field, Result, Strings,
    media::{Encoded, Media},
};
use batchwell_engine::Repeated;

use super::parts::{Across, File, Taker};

const LABEL: &str = "label";
const SPLITS: [&str; 7] = ["train", "training", "val", "valid", "validation", "test", "testing"];

/// For each file, the first folder at which the paths part, other than a split's. There are none
/// unless each is in one.
fn class_folders(files: &[File], taker: &Taker) -> Option<Vec<String>> {
    let folders: Vec<Vec<&OsStr>> = files
        .iter()
        .map(|file| Some(Path::new(file.store.name()).parent()?.iter().collect()))
        .collect::<Option<_>>()?;
    let names_at = |at: usize| BTreeSet::from_iter(folders.iter().filter_map(|own| own.get(at)));
    let is_split = |name: &&&OsStr| SPLITS.iter().any(|split| name.eq_ignore_ascii_case(split));
    let depth = (0..folders.iter().map(Vec::len).max()?)
        .find(|&at| names_at(at).len() > 1 && !names_at(at).iter().all(is_split))?;
    if let Some(stray) = folders.iter().position(|own| own.len() <= depth) {
        taker.opener.warn(format!(
            "{} is not in the folder of a class, so the videos have no label; move it, or leave it out with a pattern",
            files[stray].store.name()
        ));
    }
    folders.iter().map(|own| Some(own.get(depth)?.to_string_lossy().into_owned())).collect()
}

/// Gives videos that lie in a folder for each class the column `label`, if it is wanted.
pub(super) fn add_labels(files: &mut [File], taker: &Taker) -> Result<()> {
    let is_video = files.iter().all(|file| file.is_video);
    let Some(folders) = is_video.then(|| class_folders(files, taker)).flatten() else {
        return Ok(());
    };
    let names: Vec<&String> = match &taker.named {
        Some(names) => {
            names.iter().filter(|(_, stored)| stored == LABEL).map(|(name, _)| name).collect()
        }
        None => Vec::new(),
    };
    let (usual, classes) = (LABEL.to_owned(), Vec::from_iter(BTreeSet::from_iter(&folders)));
    let categories = Arc::new(Strings::from_text(classes.iter().map(|own| own.as_str())).into());
    for name in if taker.named.is_some() { names } else { vec![&usual] } {
        let field = Field::category(name, Arc::clone(&categories));
        for (file, folder) in files.iter_mut().zip(&folders) {
            let (part, code) =
                (&mut file.parts[0], classes.partition_point(|own| *own < folder) as i64);
            let rows = if taker.open.rows_are_files { 1 } else { part.rows() };
            let column = Repeated::column(field.clone(), Dense::from_slice(&[code]).into(), [rows]);
            part.columns.extend(taker.open.cast_before_joining(vec![column])?);
            part.scalars.push(name.clone());
            file.lacking.retain(|(own, _)| own != name);
            file.names.extend(taker.named.is_none().then(|| (usual.clone(), usual.clone())));
        }
    }
    Ok(())
}

/// Where videos differ in size, serves each frame at its own.
pub(super) fn unify_sizes(across: &mut Across<'_>) {
    let image = |field: &Field| {
        if let Media::Image(image) = field.encoded.as_ref()?.media { Some(image) } else { None }
    };
    let sizes: Option<BTreeSet<_>> =
        across.iter().map(|(_, column)| Some(image(&column.field)?.size)).collect();
    if sizes.is_none_or(|sizes| sizes.len() == 1) {
        return;
    }
    for (_, column) in across {
        if let Some((mut own, encoded)) = image(&column.field).zip(column.field.encoded.as_deref())
        {
            own.size = None;
            let media = Media::Image(own);
            column.field.encoded = Some(Encoded { media, ..encoded.clone() }.into());
        }
    }
}
