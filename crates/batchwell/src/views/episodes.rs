//! Marks the episodes of a dataset by its own columns.

use std::collections::BTreeSet;

use batchwell_column::{Result, ensure};
use batchwell_engine::{ColumnOf, Scanner};

use super::{Comparable, EPISODE, PartCodes};
use crate::{
    Dataset,
    dataset::{
        Origin, Table,
        value::{Family, Value},
    },
};

/// Where the episodes of a dataset end.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Episodes {
    /// With each row in which one of these columns is true, or not 0.
    Ends(Vec<String>),
    /// Wherever the value of this column changes.
    By(String),
}

impl Dataset {
    /// The rows that follow one in which the column `name` is set.
    fn after_ends(&self, name: &str) -> Result<Vec<u64>> {
        let (Comparable { reader, family }, mut starts, mut next) =
            (Comparable::of(self, name, "episodes cannot end by")?, Vec::new(), 0);
        ensure!(
            family == Family::Number,
            Type,
            suggest = ["ends", "by"],
            "ends= needs booleans or numbers, and {name:?} is {}; by= takes names",
            reader.fields()[0].kind
        );
        Scanner::each(&reader, |_, rows| {
            for row in 0..rows.rows() {
                next += 1;
                let order = Value::at(&rows, row).and_then(|own| own.compare(Value::Integer(0)));
                starts.extend(order.is_some_and(|order| order.is_ne()).then_some(next));
            }
            Ok(())
        })
        .map(|()| starts)
    }

    /// A view of the same rows as episodes, which no window leaves. `@episode` numbers them, and
    /// `@step` counts the rows of each.
    pub fn episodes(&self, how: &Episodes) -> Result<Self> {
        // The file tells these episodes from those of another dataset that is joined to this one.
        let file = self.files().next().map_or(String::new(), |file| format!("{file}: "));
        self.named_episodes(how, |nth, _| format!("{file}{nth}"))
    }

    /// `name` is given the number of an episode, and its first row.
    pub(crate) fn named_episodes(
        &self,
        how: &Episodes,
        name: impl Fn(usize, u64) -> String,
    ) -> Result<Self> {
        self.check_rows_are_fixed()?;
        let mut edges = BTreeSet::from([0, self.len()]);
        match how {
            Episodes::By(name) => {
                edges.extend(self.groups(name)?.runs.iter().map(|(rows, _)| rows.start))
            }
            Episodes::Ends(names) => {
                ensure!(
                    !names.is_empty(),
                    Value,
                    suggest = ["ends"],
                    "ends= needs at least one column"
                );
                for name in names {
                    edges.extend(self.after_ends(name)?);
                }
            }
        }
        let lengths = || edges.iter().zip(edges.iter().skip(1)).map(|(start, end)| end - start);
        let names: Vec<String> =
            edges.iter().zip(0..edges.len() - 1).map(|(&first, nth)| name(nth, first)).collect();
        let own = [
            PartCodes::column(EPISODE, names.iter().map(String::as_str).zip(lengths())),
            PartCodes::steps(lengths()),
        ];
        let renewed = |column: ColumnOf| {
            own.iter().find(|own| own.field.name == column.field.name).cloned().unwrap_or(column)
        };
        let mut hidden = self.hidden_columns()?;
        hidden.retain(|column| own.iter().all(|own| own.field.name != column.field.name));
        hidden.extend(own.clone());
        let columns = ColumnOf::all(self.reader()).into_iter().map(renewed).collect();
        edges.remove(&self.len());
        edges.extend(self.cuts());
        let table = Table::new(columns, Origin::of_both([self]));
        Self::new(
            Table {
                hidden,
                cuts: edges.into_iter().collect(),
                row_labels: self.row_labels(),
                ..table
            },
            None,
        )
    }
}
