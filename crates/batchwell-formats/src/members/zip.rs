//! Zip files. Each member is compressed by itself, so any of them can be read alone.

use std::{io::Read, sync::Arc};

use batchwell_column::Result;
use batchwell_store::{IndexKey, IndexWriter, Io, ReadAt, Store, Stream, check_interrupt};
use flate2::read::DeflateDecoder;

use super::{
    archive,
    form::last_part,
    reader::Member,
    samples::{Catalogue, Samples, split_name},
};
use crate::{
    Contents, Opener,
    format::{Format, Role},
    zip_directory::{ZipMember, zip_directory, zip_member},
};

pub(crate) const ZIP: Format = Format {
    name: "zip",
    extensions: &["zip"],
    score: |probe| probe.by_name(),
    open,
    role: Role::Members,
};

/// A zip file that has `.npy` members and no pictures or sound is NumPy's archive of arrays,
/// whatever its name is.
pub(crate) fn is_zip_of_samples(store: &Arc<dyn Store>, opener: &Opener) -> Result<bool> {
    if !ZIP.is_named_like(store.path()) {
        return Ok(false);
    }
    let key = IndexKey { source: &**store, kind: "zip without arrays", revision: 1 };
    let index = opener.cache.get_or_build(key, |_| {
        let file = store.open(&Io::new())?;
        let is_media = |name: &str| {
            name.rsplit('.').next().and_then(batchwell_column::media::Media::for_ending).is_some()
        };
        let has_arrays = zip_directory(&*file).map(|all| {
            all.file_names().any(|name| name.ends_with(".npy")) && !all.file_names().any(is_media)
        });
        file.verify().and(has_arrays).map(|has_arrays| !has_arrays)
    })?;
    index.catalogue()
}

fn open(store: &Arc<dyn Store>, opener: &Arc<Opener>) -> Result<Box<dyn Contents>> {
    let key = IndexKey { source: &**store, kind: "zip", revision: 1 };
    let index = opener.cache.get_or_build(key, |writer| {
        let file = store.open(&Io::new())?;
        let catalogue = build(&*file, writer, opener);
        file.verify().and(catalogue)
    })?;
    archive::open(store, &index, opener)
}

fn build(file: &dyn ReadAt, writer: &mut IndexWriter, opener: &Opener) -> Result<Catalogue> {
    let (mut archive, mut samples) = (zip_directory(file)?, Samples::in_any_order());
    for nth in 0..archive.len() {
        check_interrupt().and_then(|()| opener.check_wanted())?;
        let Some((path, member)) = zip_member(&mut archive, nth, file.size())? else { continue };
        let Some(name) = split_name(&path) else { continue };
        let Some(ZipMember { range, inflated, crc }) = member else {
            samples.pass_over(&path);
            continue;
        };
        let member = Member { object: 0, range, inflated, crc: Some(crc) };
        let raw = Stream::new(file, member.range.start).take(member.range.end - member.range.start);
        match member.inflated.is_some() && last_part(&name.1) == "npy" {
            true => samples.add(name, &member, DeflateDecoder::new(raw))?,
            false => samples.add(name, &member, raw)?,
        }
    }
    Ok(samples.finish(writer))
}
