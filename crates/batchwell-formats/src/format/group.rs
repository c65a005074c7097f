//! A tree of named arrays with attributes. Containers implement it, and conventions read it.

use std::sync::Arc;

use batchwell_column::Result;
use batchwell_store::Store;

use super::{Contents, Entry, no_such_column};
use crate::{Array, Attributes, captures};

/// A group of arrays and further groups. A path joins the names that lead to one with slashes.
///
/// A container implements the first four methods. It overrides the others only if it has more than
/// a plain tree, as HDF5 has with its links and compound types.
pub(crate) trait Group: Send + Sync {
    /// The file that holds the group. Messages name it, and derived indexes are keyed by it.
    fn store(&self) -> &dyn Store;

    fn attributes(&self) -> &Attributes;

    /// The names of the group's children, in the order in which they are listed to the user.
    fn names(&self) -> Result<Vec<String>>;

    fn child(&self, name: &str) -> Result<Option<Node>>;

    /// Whether the container itself names the dimensions of the arrays below this root group.
    fn names_dimensions(&self) -> bool {
        false
    }

    /// The group or array at `path`.
    fn get(&self, path: &str) -> Result<Option<Node>> {
        let path = path.trim_start_matches('/');
        let Some((name, rest)) = path.split_once('/') else { return self.child(path) };
        match self.child(name)? {
            Some(Node::Group(group)) => group.get(rest),
            _ => Ok(None),
        }
    }

    /// Describes the array at `path`.
    fn entry(&self, path: &str) -> Result<Option<Entry>> {
        Ok(self.get(path)?.and_then(|node| node.entries(path).pop()))
    }

    /// Opens the array at `path`.
    fn array(&self, path: &str) -> Result<Option<Array>> {
        match self.get(path)? {
            Some(Node::Array(array)) => array.open(path).map(Some),
            _ => Ok(None),
        }
    }

    /// Every array under this group, at any depth, with the names of its dimensions.
    fn variables(&self) -> Result<Vec<Variable>> {
        let mut variables = Vec::new();
        collect_variables(self, "", &mut variables).map(|()| variables)
    }

    /// Describes every array under this group, at any depth.
    fn entries(&self) -> Vec<Entry> {
        match self.variables() {
            Ok(variables) => variables.into_iter().map(|variable| variable.entry).collect(),
            Err(refusal) => vec![Entry::new("/", Vec::new(), Err(refusal))],
        }
    }

    /// The paths of the arrays that match a pattern with `*`.
    fn matches(&self, pattern: &str) -> Result<Vec<String>> {
        let paths = self.variables()?.into_iter().map(|variable| variable.entry.name);
        Ok(paths.filter(|path| captures(pattern, path).is_some()).collect())
    }
}

fn collect_variables(
    group: &(impl Group + ?Sized),
    prefix: &str,
    variables: &mut Vec<Variable>,
) -> Result<()> {
    for name in group.names()? {
        let path = format!("{prefix}{name}");
        match group.child(&name)? {
            Some(Node::Group(inner)) => collect_variables(&*inner, &(path + "/"), variables)?,
            Some(Node::Array(array)) => {
                for entry in array.entries(&path) {
                    let (dimensions, array, path) =
                        (array.dimensions(), array.clone(), entry.name.clone());
                    variables.push(Variable::new(entry, dimensions, move || array.open(&path)));
                }
            }
            None => {}
        }
    }
    Ok(())
}

/// An array in a [`Group`] that has not been opened yet. `path` is the name that it is given.
pub(crate) trait ArrayNode: Send + Sync {
    fn attributes(&self) -> &Attributes;

    fn shape(&self) -> &[u64];

    /// One entry for the array, or one for each field if its elements are records.
    fn entries(&self, path: &str) -> Vec<Entry>;

    fn open(&self, path: &str) -> Result<Array>;

    /// The dimension of each axis, if the container stores those with the array.
    fn dimensions(&self) -> Vec<Dimension> {
        Vec::new()
    }
}

/// A child of a [`Group`].
#[derive(Clone)]
pub(crate) enum Node {
    Group(Arc<dyn Group>),
    Array(Arc<dyn ArrayNode>),
}

impl Node {
    pub(crate) fn is_group(&self) -> bool {
        matches!(self, Self::Group(_))
    }

    pub(crate) fn attributes(&self) -> &Attributes {
        match self {
            Self::Group(group) => group.attributes(),
            Self::Array(array) => array.attributes(),
        }
    }

    /// The entries of an array that is at `path`. A group has none.
    pub(crate) fn entries(&self, path: &str) -> Vec<Entry> {
        match self {
            Self::Group(_) => Vec::new(),
            Self::Array(array) => array.entries(path),
        }
    }
}

/// A named axis that arrays share.
#[derive(Clone)]
pub(crate) struct Dimension {
    pub(crate) name: String,
    /// Whether the writer may append along it.
    pub(crate) is_unlimited: bool,
}

/// An array with the dimension of each of its axes.
pub(crate) struct Variable {
    /// Describes the array as it is stored, before any decoding.
    pub(crate) entry: Entry,
    pub(crate) dimensions: Vec<Dimension>,
    open: Box<dyn Fn() -> Result<Array> + Send + Sync>,
}

impl Variable {
    pub(crate) fn new(
        entry: Entry,
        dimensions: Vec<Dimension>,
        open: impl Fn() -> Result<Array> + Send + Sync + 'static,
    ) -> Self {
        Self { entry, dimensions, open: Box::new(open) }
    }

    pub(crate) fn open(&self) -> Result<Array> {
        (self.open)()
    }
}

/// A container that follows no convention, so that every array in it is a column.
pub(crate) struct PlainArrays(pub(crate) Arc<dyn Group>);

impl Contents for PlainArrays {
    fn entries(&self) -> Vec<Entry> {
        self.0.entries()
    }

    fn matches(&self, pattern: &str) -> Result<Vec<String>> {
        self.0.matches(pattern)
    }

    fn array(&self, name: &str) -> Result<Array> {
        self.0.array(name)?.ok_or_else(|| no_such_column(name, self))
    }
}
