//! Data in memory.

use std::sync::Arc;

use batchwell::{
    Buffers, Column, DType, Dataset, Dense, ErrorKind, Offsets, Ragged, Side, Sparse, Strings,
    arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray},
};

use crate::files::integers;

fn record_batch(name: &str, numbers: Vec<i64>, words: Vec<Option<&str>>) -> RecordBatch {
    let numbers: ArrayRef = Arc::new(Int64Array::from(numbers));
    let words: ArrayRef = Arc::new(StringArray::from(words));
    RecordBatch::try_from_iter_with_nullable([(name, numbers, true), ("word", words, true)])
        .unwrap()
}

/// The rows `[0, 5, 0]`, `[0, 0, 0]` and `[1, 0, 9]`, whose 9 is stored as 2 and 7.
fn sparse_rows() -> Sparse {
    let (indices, data) =
        (Dense::from_slice(&[1, 2, 0, 2]), Dense::from_slice(&[5f32, 2., 1., 7.]));
    Sparse::new(Offsets::from_lengths([1, 0, 3]), indices, data, 3).unwrap()
}

#[test]
fn record_batches_become_one_dataset() {
    let first = record_batch("n", vec![1, 2], vec![Some("a"), None]);
    let second = record_batch("n", vec![3], vec![Some("c")]);
    let dataset = Dataset::from_arrow(&[first.clone(), second]).unwrap();
    assert_eq!(integers(&dataset, "n"), [1, 2, 3]);

    let batch = dataset.take(&[0, 1, 2]).unwrap();
    let words = batch.column("word").unwrap().take(&[2, 1], &Buffers::unpooled()).unwrap();
    assert_eq!(words.strings().unwrap(), &Strings::from_text(["c", ""]));
    assert_eq!(words.missing, Some(Dense::from_flags(&[false, true])));

    let renamed = record_batch("m", vec![3], vec![None]);
    assert_eq!(Dataset::from_arrow(&[first, renamed]).unwrap_err().kind(), ErrorKind::Type);
    assert_eq!(Dataset::from_arrow(&[]).unwrap_err().kind(), ErrorKind::Value);
}

#[test]
fn repeated_sparse_indices_add_up() {
    let dense = sparse_rows().to_dense(&Buffers::unpooled()).unwrap();
    assert_eq!(dense.shape(), [3, 3]);
    assert_eq!(dense.as_slice::<f32>().unwrap(), [0., 5., 0., 0., 0., 0., 1., 0., 9.]);
}

#[test]
fn sequences_are_padded_on_either_side() {
    let items = Dense::from_slice(&[1i16, 2, 3]).into();
    let rows = Ragged::new(Offsets::from_lengths([2, 0, 1]), items).unwrap();
    for (side, values, mask) in [
        (Side::Right, [1, 2, -1, -1, 3, -1], [1, 1, 0, 0, 1, 0]),
        (Side::Left, [1, 2, -1, -1, -1, 3], [1, 1, 0, 0, 0, 1]),
    ] {
        let (padded, is_real) = rows.padded(-1, side).unwrap();
        assert_eq!((padded.shape(), is_real.shape()), (&[3, 2][..], &[3, 2][..]));
        assert_eq!(padded.as_slice::<i16>().unwrap(), values);
        assert_eq!((is_real.dtype(), is_real.bytes()), (DType::Bool, &mask[..]));
    }
    assert!(rows.padded(100_000, Side::Right).is_err());
}

#[test]
fn padding_keeps_the_shape_of_an_item() {
    let rows = Ragged::new(Offsets::from_lengths([1, 2]), sparse_rows().into()).unwrap();
    let (padded, _) = rows.padded(8, Side::Right).unwrap();
    assert_eq!(padded.shape(), [2, 2, 3]);
    assert_eq!(padded.to_vec::<i64>().unwrap(), [0, 5, 0, 8, 8, 8, 0, 0, 0, 1, 0, 9]);

    let no_items = Column::from(Dense::from_slice::<i64>(&[])).values;
    let empty = Ragged::new(Offsets::from_lengths([0, 0]), no_items).unwrap();
    assert_eq!(empty.padded(0, Side::Left).unwrap().0.shape(), [2, 0]);

    let words = Ragged::new(Offsets::from_lengths([1]), Strings::from_text(["a"]).into()).unwrap();
    assert_eq!(words.padded(0, Side::Right).unwrap_err().kind(), ErrorKind::Type);
}
