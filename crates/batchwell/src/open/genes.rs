//! Matching the genes of matrices by name.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use batchwell_column::{
    Buffers, Cast, Column, Context, DType, Dense, Kind, Offsets, Result, Sparse, Strings, Values,
    bail, ensure, text,
};
use batchwell_engine::{ColumnOf, Fingerprint, MapRows, Mapped};
use batchwell_formats::Opener;

use super::parts::Across;

/// Which genes a matrix has.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Genes {
    /// These, in this order.
    Named(Vec<String>),
    /// Those of every file, in the first file's order.
    Intersection,
    /// Those of any file, sorted unless all files have the same.
    Union,
}

fn shown<'a>(genes: impl IntoIterator<Item = &'a [u8]>) -> String {
    text::names(genes.into_iter().map(String::from_utf8_lossy))
}

/// For each of `own`, its place in `wanted`, or -1.
pub(crate) fn places(own: &Strings, wanted: &Strings) -> Result<Vec<i32>> {
    if own == wanted {
        return Ok((0..own.iter().len() as i32).collect());
    }
    let known: HashMap<&[u8], i32> = wanted.iter().zip(0..).collect();
    let mut is_taken = vec![false; wanted.iter().len()];
    let place = |gene| {
        let Some(&place) = known.get(gene) else { return Ok(-1) };
        ensure!(
            !std::mem::replace(&mut is_taken[place as usize], true),
            Value,
            "it has the gene {} twice, so it cannot be matched by name; leave it out of genes=, or match by another column of var with genes_by=",
            shown([gene])
        );
        Ok(place)
    };
    own.iter().map(place).collect()
}

/// The genes to serve, given each file's name and genes.
fn choose(lists: &[(&str, &Strings)], genes: Option<&Genes>) -> Result<Strings> {
    let (first_file, first) = lists[0];
    let others = || {
        lists
            .iter()
            .filter(|(_, list)| *list != first)
            .map(|(file, list)| (file, list.iter().collect::<HashSet<_>>()))
    };
    let chosen: Vec<&[u8]> = match genes {
        Some(Genes::Named(names)) => {
            let mut seen = HashSet::new();
            if let Some(twice) = names.iter().find(|name| !seen.insert(*name)) {
                bail!(Value, "genes= has {twice:?} twice");
            }
            names.iter().map(String::as_bytes).collect()
        }
        _ if others().next().is_none() => return Ok(first.clone()),
        Some(Genes::Intersection) => {
            others().fold(first.iter().collect(), |mut kept: Vec<_>, (_, own)| {
                kept.retain(|gene| own.contains(gene));
                kept
            })
        }
        Some(Genes::Union) => lists
            .iter()
            .flat_map(|(_, list)| list.iter())
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect(),
        None => {
            let theirs: HashSet<&[u8]> = first.iter().collect();
            if let Some((file, own)) = others().find(|(_, own)| *own != theirs) {
                let apart: BTreeSet<&[u8]> = own.symmetric_difference(&theirs).copied().collect();
                bail!(
                    Value,
                    "{file}: its genes differ from those of {first_file}: {} are in one and not the other, such as {}; \
                     pass genes=\"intersection\", \"union\" or a list",
                    apart.len(),
                    shown(apart.into_iter().take(3))
                );
            }
            first.iter().collect()
        }
    };
    ensure!(
        !chosen.is_empty(),
        Value,
        "genes= leaves no gene; do the files name their genes alike?"
    );
    Ok(Strings::from_bytes(chosen).into_text().unwrap_or_else(|_| first.clone()))
}

/// Gives a matrix the same genes in every file. Says whether any had to be moved.
pub(super) fn unify(
    across: &mut Across<'_>,
    genes: Option<&Genes>,
    opener: &Opener,
) -> Result<bool> {
    let Some(own) =
        across.iter().map(|(_, column)| column.field.genes.clone()).collect::<Option<Vec<_>>>()
    else {
        if let Some((file, column)) = across.iter().find(|(_, column)| column.field.genes.is_none())
        {
            let is_plain = across.iter().all(|(_, column)| column.field.genes.is_none());
            ensure!(
                is_plain,
                Value,
                "{file}: {:?} has no gene names, and in other files it has",
                column.field.name
            );
        }
        return Ok(false);
    };
    let lists = across.iter().zip(&own).map(|((file, _), list)| Ok((*file, list.strings()?)));
    let lists: Vec<(&str, &Strings)> = lists.collect::<Result<_>>()?;
    let wanted = choose(&lists, genes)?;
    let (width, shared) = (wanted.iter().len(), Arc::new(Column::from(wanted.clone())));
    let (mut is_found, mut is_moved) = (vec![false; width], false);
    let (mut lacking, is_any_sparse) = (
        Vec::new(),
        across.iter().any(|(_, column)| matches!(column.field.kind, Kind::Sparse(..))),
    );
    for ((_, column), (file, list)) in across.iter_mut().zip(lists) {
        let places = places(list, &wanted).at(|| file)?;
        let found = places
            .iter()
            .filter(|&&place| place >= 0)
            .inspect(|&&place| is_found[place as usize] = true)
            .count();
        if found < width {
            lacking.push(format!("{file} lacks {} of the {width} genes in genes=", width - found));
        }
        if *list != wanted {
            (**column, is_moved) =
                (moved(column.clone(), places, (width, found), is_any_sparse)?, true);
        }
        column.field.genes = Some(shared.clone());
    }
    let nowhere =
        shown(wanted.iter().zip(is_found).filter(|(_, is_found)| !is_found).map(|(gene, _)| gene));
    ensure!(
        nowhere.is_empty(),
        Key,
        "genes= names {nowhere}, which no file has in {:?}",
        across[0].1.field.name
    );
    if let (Some(Genes::Named(_)), false) = (genes, lacking.is_empty()) {
        opener.warn(format!(
            "{}; those are 0 in a sparse matrix, and NaN in a dense one",
            text::list(lacking)
        ));
    }
    Ok(is_moved)
}

