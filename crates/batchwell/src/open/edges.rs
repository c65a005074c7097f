//! Finding a graph's edges in files.

use std::path::PathBuf;

use batchwell_column::{Context, Kind, Result, bail, ensure, text};
use batchwell_engine::ColumnOf;
use batchwell_formats::{Axis, OpenedFile};

use crate::{
    Dataset, Open,
    dataset::{Origin, Table},
};

/// Guesses the names of the source and target columns, or of one array that holds both.
fn usual_names(file: &OpenedFile) -> Result<Vec<String>> {
    let entries = file.contents.entries();
    let has = |name: &&str| entries.iter().any(|entry| entry.name == *name);
    let usual = [&["edge_index"][..], &["source", "target"], &["src", "dst"], &["from", "to"]];
    match usual.iter().find(|names| names.iter().all(has)) {
        Some(names) => Ok(names.iter().map(|&name| name.into()).collect()),
        None if entries.len() <= 2 => Ok(entries.into_iter().map(|entry| entry.name).collect()),
        None => bail!(
            Key,
            suggest = ["edges"],
            "say with edges= which [2, E] array, or which two columns, are the edges; it has {}",
            text::names(entries.iter().map(|entry| &entry.name))
        ),
    }
}

/// Splits a (2, E) or (E, 2) array into a column of sources and a column of targets.
fn ends_in(file: &OpenedFile, name: &str) -> Result<Vec<ColumnOf>> {
    let array = file.contents.array(name).map_err(|failure| match failure.kind() {
        batchwell_column::ErrorKind::Value => {
            batchwell_column::error!(
                Value,
                suggest = ["edges"],
                "it holds records, so edges= must name two columns"
            )
        }
        _ => failure,
    })?;
    let pair = array.shape().iter().position(|&len| len == 2).filter(|_| array.shape().len() == 2);
    let (Some(pair), Kind::Dense(..) | Kind::Text | Kind::Bytes) = (pair, array.kind()) else {
        bail!(
            Value,
            "{name:?} has the shape {}; edges need (2, E) or (E, 2), or two columns",
            text::shape(array.shape())
        )
    };
    let end = |start: u64| {
        let view = vec![array.whole()[1 - pair], Axis { axis: pair, start, step: 1, len: 1 }];
        Ok(ColumnOf::new(array.reader(view)?, 0)
            .renamed(format!("{name}[{}{start}]", ":, ".repeat(pair))))
    };
    (0..2).map(end).collect()
}

impl Open {
    /// Reads plain text, and files of no known format, as edge lists.
    pub fn expecting_edges(mut self) -> Self {
        self.format.expects_edges = true;
        self
    }

    /// The sources and the targets of a graph's edges, as two columns.
    ///
    /// `names` are two columns, or one array of shape (2, E) or (E, 2). With none, the usual ones are taken.
    pub fn edges(&self, paths: Vec<PathBuf>, names: &[String]) -> Result<Dataset> {
        ensure!(
            names.len() <= 2,
            Value,
            suggest = ["edges"],
            "edges= takes the name of one array, or of two columns"
        );
        let open = self.clone().expecting_edges();
        let opener = open.opener()?;
        let files = open.files(&paths, &opener)?;
        let first = || open.one_file(&files[0], &opener, |file| file);
        let names = match names {
            [] => first().and_then(|file| usual_names(&file).in_file(|| file.store.name()))?,
            given => given.into(),
        };
        let [name] = &names[..] else { return open.columns(names).dataset(paths) };
        ensure!(
            files.len() == 1,
            Value,
            "an array of edges must be in one file, and these are {}; name two columns",
            files.len()
        );
        let file = first()?;
        let origin = Origin {
            stores: vec![file.store.clone()],
            listings: vec![1],
            warnings: opener.take_warnings(),
            cache_dir: self.cache_dir.clone(),
            ..Origin::default()
        };
        Dataset::new(Table::new(ends_in(&file, name).in_file(|| file.store.name())?, origin), None)
    }
}
