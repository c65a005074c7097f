//! Chooses the genes that a matrix is served with, and matches those of each file by name.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use batchwell_column::{Column, Kind, Result, Strings, bail, ensure, error, text};
use batchwell_formats::Opener;

use super::{
    parts::{Across, PartName},
    reindex::reindexed,
};
use crate::dataset::axis_labels::{positions_in, shown};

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
    /// Those that this column of booleans marks, such as `var/highly_variable`.
    Mask(String),
}

/// The genes to serve, given each file's name and genes.
fn choose(lists: &[(&PartName, &Strings)], genes: Option<&Genes>) -> Result<Strings> {
    let (first_part, first) = lists[0];
    let others = || {
        lists
            .iter()
            .filter(|(_, list)| *list != first)
            .map(|(part, list)| (part, list.iter().collect::<HashSet<_>>()))
    };
    let chosen: Vec<&[u8]> = match genes {
        Some(Genes::Named(names)) => {
            let mut seen = HashSet::new();
            if let Some(twice) = names.iter().find(|name| !seen.insert(*name)) {
                bail!(Value, suggest = ["genes"], "genes= has {twice:?} twice");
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
        None | Some(Genes::Mask(_)) => {
            let theirs: HashSet<&[u8]> = first.iter().collect();
            if let Some((part, own)) = others().find(|(_, own)| *own != theirs) {
                let apart: BTreeSet<&[u8]> = own.symmetric_difference(&theirs).copied().collect();
                return Err(part.locate(error!(
                    Value,
                    suggest = ["genes"],
                    "its genes differ from those of {first_part}: {} are in one and not the other, such as {}; \
                     pass genes=\"intersection\", \"union\" or a list",
                    apart.len(),
                    shown(apart.into_iter().take(3))
                )));
            }
            first.iter().collect()
        }
    };
    ensure!(
        !chosen.is_empty(),
        Value,
        suggest = ["genes"],
        "genes= leaves no gene; do the files name their genes alike?"
    );
    Ok(Strings::from_bytes(chosen).into_text().unwrap_or_else(|_| first.clone()))
}

/// Gives a matrix the same genes in every file. Returns whether any file had to be reindexed.
pub(super) fn unify(
    across: &mut Across<'_>,
    genes: Option<&Genes>,
    fills_zeros: bool,
    opener: &Opener,
) -> Result<bool> {
    let Some(own) =
        across.iter().map(|(_, column)| column.field.genes.clone()).collect::<Option<Vec<_>>>()
    else {
        let has_genes = across.iter().any(|(_, column)| column.field.genes.is_some());
        let unnamed = across.iter().find(|(_, column)| column.field.genes.is_none());
        if let Some((part, column)) = unnamed.filter(|_| has_genes) {
            return Err(part.locate(error!(
                Value,
                "{:?} has no gene names, and in other files it has", column.field.name
            )));
        }
        return Ok(false);
    };
    let lists = across.iter().zip(&own).map(|((part, _), list)| Ok((*part, list.strings()?)));
    let lists: Vec<(&PartName, &Strings)> = lists.collect::<Result<_>>()?;
    let wanted = choose(&lists, genes)?;
    let (width, shared) = (wanted.iter().len(), Arc::new(Column::from(wanted.clone())));
    let (mut is_found, mut is_moved) = (vec![false; width], false);
    let (mut lacking, is_any_sparse) = (
        Vec::new(),
        across.iter().any(|(_, column)| matches!(column.field.kind, Kind::Sparse(..))),
    );
    for ((_, column), (part, list)) in across.iter_mut().zip(lists) {
        let positions = positions_in(list, &wanted).map_err(|failure| part.locate(failure))?;
        let found = positions
            .iter()
            .filter(|&&position| position >= 0)
            .inspect(|&&position| is_found[position as usize] = true)
            .count();
        if found == 0 && fills_zeros {
            let some = shown(list.iter().take(3));
            return Err(part.locate(error!(Key, suggest = ["genes", "genes_by"], "none of its genes, such as {some}, is in genes=; if it names them in another way, pass genes_by=")));
        }
        if found < width {
            lacking.push(format!("{part} lacks {} of the {width} genes in genes=", width - found));
        }
        if *list != wanted {
            (**column, is_moved) = (
                reindexed(column.clone(), positions, (width, found), is_any_sparse || fills_zeros)?,
                true,
            );
        }
        column.field.genes = Some(shared.clone());
    }
    let (name, has_any) = (&across[0].1.field.name, is_found.contains(&true));
    let nowhere =
        shown(wanted.iter().zip(is_found).filter(|(_, is_found)| !is_found).map(|(gene, _)| gene));
    ensure!(
        has_any,
        Key,
        suggest = ["genes", "genes_by"],
        "genes= names {nowhere}, which no file has in {name:?}; if the files name their genes in another way, pass genes_by="
    );
    if fills_zeros {
        return Ok(is_moved);
    }
    ensure!(
        nowhere.is_empty(),
        Key,
        suggest = ["genes", "missing_genes"],
        "genes= names {nowhere}, which no file has in {name:?}; missing_genes=\"zero\" serves zeros for them"
    );
    if let (Some(Genes::Named(_)), false) = (genes, lacking.is_empty()) {
        opener.warn(format!(
            "{}; those are 0 in a sparse matrix, and NaN in a dense one",
            text::list(lacking)
        ));
    }
    Ok(is_moved)
}
