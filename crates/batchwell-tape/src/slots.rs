//! The table in which inputs, parameters and constants live.
//!
//! ```text
//! slot      0    1    2
//! payloads  x    -    w      replaced by a feed, or by a step
//! nodes     0    1    5      rising, and shared by every copy
//! names     "x"  "k"  "w"
//! ```

use std::sync::Arc;

use batchwell_column::{Result, error, text};

use crate::Value;

#[derive(Clone, Debug, Default)]
struct Structure {
    nodes: Vec<usize>,
    names: Vec<String>,
}

/// Named values, each linked to its node. A clone shares everything until one of its values is set.
#[derive(Clone, Debug)]
pub struct Slots {
    /// What messages call one.
    noun: &'static str,
    structure: Arc<Structure>,
    payloads: Arc<Vec<Option<Value>>>,
}

impl Slots {
    pub(crate) fn new(noun: &'static str) -> Self {
        Self { noun, structure: Arc::default(), payloads: Arc::default() }
    }

    /// Adds the slot of a node that comes after all others.
    pub(crate) fn push(&mut self, name: &str, node: usize, payload: Option<Value>) -> usize {
        let structure = Arc::make_mut(&mut self.structure);
        structure.nodes.push(node);
        structure.names.push(name.into());
        Arc::make_mut(&mut self.payloads).push(payload);
        self.payloads.len() - 1
    }

    /// The name of each slot.
    pub fn names(&self) -> &[String] {
        &self.structure.names
    }

    pub(crate) fn nodes(&self) -> &[usize] {
        &self.structure.nodes
    }

    pub(crate) fn slot_of(&self, node: usize) -> Option<usize> {
        self.nodes().binary_search(&node).ok()
    }

    /// The slot with this name.
    pub fn find(&self, name: &str) -> Result<usize> {
        self.names().iter().position(|known| known == name).ok_or_else(|| {
            error!(
                Key,
                "the tape has no {} {name:?}; it has [{}]",
                self.noun,
                text::names(self.names())
            )
        })
    }

    /// The value in a slot.
    pub fn get(&self, slot: usize) -> Result<&Value> {
        self.payloads[slot].as_ref().ok_or_else(|| {
            error!(
                Key,
                "the {} {:?} has no value; it needs a feed, a column of that name, or a default",
                self.noun,
                self.names()[slot]
            )
        })
    }

    /// Replaces the value in a slot, in this table alone.
    pub fn set(&mut self, slot: usize, value: Value) {
        Arc::make_mut(&mut self.payloads)[slot] = Some(value);
    }

    /// Each value that is there, with its name.
    pub fn iter(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.names()
            .iter()
            .zip(&*self.payloads)
            .filter_map(|(name, value)| Some((name, value.as_ref()?)))
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        Arc::make_mut(&mut self.payloads).iter_mut().flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Tensor;

    #[test]
    fn a_copy_shares_the_payloads_until_one_is_set_and_the_structure_for_good() {
        let mut defaults = Slots::new("input");
        defaults.push("a", 2, Some(Tensor::weak(1.0).into()));
        defaults.push("b", 7, None);
        let mut fed = defaults.clone();
        assert!(Arc::ptr_eq(&fed.payloads, &defaults.payloads));
        fed.set(0, Tensor::weak(5.0).into());
        assert!(Arc::ptr_eq(&fed.structure, &defaults.structure));
        assert_eq!(
            [&defaults, &fed].map(|slots| slots.get(0).unwrap().data.number().unwrap()),
            [1.0, 5.0]
        );
        assert_eq!([2, 3, 7].map(|node| fed.slot_of(node)), [Some(0), None, Some(1)]);
    }
}
