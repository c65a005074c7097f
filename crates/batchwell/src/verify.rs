//! Decoding every block of some files, to find the damaged ones.

use std::{
    ops::Range,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use batchwell_column::{
    ErrorKind, Reason, Result,
    media::{Cell, Media},
};
use batchwell_engine::{ColumnOf, Reader, Resources, Scanner};
use batchwell_formats::{OpenedFile, Opener};
use batchwell_pictures::{File, Source};
use batchwell_sound::Sound;
use batchwell_store::{default_threads, in_parallel};
use serde::Serialize;

use crate::{Open, media::cells_of};

/// The search of a column stops after this many damaged ranges, since a longer list helps no one.
const MOST_DAMAGES: usize = 1000;

/// Something that cannot be read.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Damage {
    /// The column, unless the whole file is lost.
    pub column: Option<String>,
    /// The rows, where that is known.
    pub rows: Option<Range<u64>>,
    /// What is wrong.
    pub reason: String,
}

/// What was found in one file.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Verdict {
    /// The path from the root.
    pub path: String,
    /// How many columns were decoded.
    pub columns: usize,
    /// What is damaged.
    pub damaged: Vec<Damage>,
    /// What was not decoded, since it is not supported.
    pub unchecked: Vec<Damage>,
}

/// Finds the rows of one column that cannot be read.
struct Search<'a> {
    reader: Reader,
    scanner: &'a Scanner,
    found: Vec<(Range<u64>, String)>,
}

impl Search<'_> {
    /// The message of every error that reading `rows` gives.
    fn reasons(&self, rows: Range<u64>) -> Result<Vec<String>> {
        let failures = Arc::new(Mutex::new(Vec::new()));
        let scanner = Scanner::new(Resources {
            failures: Some(failures.clone()),
            ..Resources::transient(default_threads())
        });
        let Err(failure) = scanner.read(&self.reader, rows) else { return Ok(Vec::new()) };
        let mut all = std::mem::take(&mut *failures.lock().unwrap_or_else(PoisonError::into_inner));
        all.push(failure);
        if let Some(other) = all
            .iter()
            .find(|failure| [ErrorKind::Foreign, ErrorKind::Stale].contains(&failure.kind()))
        {
            return Err(other.clone());
        }
        let mut reasons: Vec<String> = all.iter().map(ToString::to_string).collect();
        reasons.sort();
        reasons.dedup();
        Ok(reasons)
    }

    fn check(&mut self, rows: Range<u64>) -> Result<()> {
        if self.found.len() >= MOST_DAMAGES || self.scanner.read(&self.reader, rows.clone()).is_ok()
        {
            return Ok(());
        }
        let reasons = self.reasons(rows.start..rows.start + 1)?;
        let is_one_piece =
            !reasons.is_empty() && reasons == self.reasons(rows.end - 1..rows.end)?;
        if rows.end - rows.start > 1 && !is_one_piece {
            let middle = rows.start.midpoint(rows.end);
            return self.check(rows.start..middle).and_then(|()| self.check(middle..rows.end));
        }
        for reason in reasons {
            match self
                .found
                .iter_mut()
                .rfind(|(known, same)| known.end == rows.start && *same == reason)
            {
                Some((known, _)) => known.end = rows.end,
                None => self.found.push((rows.clone(), reason)),
            }
        }
        Ok(())
    }
}

/// Decodes each picture or sound file in `rows`, and lists the row and the error of each that fails.
fn undecodable(
    reader: &Reader,
    scanner: &Scanner,
    rows: Range<u64>,
) -> Result<Vec<(Range<u64>, String)>> {
    // Rows that cannot even be read are found by the search.
    let (Some(encoded), Ok(column)) =
        (&reader.fields()[0].encoded, scanner.read(reader, rows.clone()))
    else {
        return Ok(Vec::new());
    };
    let decode = |cell: &Cell<'_>| match &encoded.media {
        Media::Image(image) => {
            let file = File::open(cell.contents()?, image)?;
            file.read(file.size().into(), 1).map(drop)
        }
        Media::Audio(audio) => Sound::decode(cell.contents()?, audio).map(drop),
    };
    let (cells, own_rows) = cells_of(&column.values)?;
    let found = in_parallel(default_threads(), own_rows.into_iter().enumerate(), |(nth, row)| {
        let (row, cell) = (rows.start + row as u64, Cell::parse(cells.get(nth)));
        Ok(cell.and_then(|cell| {
            Some((row..row + 1, decode(&cell).err()?.at(cell.name()).to_string()))
        }))
    })?;
    Ok(found.into_iter().flatten().collect())
}

