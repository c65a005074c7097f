//! Finds the matrices and annotations of an AnnData file, in each version of its encoding.
//!
//! Before 0.7, `obs`, `obsm` and `var` were compound datasets, with categories in `uns`. In 0.7 they
//! became groups, with categories in `__categories`. From 0.8, a categorical column is a group.

use std::sync::Arc;

use batchwell_column::{Result, bail, error};

use super::{Annotated, Item, Items, gene_names};
use crate::{
    Contents, Opener,
    format::{Group, Node},
};

pub(super) fn recognises(root: &dyn Group) -> bool {
    let is_frame =
        |name| matches!(root.get(name), Ok(Some(node)) if index_of(&node, name).is_some());
    root.attributes().text("encoding-type") == Some("anndata") || is_frame("obs") && is_frame("var")
}

/// The path of the index, if `node` is a data frame.
fn index_of(node: &Node, path: &str) -> Option<String> {
    match node.is_group() {
        true => node.attributes().text("_index").map(|index| format!("{path}/{index}")),
        false => {
            let first = node.entries(path).into_iter().next()?.name;
            ["/index", "/smp_names", "/obs_names", "/var_names"]
                .iter()
                .any(|end| first.ends_with(end))
                .then_some(first)
        }
    }
}

fn exists(root: &dyn Group, path: &str) -> bool {
    !matches!(root.get(path), Ok(None))
}

fn is_ordered(categories: &Node) -> bool {
    let flag = categories.attributes().get("ordered").and_then(|flag| flag.numbers::<u8>().ok());
    flag.is_some_and(|flag| flag == [1])
}

/// Describes the column at `path`. In a data frame, a plain array is an [`Item::Series`].
pub(super) fn item(root: &dyn Group, path: &str, in_frame: bool) -> Result<Item> {
    let Some(node) = root.get(path)?.filter(Node::is_group) else {
        let (frame, name) = path.rsplit_once('/').unwrap_or_default();
        let is_compound = !exists(root, path);
        let older = if is_compound {
            format!("uns/{name}_categories")
        } else {
            format!("{frame}/__categories/{name}")
        };
        let has_codes = || {
            root.entry(path)
                .ok()
                .flatten()
                .and_then(|e| e.kind.ok()?.dtype())
                .is_some_and(|t| t.is_integer())
        };
        return Ok(match in_frame {
            true if exists(root, &older) && has_codes() => {
                let is_ordered = root.get(&older)?.is_some_and(|names| is_ordered(&names));
                Item::Category { codes: path.into(), categories: older, is_ordered }
            }
            true => Item::Series(path.into()),
            false => Item::Array(path.into()),
        });
    };
    let (attributes, inside) = (node.attributes(), |name: &str| format!("{path}/{name}"));
    Ok(
        match attributes
            .text("encoding-type")
            .or(attributes.text("h5sparse_format"))
            .unwrap_or("group")
        {
            "categorical" => {
                let is_nullable =
                    root.get(&inside("categories"))?.is_some_and(|node| node.is_group());
                Item::Category {
                    codes: inside("codes"),
                    is_ordered: is_ordered(&node),
                    categories: inside(if is_nullable {
                        "categories/values"
                    } else {
                        "categories"
                    }),
                }
            }
            kind if kind.starts_with("nullable-") => {
                Item::Nullable { values: inside("values"), mask: inside("mask") }
            }
            kind @ ("csr_matrix" | "csr" | "csc_matrix" | "csc") => {
                let shape = attributes
                    .get("shape")
                    .or(attributes.get("h5sparse_shape"))
                    .and_then(|s| s.numbers().ok()?.try_into().ok());
                let shape =
                    shape.ok_or_else(|| error!(Format, "its shape is missing or damaged"))?;
                Item::Sparse { group: path.into(), shape, by_column: kind.starts_with("csc") }
            }
            other => {
                bail!(Format, reason = Unsupported, "its encoding, {other:?}, is not supported")
            }
        },
    )
}

/// The paths of the members of a group, or of the fields of a compound dataset.
fn members(node: &Node, path: &str) -> Result<Vec<String>> {
    Ok(match node {
        Node::Group(group) => group
            .names()?
            .iter()
            .filter(|name| **name != "__categories")
            .map(|name| format!("{path}/{name}"))
            .collect(),
        Node::Array(array) => array.entries(path).into_iter().map(|entry| entry.name).collect(),
    })
}

