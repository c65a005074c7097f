//! What Hugging Face and pandas say of a table in its schema's metadata.

use std::sync::Arc;

use arrow_schema::Schema;
use batchwell_column::{Column, DType, Dense, Field, Kind, Result, Strings};
use batchwell_engine::{
    BoxFuture, ColumnOf, ColumnReader, Context, Cost, Fingerprint, Picks, Target,
};
use futures_util::FutureExt;
use serde_json::Value;

fn parsed(schema: &Schema, key: &str) -> Value {
    schema.metadata().get(key).and_then(|text| text.parse().ok()).unwrap_or_default()
}

/// Each `ClassLabel` of a Hugging Face table, by the name of its column.
pub(super) fn class_names(schema: &Schema) -> Vec<(String, Arc<Column>)> {
    fn collect(feature: &Value, column: &str, found: &mut Vec<(String, Arc<Column>)>) {
        match (feature, feature["_type"].as_str()) {
            (_, Some("ClassLabel")) => {
                let names = feature["names"].as_array().into_iter().flatten().map(Value::as_str);
                let names = names.collect::<Option<Vec<_>>>().filter(|names| !names.is_empty());
                found.extend(
                    names.map(|names| (column.into(), Arc::new(Strings::from_text(names).into()))),
                );
            }
            (_, Some(_)) if !feature["feature"].is_null() => {
                collect(&feature["feature"], column, found)
            }
            (Value::Array(items), _) => items.iter().for_each(|item| collect(item, column, found)),
            (Value::Object(members), None) => {
                let prefix = if column.is_empty() { String::new() } else { format!("{column}/") };
                members
                    .iter()
                    .for_each(|(name, member)| collect(member, &format!("{prefix}{name}"), found));
            }
            _ => {}
        }
    }
    let mut found = Vec::new();
    collect(&parsed(schema, "huggingface")["info"]["features"], "", &mut found);
    found
}

/// A pandas `RangeIndex` that has a name. pandas stores only its start, stop and step.
pub(super) fn range_indexes(schema: &Schema, rows: u64) -> Vec<ColumnOf> {
    let column = |index: &Value| {
        let [start, stop, step] = ["start", "stop", "step"].map(|key| index[key].as_i64());
        let (start, stop, step) = (start?, stop?, step.filter(|&step| step != 0)?);
        // Other programs keep the metadata when they filter a table.
        let fits = stop.abs_diff(start).div_ceil(step.unsigned_abs()) == rows
            && (stop < start) == (step < 0);
        let field = [Field::new(index["name"].as_str()?, Kind::scalar(DType::I64))];
        fits.then(|| ColumnOf::only(Range { field, start, step, rows }))
    };
    parsed(schema, "pandas")["index_columns"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(column)
        .collect()
}

struct Range {
    field: [Field; 1],
    start: i64,
    step: i64,
    rows: u64,
}

impl ColumnReader for Range {
    fn fields(&self) -> &[Field] {
        &self.field
    }

    fn rows(&self) -> u64 {
        self.rows
    }

    fn cost(&self, _: usize) -> Cost {
        Cost::free(8.0)
    }

    fn describe(&self, _: usize, to: &mut Fingerprint) {
        to.numbers(&[self.start as u64, self.step as u64, self.rows]);
    }

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        _: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        let value = |(row, _)| self.start.wrapping_add(self.step.wrapping_mul(row as i64));
        let values: Vec<i64> = picks.each().map(value).collect();
        std::future::ready(Target::put_all(targets, picks, Dense::from_slice(&values).into()))
            .boxed()
    }
}
