//! A plan as a loader's transform, and the values that it is fed.

use std::collections::{BTreeMap, HashMap};

use batchwell_column::{Buffer, Column, Context, DType, Field, Result, ensure, error};
use batchwell_engine::Batch;
use batchwell_tape::{Decoding, Plan, Slots, Tensor, Value};
use serde::{Deserialize, Serialize};

use super::Step;
use crate::Dataset;

/// A fed array, as a state holds it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Fed {
    dtype: String,
    /// None for a plain number.
    shape: Option<Vec<usize>>,
    /// Its bytes, little-endian, since JSON cannot be trusted with every number.
    hex: String,
}

impl Fed {
    fn tensor(&self) -> Result<Tensor> {
        let byte = |at: usize| u8::from_str_radix(self.hex.get(at..at + 2)?, 16).ok();
        let bytes: Option<Vec<u8>> = (0..self.hex.len()).step_by(2).map(byte).collect();
        let bytes = Buffer::copy_of(
            &bytes
                .ok_or_else(|| error!(Value, "the state is damaged: a feed is not hexadecimal"))?,
        );
        let tensor =
            Tensor::new(self.dtype.parse()?, self.shape.as_deref().unwrap_or_default(), bytes)?;
        Ok(if self.shape.is_none() { tensor.weakened() } else { tensor })
    }
}

/// What was fed to a loader's plan.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Feeds {
    /// For the epoch in progress.
    now: BTreeMap<String, Fed>,
    /// The changes that the next epoch brings.
    next: BTreeMap<String, Fed>,
}

impl Feeds {
    pub(super) fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }

    pub(super) fn from_json(json: &str) -> Result<Self> {
        serde_json::from_str(json)
            .map_err(|cause| error!(Value, "the state's feeds are damaged ({cause})"))
    }

    pub(super) fn set(&mut self, name: &str, value: &Tensor) {
        let (hex, shape) = (
            value.bytes().iter().map(|byte| format!("{byte:02x}")).collect(),
            (!value.is_weak()).then(|| value.shape().into()),
        );
        self.next.insert(name.into(), Fed { dtype: value.dtype().to_string(), shape, hex });
    }

    pub(super) fn begin_epoch(&mut self) {
        self.now.append(&mut self.next);
    }

    /// Refuses what `plan` could not be fed.
    pub(super) fn check(&self, plan: Option<&Plan>) -> Result<()> {
        self.now.iter().chain(&self.next).try_for_each(|(name, fed)| {
            let plan = plan.ok_or_else(|| {
                error!(Value, "{name:?} is fed to a plan, and the loader has none as its transform")
            })?;
            plan.inputs().find(name).and(fed.tensor()).map(drop)
        })
    }
}

/// A plan with its feeds for one pass.
pub(super) struct Applied {
    plan: Plan,
    inputs: Slots,
    /// The slot and the name of each input that a column may fill.
    open: Vec<(usize, String)>,
    /// For each output, the inputs whose values it has in their places.
    sources: Vec<Vec<String>>,
    /// The steps that the plan leaves to the decoder of each column of pictures.
    pub(super) decodings: HashMap<String, Decoding>,
}

/// Moves the values of a column out of a batch. `valid` is there for any batch.
pub(crate) fn take_input(batch: &mut Batch, name: &str) -> Result<Option<Value>> {
    let Some(at) = batch.fields.iter().position(|field| field.name == name) else {
        let valid = || {
            let flags: Vec<bool> = (0..batch.rows.len()).map(|row| batch.is_valid(row)).collect();
            Tensor::from(crate::Dense::from_flags(&flags)).into()
        };
        return Ok((name == "valid").then(valid));
    };
    let values =
        std::mem::replace(&mut batch.columns[at].values, crate::Dense::from_flags(&[]).into());
    let mut value = Value::try_from(values).at(|| format!("the input {name:?}"))?;
    if batch.fields[at].is_scalar {
        value.data = value.data.reshaped(&[])?;
    }
    Ok(Some(value))
}

/// The rows in which one of these columns is missing, if there are any.
fn rows_missing(batch: &Batch, names: &[String]) -> Option<crate::Dense> {
    let masks = names.iter().filter_map(|name| batch.column(name).ok()?.missing.clone());
    masks.filter(|mask| mask.row_shape().is_empty()).reduce(|mut all, more| {
        all.bytes_mut().iter_mut().zip(more.bytes()).for_each(|(all, more)| *all |= more);
        all
    })
}

