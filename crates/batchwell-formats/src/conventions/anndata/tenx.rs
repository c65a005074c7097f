//! Cell Ranger's matrices. They are genes by cells in CSC form, which is cells by genes in CSR form.

use std::sync::Arc;

use batchwell_column::{Result, ensure, error};
use batchwell_engine::Scanner;

use super::{Annotated, Item, Items, gene_names};
use crate::{Contents, Opener, format::Group};

/// The groups that hold a matrix. From version 3 on there is only `matrix`, and older files have a
/// group for each genome.
pub(super) fn matrices(root: &dyn Group) -> Vec<String> {
    let has = |group: &str, name: &str| matches!(root.get(&format!("{group}/{name}")), Ok(Some(_)));
    let is_matrix = |group: &String| {
        ["barcodes", "data", "indices", "indptr", "shape"].iter().all(|name| has(group, name))
    };
    root.names().unwrap_or_default().into_iter().take(64).filter(is_matrix).collect()
}

fn matrix(root: &dyn Group, group: &str, genes: Item) -> Result<Item> {
    let damaged = || error!(Format, "its shape is damaged");
    let shape = root
        .array(&format!("{group}/shape"))?
        .filter(|shape| shape.shape() == [2])
        .ok_or_else(damaged)?;
    let shape: Vec<u64> = Scanner::all(&shape.reader(shape.whole())?)?.dense()?.to_vec()?;
    let sparse =
        Item::Sparse { group: group.into(), shape: [shape[1], shape[0]], by_column: false };
    Ok(Item::Genes(sparse.into(), genes.into()))
}

pub(super) fn open(root: Arc<dyn Group>, opener: &Arc<Opener>) -> Result<Box<dyn Contents>> {
    let groups = matrices(&*root);
    ensure!(!groups.is_empty(), Format, "this is not a 10x file: it has no matrix with barcodes");
    let (mut columns, mut constants) = (Items::new(), Items::new());
    for group in &groups {
        let name =
            |name: &str| if groups.len() == 1 { name.into() } else { format!("{group}/{name}") };
        let found = |paths: &[&str]| {
            let mut paths = paths.iter().map(|path| format!("{group}/{path}"));
            paths.find(|path| matches!(root.get(path), Ok(Some(_)))).map(Item::Array)
        };
        // These columns get the names that scanpy gives them.
        let others = [
            ("var/gene_ids", found(&["features/gene_id", "features/id", "genes"])),
            ("var/feature_types", found(&["features/feature_type"])),
            ("var/genome", found(&["features/genome"])),
        ];
        let var: Items =
            others.into_iter().filter_map(|(own, item)| Some((name(own), Ok(item?)))).collect();
        let symbols = found(&["features/name", "gene_names"])
            .ok_or_else(|| error!(Format, "its genes have no names"));
        let genes = gene_names(symbols, &var, opener);
        columns.push((name("X"), genes.clone().and_then(|genes| matrix(&*root, group, genes))));
        columns.extend(found(&["barcodes"]).map(|item| (name("obs_names"), Ok(item))));
        constants.push((name("var_names"), genes));
        constants.extend(var);
    }
    Ok(Box::new(Annotated { root, opener: opener.clone(), columns, constants }))
}
