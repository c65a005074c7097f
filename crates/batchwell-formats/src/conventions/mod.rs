//! Conventions that give meaning to the arrays of a container. Each reads a
//! [`Group`](crate::format::Group), so it works in any container that implements that trait.

pub(crate) mod anndata;
pub(crate) mod cf;
#[cfg(test)]
mod tests;
