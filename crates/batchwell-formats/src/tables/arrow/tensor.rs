//! Arrow's extension type `fixed_shape_tensor`, which gives the rows of a fixed-size list a shape.

use arrow_schema::DataType;
use batchwell_column::{Buffers, Column, Result, Shape};
use serde::Deserialize;

#[derive(Clone, Deserialize)]
pub(super) struct Tensor {
    /// The shape in which the values are stored.
    shape: Vec<usize>,
    /// For each served axis, the stored axis that it is.
    permutation: Option<Vec<usize>>,
}

impl Tensor {
    pub(super) fn of(field: &arrow_schema::Field) -> Option<Self> {
        let (DataType::FixedSizeList(items, len), Some("arrow.fixed_shape_tensor")) =
            (field.data_type(), field.extension_type_name())
        else {
            return None;
        };
        let tensor: Self = serde_json::from_str(field.extension_type_metadata()?).ok()?;
        let values = tensor.shape.iter().try_fold(1usize, |all, &len| all.checked_mul(len));
        let mut axes = tensor.axes();
        axes.sort_unstable();
        let is_sound = values == usize::try_from(*len).ok()
            && !items.data_type().is_nested()
            && axes.into_iter().eq(0..tensor.shape.len());
        is_sound.then_some(tensor)
    }

    fn axes(&self) -> Vec<usize> {
        self.permutation.clone().unwrap_or_else(|| (0..self.shape.len()).collect())
    }

    pub(super) fn shape(&self) -> Shape {
        self.axes().into_iter().map(|axis| self.shape[axis]).collect()
    }

    /// Gives flat rows the served shape.
    pub(super) fn shaped(&self, flat: Column) -> Result<Column> {
        let (rows, missing, axes) = (flat.rows(), flat.missing.clone(), self.axes());
        let mut values = flat.into_dense()?;
        if !axes.is_sorted() {
            let (len, mut order) = (self.shape.iter().product::<usize>(), Vec::new());
            order.extend((0..rows).map(|row| (row * len) as u64));
            for axis in axes {
                let (count, stride) = (
                    self.shape[axis] as u64,
                    self.shape[axis + 1..].iter().product::<usize>() as u64,
                );
                order = order
                    .iter()
                    .flat_map(|start| (0..count).map(move |nth| start + nth * stride))
                    .collect();
            }
            let single = Column::from(values.reshaped(rows * len, &[])?);
            values = single.take(&order, &Buffers::unpooled())?.into_dense()?;
        }
        Ok(Column { values: values.reshaped(rows, &self.shape())?.into(), missing })
    }
}
