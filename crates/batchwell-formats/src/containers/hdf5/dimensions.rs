//! The named dimensions of HDF5 datasets, which NetCDF-4 stores as dimension scales.

use std::collections::HashMap;

use batchwell_column::error;

use super::Node;
use crate::{
    Array, Attribute, Attributes, Entry,
    format::{Dimension, Group, Variable},
};

/// The `NAME` attribute of a dimension scale that holds no values starts with this text.
const ONLY_A_DIMENSION: &str = "This is a netCDF dimension but not a netCDF variable";
/// NetCDF-4 adds this prefix to a variable that has a dimension's name but is not its coordinate.
const RENAMED: &str = "_nc4_non_coord_";

/// Whether the NetCDF-4 library wrote the file that has this root group.
pub(crate) fn is_netcdf4(root: &dyn Group) -> bool {
    let is_dimension = |attributes: &Attributes| {
        attributes.get("_Netcdf4Dimid").is_some()
            || attributes.text("NAME").is_some_and(|name| name.starts_with(ONLY_A_DIMENSION))
    };
    let is_marked =
        |name: &String| matches!(root.get(name), Ok(Some(node)) if is_dimension(node.attributes()));
    ["_NCProperties", "_nc3_strict"].iter().any(|name| root.attributes().get(name).is_some())
        || root.names().is_ok_and(|names| names.iter().take(64).any(is_marked))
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

/// Every dataset under `root` that holds values, with its dimensions.
pub(super) fn variables(root: &Node) -> Vec<Variable> {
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

    let variable = |entry: Entry, path: String, dimensions| {
        let (root, name) = (root.clone(), entry.name.clone());
        Variable::new(entry, dimensions, move || {
            root.find_array(&path)?
                .map(|array| Array { name: name.clone(), ..array })
                .ok_or_else(|| error!(Key, "there is no variable {name:?}"))
        })
    };
    let mut variables = Vec::new();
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
                let entry = Entry::new(path, Vec::new(), Err(refusal.clone()));
                variables.push(variable(entry, path.clone(), Vec::new()));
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
            let path = std::mem::replace(&mut entry.name, name);
            entry.shape = if is_extended { shape.clone() } else { entry.shape };
            variables.push(variable(entry, path, axes().map(dimension).collect()));
        }
    }
    variables
}