/// A gene that the column lacks is 0 if `fills_zeros`, as in a sparse matrix.
fn moved(
    mut column: ColumnOf,
    places: Vec<i32>,
    (width, found): (usize, usize),
    fills_zeros: bool,
) -> Result<ColumnOf> {
    let kind = match column.field.kind.clone() {
        Kind::Sparse(dtype, _) => Kind::Sparse(dtype, width),
        Kind::Dense(dtype, _) if found == width || fills_zeros || dtype.is_float() => {
            Kind::Dense(dtype, [width].into_iter().collect())
        }
        Kind::Dense(dtype, shape) => {
            let floats = column.field.with_kind(Kind::Dense(DType::F64, shape));
            column = column.converted(&Cast::between(dtype, DType::F64)?, floats);
            Kind::Dense(DType::F64, [width].into_iter().collect())
        }
        other => bail!(Internal, "{other} has genes"),
    };
    let share = if matches!(kind, Kind::Sparse(..)) { found } else { width } as f64
        / places.len().max(1) as f64;
    let field = column.field.with_kind(kind);
    Mapped::column(
        column,
        field,
        MoveGenes {
            is_kept: places.iter().map(|&place| place >= 0).collect(),
            places,
            width,
            share,
            fills_zeros,
        },
    )
}

struct MoveGenes {
    places: Vec<i32>,
    /// Whether each has a place. This is small enough for the first-level cache.
    is_kept: Vec<bool>,
    width: usize,
    /// The size of a row after, over its size before.
    share: f64,
    fills_zeros: bool,
}

impl MoveGenes {
    /// Each entry is listed, and counted only if its gene is: a branch would be guessed wrong too often.
    fn sparse<const N: usize>(&self, rows: &Sparse, buffers: &Buffers) -> Result<Sparse> {
        let (indices, values) =
            (rows.indices().as_slice::<i32>()?, rows.data().bytes().as_chunks::<N>().0);
        let (mut offsets, mut sources, mut kept) =
            (Offsets::with_capacity(rows.offsets().rows()), buffers.get(4 * indices.len())?, 0);
        ensure!(
            u32::try_from(indices.len()).is_ok(),
            Memory,
            "{} values are too many at once",
            indices.len()
        );
        let (sources, is_kept) =
            (bytemuck::cast_slice_mut::<u8, u32>(&mut sources), &self.is_kept[..]);
        for row in (0..rows.offsets().rows()).map(|row| rows.offsets().row(row)) {
            for (source, &index) in (row.start as u32..).zip(&indices[row]) {
                sources[kept] = source;
                kept += usize::from(is_kept[index as usize]);
            }
            offsets.push(kept - offsets.items());
        }
        let blank = |dtype| Dense::blank(dtype, kept, &[], buffers);
        let (mut places, mut data) = (blank(DType::I32)?, blank(rows.data().dtype())?);
        let entries =
            places.as_mut_slice::<i32>()?.iter_mut().zip(data.bytes_mut().as_chunks_mut::<N>().0);
        for ((place, value), &source) in entries.zip(&*sources) {
            (*place, *value) =
                (self.places[indices[source as usize] as usize], values[source as usize]);
        }
        Sparse::new(offsets, places, data, self.width)
    }

    fn dense<const N: usize>(&self, rows: &Dense, buffers: &Buffers) -> Result<Dense> {
        let mut out = Dense::blank(rows.dtype(), rows.rows(), &[self.width], buffers)?;
        let (blank, to) = (rows.dtype().missing_value(), out.bytes_mut().as_chunks_mut::<N>().0);
        to.fill(std::array::from_fn(|byte| if self.fills_zeros { 0 } else { blank[byte] }));
        let pairs: Vec<(usize, usize)> = self
            .places
            .iter()
            .enumerate()
            .filter_map(|(from, &to)| Some((from, to.try_into().ok()?)))
            .collect();
        for (from, to) in rows
            .bytes()
            .as_chunks::<N>()
            .0
            .chunks(self.places.len().max(1))
            .zip(to.chunks_mut(self.width))
        {
            pairs.iter().for_each(|&(source, place)| to[place] = from[source]);
        }
        Ok(out)
    }

    fn sized<const N: usize>(&self, rows: &Column, buffers: &Buffers) -> Result<Column> {
        match &rows.values {
            Values::Sparse(rows) => self.sparse::<N>(rows, buffers).map(Column::from),
            _ => self.dense::<N>(rows.dense()?, buffers).map(Column::from),
        }
    }
}

impl MapRows for MoveGenes {
    fn map(&self, rows: Column, buffers: &Buffers) -> Result<Column> {
        let dtype = if let Values::Sparse(rows) = &rows.values {
            rows.data().dtype()
        } else {
            rows.dense()?.dtype()
        };
        match dtype.size() {
            1 => self.sized::<1>(&rows, buffers),
            2 => self.sized::<2>(&rows, buffers),
            4 => self.sized::<4>(&rows, buffers),
            8 => self.sized::<8>(&rows, buffers),
            _ => self.sized::<16>(&rows, buffers),
        }
    }

    fn row_bytes(&self, before: f64) -> f64 {
        // Chosen genes tend to be those that are often expressed.
        before * self.share.max(self.share.sqrt())
    }

    fn describe(&self, to: &mut Fingerprint) {
        to.stream(self.places.iter().map(|&place| place as u64));
    }
}
