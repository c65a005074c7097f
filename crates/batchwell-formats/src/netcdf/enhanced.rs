//! NetCDF-4: HDF5, with a dimension scale for each dimension.

use std::{collections::HashMap, sync::Arc};

use batchwell_column::{Result, error};

use super::{Dimension, Netcdf, Variable};
use crate::{Array, Attribute, Contents, Entry, Opener, hdf5::Node};

/// How a dimension scale says that it holds no values.
const ONLY_A_DIMENSION: &str = "This is a netCDF dimension but not a netCDF variable";
/// Before the name of a variable that is called like a dimension, and is not its coordinate.
const RENAMED: &str = "_nc4_non_coord_";

pub(super) fn recognises(root: &Node, opener: &Opener) -> bool {
    let has = |node: &Node, name: &str| node.attributes().get(name).is_some();
    let is_marked = |name: &&str| {
        matches!(root.get(name), Ok(Some(node)) if has(&node, "_Netcdf4Dimid")
            || node.attributes().text("NAME").is_some_and(|name| name.starts_with(ONLY_A_DIMENSION)))
    };
    has(root, "_NCProperties")
        || has(root, "_nc3_strict")
        || opener.options.dim.is_some()
        || root.members().iter().take(64).any(is_marked)
}

fn last_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The address of the scale of each axis of a dataset, where it has one.
fn scales_of(node: &Node, by_id: &HashMap<i64, u64>) -> Vec<Option<u64>> {
    let attributes = node.attributes();
    let first = |list: &Attribute| match list {
        Attribute::References(addresses) => addresses.first().copied(),
        _ => None,
    };
    let ids = attributes.get("_Netcdf4Coordinates").and_then(|ids| ids.numbers::<i64>().ok());
    match (attributes.get("DIMENSION_LIST"), ids) {
        (Some(Attribute::Lists(lists)), _) => lists.iter().map(first).collect(),
        (_, Some(ids)) if ids.len() > 1 => ids.iter().map(|id| by_id.get(id).copied()).collect(),
        _ => vec![is_scale(node).then(|| node.address())],
    }
}

fn is_scale(node: &Node) -> bool {
    node.attributes().text("CLASS") == Some("DIMENSION_SCALE")
}

pub(super) fn open(root: Node, opener: &Arc<Opener>) -> Result<Box<dyn Contents>> {
    let datasets = root.datasets();
    let nodes = || datasets.iter().filter_map(|(path, node)| Some((path, node.as_ref().ok()?)));
    let (mut scales, mut by_id) = (HashMap::new(), HashMap::new());
    for (path, node) in nodes().filter(|(_, node)| is_scale(node)) {
        scales.insert(
            node.address(),
            Dimension { name: last_name(path).into(), is_unlimited: node.is_unlimited() },
        );
        let id = node.attributes().get("_Netcdf4Dimid").and_then(|id| id.numbers::<i64>().ok());
        by_id.extend(id.into_iter().flatten().map(|id| (id, node.address())));
    }
    // An unlimited dimension is as long as its longest variable, and the others end in fill values.
    let mut lengths: HashMap<u64, u64> = HashMap::new();
    for (_, node) in nodes() {
        for (scale, &len) in scales_of(node, &by_id).into_iter().zip(node.shape()) {
            if let Some(scale) =
                scale.filter(|scale| scales.get(scale).is_some_and(|d| d.is_unlimited))
            {
                lengths
                    .entry(scale)
                    .and_modify(|longest| *longest = len.max(*longest))
                    .or_insert(len);
            }
        }
    }

    let (mut variables, mut paths) = (Vec::new(), HashMap::new());
    for (path, node) in &datasets {
        let node = match node {
            Ok(node)
                if node
                    .attributes()
                    .text("NAME")
                    .is_some_and(|name| name.starts_with(ONLY_A_DIMENSION)) =>
            {
                continue;
            }
            Ok(node) => node,
            Err(refusal) => {
                variables.push(Variable {
                    entry: Entry::new(path, Vec::new(), Err(refusal.clone())),
                    dimensions: Vec::new(),
                });
                paths.insert(path.clone(), path.clone());
                continue;
            }
        };
        let own = scales_of(node, &by_id);
        let scale = |axis: usize| own.get(axis).copied().flatten();
        let axes = || node.shape().iter().copied().enumerate();
        let shape: Vec<u64> = axes()
            .map(|(axis, len)| scale(axis).and_then(|at| lengths.get(&at).copied()).unwrap_or(len))
            .collect();
        let is_extended =
            shape != node.shape() && node.extend(path, shape.clone()).unwrap_or(false);
        let dimension = |(axis, _)| match scale(axis).and_then(|scale| scales.get(&scale)) {
            Some(known) => known.clone(),
            None => Dimension { name: format!("phony_dim_{axis}"), is_unlimited: false },
        };
        for mut entry in node.own_entries(path) {
            let name = entry.name.replace(RENAMED, "");
            paths.insert(name.clone(), std::mem::replace(&mut entry.name, name));
            entry.shape = if is_extended { shape.clone() } else { entry.shape };
            variables.push(Variable { entry, dimensions: axes().map(dimension).collect() });
        }
    }
    let file = root.store().name().to_owned();
    let find = move |name: &str| {
        let array = root.find_array(paths.get(name).map_or(name, String::as_str))?;
        array
            .map(|array| Array { name: name.into(), ..array })
            .ok_or_else(|| error!(Key, "there is no variable {name:?}"))
    };
    Netcdf::open(&file, variables, Box::new(find), opener)
}
