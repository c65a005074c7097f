//! Datasets of columns that are in memory already.

use batchwell_column::{Column, Field, Result, ensure, text};
use batchwell_engine::{Fingerprint, InMemory};

use crate::{
    Dataset,
    dataset::{Origin, Table},
};

impl Dataset {
    /// A dataset that holds these columns. [`Field::of`] makes the field for plain values.
    pub fn from_columns(columns: Vec<(Field, Column)>) -> Result<Self> {
        ensure!(!columns.is_empty(), Value, "give at least one column");
        let rows = || {
            text::list(
                columns
                    .iter()
                    .map(|(field, column)| format!("{:?} has {}", field.name, column.rows())),
            )
        };
        ensure!(
            columns.iter().all(|(_, column)| column.rows() == columns[0].1.rows()),
            Value,
            "columns need one number of rows, but {}",
            rows()
        );
        for (field, column) in &columns {
            ensure!(
                Field::of("", column).kind == field.kind,
                Type,
                "the values of {:?} are not {}",
                field.name,
                field.kind
            );
            let mask_fits = column.missing.as_ref().is_none_or(|mask| {
                mask.rows() == column.rows() && mask.row_shape() == &field.mask_shape[..]
            });
            ensure!(mask_fits, Value, "the mask of {:?} has the wrong shape", field.name);
        }
        let mut names = None;
        for categories in columns.iter().filter_map(|(field, _)| field.categories.as_ref()) {
            names.get_or_insert_with(Fingerprint::default).column(categories);
        }
        let origin =
            Origin { category_names: names.map(|names| names.digest()), ..Origin::default() };
        let columns =
            columns.into_iter().map(|(field, column)| InMemory::column(field, column)).collect();
        Self::new(Table::new(columns, origin), None)
    }
}
