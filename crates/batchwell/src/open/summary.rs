//! Opens a source of many files again without opening them.
//!
//! Where all files have the same columns, joining them needs only their numbers of rows and their
//! total costs. The shared index keeps those, and each file is then opened when it is first read.

use std::sync::Arc;

use batchwell_column::{Field, Result, ensure};
use batchwell_engine::{Beside, ColumnOf, ColumnReader, Cost, EndToEnd, Reader};
use batchwell_formats::{InferredTypes, OpenedFile};
use batchwell_store::{Manifest, Objects};
use serde::{Deserialize, Serialize};

use super::{
    join::{Joined, virtual_columns},
    parts::{File, Taker},
};
use crate::{
    Open,
    dataset::{Constants, Origin},
};

/// Raise it whenever [`Summary`] changes, or the same files would give other values in it.
const REVISION: u32 = 4;

#[derive(Serialize, Deserialize)]
pub(super) struct Summary {
    pub(super) key: u128,
    rows: Vec<u64>,
    /// The name and the type of each column.
    columns: Vec<String>,
    costs: Vec<Cost>,
    /// The types that fit the values of all files, if their format infers them.
    inferred: Option<Vec<u8>>,
    warnings: Vec<String>,
}

/// The key of a summary, which covers every file and option. Remote files get none, since opening
/// one would keep a decoding thread waiting for the network.
pub(super) fn key(manifest: &Manifest, taker: &Taker) -> Result<Option<u128>> {
    let is_local = |file| manifest.open(file).is_ok_and(|store| !store.is_remote());
    if taker.opener.shared_index().is_none()
        || taker.open.has_scanning_cast()
        || taker.open.named_dimensions().next().is_some()
        || !(0..manifest.count()).all(is_local)
    {
        return Ok(None);
    }
    let options: Vec<_> =
        Open::options().map(|spec| taker.open.get(spec.name)).collect::<Result<_>>()?;
    let hints: Vec<_> =
        taker.opener.options().types.iter().map(|(name, hint)| (name, hint.key())).collect();
    let all = serde_json::json!([
        REVISION,
        env!("CARGO_PKG_VERSION"),
        manifest.version(),
        options,
        hints,
        taker.preferred
    ]);
    Ok(Some(xxhash_rust::xxh3::xxh3_128(all.to_string().as_bytes())))
}

/// Whether each file gives alone exactly the columns that it gives among the others.
pub(super) fn are_alike(files: &[File], taker: &Taker) -> bool {
    let first = &files[0].parts[0];
    let is_plain = |file: &File| {
        let [part] = &file.parts[..] else { return false };
        part.episode.is_none()
            && part.steps.is_none()
            && !file.is_video
            && file.lacking.is_empty()
            && file.constants.is_none()
            && file.row_label.is_none()
            && file.skipped.1 == 0
            && part
                .columns
                .iter()
                .map(|column| &column.field)
                .eq(first.columns.iter().map(|column| &column.field))
            && (!taker.open.rows_are_files
                || part.scalars == first.scalars
                    && part
                        .columns
                        .iter()
                        .map(ColumnOf::rows)
                        .eq(first.columns.iter().map(ColumnOf::rows)))
    };
    !taker.opener.has_followed_links() && files.iter().all(is_plain)
}

fn described(field: &Field) -> String {
    format!("{:?} {}", field.name, field.kind)
}

impl Summary {
    pub(super) fn new(
        key: u128,
        joined: &dyn ColumnReader,
        rows: Vec<u64>,
        inferred: &[Arc<dyn InferredTypes>],
        warnings: &[String],
    ) -> Self {
        let costs = (0..joined.fields().len()).map(|column| joined.cost(column)).collect();
        Self {
            key,
            rows,
            columns: joined.fields().iter().map(described).collect(),
            costs,
            inferred: inferred.first().map(|types| types.saved()),
            warnings: warnings.into(),
        }
    }

    /// The source that this sums up. Only its first file is opened now.
    pub(super) fn joined(self, manifest: &Arc<Manifest>, taker: &Taker) -> Result<Joined> {
        let opener = taker.opener.with_options(taker.opener.options().clone());
        let (taker, files) = (Taker { opener, ..taker.clone() }, manifest.clone());
        let first = OpenedFile::new(manifest.open(0)?, &taker.opener)?;
        let inferred =
            self.inferred.and_then(|saved| first.contents.inferred_types()?.restored(&saved));
        let (rows, columns) = (self.rows.clone(), self.columns);
        let open = move |nth: usize| {
            let mut opened = OpenedFile::new(files.open(nth as u64)?, &taker.opener)?;
            inferred.iter().for_each(|types| opened.contents.adopt(types));
            let mut file = [taker.take(opened)?];
            let names = file[0].names.clone();
            taker.open.reconcile(&mut file, &names, &mut Constants::default(), &taker.opener)?;
            let [File { store, mut parts, .. }] = file;
            let own = parts[0].columns.iter().map(|column| described(&column.field));
            ensure!(
                parts[0].rows() == rows[nth] && own.eq(columns.iter().map(String::as_str)),
                Stale,
                file = store.name(),
                "the file changed after it was listed; open it again"
            );
            Beside::new(rows[nth], parts.remove(0).columns)
        };
        let fields = open(0)?.fields().into();
        let all: Reader =
            Arc::new(EndToEnd::deferred(fields, (&self.rows, self.costs), open).known_as(self.key));
        let stores: Vec<_> =
            (0..manifest.count()).map(|file| manifest.open(file)).collect::<Result<_>>()?;
        let named: Vec<_> = stores.iter().map(|store| store.name()).zip(self.rows).collect();
        Ok(Joined {
            columns: ColumnOf::all(&all),
            hidden: virtual_columns(&named, &named),
            origin: Origin {
                stores,
                warnings: self.warnings,
                constants: vec![Constants::default()],
                ..Origin::default()
            },
            ..Joined::default()
        })
    }
}