fn verify(
    open: &Open,
    opener: &Arc<Opener>,
    file: &OpenedFile,
    progress: &dyn Fn(f64),
) -> Result<Verdict> {
    let mut verdict = Verdict {
        path: file.store.name().into(),
        columns: 0,
        damaged: Vec::new(),
        unchecked: Vec::new(),
    };
    let (listed, others, scanner) =
        (file.contents.entries(), file.contents.unlisted(), Scanner::default());
    let total =
        listed.iter().chain(&others).map(|entry| entry.stored_bytes as f64 + 1.0).sum::<f64>();
    let mut done = 0.0;
    let names = listed.iter().map(|entry| (entry.name.clone(), entry.name.clone())).collect();
    let names = open.with_structs_as_media(file, names, true);
    for (nth, entry) in listed.iter().chain(&others).enumerate() {
        let damage = |rows, reason: String| {
            let reason = reason
                .strip_prefix(&format!("{}: ", file.store.name()))
                .map_or(reason.clone(), String::from);
            Damage { column: Some(entry.name.clone()), rows, reason }
        };
        let reader = match (&entry.kind, nth < listed.len()) {
            (Err(refusal), _) => {
                let is_unchecked =
                    matches!(refusal.reason(), Some(Reason::Unsupported | Reason::LinkNotAllowed));
                if is_unchecked { &mut verdict.unchecked } else { &mut verdict.damaged }
                    .push(damage(None, refusal.to_string()));
                continue;
            }
            (_, true) => {
                let served = names
                    .iter()
                    .find(|(_, stored)| *stored == entry.name)
                    .map_or(&entry.name, |pair| &pair.0);
                let column =
                    file.contents.whole(&entry.name).map(|(column, _)| column.renamed(served));
                column
                    .and_then(|column| open.as_media(column, &entry.name, file, opener))
                    .and_then(ColumnOf::alone)
            }
            (_, false) => {
                file.contents.array(&entry.name).and_then(|array| array.reader(array.whole()))
            }
        };
        verdict.columns += 1;
        let mut search = match reader {
            Ok(reader) => Search { reader, scanner: &scanner, found: Vec::new() },
            Err(failure) => {
                verdict.damaged.push(damage(None, failure.to_string()));
                continue;
            }
        };
        let (share, all) = ((entry.stored_bytes as f64 + 1.0) / total, search.reader.rows());
        let mut broken = Vec::new();
        // An array that was never written has nothing to decode, however large it is.
        for rows in Scanner::row_ranges(&search.reader).take_while(|_| {
            entry.stored_bytes > 0 || entry.is_size_unknown || entry.chunks.is_none()
        }) {
            if search.found.len() >= MOST_DAMAGES {
                search.found.push((
                    rows.start..all,
                    format!("not checked, after {MOST_DAMAGES} damaged places"),
                ));
                break;
            }
            search.check(rows.clone())?;
            broken.extend(undecodable(&search.reader, &scanner, rows.clone())?);
            progress(done + share * rows.end as f64 / all as f64);
        }
        done += share;
        verdict.damaged.extend(
            search.found.into_iter().chain(broken).map(|(rows, reason)| damage(Some(rows), reason)),
        );
    }
    Ok(verdict)
}

impl Open {
    /// Decodes every block of the files, and each picture and sound file in them. `progress` is given the fraction that is done.
    pub fn verify(&self, paths: &[PathBuf], progress: impl Fn(f64)) -> Result<Vec<Verdict>> {
        let stored = self.clone().decode(false);
        let opener = stored.opener()?;
        // The listing of a LeRobot dataset has only its tables.
        let videos = paths.iter().filter(|path| path.join("meta/info.json").is_file());
        let videos = videos.map(|root| root.join("videos")).filter(|folder| folder.is_dir());
        let paths = stored.files(&Vec::from_iter(paths.iter().cloned().chain(videos)), &opener)?;
        let one = |(nth, path): (usize, &PathBuf)| match stored.one_file(path, &opener, Ok)? {
            Ok(file) => verify(self, &opener, &file, &|done| {
                progress((nth as f64 + done) / paths.len() as f64)
            }),
            Err(failure) if failure.kind() != ErrorKind::Format => Err(failure),
            Err(failure) => {
                let damaged =
                    vec![Damage { column: None, rows: None, reason: failure.to_string() }];
                Ok(Verdict {
                    path: opener.storage.open(path)?.name().into(),
                    columns: 0,
                    damaged,
                    unchecked: Vec::new(),
                })
            }
        };
        paths.iter().enumerate().map(one).collect()
    }
}