/// The index of the data frame at `path`, and its other columns.
fn frame(root: &dyn Group, path: &str) -> Result<(Result<Item>, Items)> {
    let node = root.get(path)?;
    let Some((index, node)) = node.as_ref().and_then(|node| Some((index_of(node, path)?, node)))
    else {
        bail!(
            Format,
            suggest = ["format"],
            "this is not an AnnData file: {path:?} is no data frame; format=\"hdf5\" reads its arrays"
        );
    };
    let listed: Vec<String> = match node.attributes().get("column-order") {
        Some(crate::Attribute::Strings(_, names)) => {
            names.iter().map(|name| format!("{path}/{}", String::from_utf8_lossy(name))).collect()
        }
        _ => Vec::new(),
    };
    // A name with a slash in it is stored as a path through groups, which are no columns.
    let with_slashes = |member: String| {
        let is_inside =
            |name: &&String| name.strip_prefix(&member).is_some_and(|rest| rest.starts_with('/'));
        let inside: Vec<String> = listed.iter().filter(is_inside).cloned().collect();
        let is_column = listed.contains(&member) || inside.is_empty() && member != index;
        is_column.then_some(member).into_iter().chain(inside)
    };
    let columns = members(node, path)?.into_iter().flat_map(with_slashes);
    Ok((
        item(root, &index, true),
        columns.map(|member| (member.clone(), item(root, &member, true))).collect(),
    ))
}

/// The columns and the constants of the AnnData whose paths start with `at`.
fn items(root: &dyn Group, at: &str, opener: &Opener) -> Result<(Items, Items)> {
    let path = |name: &str| format!("{at}{name}");
    let ((cells, obs), (genes, var)) = (frame(root, &path("obs"))?, frame(root, &path("var"))?);
    let genes = gene_names(genes, &var, opener);
    let matrix = |path: &str, genes: &Result<Item>| {
        Ok(Item::Genes(item(root, path, false)?.into(), genes.clone()?.into()))
    };
    let inside = |name: &str| {
        let node = root.get(&path(name)).ok().flatten();
        node.map_or(Ok(Vec::new()), |node| members(&node, &path(name)))
    };

    let (mut columns, x) = (Items::new(), root.get(&path("X")));
    let mut constants = vec![(path("var_names"), genes.clone())];
    if !matches!(x, Ok(None)) && !matches!(x, Ok(Some(Node::Array(x))) if x.shape().is_empty()) {
        columns.push((path("X"), matrix(&path("X"), &genes)));
    }
    if let Some(raw) =
        ["raw/", "raw."].map(path).into_iter().find(|raw| exists(root, &format!("{raw}X")))
    {
        let raw_genes = frame(root, &format!("{raw}var"))
            .and_then(|(index, var)| gene_names(index, &var, opener));
        columns.push((path("raw/X"), matrix(&format!("{raw}X"), &raw_genes)));
        constants.push((path("raw/var_names"), raw_genes));
    }
    columns.extend(inside("layers")?.into_iter().map(|path| (path.clone(), matrix(&path, &genes))));
    columns.push((path("obs_names"), cells));
    columns.extend(obs);
    for path in inside("obsm")? {
        match frame(root, &path) {
            Ok((_, members)) => columns.extend(members),
            Err(_) => columns.push((path.clone(), item(root, &path, false))),
        }
    }
    constants.extend(var);
    Ok((columns, constants))
}

pub(in crate::conventions) fn open(
    root: Arc<dyn Group>,
    opener: &Arc<Opener>,
) -> Result<Box<dyn Contents>> {
    let (mut columns, mut constants) = items(&*root, "", opener)?;
    // MuData has an AnnData for each modality, which may have only some of the cells.
    if let (Ok(Some(Node::Group(modalities))), true) = (root.get("mod"), exists(&*root, "obsmap")) {
        for name in modalities.names()? {
            let (own, genes) = items(&*root, &format!("mod/{name}/"), opener)?;
            let cells = format!("obsmap/{name}");
            let of_all_cells = |(path, item): (String, Result<Item>)| {
                (path, item.map(|item| Item::OfSomeCells(item.into(), cells.clone())))
            };
            columns.extend(own.into_iter().map(of_all_cells));
            constants.extend(genes);
        }
    }
    Ok(Box::new(Annotated { root, opener: opener.clone(), columns, constants }))
}