impl Applied {
    pub(super) fn new(plan: &Plan, feeds: &Feeds, dataset: &Dataset) -> Result<Self> {
        let mut columns = dataset.fields().to_vec();
        columns.retain(|field| !feeds.now.contains_key(&field.name));
        let is_encoded_picture = |field: &&Field| {
            field.picture.is_some()
                && dataset.column(&field.name).is_ok_and(|own| own.field.encoded.is_some())
        };
        let pictures: Vec<&str> =
            columns.iter().filter(is_encoded_picture).map(|field| &*field.name).collect();
        let (plan, decodings) = &plan.for_decoder(&columns, &pictures)?;
        let fed = feeds.now.iter().map(|(name, fed)| Ok((name.as_str(), fed.tensor()?)));
        let sources = |output| {
            let own = plan.used_inputs().filter(|&(slot, _)| plan.is_in_place(output, slot));
            own.map(|(_, name)| name.clone()).collect()
        };
        let open = plan.used_inputs().filter(|(_, name)| !feeds.now.contains_key(*name));
        Ok(Self {
            inputs: plan.feeds(fed.collect::<Result<Vec<_>>>()?)?,
            open: open.map(|(slot, name)| (slot, name.clone())).collect(),
            sources: (0..plan.outputs().len()).map(sources).collect(),
            plan: plan.clone(),
            decodings: pictures
                .into_iter()
                .map(String::from)
                .zip(decodings.iter().cloned())
                .collect(),
        })
    }

    /// The batch with the plan's outputs in place of the columns of their names, or added. Nothing is copied.
    pub(super) fn apply(&self, mut batch: Batch, step: Step) -> Result<Batch> {
        let (mut inputs, mut lent) = (self.inputs.clone(), Vec::new());
        for (slot, name) in &self.open {
            if let Some(value) = take_input(&mut batch, name)? {
                let passes = batch
                    .fields
                    .iter()
                    .position(|field| field.name == *name && !self.plan.outputs().contains(name));
                lent.extend(passes.map(|at| (at, value.clone())));
                inputs.set(*slot, value);
            }
        }
        let outputs = self.plan.run(&inputs, &step.run(batch.positions()))?;
        drop(inputs);

        let mut fields = batch.fields.to_vec();
        let masks: Vec<_> = self.sources.iter().map(|names| rows_missing(&batch, names)).collect();
        let named = self.plan.outputs().iter().zip(self.plan.contents());
        for ((((name, contents), value), sources), inherited) in
            named.zip(outputs).zip(&self.sources).zip(masks)
        {
            let (is_scalar, dtype) =
                (value.is_dense() && value.data.shape().is_empty(), value.data.dtype());
            let mut column = Column::from(value.into_values()?);
            let mut field = Field::of(name, &column);
            (field.is_scalar, field.picture, field.rate) =
                (is_scalar, contents.picture, contents.rate);
            column.missing = inherited.filter(|mask| mask.rows() == column.rows() && !is_scalar);
            let Some(at) = fields.iter().position(|known| known.name == *name) else {
                fields.push(field);
                batch.columns.push(column);
                continue;
            };
            // A mask stays where its values did. Otherwise only NaN can still tell what was missing.
            let (old, mask) = (&fields[at], batch.columns[at].missing.take());
            let fits =
                column.dense().is_ok_and(|dense| dense.row_shape().starts_with(&old.mask_shape));
            if !is_scalar && (old.mask_shape.is_empty() || sources.contains(name) && fits) {
                field.mask_shape = old.mask_shape.clone();
                column.missing = column
                    .missing
                    .take()
                    .filter(|_| old.mask_shape.is_empty())
                    .or(mask)
                    .filter(|mask| mask.rows() == column.rows());
            } else if old.marks_missing && dtype.is_float() && dtype != DType::BF16 {
                (field, column.missing) = (field.marking_missing(), None);
                column.mask_marked(&field)?;
            } else {
                ensure!(
                    mask.is_none_or(|mask| !mask.bytes().contains(&1)),
                    Value,
                    "the plan moves the values of {name:?}, and which are missing would be lost; give the output another name"
                );
            }
            (fields[at], batch.columns[at]) = (field, column);
        }
        for (at, value) in lent {
            batch.columns[at].values = value.into_values()?;
        }
        batch.fields = fields.into();
        Ok(batch)
    }
}
