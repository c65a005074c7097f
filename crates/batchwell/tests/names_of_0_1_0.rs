//! The public names, signatures and traits of batchwell 0.1.0. The test is that this compiles.
//!
//! `tests/save_rust_names.py` wrote this file. Never change it. `_` and `any()` stand for types
//! that the release used but did not export.

#![cfg_attr(rustfmt, rustfmt::skip)]
#![allow(warnings, clippy::all)]

fn any<T>() -> T { unreachable!() }

const _: () = { use batchwell; };

const _: () = { use batchwell::Architecture; };
const _: () = { fn f() { if let batchwell::Architecture::Linear { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::Architecture::Mlp { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::Architecture::Bag { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::Architecture::Sage { .. } = &any() { } } };
const _: () = { fn f<'de>() { fn has<'de, X: ?Sized + serde::Deserialize<'de>>() {} has::<batchwell::Architecture>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq + serde::Serialize>() {} has::<batchwell::Architecture>(); } };

const _: () = { use batchwell::Array; };
const _: () = { fn f(a0: &batchwell::Array) { let _: &str = <batchwell::Array>::name(a0); } };
const _: () = { fn f(a0: &batchwell::Array) { let _: &[u64] = <batchwell::Array>::shape(a0); } };
const _: () = { fn f(a0: &batchwell::Array) { let _: batchwell::Kind = <batchwell::Array>::kind(a0); } };
const _: () = { fn f(a0: &batchwell::Array) { let _: std::option::Option<&[u64]> = <batchwell::Array>::chunks(a0); } };
const _: () = { fn f(a0: &batchwell::Array) { let _: &batchwell::Attributes = <batchwell::Array>::attributes(a0); } };
const _: () = { fn f(a0: &batchwell::Array) { let _: &[std::string::String] = <batchwell::Array>::warnings(a0); } };
const _: () = { fn f(a0: &batchwell::Array) { let _: batchwell::Result<batchwell::Column> = <batchwell::Array>::read_all(a0); } };
const _: () = { fn f(a0: &batchwell::Array, a1: &[batchwell::Indices]) { let _: batchwell::Result<batchwell::Column> = <batchwell::Array>::read(a0, a1); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin>() {} has::<batchwell::Array>(); } };

const _: () = { use batchwell::Attribute; };
const _: () = { fn f() { if let batchwell::Attribute::Numbers { 0: f0, 1: f1, 2: f2, .. } = &any() { let _: &batchwell::DType = f0; let _: &std::vec::Vec<u64> = f1; let _: &std::vec::Vec<u8> = f2; } } };
const _: () = { fn f() { if let batchwell::Attribute::Strings { 0: f0, 1: f1, .. } = &any() { let _: &std::vec::Vec<u64> = f0; let _: &std::vec::Vec<std::vec::Vec<u8>> = f1; } } };
const _: () = { fn f() { if let batchwell::Attribute::Record { 0: f0, .. } = &any() { let _: &std::vec::Vec<(std::string::String, batchwell::Attribute)> = f0; } } };
const _: () = { fn f() { if let batchwell::Attribute::Lists { 0: f0, .. } = &any() { let _: &std::vec::Vec<batchwell::Attribute> = f0; } } };
const _: () = { fn f() { if let batchwell::Attribute::References { 0: f0, .. } = &any() { let _: &std::vec::Vec<u64> = f0; } } };
const _: () = { fn f() { if let batchwell::Attribute::Empty { .. } = &any() { } } };
const _: () = { fn f(a0: &batchwell::Attribute) { let _: std::option::Option<&str> = <batchwell::Attribute>::text(a0); } };
const _: () = { fn f(a0: &batchwell::Attribute) { let _: batchwell::Result<batchwell::Dense> = <batchwell::Attribute>::dense(a0); } };
const _: () = { fn f<T: batchwell::Scalar>(a0: &batchwell::Attribute) { let _: batchwell::Result<std::vec::Vec<T>> = <batchwell::Attribute>::numbers::<T>(a0); } };
const _: () = { fn f<'de>() { fn has<'de, X: ?Sized + serde::Deserialize<'de>>() {} has::<batchwell::Attribute>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug + std::cmp::PartialEq + serde::Serialize>() {} has::<batchwell::Attribute>(); } };

const _: () = { use batchwell::Attributes; };
const _: () = { fn f() { if let batchwell::Attributes { 0: f0, .. } = &any() { let _: &std::vec::Vec<(std::string::String, batchwell::Attribute)> = f0; } } };
const _: () = { fn f(a0: &batchwell::Attributes, a1: &str) { let _: std::option::Option<&batchwell::Attribute> = <batchwell::Attributes>::get(a0, a1); } };
const _: () = { fn f(a0: &batchwell::Attributes, a1: &str) { let _: std::option::Option<&str> = <batchwell::Attributes>::text(a0, a1); } };
const _: () = { fn f<'de>() { fn has<'de, X: ?Sized + serde::Deserialize<'de>>() {} has::<batchwell::Attributes>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug + std::default::Default + std::cmp::PartialEq + serde::Serialize>() {} has::<batchwell::Attributes>(); } };

const _: () = { use batchwell::Batch; };
const _: () = { fn f() { if let batchwell::Batch { fields: f0, columns: f1, rows: f2, is_filler: f3, step: f4, .. } = &any() { let _: &std::sync::Arc<[batchwell::Field]> = f0; let _: &std::vec::Vec<batchwell::Column> = f1; let _: &std::vec::Vec<u64> = f2; let _: &bool = f3; let _: &u64 = f4; } } };
const _: () = { fn f(a0: std::sync::Arc<[batchwell::Field]>, a1: std::vec::Vec<batchwell::Column>, a2: std::vec::Vec<u64>) { let _: batchwell::Result<batchwell::Batch> = <batchwell::Batch>::new(a0, a1, a2); } };
const _: () = { fn f(a0: &batchwell::Batch) { let _: &[u64] = <batchwell::Batch>::positions(a0); } };
const _: () = { fn f(a0: &batchwell::Batch, a1: &str) { let _: batchwell::Result<&batchwell::Column> = <batchwell::Batch>::column(a0, a1); } };
const _: () = { fn f<T: batchwell::Scalar>(a0: &batchwell::Batch, a1: &str) { let _: batchwell::Result<&[T]> = <batchwell::Batch>::values::<T>(a0, a1); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug + std::cmp::PartialEq>() {} has::<batchwell::Batch>(); } };

const _: () = { use batchwell::Buffer; };
const _: () = { fn f(a0: usize) { let _: batchwell::Result<batchwell::Buffer> = <batchwell::Buffer>::zeroed(a0); } };
const _: () = { fn f(a0: &[u8]) { let _: batchwell::Buffer = <batchwell::Buffer>::copy_of(a0); } };
const _: () = { fn f(a0: &mut batchwell::Buffer, a1: usize) { let _: () = <batchwell::Buffer>::truncate(a0, a1); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::ops::Deref + std::ops::DerefMut + std::convert::AsRef<[u8]> + std::clone::Clone + std::cmp::PartialEq + std::fmt::Debug + std::ops::Drop>() {} has::<batchwell::Buffer>(); } };

const _: () = { use batchwell::CacheEntry; };
const _: () = { fn f() { if let batchwell::CacheEntry { path: f0, bytes: f1, source: f2, .. } = &any() { let _: &std::path::PathBuf = f0; let _: &u64 = f1; let _: &std::option::Option<std::string::String> = f2; } } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug + serde::Serialize>() {} has::<batchwell::CacheEntry>(); } };

const _: () = { use batchwell::Choice; };
const _: () = { fn f() { if let batchwell::Choice::Distinct { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::Choice::Repeating { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::Choice::Latest { .. } = &any() { } } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::default::Default + std::cmp::PartialEq + std::cmp::Eq>() {} has::<batchwell::Choice>(); } };

const _: () = { use batchwell::Column; };
const _: () = { fn f() { if let batchwell::Column { values: f0, missing: f1, .. } = &any() { let _: &batchwell::Values = f0; let _: &std::option::Option<batchwell::Dense> = f1; } } };
const _: () = { fn f(a0: &mut batchwell::Column, a1: &batchwell::Field) { let _: batchwell::Result<()> = <batchwell::Column>::mask_marked(a0, a1); } };
const _: () = { fn f(a0: &batchwell::Column) { let _: usize = <batchwell::Column>::rows(a0); } };
const _: () = { fn f(a0: &batchwell::Column) { let _: batchwell::Result<&batchwell::Dense> = <batchwell::Column>::dense(a0); } };
const _: () = { fn f(a0: batchwell::Column) { let _: batchwell::Result<batchwell::Dense> = <batchwell::Column>::into_dense(a0); } };
const _: () = { fn f(a0: &batchwell::Column) { let _: batchwell::Result<&batchwell::Strings> = <batchwell::Column>::strings(a0); } };
const _: () = { fn f(a0: &batchwell::Column, a1: &[u64]) { let _: batchwell::Result<batchwell::Column> = <batchwell::Column>::take(a0, a1, any::<&_>()); } };
const _: () = { fn f(a0: std::vec::Vec<batchwell::Column>) { let _: batchwell::Result<batchwell::Column> = <batchwell::Column>::concatenate(a0, any::<&_>()); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug + std::cmp::PartialEq + std::convert::From<batchwell::Dense> + std::convert::From<batchwell::Sparse> + std::convert::From<batchwell::Ragged> + std::convert::From<batchwell::Strings> + std::convert::From<batchwell::Values>>() {} has::<batchwell::Column>(); } };

const _: () = { use batchwell::ColumnStats; };
const _: () = { fn f() { if let batchwell::ColumnStats { shape: f0, count: f1, mean: f2, std: f3, min: f4, max: f5, .. } = &any() { let _: &std::vec::Vec<usize> = f0; let _: &std::vec::Vec<u64> = f1; let _: &std::vec::Vec<f64> = f2; let _: &std::vec::Vec<f64> = f3; let _: &std::vec::Vec<f64> = f4; let _: &std::vec::Vec<f64> = f5; } } };
const _: () = { fn f<'de>() { fn has<'de, X: ?Sized + serde::Deserialize<'de>>() {} has::<batchwell::ColumnStats>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug + std::default::Default + serde::Serialize>() {} has::<batchwell::ColumnStats>(); } };

const _: () = { use batchwell::CompactIds; };
const _: () = { fn f<T: >() where T: std::marker::Send { fn has<T: , X: ?Sized + std::marker::Send>() where T: std::marker::Send {} has::<T, batchwell::CompactIds<T>>(); } };
const _: () = { fn f<T: >() where T: std::marker::Sync { fn has<T: , X: ?Sized + std::marker::Sync>() where T: std::marker::Sync {} has::<T, batchwell::CompactIds<T>>(); } };
const _: () = { fn f<T: >() where T: std::marker::Unpin { fn has<T: , X: ?Sized + std::marker::Unpin>() where T: std::marker::Unpin {} has::<T, batchwell::CompactIds<T>>(); } };

const _: () = { use batchwell::Comparison; };
const _: () = { fn f() { if let batchwell::Comparison::Less { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::Comparison::LessOrEqual { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::Comparison::Equal { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::Comparison::NotEqual { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::Comparison::GreaterOrEqual { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::Comparison::Greater { .. } = &any() { } } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq>() {} has::<batchwell::Comparison>(); } };

const _: () = { use batchwell::Condition; };
const _: () = { fn f() { if let batchwell::Condition::Compare { 0: f0, 1: f1, 2: f2, .. } = &any() { let _: &std::string::String = f0; let _: &batchwell::Comparison = f1; let _: &batchwell::Literal = f2; } } };
const _: () = { fn f() { if let batchwell::Condition::CompareColumns { 0: f0, 1: f1, 2: f2, .. } = &any() { let _: &std::string::String = f0; let _: &batchwell::Comparison = f1; let _: &std::string::String = f2; } } };
const _: () = { fn f() { if let batchwell::Condition::IsIn { 0: f0, 1: f1, .. } = &any() { let _: &std::string::String = f0; let _: &std::vec::Vec<batchwell::Literal> = f1; } } };
const _: () = { fn f() { if let batchwell::Condition::Matches { 0: f0, 1: f1, 2: f2, .. } = &any() { let _: &std::string::String = f0; let _: &batchwell::Match = f1; let _: &std::vec::Vec<u8> = f2; } } };
const _: () = { fn f() { if let batchwell::Condition::IsMissing { 0: f0, .. } = &any() { let _: &std::string::String = f0; } } };
const _: () = { fn f() { if let batchwell::Condition::All { 0: f0, .. } = &any() { let _: &std::vec::Vec<batchwell::Condition> = f0; } } };
const _: () = { fn f() { if let batchwell::Condition::Any { 0: f0, .. } = &any() { let _: &std::vec::Vec<batchwell::Condition> = f0; } } };
const _: () = { fn f() { if let batchwell::Condition::Not { 0: f0, .. } = &any() { let _: &std::boxed::Box<batchwell::Condition> = f0; } } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug + std::cmp::PartialEq>() {} has::<batchwell::Condition>(); } };

const _: () = { use batchwell::Constant; };
const _: () = { fn f() { if let batchwell::Constant { values: f0, is_scalar: f1, .. } = &any() { let _: &batchwell::Column = f0; let _: &bool = f1; } } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug>() {} has::<batchwell::Constant>(); } };

const _: () = { use batchwell::DType; };
const _: () = { fn f() { if let batchwell::DType::Bool { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::DType::I8 { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::DType::I16 { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::DType::I32 { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::DType::I64 { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::DType::U8 { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::DType::U16 { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::DType::U32 { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::DType::U64 { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::DType::F16 { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::DType::F32 { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::DType::F64 { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::DType::Complex64 { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::DType::Complex128 { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::DType::DateTime { 0: f0, .. } = &any() { let _: &batchwell::TimeUnit = f0; } } };
const _: () = { fn f() { if let batchwell::DType::TimeDelta { 0: f0, .. } = &any() { let _: &batchwell::TimeUnit = f0; } } };
const _: () = { fn f() { if let batchwell::DType::BF16 { .. } = &any() { } } };
const _: () = { fn f(a0: char, a1: usize) { let _: std::option::Option<batchwell::DType> = <batchwell::DType>::from_letter(a0, a1); } };
const _: () = { fn f(a0: batchwell::DType) { let _: usize = <batchwell::DType>::size(a0); } };
const _: () = { fn f(a0: batchwell::DType) { let _: bool = <batchwell::DType>::is_integer(a0); } };
const _: () = { fn f(a0: batchwell::DType) { let _: bool = <batchwell::DType>::is_float(a0); } };
const _: () = { fn f(a0: batchwell::DType) { let _: std::vec::Vec<u8> = <batchwell::DType>::missing_value(a0); } };
const _: () = { fn f(a0: batchwell::DType, a1: batchwell::DType) { let _: std::option::Option<batchwell::DType> = <batchwell::DType>::common(a0, a1); } };
const _: () = { fn f(a0: batchwell::DType) { let _: std::option::Option<batchwell::DType> = <batchwell::DType>::complex_part(a0); } };
const _: () = { fn f<'de>() { fn has<'de, X: ?Sized + serde::Deserialize<'de>>() {} has::<batchwell::DType>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq + std::hash::Hash + serde::Serialize + std::fmt::Display + std::str::FromStr>() {} has::<batchwell::DType>(); } };

const _: () = { use batchwell::Damage; };
const _: () = { fn f() { if let batchwell::Damage { column: f0, rows: f1, reason: f2, .. } = &any() { let _: &std::option::Option<std::string::String> = f0; let _: &std::option::Option<std::ops::Range<u64>> = f1; let _: &std::string::String = f2; } } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug + serde::Serialize>() {} has::<batchwell::Damage>(); } };

const _: () = { use batchwell::Dataset; };
const _: () = { fn f(a0: &batchwell::Dataset) { let _: std::vec::Vec<&str> = <batchwell::Dataset>::constant_names(a0); } };
const _: () = { fn f(a0: &batchwell::Dataset, a1: &str) { let _: batchwell::Result<batchwell::Constant> = <batchwell::Dataset>::constant(a0, a1); } };
const _: () = { fn f(a0: &batchwell::Dataset) { let _: std::option::Option<&str> = <batchwell::Dataset>::note(a0); } };
const _: () = { fn f(a0: &batchwell::Dataset) { let _: u64 = <batchwell::Dataset>::len(a0); } };
const _: () = { fn f(a0: &batchwell::Dataset) { let _: bool = <batchwell::Dataset>::is_empty(a0); } };
const _: () = { fn f(a0: &batchwell::Dataset) { let _: &std::sync::Arc<[batchwell::Field]> = <batchwell::Dataset>::fields(a0); } };
const _: () = { fn f(a0: &batchwell::Dataset) { let _: std::vec::Vec<batchwell::ReadCost> = <batchwell::Dataset>::costs(a0); } };
const _: () = { fn f(a0: &batchwell::Dataset) { let _: _ = <batchwell::Dataset>::files(a0); } };
const _: () = { fn f(a0: &batchwell::Dataset) { let _: std::vec::Vec<std::string::String> = <batchwell::Dataset>::object_versions(a0); } };
const _: () = { fn f(a0: &batchwell::Dataset) { let _: &[usize] = <batchwell::Dataset>::files_by_source(a0); } };
const _: () = { fn f(a0: &batchwell::Dataset) { let _: &[std::string::String] = <batchwell::Dataset>::warnings(a0); } };
const _: () = { fn f(a0: &batchwell::Dataset) { let _: (&[batchwell::Skipped], u64) = <batchwell::Dataset>::skipped(a0); } };
const _: () = { fn f(a0: &batchwell::Dataset) { let _: batchwell::Result<u128> = <batchwell::Dataset>::fingerprint(a0); } };
const _: () = { fn f(a0: &batchwell::Dataset, a1: &[u64]) { let _: batchwell::Result<batchwell::Batch> = <batchwell::Dataset>::take(a0, a1); } };
const _: () = { fn f(a0: &batchwell::Dataset, a1: (impl std::iter::IntoIterator<Item = (impl std::convert::AsRef<str>)>)) { let _: batchwell::Result<batchwell::Dataset> = <batchwell::Dataset>::select(a0, a1); } };
const _: () = { fn f(a0: &batchwell::Dataset, a1: &[(std::string::String, std::string::String)]) { let _: batchwell::Result<batchwell::Dataset> = <batchwell::Dataset>::select_as(a0, a1); } };
const _: () = { fn f(a0: std::vec::Vec<(batchwell::Field, batchwell::Column)>) { let _: batchwell::Result<batchwell::Dataset> = <batchwell::Dataset>::from_columns(a0); } };
const _: () = { fn f(a0: &batchwell::Dataset, a1: (impl std::iter::IntoIterator<Item = (impl std::convert::AsRef<str>)>), a2: std::option::Option<u64>) { let _: batchwell::Result<batchwell::Dataset> = <batchwell::Dataset>::pack(a0, a1, a2); } };
const _: () = { fn f(a0: &batchwell::Dataset, a1: &str) { let _: std::option::Option<batchwell::PackedStrings> = <batchwell::Dataset>::packed(a0, a1); } };
const _: () = { fn f(a0: &batchwell::Dataset, a1: &str) { let _: batchwell::Result<batchwell::PackedStrings> = <batchwell::Dataset>::pack_in_memory(a0, a1); } };
const _: () = { fn f(a0: &batchwell::Dataset, a1: &str, a2: &[i64]) { let _: batchwell::Result<batchwell::ColumnStats> = <batchwell::Dataset>::stats(a0, a1, a2); } };
const _: () = { fn f(a0: &batchwell::Dataset, a1: &batchwell::Condition) { let _: batchwell::Result<batchwell::Dataset> = <batchwell::Dataset>::filter(a0, a1); } };
const _: () = { fn f(a0: &batchwell::Dataset, a1: &batchwell::Dataset, a2: (&str, &str), a3: batchwell::Join) { let _: batchwell::Result<batchwell::Dataset> = <batchwell::Dataset>::join(a0, a1, a2, a3); } };
const _: () = { fn f(a0: &batchwell::Dataset, a1: &[batchwell::Literal], a2: &str) { let _: batchwell::Result<batchwell::Batch> = <batchwell::Dataset>::lookup(a0, a1, a2); } };
const _: () = { fn f(a0: &batchwell::Dataset, a1: &batchwell::Patches) { let _: batchwell::Result<batchwell::Dataset> = <batchwell::Dataset>::patches(a0, a1); } };
const _: () = { fn f(a0: &batchwell::Dataset, a1: &batchwell::Shares, a2: &batchwell::SplitOptions) { let _: batchwell::Result<std::vec::Vec<batchwell::Dataset>> = <batchwell::Dataset>::split(a0, a1, a2); } };
const _: () = { fn f(a0: &batchwell::Dataset, a1: &[u64]) { let _: batchwell::Result<batchwell::Dataset> = <batchwell::Dataset>::subset(a0, a1); } };
const _: () = { fn f(a0: &batchwell::Dataset, a1: std::ops::Range<u64>) { let _: batchwell::Result<batchwell::Dataset> = <batchwell::Dataset>::slice(a0, a1); } };
const _: () = { fn f(a0: &batchwell::Dataset, a1: &[bool]) { let _: batchwell::Result<batchwell::Dataset> = <batchwell::Dataset>::masked(a0, a1); } };
const _: () = { fn f(a0: &batchwell::Dataset) { let _: _ = <batchwell::Dataset>::source_rows(a0); } };
const _: () = { fn f(a0: &batchwell::Dataset, a1: &batchwell::Windows) { let _: batchwell::Result<batchwell::Dataset> = <batchwell::Dataset>::windows(a0, a1); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug>() {} has::<batchwell::Dataset>(); } };

const _: () = { use batchwell::Dense; };
const _: () = { fn f(a0: batchwell::DType, a1: &[usize]) { let _: batchwell::Result<usize> = <batchwell::Dense>::bytes_for(a0, a1); } };
const _: () = { fn f(a0: batchwell::DType, a1: usize, a2: &[usize], a3: batchwell::Buffer) { let _: batchwell::Result<batchwell::Dense> = <batchwell::Dense>::new(a0, a1, a2, a3); } };
const _: () = { fn f(a0: batchwell::DType, a1: usize, a2: &[usize]) { let _: batchwell::Result<batchwell::Dense> = <batchwell::Dense>::blank(a0, a1, a2, any::<&_>()); } };
const _: () = { fn f<T: batchwell::Scalar>(a0: &[T]) { let _: batchwell::Dense = <batchwell::Dense>::from_slice::<T>(a0); } };
const _: () = { fn f(a0: &[bool]) { let _: batchwell::Dense = <batchwell::Dense>::from_flags(a0); } };
const _: () = { fn f(a0: batchwell::Dense, a1: usize, a2: &[usize]) { let _: batchwell::Result<batchwell::Dense> = <batchwell::Dense>::reshaped(a0, a1, a2); } };
const _: () = { fn f(a0: &batchwell::Dense, a2: batchwell::DType) { let _: batchwell::Result<batchwell::Dense> = <batchwell::Dense>::converted(a0, any::<&_>(), a2, any::<&_>()); } };
const _: () = { fn f<T: batchwell::Scalar>(a0: &batchwell::Dense) { let _: batchwell::Result<std::vec::Vec<T>> = <batchwell::Dense>::to_vec::<T>(a0); } };
const _: () = { fn f(a0: &batchwell::Dense) { let _: batchwell::DType = <batchwell::Dense>::dtype(a0); } };
const _: () = { fn f(a0: &batchwell::Dense) { let _: &[usize] = <batchwell::Dense>::shape(a0); } };
const _: () = { fn f(a0: &batchwell::Dense) { let _: usize = <batchwell::Dense>::rows(a0); } };
const _: () = { fn f(a0: &batchwell::Dense) { let _: &[usize] = <batchwell::Dense>::row_shape(a0); } };
const _: () = { fn f(a0: &batchwell::Dense) { let _: usize = <batchwell::Dense>::row_bytes(a0); } };
const _: () = { fn f(a0: &batchwell::Dense) { let _: &[u8] = <batchwell::Dense>::bytes(a0); } };
const _: () = { fn f(a0: &mut batchwell::Dense) { let _: &mut [u8] = <batchwell::Dense>::bytes_mut(a0); } };
const _: () = { fn f(a0: batchwell::Dense) { let _: batchwell::Buffer = <batchwell::Dense>::into_buffer(a0); } };
const _: () = { fn f<T: batchwell::Scalar>(a0: &batchwell::Dense) { let _: batchwell::Result<&[T]> = <batchwell::Dense>::as_slice::<T>(a0); } };
const _: () = { fn f<T: batchwell::Scalar>(a0: &mut batchwell::Dense) { let _: batchwell::Result<&mut [T]> = <batchwell::Dense>::as_mut_slice::<T>(a0); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug + std::cmp::PartialEq>() {} has::<batchwell::Dense>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::convert::From<batchwell::Dense>>() {} has::<batchwell::Values>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::convert::From<batchwell::Dense>>() {} has::<batchwell::Column>(); } };

const _: () = { use batchwell::Direction; };
const _: () = { fn f() { if let batchwell::Direction::In { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::Direction::Out { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::Direction::Both { .. } = &any() { } } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::default::Default + std::cmp::PartialEq + std::cmp::Eq>() {} has::<batchwell::Direction>(); } };

const _: () = { use batchwell::EdgeType; };
const _: () = { fn f() { if let batchwell::EdgeType { name: f0, ends: f1, features: f2, .. } = &any() { let _: &[std::string::String; 3] = f0; let _: &batchwell::Dataset = f1; let _: &std::option::Option<batchwell::Dataset> = f2; } } };
const _: () = { fn f(a0: [std::string::String; 3], a1: batchwell::Dataset) { let _: batchwell::EdgeType = <batchwell::EdgeType>::new(a0, a1); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug>() {} has::<batchwell::EdgeType>(); } };

const _: () = { use batchwell::Entry; };
const _: () = { fn f() { if let batchwell::Entry { name: f0, shape: f1, kind: f2, is_category: f3, is_json: f4, dimensions: f5, chunks: f6, filters: f7, stored_bytes: f8, is_default: f9, .. } = &any() { let _: &std::string::String = f0; let _: &std::vec::Vec<u64> = f1; let _: &batchwell::Result<batchwell::Kind> = f2; let _: &bool = f3; let _: &bool = f4; let _: &std::vec::Vec<std::string::String> = f5; let _: &std::option::Option<std::vec::Vec<u64>> = f6; let _: &std::vec::Vec<std::string::String> = f7; let _: &u64 = f8; let _: &bool = f9; } } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug>() {} has::<batchwell::Entry>(); } };

const _: () = { use batchwell::Error; };
const _: () = { fn f(a0: batchwell::ErrorKind, a1: (impl std::convert::Into<std::string::String>)) { let _: batchwell::Error = <batchwell::Error>::new(a0, a1); } };
const _: () = { fn f(a0: (impl std::error::Error + std::marker::Send + std::marker::Sync + 'static)) { let _: batchwell::Error = <batchwell::Error>::foreign(a0); } };
const _: () = { fn f(a0: batchwell::ErrorKind, a1: &(dyn std::any::Any + std::marker::Send)) { let _: batchwell::Error = <batchwell::Error>::from_panic(a0, a1); } };
const _: () = { fn f(a0: &batchwell::Error) { let _: batchwell::ErrorKind = <batchwell::Error>::kind(a0); } };
const _: () = { fn f<E: std::error::Error + 'static>(a0: &batchwell::Error) { let _: std::option::Option<&E> = <batchwell::Error>::foreign_cause::<E>(a0); } };
const _: () = { fn f(a0: batchwell::Error, a1: (impl std::fmt::Display)) { let _: batchwell::Error = <batchwell::Error>::at(a0, a1); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Display + std::fmt::Debug + std::error::Error + std::convert::From<std::io::Error>>() {} has::<batchwell::Error>(); } };

const _: () = { use batchwell::ErrorKind; };
const _: () = { fn f() { if let batchwell::ErrorKind::NotFound { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::ErrorKind::Permission { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::ErrorKind::Io { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::ErrorKind::Format { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::ErrorKind::Stale { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::ErrorKind::Index { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::ErrorKind::Key { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::ErrorKind::Value { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::ErrorKind::Type { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::ErrorKind::Memory { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::ErrorKind::Diverged { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::ErrorKind::Foreign { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::ErrorKind::Internal { .. } = &any() { } } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq>() {} has::<batchwell::ErrorKind>(); } };

const _: () = { use batchwell::Field; };
const _: () = { fn f() { if let batchwell::Field { name: f0, kind: f1, categories: f2, marks_missing: f3, mask_shape: f4, genes: f5, units: f6, rows_are_arrays: f7, is_json: f8, is_untyped: f9, is_scalar: f10, .. } = &any() { let _: &std::string::String = f0; let _: &batchwell::Kind = f1; let _: &std::option::Option<std::sync::Arc<batchwell::Column>> = f2; let _: &bool = f3; let _: &_ = f4; let _: &std::option::Option<std::sync::Arc<batchwell::Column>> = f5; let _: &std::option::Option<std::string::String> = f6; let _: &bool = f7; let _: &bool = f8; let _: &bool = f9; let _: &bool = f10; } } };
const _: () = { fn f(a0: (impl std::convert::Into<std::string::String>), a1: batchwell::Kind) { let _: batchwell::Field = <batchwell::Field>::new(a0, a1); } };
const _: () = { fn f(a0: (impl std::convert::Into<std::string::String>), a1: &batchwell::Column) { let _: batchwell::Field = <batchwell::Field>::of(a0, a1); } };
const _: () = { fn f(a0: (impl std::convert::Into<std::string::String>), a1: std::sync::Arc<batchwell::Column>) { let _: batchwell::Field = <batchwell::Field>::category(a0, a1); } };
const _: () = { fn f(a0: &batchwell::Field, a1: (impl std::convert::Into<std::string::String>)) { let _: batchwell::Field = <batchwell::Field>::renamed(a0, a1); } };
const _: () = { fn f(a0: &batchwell::Field, a1: batchwell::Kind) { let _: batchwell::Field = <batchwell::Field>::with_kind(a0, a1); } };
const _: () = { fn f(a0: &batchwell::Field) { let _: batchwell::Result<batchwell::Column> = <batchwell::Field>::blank(a0); } };
const _: () = { fn f(a0: &batchwell::Field, a1: usize) { let _: batchwell::Field = <batchwell::Field>::stacked(a0, a1); } };
const _: () = { fn f(a0: batchwell::Field) { let _: batchwell::Field = <batchwell::Field>::marking_missing(a0); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug + std::cmp::PartialEq>() {} has::<batchwell::Field>(); } };

const _: () = { use batchwell::FileInfo; };
const _: () = { fn f() { if let batchwell::FileInfo { path: f0, bytes: f1, format: f2, entries: f3, .. } = &any() { let _: &std::string::String = f0; let _: &u64 = f1; let _: &&'static str = f2; let _: &std::vec::Vec<batchwell::Entry> = f3; } } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug>() {} has::<batchwell::FileInfo>(); } };

const _: () = { use batchwell::Fit; };
const _: () = { fn f() { if let batchwell::Fit { epochs: f0, decays: f1, checkpoint: f2, checkpoint_steps: f3, label: f4, .. } = &any() { let _: &u64 = f0; let _: &bool = f1; let _: &std::option::Option<std::path::PathBuf> = f2; let _: &u64 = f3; let _: &std::string::String = f4; } } };
const _: () = { fn f(a0: u64) { let _: batchwell::Fit = <batchwell::Fit>::new(a0); } };
const _: () = { fn f(a0: &batchwell::Fit, a1: &mut batchwell::tape::Trainer, a2: &batchwell::Loader, a3: (impl std::ops::FnMut(batchwell::Progress) -> batchwell::Result<()>)) { let _: batchwell::Result<std::vec::Vec<f64>> = <batchwell::Fit>::run(a0, a1, a2, a3); } };
const _: () = { fn f(a0: &batchwell::Fit, a1: &mut batchwell::tape::Trainer, a2: &batchwell::Loader, a3: (impl std::ops::Fn(batchwell::Batch, batchwell::Step) -> batchwell::Result<batchwell::tape::Slots> + std::clone::Clone + std::marker::Send + std::marker::Sync + 'static), a4: (impl std::ops::FnMut(batchwell::Progress) -> batchwell::Result<()>)) { let _: batchwell::Result<std::vec::Vec<f64>> = <batchwell::Fit>::run_with(a0, a1, a2, a3, a4); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug>() {} has::<batchwell::Fit>(); } };

const _: () = { use batchwell::Genes; };
const _: () = { fn f() { if let batchwell::Genes::Named { 0: f0, .. } = &any() { let _: &std::vec::Vec<std::string::String> = f0; } } };
const _: () = { fn f() { if let batchwell::Genes::Intersection { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::Genes::Union { .. } = &any() { } } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq>() {} has::<batchwell::Genes>(); } };

const _: () = { use batchwell::Graph; };
const _: () = { fn f(a0: &batchwell::Graph, a1: &batchwell::NodeSeeds, a2: &batchwell::Sampling, a3: batchwell::LoaderOptions) { let _: batchwell::Result<batchwell::Loader> = <batchwell::Graph>::node_loader(a0, a1, a2, a3); } };
const _: () = { fn f(a0: &batchwell::Graph, a1: &batchwell::LinkSeeds, a2: &batchwell::Sampling, a3: batchwell::LoaderOptions) { let _: batchwell::Result<batchwell::Loader> = <batchwell::Graph>::link_loader(a0, a1, a2, a3); } };
const _: () = { fn f(a0: batchwell::Dataset, a1: std::option::Option<batchwell::Dataset>) { let _: batchwell::Result<batchwell::Graph> = <batchwell::Graph>::untyped(a0, a1); } };
const _: () = { fn f(a0: std::vec::Vec<batchwell::NodeType>, a1: std::vec::Vec<batchwell::EdgeType>, a2: batchwell::GraphOptions) { let _: batchwell::Result<batchwell::Graph> = <batchwell::Graph>::new(a0, a1, a2); } };
const _: () = { fn f(a0: &batchwell::Graph) { let _: _ = <batchwell::Graph>::node_types(a0); } };
const _: () = { fn f(a0: &batchwell::Graph) { let _: _ = <batchwell::Graph>::edge_types(a0); } };
const _: () = { fn f(a0: &batchwell::Graph, a1: usize) { let _: batchwell::Result<std::option::Option<&batchwell::Dataset>> = <batchwell::Graph>::keys(a0, a1); } };
const _: () = { fn f(a0: &batchwell::Graph, a1: usize, a2: &[batchwell::Literal]) { let _: batchwell::Result<std::vec::Vec<u64>> = <batchwell::Graph>::find(a0, a1, a2); } };
const _: () = { fn f(a0: &batchwell::Graph) { let _: std::vec::Vec<std::string::String> = <batchwell::Graph>::take_warnings(a0); } };
const _: () = { fn f(a0: &batchwell::Graph) { let _: batchwell::Result<u128> = <batchwell::Graph>::fingerprint(a0); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone>() {} has::<batchwell::Graph>(); } };

const _: () = { use batchwell::GraphOptions; };
const _: () = { fn f() { if let batchwell::GraphOptions { undirected: f0, compact: f1, cache_dir: f2, memory_bytes: f3, threads: f4, .. } = &any() { let _: &bool = f0; let _: &bool = f1; let _: &std::option::Option<std::path::PathBuf> = f2; let _: &u64 = f3; let _: &std::option::Option<usize> = f4; } } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug + std::default::Default>() {} has::<batchwell::GraphOptions>(); } };

const _: () = { use batchwell::Header; };
const _: () = { fn f() { if let batchwell::Header::FirstRow { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::Header::None { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::Header::Names { 0: f0, .. } = &any() { let _: &std::vec::Vec<std::string::String> = f0; } } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq>() {} has::<batchwell::Header>(); } };

const _: () = { use batchwell::IndexCache; };
const _: () = { fn f() { if let batchwell::IndexCache { portable: f0, recorder: f1, .. } = &any() { let _: &std::option::Option<std::sync::Arc<_>> = f0; let _: &std::option::Option<std::sync::Arc<_>> = f1; } } };
const _: () = { fn f(a0: std::option::Option<&std::path::Path>) { let _: batchwell::IndexCache = <batchwell::IndexCache>::new(a0); } };
const _: () = { fn f(a0: &batchwell::IndexCache) { let _: batchwell::Result<&std::path::Path> = <batchwell::IndexCache>::folder(a0); } };
const _: () = { fn f(a0: &batchwell::IndexCache) { let _: std::option::Option<&str> = <batchwell::IndexCache>::warning(a0); } };
const _: () = { fn f<C: serde::Serialize>(a0: &batchwell::IndexCache) { let _: batchwell::Result<_> = <batchwell::IndexCache>::get_or_build::<C>(a0, any::<_>(), |_| any()); } };
const _: () = { fn f(a0: &batchwell::IndexCache) { let _: () = <batchwell::IndexCache>::discard(a0, any::<_>()); } };
const _: () = { fn f(a0: &batchwell::IndexCache) { let _: batchwell::Result<std::vec::Vec<batchwell::CacheEntry>> = <batchwell::IndexCache>::entries(a0); } };
const _: () = { fn f(a0: &batchwell::IndexCache, a1: &batchwell::CacheEntry) { let _: batchwell::Result<()> = <batchwell::IndexCache>::remove(a0, a1); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin>() {} has::<batchwell::IndexCache>(); } };

const _: () = { use batchwell::Indices; };
const _: () = { fn f() { if let batchwell::Indices::Slice { start: f0, step: f1, len: f2, .. } = &any() { let _: &u64 = f0; let _: &u64 = f1; let _: &u64 = f2; } } };
const _: () = { fn f() { if let batchwell::Indices::List { 0: f0, .. } = &any() { let _: &std::vec::Vec<u64> = f0; } } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq + std::convert::From<std::ops::Range<u64>>>() {} has::<batchwell::Indices>(); } };

const _: () = { use batchwell::Join; };
const _: () = { fn f() { if let batchwell::Join::Inner { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::Join::Left { .. } = &any() { } } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq>() {} has::<batchwell::Join>(); } };

const _: () = { use batchwell::Kind; };
const _: () = { fn f() { if let batchwell::Kind::Dense { 0: f0, 1: f1, .. } = &any() { let _: &batchwell::DType = f0; let _: &_ = f1; } } };
const _: () = { fn f() { if let batchwell::Kind::Sparse { 0: f0, 1: f1, .. } = &any() { let _: &batchwell::DType = f0; let _: &usize = f1; } } };
const _: () = { fn f() { if let batchwell::Kind::Ragged { 0: f0, .. } = &any() { let _: &std::boxed::Box<batchwell::Kind> = f0; } } };
const _: () = { fn f() { if let batchwell::Kind::Text { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::Kind::Bytes { .. } = &any() { } } };
const _: () = { fn f(a0: batchwell::DType) { let _: batchwell::Kind = <batchwell::Kind>::scalar(a0); } };
const _: () = { fn f(a0: &batchwell::Kind) { let _: std::option::Option<batchwell::DType> = <batchwell::Kind>::dtype(a0); } };
const _: () = { fn f(a0: &batchwell::Kind) { let _: &batchwell::Kind = <batchwell::Kind>::innermost(a0); } };
const _: () = { fn f(a0: &batchwell::Kind, a1: batchwell::Kind) { let _: batchwell::Kind = <batchwell::Kind>::with_innermost(a0, a1); } };
const _: () = { fn f(a0: &batchwell::Kind) { let _: std::option::Option<usize> = <batchwell::Kind>::dense_bytes(a0); } };
const _: () = { fn f(a0: &batchwell::Kind, a1: batchwell::DType) { let _: batchwell::Kind = <batchwell::Kind>::with_dtype(a0, a1); } };
const _: () = { fn f(a0: &batchwell::Kind) { let _: batchwell::Result<batchwell::Values> = <batchwell::Kind>::empty(a0); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq + std::fmt::Display>() {} has::<batchwell::Kind>(); } };

const _: () = { use batchwell::Lengths; };
const _: () = { fn f() { if let batchwell::Lengths::Column { 0: f0, .. } = &any() { let _: &std::string::String = f0; } } };
const _: () = { fn f() { if let batchwell::Lengths::Rows { 0: f0, .. } = &any() { let _: &std::sync::Arc<[u32]> = f0; } } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq>() {} has::<batchwell::Lengths>(); } };

const _: () = { use batchwell::LinkSeeds; };
const _: () = { fn f() { if let batchwell::LinkSeeds { edge_type: f0, pairs: f1, pairs_are_ids: f2, labels: f3, times: f4, negative_ratio: f5, keeps_sources: f6, keeps_targets: f7, reverse_types: f8, .. } = &any() { let _: &usize = f0; let _: &std::option::Option<batchwell::Dataset> = f1; let _: &bool = f2; let _: &std::option::Option<batchwell::Dataset> = f3; let _: &std::option::Option<batchwell::Dataset> = f4; let _: &f64 = f5; let _: &bool = f6; let _: &bool = f7; let _: &std::option::Option<std::vec::Vec<usize>> = f8; } } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug + std::default::Default>() {} has::<batchwell::LinkSeeds>(); } };

const _: () = { use batchwell::Literal; };
const _: () = { fn f() { if let batchwell::Literal::Integer { 0: f0, .. } = &any() { let _: &i128 = f0; } } };
const _: () = { fn f() { if let batchwell::Literal::Float { 0: f0, .. } = &any() { let _: &f64 = f0; } } };
const _: () = { fn f() { if let batchwell::Literal::Text { 0: f0, .. } = &any() { let _: &std::vec::Vec<u8> = f0; } } };
const _: () = { fn f() { if let batchwell::Literal::Time { 0: f0, .. } = &any() { let _: &i128 = f0; } } };
const _: () = { fn f() { if let batchwell::Literal::Duration { 0: f0, .. } = &any() { let _: &i128 = f0; } } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug + std::cmp::PartialEq + std::convert::From<bool> + std::convert::From<i32> + std::convert::From<i64> + std::convert::From<u64> + std::convert::From<f64> + std::convert::From<&'static str> + std::convert::From<std::string::String>>() {} has::<batchwell::Literal>(); } };

const _: () = { use batchwell::Loader; };
const _: () = { fn f(a0: &batchwell::Dataset, a1: batchwell::LoaderOptions) { let _: batchwell::Result<batchwell::Loader> = <batchwell::Loader>::new(a0, a1); } };
const _: () = { fn f(a0: &batchwell::Loader) { let _: &batchwell::Dataset = <batchwell::Loader>::dataset(a0); } };
const _: () = { fn f(a0: &batchwell::Loader, a1: std::option::Option<batchwell::Ranks>) { let _: () = <batchwell::Loader>::set_group(a0, a1); } };
const _: () = { fn f(a0: &batchwell::Loader, a1: std::option::Option<batchwell::Ranks>) { let _: () = <batchwell::Loader>::set_worker(a0, a1); } };
const _: () = { fn f(a0: &batchwell::Loader) { let _: batchwell::Result<batchwell::Ranks> = <batchwell::Loader>::ranks(a0); } };
const _: () = { fn f(a0: &batchwell::Loader) { let _: batchwell::Result<u64> = <batchwell::Loader>::steps(a0); } };
const _: () = { fn f(a0: &batchwell::Loader) { let _: batchwell::Result<batchwell::Order> = <batchwell::Loader>::order(a0); } };
const _: () = { fn f(a0: &batchwell::Loader) { let _: batchwell::Result<f64> = <batchwell::Loader>::decode_factor(a0); } };
const _: () = { fn f(a0: &batchwell::Loader) { let _: usize = <batchwell::Loader>::threads(a0); } };
const _: () = { fn f(a0: &batchwell::Loader) { let _: u64 = <batchwell::Loader>::epoch(a0); } };
const _: () = { fn f(a0: &batchwell::Loader, a1: u64) { let _: () = <batchwell::Loader>::set_epoch(a0, a1); } };
const _: () = { fn f<'a>(a0: &batchwell::Loader, a1: (impl std::iter::IntoIterator<Item = (&'a str, batchwell::tape::Tensor)>)) { let _: batchwell::Result<()> = <batchwell::Loader>::feed(a0, a1); } };
const _: () = { fn f(a0: &batchwell::Loader) { let _: batchwell::Result<batchwell::State> = <batchwell::Loader>::state(a0); } };
const _: () = { fn f(a0: &batchwell::Loader, a1: &batchwell::State) { let _: batchwell::Result<()> = <batchwell::Loader>::restore(a0, a1); } };
const _: () = { fn f(a0: &batchwell::Loader) { let _: batchwell::Stats = <batchwell::Loader>::stats(a0); } };
const _: () = { fn f(a0: &batchwell::Loader) { let _: std::vec::Vec<std::string::String> = <batchwell::Loader>::take_warnings(a0); } };
const _: () = { fn f(a0: &batchwell::Loader) { let _: batchwell::Pass<batchwell::Batch> = <batchwell::Loader>::iter(a0); } };
const _: () = { fn f<T: std::marker::Send + 'static>(a0: &batchwell::Loader, a1: (impl std::ops::Fn(batchwell::Batch, batchwell::Step) -> batchwell::Result<T> + std::marker::Send + std::marker::Sync + 'static)) { let _: batchwell::Pass<T> = <batchwell::Loader>::iter_with::<T>(a0, a1); } };
const _: () = { fn f<T: std::marker::Send + 'static>(a0: &batchwell::Loader, a1: (impl std::ops::Fn(batchwell::Batch, batchwell::Step) -> batchwell::Result<T> + std::marker::Send + std::marker::Sync + 'static)) { let _: batchwell::Pass<T> = <batchwell::Loader>::iter_steps::<T>(a0, a1); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin>() {} has::<batchwell::Loader>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::iter::IntoIterator>() {} has::<&batchwell::Loader>(); } };

const _: () = { use batchwell::LoaderOptions; };
const _: () = { fn f() { if let batchwell::LoaderOptions { batch_size: f0, shuffle: f1, seed: f2, drop_last: f3, rank: f4, world_size: f5, threads: f6, memory_bytes: f7, weights: f8, lengths: f9, transform: f10, .. } = &any() { let _: &u64 = f0; let _: &batchwell::Shuffle = f1; let _: &u64 = f2; let _: &bool = f3; let _: &std::option::Option<u64> = f4; let _: &std::option::Option<u64> = f5; let _: &std::option::Option<usize> = f6; let _: &u64 = f7; let _: &std::option::Option<batchwell::Weights> = f8; let _: &std::option::Option<batchwell::Lengths> = f9; let _: &std::option::Option<batchwell::tape::Plan> = f10; } } };
const _: () = { fn f(a0: u64) { let _: batchwell::LoaderOptions = <batchwell::LoaderOptions>::new(a0); } };
const _: () = { fn f(a0: u64, a1: batchwell::Lengths) { let _: batchwell::LoaderOptions = <batchwell::LoaderOptions>::by_length(a0, a1); } };
const _: () = { fn f(a0: batchwell::LoaderOptions, a1: (impl std::convert::Into<batchwell::Shuffle>)) { let _: batchwell::LoaderOptions = <batchwell::LoaderOptions>::shuffle(a0, a1); } };
const _: () = { fn f(a0: batchwell::LoaderOptions, a1: u64) { let _: batchwell::LoaderOptions = <batchwell::LoaderOptions>::seed(a0, a1); } };
const _: () = { fn f(a0: batchwell::LoaderOptions, a1: bool) { let _: batchwell::LoaderOptions = <batchwell::LoaderOptions>::drop_last(a0, a1); } };
const _: () = { fn f(a0: batchwell::LoaderOptions, a1: u64) { let _: batchwell::LoaderOptions = <batchwell::LoaderOptions>::rank(a0, a1); } };
const _: () = { fn f(a0: batchwell::LoaderOptions, a1: u64) { let _: batchwell::LoaderOptions = <batchwell::LoaderOptions>::world_size(a0, a1); } };
const _: () = { fn f(a0: batchwell::LoaderOptions, a1: usize) { let _: batchwell::LoaderOptions = <batchwell::LoaderOptions>::threads(a0, a1); } };
const _: () = { fn f(a0: batchwell::LoaderOptions, a1: u64) { let _: batchwell::LoaderOptions = <batchwell::LoaderOptions>::memory_bytes(a0, a1); } };
const _: () = { fn f(a0: batchwell::LoaderOptions, a1: batchwell::Weights) { let _: batchwell::LoaderOptions = <batchwell::LoaderOptions>::weights(a0, a1); } };
const _: () = { fn f(a0: batchwell::LoaderOptions, a1: batchwell::tape::Plan) { let _: batchwell::LoaderOptions = <batchwell::LoaderOptions>::transform(a0, a1); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug>() {} has::<batchwell::LoaderOptions>(); } };

const _: () = { use batchwell::Match; };
const _: () = { fn f() { if let batchwell::Match::Equals { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::Match::StartsWith { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::Match::Contains { .. } = &any() { } } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq>() {} has::<batchwell::Match>(); } };

const _: () = { use batchwell::Metric; };
const _: () = { fn f() { if let batchwell::Metric { name: f0, value: f1, .. } = &any() { let _: &&'static str = f0; let _: &f64 = f1; } } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::marker::Copy + std::fmt::Debug>() {} has::<batchwell::Metric>(); } };

const _: () = { use batchwell::Model; };
const _: () = { fn f(a0: &batchwell::Dataset, a1: &batchwell::ModelOptions) { let _: batchwell::Result<batchwell::Model> = <batchwell::Model>::new(a0, a1); } };
const _: () = { fn f(a0: &batchwell::Model) { let _: batchwell::Architecture = <batchwell::Model>::architecture(a0); } };
const _: () = { fn f(a0: &batchwell::Model) { let _: batchwell::Task = <batchwell::Model>::task(a0); } };
const _: () = { fn f(a0: &batchwell::Model) { let _: &[usize] = <batchwell::Model>::widths(a0); } };
const _: () = { fn f(a0: &batchwell::Model) { let _: (std::vec::Vec<&str>, &str) = <batchwell::Model>::columns(a0); } };
const _: () = { fn f(a0: &batchwell::Model) { let _: std::option::Option<&[std::string::String]> = <batchwell::Model>::classes(a0); } };
const _: () = { fn f(a0: &batchwell::Model) { let _: &batchwell::tape::Plan = <batchwell::Model>::plan(a0); } };
const _: () = { fn f(a0: &batchwell::Model, a1: u64) { let _: batchwell::tape::Optimizer = <batchwell::Model>::optimizer(a0, a1); } };
const _: () = { fn f(a0: &batchwell::Model, a1: u64) { let _: batchwell::Fit = <batchwell::Model>::schedule(a0, a1); } };
const _: () = { fn f(a0: &batchwell::Model, a1: &batchwell::tape::Plan) { let _: batchwell::Result<batchwell::Model> = <batchwell::Model>::trained(a0, a1); } };
const _: () = { fn f(a0: &batchwell::Model) { let _: batchwell::Result<batchwell::tape::Weights> = <batchwell::Model>::weights(a0); } };
const _: () = { fn f(a0: &batchwell::tape::Weights) { let _: batchwell::Result<batchwell::Model> = <batchwell::Model>::from_weights(a0); } };
const _: () = { fn f(a0: &std::path::Path) { let _: batchwell::Result<batchwell::Model> = <batchwell::Model>::load(a0); } };
const _: () = { fn f(a0: &batchwell::Model, a1: &batchwell::Loader) { let _: batchwell::Result<()> = <batchwell::Model>::check(a0, a1); } };
const _: () = { fn f(a0: &batchwell::tape::Plan, a1: batchwell::Batch, a2: batchwell::Step) { let _: batchwell::Result<batchwell::tape::Slots> = <batchwell::Model>::columns_as_inputs(a0, a1, a2); } };
const _: () = { fn f(a0: &batchwell::Model, a1: &batchwell::tape::Tensor) { let _: batchwell::Result<std::vec::Vec<i64>> = <batchwell::Model>::best(a0, a1); } };
const _: () = { fn f(a0: &batchwell::Model, a1: &batchwell::Loader, a3: (impl std::ops::FnMut(&[u64], &batchwell::tape::Tensor) -> batchwell::Result<()>)) { let _: batchwell::Result<()> = <batchwell::Model>::predict(a0, a1, |_, _, _| any(), a3); } };
const _: () = { fn f(a0: &batchwell::Model, a1: &batchwell::Loader) { let _: batchwell::Result<batchwell::Metric> = <batchwell::Model>::evaluate(a0, a1, |_, _, _| any()); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone>() {} has::<batchwell::Model>(); } };

const _: () = { use batchwell::ModelOptions; };
const _: () = { fn f() { if let batchwell::ModelOptions { architecture: f0, x: f1, y: f2, hidden: f3, dropout: f4, task: f5, seed: f6, .. } = &any() { let _: &batchwell::Architecture = f0; let _: &std::vec::Vec<std::string::String> = f1; let _: &std::string::String = f2; let _: &std::option::Option<std::vec::Vec<usize>> = f3; let _: &std::option::Option<f64> = f4; let _: &std::option::Option<batchwell::Task> = f5; let _: &u64 = f6; } } };
const _: () = { fn f(a0: batchwell::Architecture, a1: std::vec::Vec<std::string::String>, a2: std::string::String) { let _: batchwell::ModelOptions = <batchwell::ModelOptions>::new(a0, a1, a2); } };
const _: () = { fn f<'de>() { fn has<'de, X: ?Sized + serde::Deserialize<'de>>() {} has::<batchwell::ModelOptions>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug>() {} has::<batchwell::ModelOptions>(); } };

const _: () = { use batchwell::NOT_A_TIME; };
const _: () = { fn f() { let _: i64 = batchwell::NOT_A_TIME; } };

const _: () = { use batchwell::NodeSeeds; };
const _: () = { fn f() { if let batchwell::NodeSeeds { node_type: f0, nodes: f1, is_mask: f2, times: f3, .. } = &any() { let _: &usize = f0; let _: &std::option::Option<std::vec::Vec<u64>> = f1; let _: &bool = f2; let _: &std::option::Option<batchwell::Dataset> = f3; } } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug + std::default::Default>() {} has::<batchwell::NodeSeeds>(); } };

const _: () = { use batchwell::NodeType; };
const _: () = { fn f() { if let batchwell::NodeType { name: f0, count: f1, features: f2, key: f3, .. } = &any() { let _: &std::string::String = f0; let _: &std::option::Option<u64> = f1; let _: &std::option::Option<batchwell::Dataset> = f2; let _: &std::option::Option<std::string::String> = f3; } } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug + std::default::Default>() {} has::<batchwell::NodeType>(); } };

const _: () = { use batchwell::Offsets; };
const _: () = { fn f(a0: (impl std::iter::IntoIterator<Item = usize>)) { let _: batchwell::Offsets = <batchwell::Offsets>::from_lengths(a0); } };
const _: () = { fn f(a0: usize) { let _: batchwell::Offsets = <batchwell::Offsets>::with_capacity(a0); } };
const _: () = { fn f(a0: &mut batchwell::Offsets, a1: usize) { let _: () = <batchwell::Offsets>::push(a0, a1); } };
const _: () = { fn f(a0: &batchwell::Offsets) { let _: usize = <batchwell::Offsets>::rows(a0); } };
const _: () = { fn f(a0: &batchwell::Offsets) { let _: usize = <batchwell::Offsets>::items(a0); } };
const _: () = { fn f(a0: &batchwell::Offsets, a1: usize) { let _: std::ops::Range<usize> = <batchwell::Offsets>::row(a0, a1); } };
const _: () = { fn f(a0: &batchwell::Offsets, a1: std::ops::Range<usize>) { let _: std::ops::Range<usize> = <batchwell::Offsets>::span(a0, a1); } };
const _: () = { fn f(a0: &batchwell::Offsets) { let _: &[i64] = <batchwell::Offsets>::as_slice(a0); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq>() {} has::<batchwell::Offsets>(); } };

const _: () = { use batchwell::Open; };
const _: () = { fn f(a0: batchwell::Open) { let _: batchwell::Open = <batchwell::Open>::expecting_edges(a0); } };
const _: () = { fn f(a0: &batchwell::Open, a1: std::vec::Vec<std::path::PathBuf>, a2: &[std::string::String]) { let _: batchwell::Result<batchwell::Dataset> = <batchwell::Open>::edges(a0, a1, a2); } };
const _: () = { fn f() { let _: batchwell::Open = <batchwell::Open>::new(); } };
const _: () = { fn f(a0: batchwell::Open, a1: (impl std::iter::IntoIterator<Item = (impl std::convert::Into<std::string::String>)>)) { let _: batchwell::Open = <batchwell::Open>::columns(a0, a1); } };
const _: () = { fn f(a0: batchwell::Open, a1: (impl std::convert::Into<std::string::String>), a2: (impl std::convert::Into<std::string::String>)) { let _: batchwell::Open = <batchwell::Open>::column_as(a0, a1, a2); } };
const _: () = { fn f(a0: batchwell::Open, a1: (impl std::convert::Into<std::string::String>), a2: (impl std::convert::Into<batchwell::Type>)) { let _: batchwell::Open = <batchwell::Open>::cast(a0, a1, a2); } };
const _: () = { fn f(a0: batchwell::Open, a1: (impl std::convert::Into<std::string::String>)) { let _: batchwell::Open = <batchwell::Open>::format(a0, a1); } };
const _: () = { fn f(a0: batchwell::Open, a1: (impl std::convert::Into<std::path::PathBuf>)) { let _: batchwell::Open = <batchwell::Open>::cache_dir(a0, a1); } };
const _: () = { fn f(a0: batchwell::Open, a1: (impl std::convert::Into<std::path::PathBuf>)) { let _: batchwell::Open = <batchwell::Open>::allow_folder(a0, a1); } };
const _: () = { fn f(a0: batchwell::Open, a1: u64) { let _: batchwell::Open = <batchwell::Open>::memory_bytes(a0, a1); } };
const _: () = { fn f(a0: batchwell::Open, a1: (impl std::convert::Into<std::string::String>)) { let _: batchwell::Open = <batchwell::Open>::dim(a0, a1); } };
const _: () = { fn f(a0: batchwell::Open, a1: (impl std::convert::Into<std::string::String>), a2: (impl std::convert::Into<batchwell::Slice>)) { let _: batchwell::Open = <batchwell::Open>::region(a0, a1, a2); } };
const _: () = { fn f(a0: batchwell::Open, a1: bool) { let _: batchwell::Open = <batchwell::Open>::decode(a0, a1); } };
const _: () = { fn f(a0: batchwell::Open, a1: bool) { let _: batchwell::Open = <batchwell::Open>::check_coordinates(a0, a1); } };
const _: () = { fn f(a0: batchwell::Open, a1: batchwell::Genes) { let _: batchwell::Open = <batchwell::Open>::genes(a0, a1); } };
const _: () = { fn f(a0: batchwell::Open, a1: (impl std::convert::Into<std::string::String>)) { let _: batchwell::Open = <batchwell::Open>::genes_by(a0, a1); } };
const _: () = { fn f(a0: batchwell::Open, a1: (impl std::ops::FnOnce(&mut batchwell::TextOptions))) { let _: batchwell::Open = <batchwell::Open>::text(a0, a1); } };
const _: () = { fn f(a0: batchwell::Open, a1: bool) { let _: batchwell::Open = <batchwell::Open>::dense(a0, a1); } };
const _: () = { fn f(a0: batchwell::Open, a1: bool) { let _: batchwell::Open = <batchwell::Open>::rows_are_files(a0, a1); } };
const _: () = { fn f(a0: batchwell::Open, a1: (impl std::ops::Fn(usize, usize) + std::marker::Send + std::marker::Sync + 'static)) { let _: batchwell::Open = <batchwell::Open>::progress(a0, a1); } };
const _: () = { fn f(a0: batchwell::Open, a1: (impl std::convert::Into<std::string::String>), a2: (impl std::convert::Into<std::string::String>)) { let _: batchwell::Open = <batchwell::Open>::storage_option(a0, a1, a2); } };
const _: () = { fn f(a0: batchwell::Open, a1: u64) { let _: batchwell::Open = <batchwell::Open>::disk_cache_bytes(a0, a1); } };
const _: () = { fn f(a0: batchwell::Open, a1: (impl std::convert::Into<std::path::PathBuf>)) { let _: batchwell::Open = <batchwell::Open>::index(a0, a1); } };
const _: () = { fn f(a0: &batchwell::Open, a1: &[std::path::PathBuf], a2: &std::path::Path) { let _: batchwell::Result<u64> = <batchwell::Open>::write_index(a0, a1, a2); } };
const _: () = { fn f(a0: &batchwell::Open, a1: (impl std::convert::Into<batchwell::Source>)) { let _: batchwell::Result<batchwell::Dataset> = <batchwell::Open>::dataset(a0, a1); } };
const _: () = { fn f(a0: &batchwell::Open, a1: &[std::path::PathBuf]) { let _: batchwell::Result<(std::vec::Vec<batchwell::Result<batchwell::FileInfo>>, std::vec::Vec<std::string::String>)> = <batchwell::Open>::inspect(a0, a1); } };
const _: () = { fn f(a0: &batchwell::Open, a1: (impl std::convert::AsRef<std::path::Path>), a2: std::option::Option<&str>) { let _: batchwell::Result<batchwell::Array> = <batchwell::Open>::array(a0, a1, a2); } };
const _: () = { fn f(a0: &batchwell::Open, a1: &[std::path::PathBuf], a2: (impl std::ops::Fn(f64))) { let _: batchwell::Result<std::vec::Vec<batchwell::Verdict>> = <batchwell::Open>::verify(a0, a1, a2); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::default::Default>() {} has::<batchwell::Open>(); } };

const _: () = { use batchwell::Order; };
const _: () = { fn f() { if let batchwell::Order::Sequential { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::Order::Exact { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::Order::Blocks { rows: f0, mix: f1, .. } = &any() { let _: &u64 = f0; let _: &u64 = f1; } } };
const _: () = { fn f(a0: batchwell::Order) { let _: batchwell::Result<()> = <batchwell::Order>::check(a0); } };
const _: () = { fn f<'de>() { fn has<'de, X: ?Sized + serde::Deserialize<'de>>() {} has::<batchwell::Order>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq + serde::Serialize + std::fmt::Display>() {} has::<batchwell::Order>(); } };

const _: () = { use batchwell::PackedStrings; };
const _: () = { fn f(a0: batchwell::Column) { let _: batchwell::Result<batchwell::PackedStrings> = <batchwell::PackedStrings>::pack(a0); } };
const _: () = { fn f(a0: &batchwell::PackedStrings) { let _: u64 = <batchwell::PackedStrings>::len(a0); } };
const _: () = { fn f(a0: &batchwell::PackedStrings) { let _: bool = <batchwell::PackedStrings>::is_empty(a0); } };
const _: () = { fn f(a0: &batchwell::PackedStrings) { let _: bool = <batchwell::PackedStrings>::is_text(a0); } };
const _: () = { fn f(a0: &batchwell::PackedStrings) { let _: u64 = <batchwell::PackedStrings>::bytes(a0); } };
const _: () = { fn f(a0: &batchwell::PackedStrings) { let _: u64 = <batchwell::PackedStrings>::decoded_bytes(a0); } };
const _: () = { fn f(a0: &batchwell::PackedStrings, a1: &[u64]) { let _: batchwell::Result<batchwell::Column> = <batchwell::PackedStrings>::take(a0, a1); } };
const _: () = { fn f(a0: &batchwell::PackedStrings, a1: &batchwell::PackedStrings) { let _: batchwell::Result<batchwell::PackedStrings> = <batchwell::PackedStrings>::followed_by(a0, a1); } };
const _: () = { fn f(a0: &batchwell::PackedStrings, a1: batchwell::Match, a2: &[u8]) { let _: batchwell::Result<std::vec::Vec<std::option::Option<bool>>> = <batchwell::PackedStrings>::search(a0, a1, a2); } };
const _: () = { fn f(a0: &batchwell::PackedStrings) { let _: batchwell::Result<std::vec::Vec<u8>> = <batchwell::PackedStrings>::to_bytes(a0); } };
const _: () = { fn f(a0: &[u8]) { let _: batchwell::Result<batchwell::PackedStrings> = <batchwell::PackedStrings>::from_bytes(a0); } };
const _: () = { fn f(a0: &batchwell::PackedStrings, a1: (impl std::convert::AsRef<std::path::Path>)) { let _: batchwell::Result<()> = <batchwell::PackedStrings>::save(a0, a1); } };
const _: () = { fn f(a0: (impl std::convert::AsRef<std::path::Path>)) { let _: batchwell::Result<batchwell::PackedStrings> = <batchwell::PackedStrings>::load(a0); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone>() {} has::<batchwell::PackedStrings>(); } };

const _: () = { use batchwell::Pass; };
const _: () = { fn f<T: std::marker::Send + 'static>(a0: &mut batchwell::Pass<T>) { let _: batchwell::Result<()> = <batchwell::Pass<T>>::begin(a0); } };
const _: () = { fn f<T: std::marker::Send + 'static>(a0: &batchwell::Pass<T>) { let _: bool = <batchwell::Pass<T>>::is_ready(a0); } };
const _: () = { fn f<T: std::marker::Send + 'static>(a0: &mut batchwell::Pass<T>) { let _: () = <batchwell::Pass<T>>::retract(a0); } };
const _: () = { fn f<T: >() where T: std::marker::Send { fn has<T: , X: ?Sized + std::marker::Send>() where T: std::marker::Send {} has::<T, batchwell::Pass<T>>(); } };
const _: () = { fn f<T: >() where T: std::marker::Sync { fn has<T: , X: ?Sized + std::marker::Sync>() where T: std::marker::Sync {} has::<T, batchwell::Pass<T>>(); } };
const _: () = { fn f<T: >() where T: std::marker::Unpin { fn has<T: , X: ?Sized + std::marker::Unpin>() where T: std::marker::Unpin {} has::<T, batchwell::Pass<T>>(); } };
const _: () = { fn f<T: std::marker::Send + 'static>() { fn has<T: std::marker::Send + 'static, X: ?Sized + std::iter::Iterator>() {} has::<T, batchwell::Pass<T>>(); } };
const _: () = { fn f<T: >() { fn has<T: , X: ?Sized + std::ops::Drop>() {} has::<T, batchwell::Pass<T>>(); } };

const _: () = { use batchwell::Patches; };
const _: () = { fn f(a0: (impl std::convert::Into<std::vec::Vec<usize>>)) { let _: batchwell::Patches = <batchwell::Patches>::new(a0); } };
const _: () = { fn f(a0: batchwell::Patches, a1: u64) { let _: batchwell::Patches = <batchwell::Patches>::per_row(a0, a1); } };
const _: () = { fn f(a0: batchwell::Patches, a1: u64) { let _: batchwell::Patches = <batchwell::Patches>::seed(a0, a1); } };
const _: () = { fn f(a0: batchwell::Patches, a1: bool) { let _: batchwell::Patches = <batchwell::Patches>::first_axes(a0, a1); } };
const _: () = { fn f(a0: batchwell::Patches, a1: (impl std::iter::IntoIterator<Item = (impl std::convert::Into<std::string::String>)>)) { let _: batchwell::Patches = <batchwell::Patches>::columns(a0, a1); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug>() {} has::<batchwell::Patches>(); } };

const _: () = { use batchwell::Pattern; };
const _: () = { fn f(a0: batchwell::Match, a1: &[u8]) { let _: batchwell::Pattern = <batchwell::Pattern>::new(a0, a1); } };
const _: () = { fn f(a0: &batchwell::Pattern, a1: &[u8]) { let _: bool = <batchwell::Pattern>::matches(a0, a1); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone>() {} has::<batchwell::Pattern>(); } };

const _: () = { use batchwell::Progress; };
const _: () = { fn f() { if let batchwell::Progress { steps: f0, total_steps: f1, loss: f2, .. } = &any() { let _: &u64 = f0; let _: &u64 = f1; let _: &f64 = f2; } } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::marker::Copy + std::fmt::Debug>() {} has::<batchwell::Progress>(); } };

const _: () = { use batchwell::Ragged; };
const _: () = { fn f(a0: batchwell::Offsets, a1: batchwell::Values) { let _: batchwell::Result<batchwell::Ragged> = <batchwell::Ragged>::new(a0, a1); } };
const _: () = { fn f(a0: &batchwell::Ragged) { let _: &batchwell::Offsets = <batchwell::Ragged>::offsets(a0); } };
const _: () = { fn f(a0: &batchwell::Ragged) { let _: &batchwell::Values = <batchwell::Ragged>::items(a0); } };
const _: () = { fn f(a0: batchwell::Ragged) { let _: (batchwell::Offsets, batchwell::Values) = <batchwell::Ragged>::into_parts(a0); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug + std::cmp::PartialEq>() {} has::<batchwell::Ragged>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::convert::From<batchwell::Ragged>>() {} has::<batchwell::Values>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::convert::From<batchwell::Ragged>>() {} has::<batchwell::Column>(); } };

const _: () = { use batchwell::Ranks; };
const _: () = { fn f() { if let batchwell::Ranks { rank: f0, world_size: f1, .. } = &any() { let _: &u64 = f0; let _: &u64 = f1; } } };
const _: () = { fn f(a0: u64, a1: u64) { let _: batchwell::Result<batchwell::Ranks> = <batchwell::Ranks>::new(a0, a1); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq>() {} has::<batchwell::Ranks>(); } };

const _: () = { use batchwell::ReadCost; };
const _: () = { fn f() { if let batchwell::ReadCost { row_bytes: f0, decoded_bytes: f1, block_rows: f2, encoded: f3, .. } = &any() { let _: &f64 = f0; let _: &f64 = f1; let _: &u64 = f2; let _: &bool = f3; } } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::marker::Copy + std::fmt::Debug + serde::Serialize>() {} has::<batchwell::ReadCost>(); } };

const _: () = { use batchwell::Result; };

const _: () = { use batchwell::Sampling; };
const _: () = { fn f() { if let batchwell::Sampling { fan_outs: f0, choice: f1, direction: f2, blocks: f3, disjoint: f4, times: f5, includes_equal_times: f6, weights: f7, .. } = &any() { let _: &std::vec::Vec<std::vec::Vec<i64>> = f0; let _: &batchwell::Choice = f1; let _: &batchwell::Direction = f2; let _: &bool = f3; let _: &bool = f4; let _: &std::vec::Vec<std::option::Option<batchwell::Dataset>> = f5; let _: &bool = f6; let _: &std::vec::Vec<std::option::Option<batchwell::Dataset>> = f7; } } };
const _: () = { fn f(a0: &[i64]) { let _: batchwell::Sampling = <batchwell::Sampling>::new(a0); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug + std::default::Default>() {} has::<batchwell::Sampling>(); } };

const _: () = { use batchwell::Scalar; };
const _: () = { fn f<Own: batchwell::Scalar>() { let _: batchwell::DType = <Own as batchwell::Scalar>::DTYPE; } };
const _: () = { fn f() { fn has<X: ?Sized + batchwell::Scalar>() {} has::<i8>(); } };
const _: () = { fn f() { fn has<X: ?Sized + batchwell::Scalar>() {} has::<i16>(); } };
const _: () = { fn f() { fn has<X: ?Sized + batchwell::Scalar>() {} has::<i32>(); } };
const _: () = { fn f() { fn has<X: ?Sized + batchwell::Scalar>() {} has::<i64>(); } };
const _: () = { fn f() { fn has<X: ?Sized + batchwell::Scalar>() {} has::<u8>(); } };
const _: () = { fn f() { fn has<X: ?Sized + batchwell::Scalar>() {} has::<u16>(); } };
const _: () = { fn f() { fn has<X: ?Sized + batchwell::Scalar>() {} has::<u32>(); } };
const _: () = { fn f() { fn has<X: ?Sized + batchwell::Scalar>() {} has::<u64>(); } };
const _: () = { fn f() { fn has<X: ?Sized + batchwell::Scalar>() {} has::<half::f16>(); } };
const _: () = { fn f() { fn has<X: ?Sized + batchwell::Scalar>() {} has::<half::bf16>(); } };
const _: () = { fn f() { fn has<X: ?Sized + batchwell::Scalar>() {} has::<f32>(); } };
const _: () = { fn f() { fn has<X: ?Sized + batchwell::Scalar>() {} has::<f64>(); } };

const _: () = { use batchwell::Shares; };
const _: () = { fn f() { if let batchwell::Shares::Fractions { 0: f0, .. } = &any() { let _: &std::vec::Vec<f64> = f0; } } };
const _: () = { fn f() { if let batchwell::Shares::Rows { 0: f0, .. } = &any() { let _: &std::vec::Vec<u64> = f0; } } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug + std::cmp::PartialEq>() {} has::<batchwell::Shares>(); } };

const _: () = { use batchwell::Shuffle; };
const _: () = { fn f() { if let batchwell::Shuffle::Auto { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::Shuffle::Fixed { 0: f0, .. } = &any() { let _: &batchwell::Order = f0; } } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq + std::convert::From<batchwell::Order> + std::fmt::Display>() {} has::<batchwell::Shuffle>(); } };

const _: () = { use batchwell::Skipped; };
const _: () = { fn f() { if let batchwell::Skipped { file: f0, line: f1, reason: f2, .. } = &any() { let _: &std::sync::Arc<str> = f0; let _: &u64 = f1; let _: &std::string::String = f2; } } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug + serde::Serialize>() {} has::<batchwell::Skipped>(); } };

const _: () = { use batchwell::Slice; };
const _: () = { fn f() { if let batchwell::Slice { start: f0, stop: f1, step: f2, .. } = &any() { let _: &std::option::Option<i64> = f0; let _: &std::option::Option<i64> = f1; let _: &u64 = f2; } } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq + std::convert::From<std::ops::Range<i64>>>() {} has::<batchwell::Slice>(); } };

const _: () = { use batchwell::Source; };
const _: () = { fn f() { if let batchwell::Source::Paths { 0: f0, .. } = &any() { let _: &std::vec::Vec<std::path::PathBuf> = f0; } } };
const _: () = { fn f() { if let batchwell::Source::Beside { 0: f0, .. } = &any() { let _: &std::vec::Vec<(std::string::String, batchwell::Source)> = f0; } } };
const _: () = { fn f() { if let batchwell::Source::Dataset { 0: f0, .. } = &any() { let _: &batchwell::Dataset = f0; } } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug + std::convert::From<&'static str> + std::convert::From<std::string::String> + std::convert::From<&'static std::path::Path> + std::convert::From<std::path::PathBuf> + std::convert::From<&'static std::path::PathBuf> + std::convert::From<std::vec::Vec<std::path::PathBuf>>>() {} has::<batchwell::Source>(); } };

const _: () = { use batchwell::Sparse; };
const _: () = { fn f(a0: batchwell::Offsets, a1: batchwell::Dense, a2: batchwell::Dense, a3: usize) { let _: batchwell::Result<batchwell::Sparse> = <batchwell::Sparse>::new(a0, a1, a2, a3); } };
const _: () = { fn f(a0: &batchwell::Sparse) { let _: &batchwell::Offsets = <batchwell::Sparse>::offsets(a0); } };
const _: () = { fn f(a0: &batchwell::Sparse) { let _: &batchwell::Dense = <batchwell::Sparse>::indices(a0); } };
const _: () = { fn f(a0: &batchwell::Sparse) { let _: &batchwell::Dense = <batchwell::Sparse>::data(a0); } };
const _: () = { fn f(a0: &batchwell::Sparse) { let _: usize = <batchwell::Sparse>::width(a0); } };
const _: () = { fn f(a0: batchwell::Sparse) { let _: (batchwell::Offsets, batchwell::Dense, batchwell::Dense) = <batchwell::Sparse>::into_parts(a0); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug + std::cmp::PartialEq>() {} has::<batchwell::Sparse>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::convert::From<batchwell::Sparse>>() {} has::<batchwell::Values>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::convert::From<batchwell::Sparse>>() {} has::<batchwell::Column>(); } };

const _: () = { use batchwell::SplitOptions; };
const _: () = { fn f() { if let batchwell::SplitOptions { seed: f0, by: f1, shuffle: f2, .. } = &any() { let _: &u64 = f0; let _: &std::option::Option<std::string::String> = f1; let _: &bool = f2; } } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug + std::default::Default>() {} has::<batchwell::SplitOptions>(); } };

const _: () = { use batchwell::State; };
const _: () = { fn f(a0: &batchwell::State) { let _: u64 = <batchwell::State>::epoch(a0); } };
const _: () = { fn f(a0: &batchwell::State) { let _: std::string::String = <batchwell::State>::to_json(a0); } };
const _: () = { fn f(a0: &str) { let _: batchwell::Result<batchwell::State> = <batchwell::State>::from_json(a0); } };
const _: () = { fn f<'de>() { fn has<'de, X: ?Sized + serde::Deserialize<'de>>() {} has::<batchwell::State>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug + std::cmp::PartialEq + serde::Serialize>() {} has::<batchwell::State>(); } };

const _: () = { use batchwell::Stats; };
const _: () = { fn f() { if let batchwell::Stats { batches: f0, rows: f1, reads: f2, bytes_read: f3, bytes_decoded: f4, bytes_served: f5, waiting: f6, reading: f7, decoding: f8, gathering: f9, transforming: f10, .. } = &any() { let _: &u64 = f0; let _: &u64 = f1; let _: &u64 = f2; let _: &u64 = f3; let _: &u64 = f4; let _: &u64 = f5; let _: &f64 = f6; let _: &f64 = f7; let _: &f64 = f8; let _: &f64 = f9; let _: &f64 = f10; } } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::default::Default + serde::Serialize>() {} has::<batchwell::Stats>(); } };

const _: () = { use batchwell::Step; };
const _: () = { fn f() { if let batchwell::Step { epoch: f0, random: f1, epoch_random: f2, .. } = &any() { let _: &u64 = f0; let _: &u64 = f1; let _: &u64 = f2; } } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq>() {} has::<batchwell::Step>(); } };

const _: () = { use batchwell::Stream; };
const _: () = { fn f() { if let batchwell::Stream::Dense { 0: f0, .. } = &any() { let _: &usize = f0; } } };
const _: () = { fn f() { if let batchwell::Stream::Sparse { 0: f0, .. } = &any() { let _: &usize = f0; } } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq>() {} has::<batchwell::Stream>(); } };

const _: () = { use batchwell::Strings; };
const _: () = { fn f(a0: batchwell::Offsets, a1: batchwell::Buffer) { let _: batchwell::Result<batchwell::Strings> = <batchwell::Strings>::new(a0, a1); } };
const _: () = { fn f(a0: (impl std::iter::IntoIterator<Item = (impl std::convert::AsRef<[u8]>)>)) { let _: batchwell::Strings = <batchwell::Strings>::from_bytes(a0); } };
const _: () = { fn f<'a>(a0: (impl std::iter::IntoIterator<Item = &'a str>)) { let _: batchwell::Strings = <batchwell::Strings>::from_text(a0); } };
const _: () = { fn f(a0: batchwell::Strings) { let _: batchwell::Result<batchwell::Strings, usize> = <batchwell::Strings>::into_text(a0); } };
const _: () = { fn f(a0: batchwell::Strings) { let _: batchwell::Strings = <batchwell::Strings>::into_bytes(a0); } };
const _: () = { fn f(a0: &batchwell::Strings) { let _: bool = <batchwell::Strings>::is_text(a0); } };
const _: () = { fn f(a0: &batchwell::Strings, a1: usize) { let _: &[u8] = <batchwell::Strings>::get(a0, a1); } };
const _: () = { fn f(a0: &batchwell::Strings) { let _: _ = <batchwell::Strings>::iter(a0); } };
const _: () = { fn f(a0: batchwell::Strings) { let _: (batchwell::Offsets, batchwell::Buffer) = <batchwell::Strings>::into_parts(a0); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug + std::cmp::PartialEq>() {} has::<batchwell::Strings>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::convert::From<batchwell::Strings>>() {} has::<batchwell::Values>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::convert::From<batchwell::Strings>>() {} has::<batchwell::Column>(); } };

const _: () = { use batchwell::Task; };
const _: () = { fn f() { if let batchwell::Task::Classify { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::Task::Regress { .. } = &any() { } } };
const _: () = { fn f<'de>() { fn has<'de, X: ?Sized + serde::Deserialize<'de>>() {} has::<batchwell::Task>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq + serde::Serialize>() {} has::<batchwell::Task>(); } };

const _: () = { use batchwell::TextOptions; };
const _: () = { fn f() { if let batchwell::TextOptions { encoding: f0, skips_errors: f1, block_bytes: f2, separator: f3, quotes: f4, keep_empty_rows: f5, decimal: f6, header: f7, skip_lines: f8, day_first: f9, na_values: f10, streams: f11, .. } = &any() { let _: &std::option::Option<std::string::String> = f0; let _: &bool = f1; let _: &std::option::Option<u64> = f2; let _: &std::option::Option<char> = f3; let _: &std::option::Option<bool> = f4; let _: &std::option::Option<bool> = f5; let _: &std::option::Option<char> = f6; let _: &std::option::Option<batchwell::Header> = f7; let _: &std::vec::Vec<std::ops::Range<u64>> = f8; let _: &std::option::Option<bool> = f9; let _: &std::vec::Vec<std::string::String> = f10; let _: &std::vec::Vec<(std::string::String, batchwell::Stream)> = f11; } } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug + std::default::Default + std::cmp::PartialEq>() {} has::<batchwell::TextOptions>(); } };

const _: () = { use batchwell::TimeUnit; };
const _: () = { fn f() { if let batchwell::TimeUnit::Years { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::TimeUnit::Months { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::TimeUnit::Weeks { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::TimeUnit::Days { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::TimeUnit::Hours { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::TimeUnit::Minutes { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::TimeUnit::Seconds { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::TimeUnit::Milliseconds { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::TimeUnit::Microseconds { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::TimeUnit::Nanoseconds { .. } = &any() { } } };
const _: () = { fn f(a0: batchwell::TimeUnit) { let _: &'static str = <batchwell::TimeUnit>::code(a0); } };
const _: () = { fn f(a0: &str) { let _: std::option::Option<batchwell::TimeUnit> = <batchwell::TimeUnit>::from_brackets(a0); } };
const _: () = { fn f(a0: batchwell::TimeUnit) { let _: std::option::Option<i64> = <batchwell::TimeUnit>::nanoseconds(a0); } };
const _: () = { fn f<'de>() { fn has<'de, X: ?Sized + serde::Deserialize<'de>>() {} has::<batchwell::TimeUnit>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq + std::hash::Hash + serde::Serialize>() {} has::<batchwell::TimeUnit>(); } };

const _: () = { use batchwell::Type; };
const _: () = { fn f() { if let batchwell::Type::Number { 0: f0, .. } = &any() { let _: &batchwell::DType = f0; } } };
const _: () = { fn f() { if let batchwell::Type::Text { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::Type::Bytes { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::Type::Category { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::Type::Json { .. } = &any() { } } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq + std::convert::From<batchwell::DType> + std::str::FromStr>() {} has::<batchwell::Type>(); } };

const _: () = { use batchwell::Values; };
const _: () = { fn f() { if let batchwell::Values::Dense { 0: f0, .. } = &any() { let _: &batchwell::Dense = f0; } } };
const _: () = { fn f() { if let batchwell::Values::Sparse { 0: f0, .. } = &any() { let _: &batchwell::Sparse = f0; } } };
const _: () = { fn f() { if let batchwell::Values::Ragged { 0: f0, .. } = &any() { let _: &batchwell::Ragged = f0; } } };
const _: () = { fn f() { if let batchwell::Values::Strings { 0: f0, .. } = &any() { let _: &batchwell::Strings = f0; } } };
const _: () = { fn f(a0: &batchwell::Values) { let _: usize = <batchwell::Values>::rows(a0); } };
const _: () = { fn f(a0: &batchwell::Values) { let _: usize = <batchwell::Values>::bytes(a0); } };
const _: () = { fn f(a0: batchwell::Values, a1: bool) { let _: batchwell::Result<batchwell::Values, usize> = <batchwell::Values>::with_strings_as_text(a0, a1); } };
const _: () = { fn f(a0: batchwell::Values, a1: (impl std::ops::FnOnce(batchwell::Dense) -> batchwell::Result<batchwell::Dense>)) { let _: batchwell::Result<batchwell::Values> = <batchwell::Values>::map_numbers(a0, a1); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug + std::cmp::PartialEq + std::convert::From<batchwell::Dense> + std::convert::From<batchwell::Sparse> + std::convert::From<batchwell::Ragged> + std::convert::From<batchwell::Strings>>() {} has::<batchwell::Values>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::convert::From<batchwell::Values>>() {} has::<batchwell::Column>(); } };

const _: () = { use batchwell::Verdict; };
const _: () = { fn f() { if let batchwell::Verdict { path: f0, columns: f1, damaged: f2, unchecked: f3, .. } = &any() { let _: &std::string::String = f0; let _: &usize = f1; let _: &std::vec::Vec<batchwell::Damage> = f2; let _: &std::vec::Vec<batchwell::Damage> = f3; } } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug + serde::Serialize>() {} has::<batchwell::Verdict>(); } };

const _: () = { use batchwell::Weights; };
const _: () = { fn f() { if let batchwell::Weights::Rows { 0: f0, .. } = &any() { let _: &std::sync::Arc<[f64]> = f0; } } };
const _: () = { fn f() { if let batchwell::Weights::Balance { 0: f0, .. } = &any() { let _: &std::string::String = f0; } } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug + std::cmp::PartialEq>() {} has::<batchwell::Weights>(); } };

const _: () = { use batchwell::Windows; };
const _: () = { fn f(a0: u64) { let _: batchwell::Windows = <batchwell::Windows>::of_length(a0); } };
const _: () = { fn f(a0: (impl std::iter::IntoIterator<Item = (std::string::String, std::string::String, std::vec::Vec<i64>)>)) { let _: batchwell::Windows = <batchwell::Windows>::of_outputs(a0); } };
const _: () = { fn f(a0: batchwell::Windows, a1: u64) { let _: batchwell::Windows = <batchwell::Windows>::stride(a0, a1); } };
const _: () = { fn f(a0: batchwell::Windows, a1: bool) { let _: batchwell::Windows = <batchwell::Windows>::pad(a0, a1); } };
const _: () = { fn f(a0: batchwell::Windows, a1: (impl std::convert::Into<std::string::String>)) { let _: batchwell::Windows = <batchwell::Windows>::within(a0, a1); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug>() {} has::<batchwell::Windows>(); } };

const _: () = { use batchwell::batch_inputs; };
const _: () = { fn f(a0: &batchwell::tape::Plan, a1: batchwell::Batch) { let _: batchwell::Result<batchwell::tape::Slots> = batchwell::batch_inputs(a0, a1); } };

const _: () = { use batchwell::default_threads; };
const _: () = { fn f() { let _: usize = batchwell::default_threads(); } };

const _: () = { use batchwell::open; };
const _: () = { fn f(a0: (impl std::convert::Into<batchwell::Source>)) { let _: batchwell::Result<batchwell::Dataset> = batchwell::open(a0); } };

const _: () = { use batchwell::replace_file; };
const _: () = { fn f(a0: &std::path::Path, a1: (impl std::ops::FnOnce(&mut std::fs::File) -> batchwell::Result<()>)) { let _: batchwell::Result<()> = batchwell::replace_file(a0, a1); } };

const _: () = { use batchwell::set_interrupt_check; };
const _: () = { fn f() { let _: () = batchwell::set_interrupt_check(any::<_>()); } };

const _: () = { use batchwell::tape; };

const _: () = { use batchwell::tape::Function; };
const _: () = { fn f() { if let batchwell::tape::Function::Negative { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::Function::Abs { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::Function::Sign { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::Function::Add { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::Function::Subtract { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::Function::Multiply { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::Function::FloorDivide { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::Function::Remainder { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::Function::Exp { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::Function::Log { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::Function::Log1p { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::Function::Sqrt { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::Function::Sin { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::Function::Cos { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::Function::Tanh { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::Function::Sigmoid { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::Function::Gelu { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::Function::GeluSlope { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::Function::Divide { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::Function::Power { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::Function::Relu { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::Function::Floor { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::Function::Round { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::Function::Minimum { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::Function::Maximum { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::Function::NanToNum { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::Function::Where { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::Function::Clip { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::Function::IsNan { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::Function::Not { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::Function::Less { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::Function::LessEqual { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::Function::Equal { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::Function::NotEqual { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::Function::And { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::Function::Or { .. } = &any() { } } };
const _: () = { fn f<'de>() { fn has<'de, X: ?Sized + serde::Deserialize<'de>>() {} has::<batchwell::tape::Function>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq>() {} has::<batchwell::tape::Function>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::convert::From<batchwell::tape::Function>>() {} has::<batchwell::tape::Op>(); } };

const _: () = { use batchwell::tape::Method; };
const _: () = { fn f() { if let batchwell::tape::Method::Sgd { momentum: f0, nesterov: f1, .. } = &any() { let _: &f64 = f0; let _: &bool = f1; } } };
const _: () = { fn f() { if let batchwell::tape::Method::Adam { betas: f0, eps: f1, is_decoupled: f2, .. } = &any() { let _: &[f64; 2] = f0; let _: &f64 = f1; let _: &bool = f2; } } };
const _: () = { fn f<'de>() { fn has<'de, X: ?Sized + serde::Deserialize<'de>>() {} has::<batchwell::tape::Method>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::cmp::PartialEq + serde::Serialize>() {} has::<batchwell::tape::Method>(); } };

const _: () = { use batchwell::tape::Op; };
const _: () = { fn f() { if let batchwell::tape::Op::Concatenate { 0: f0, .. } = &any() { let _: &batchwell::tape::ops::Concatenate = f0; } } };
const _: () = { fn f() { if let batchwell::tape::Op::Function { 0: f0, .. } = &any() { let _: &batchwell::tape::Function = f0; } } };
const _: () = { fn f() { if let batchwell::tape::Op::Layout { 0: f0, .. } = &any() { let _: &batchwell::tape::ops::Layout = f0; } } };
const _: () = { fn f() { if let batchwell::tape::Op::Lookup { 0: f0, .. } = &any() { let _: &batchwell::tape::ops::Lookup = f0; } } };
const _: () = { fn f() { if let batchwell::tape::Op::Loss { 0: f0, .. } = &any() { let _: &batchwell::tape::ops::Loss = f0; } } };
const _: () = { fn f() { if let batchwell::tape::Op::MatMul { 0: f0, .. } = &any() { let _: &batchwell::tape::ops::MatMul = f0; } } };
const _: () = { fn f() { if let batchwell::tape::Op::Random { 0: f0, .. } = &any() { let _: &batchwell::tape::ops::Random = f0; } } };
const _: () = { fn f() { if let batchwell::tape::Op::Reduce { 0: f0, .. } = &any() { let _: &batchwell::tape::ops::Reduce = f0; } } };
const _: () = { fn f() { if let batchwell::tape::Op::Segment { 0: f0, .. } = &any() { let _: &batchwell::tape::ops::Segment = f0; } } };
const _: () = { fn f() { if let batchwell::tape::Op::Structure { 0: f0, .. } = &any() { let _: &batchwell::tape::ops::Structure = f0; } } };
const _: () = { fn f<'de>() { fn has<'de, X: ?Sized + serde::Deserialize<'de>>() {} has::<batchwell::tape::Op>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug + std::convert::From<batchwell::tape::ops::Concatenate> + std::convert::From<batchwell::tape::Function> + std::convert::From<batchwell::tape::ops::Layout> + std::convert::From<batchwell::tape::ops::Lookup> + std::convert::From<batchwell::tape::ops::Loss> + std::convert::From<batchwell::tape::ops::MatMul> + std::convert::From<batchwell::tape::ops::Random> + std::convert::From<batchwell::tape::ops::Reduce> + std::convert::From<batchwell::tape::ops::Segment> + std::convert::From<batchwell::tape::ops::Structure>>() {} has::<batchwell::tape::Op>(); } };

const _: () = { use batchwell::tape::Optimizer; };
const _: () = { fn f() { if let batchwell::tape::Optimizer { method: f0, lr: f1, weight_decay: f2, .. } = &any() { let _: &batchwell::tape::Method = f0; let _: &f64 = f1; let _: &f64 = f2; } } };
const _: () = { fn f(a0: f64) { let _: batchwell::tape::Optimizer = <batchwell::tape::Optimizer>::sgd(a0); } };
const _: () = { fn f(a0: f64, a1: f64) { let _: batchwell::tape::Optimizer = <batchwell::tape::Optimizer>::adam(a0, a1); } };
const _: () = { fn f<'de>() { fn has<'de, X: ?Sized + serde::Deserialize<'de>>() {} has::<batchwell::tape::Optimizer>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::cmp::PartialEq + serde::Serialize>() {} has::<batchwell::tape::Optimizer>(); } };

const _: () = { use batchwell::tape::Plan; };
const _: () = { fn f(a0: &batchwell::tape::Plan) { let _: &[std::string::String] = <batchwell::tape::Plan>::outputs(a0); } };
const _: () = { fn f(a0: &batchwell::tape::Plan) { let _: &batchwell::tape::Slots = <batchwell::tape::Plan>::inputs(a0); } };
const _: () = { fn f(a0: &batchwell::tape::Plan) { let _: _ = <batchwell::tape::Plan>::used_inputs(a0); } };
const _: () = { fn f<'a>(a0: &batchwell::tape::Plan, a1: (impl std::iter::IntoIterator<Item = (&'a str, (impl std::convert::Into<batchwell::tape::Value>))>)) { let _: batchwell::Result<batchwell::tape::Slots> = <batchwell::tape::Plan>::feeds(a0, a1); } };
const _: () = { fn f(a0: &batchwell::tape::Plan) { let _: &batchwell::tape::Slots = <batchwell::tape::Plan>::parameters(a0); } };
const _: () = { fn f<'a>(a0: &batchwell::tape::Plan, a1: (impl std::iter::IntoIterator<Item = (&'a str, batchwell::tape::Tensor)>)) { let _: batchwell::Result<batchwell::tape::Plan> = <batchwell::tape::Plan>::with_parameters(a0, a1); } };
const _: () = { fn f(a0: &batchwell::tape::Plan) { let _: batchwell::tape::Plan = <batchwell::tape::Plan>::interpreted(a0); } };
const _: () = { fn f(a0: &batchwell::tape::Plan) { let _: std::vec::Vec<std::string::String> = <batchwell::tape::Plan>::steps(a0); } };
const _: () = { fn f(a0: &batchwell::tape::Plan, a1: usize, a2: usize) { let _: bool = <batchwell::tape::Plan>::is_in_place(a0, a1, a2); } };
const _: () = { fn f(a0: &batchwell::tape::Plan, a1: &batchwell::tape::Slots, a2: &batchwell::tape::Run<'_>) { let _: batchwell::Result<std::vec::Vec<batchwell::tape::Value>> = <batchwell::tape::Plan>::run(a0, a1, a2); } };
const _: () = { fn f(a0: &batchwell::tape::Plan, a1: &str, a2: &batchwell::tape::Slots, a3: &batchwell::tape::Run<'_>) { let _: batchwell::Result<std::vec::Vec<batchwell::tape::Tensor>> = <batchwell::tape::Plan>::gradients(a0, a1, a2, a3); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug>() {} has::<batchwell::tape::Plan>(); } };

const _: () = { use batchwell::tape::Run; };
const _: () = { fn f() { if let batchwell::tape::Run { seed: f0, positions: f1, step: f2, is_training: f3, .. } = &any() { let _: &u64 = f0; let _: &&'_ [u64] = f1; let _: &u64 = f2; let _: &bool = f3; } } };
const _: () = { fn f<'a>() { fn has<'a, X: ?Sized + std::marker::Send>() {} has::<batchwell::tape::Run<'a>>(); } };
const _: () = { fn f<'a>() { fn has<'a, X: ?Sized + std::marker::Sync>() {} has::<batchwell::tape::Run<'a>>(); } };
const _: () = { fn f<'a>() { fn has<'a, X: ?Sized + std::marker::Unpin>() {} has::<batchwell::tape::Run<'a>>(); } };
const _: () = { fn f<'a>() { fn has<'a, X: ?Sized + std::clone::Clone>() {} has::<batchwell::tape::Run<'a>>(); } };
const _: () = { fn f<'a>() { fn has<'a, X: ?Sized + std::marker::Copy>() {} has::<batchwell::tape::Run<'a>>(); } };
const _: () = { fn f<'a>() { fn has<'a, X: ?Sized + std::fmt::Debug>() {} has::<batchwell::tape::Run<'a>>(); } };
const _: () = { fn f<'a>() { fn has<'a, X: ?Sized + std::default::Default>() {} has::<batchwell::tape::Run<'a>>(); } };

const _: () = { use batchwell::tape::Slots; };
const _: () = { fn f(a0: &batchwell::tape::Slots) { let _: &[std::string::String] = <batchwell::tape::Slots>::names(a0); } };
const _: () = { fn f(a0: &batchwell::tape::Slots, a1: &str) { let _: batchwell::Result<usize> = <batchwell::tape::Slots>::find(a0, a1); } };
const _: () = { fn f(a0: &batchwell::tape::Slots, a1: usize) { let _: batchwell::Result<&batchwell::tape::Value> = <batchwell::tape::Slots>::get(a0, a1); } };
const _: () = { fn f(a0: &mut batchwell::tape::Slots, a1: usize, a2: batchwell::tape::Value) { let _: () = <batchwell::tape::Slots>::set(a0, a1, a2); } };
const _: () = { fn f(a0: &batchwell::tape::Slots) { let _: _ = <batchwell::tape::Slots>::iter(a0); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug>() {} has::<batchwell::tape::Slots>(); } };

const _: () = { use batchwell::tape::Tape; };
const _: () = { fn f() { let _: batchwell::tape::Tape = <batchwell::tape::Tape>::new(); } };
const _: () = { fn f(a0: &mut batchwell::tape::Tape, a1: &str, a2: std::option::Option<batchwell::tape::Value>) { let _: batchwell::Result<batchwell::tape::Var> = <batchwell::tape::Tape>::input(a0, a1, a2); } };
const _: () = { fn f(a0: &mut batchwell::tape::Tape, a1: &str, a2: batchwell::tape::Tensor) { let _: batchwell::Result<batchwell::tape::Var> = <batchwell::tape::Tape>::parameter(a0, a1, a2); } };
const _: () = { fn f(a0: &mut batchwell::tape::Tape, a1: (impl std::convert::Into<batchwell::tape::Value>)) { let _: batchwell::Result<batchwell::tape::Var> = <batchwell::tape::Tape>::constant(a0, a1); } };
const _: () = { fn f(a0: &mut batchwell::tape::Tape, a1: (impl std::convert::Into<batchwell::tape::Op>), a2: &[batchwell::tape::Var]) { let _: batchwell::Result<batchwell::tape::Var> = <batchwell::tape::Tape>::record(a0, a1, a2); } };
const _: () = { fn f(a0: &mut batchwell::tape::Tape, a1: &[(&str, batchwell::tape::Var)]) { let _: batchwell::Result<batchwell::tape::Plan> = <batchwell::tape::Tape>::compile(a0, a1); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::default::Default>() {} has::<batchwell::tape::Tape>(); } };

const _: () = { use batchwell::tape::Tensor; };
const _: () = { fn f(a0: batchwell::DType, a1: &[usize], a2: batchwell::Buffer) { let _: batchwell::Result<batchwell::tape::Tensor> = <batchwell::tape::Tensor>::new(a0, a1, a2); } };
const _: () = { fn f<T: batchwell::Scalar>(a0: &[usize], a1: &[T]) { let _: batchwell::Result<batchwell::tape::Tensor> = <batchwell::tape::Tensor>::of::<T>(a0, a1); } };
const _: () = { fn f<T: batchwell::Scalar>(a0: T) { let _: batchwell::tape::Tensor = <batchwell::tape::Tensor>::weak::<T>(a0); } };
const _: () = { fn f(a0: batchwell::tape::Tensor) { let _: batchwell::tape::Tensor = <batchwell::tape::Tensor>::weakened(a0); } };
const _: () = { fn f(a0: batchwell::DType, a1: &[usize]) { let _: batchwell::Result<batchwell::tape::Tensor> = <batchwell::tape::Tensor>::zeros(a0, a1); } };
const _: () = { fn f(a0: &batchwell::tape::Tensor) { let _: batchwell::DType = <batchwell::tape::Tensor>::dtype(a0); } };
const _: () = { fn f(a0: &batchwell::tape::Tensor) { let _: &[usize] = <batchwell::tape::Tensor>::shape(a0); } };
const _: () = { fn f(a0: &batchwell::tape::Tensor) { let _: bool = <batchwell::tape::Tensor>::is_weak(a0); } };
const _: () = { fn f(a0: &batchwell::tape::Tensor) { let _: &[u8] = <batchwell::tape::Tensor>::bytes(a0); } };
const _: () = { fn f<T: batchwell::Scalar>(a0: &batchwell::tape::Tensor) { let _: batchwell::Result<std::borrow::Cow<'_, [T]>> = <batchwell::tape::Tensor>::to::<T>(a0); } };
const _: () = { fn f(a0: &batchwell::tape::Tensor) { let _: batchwell::Result<f64> = <batchwell::tape::Tensor>::number(a0); } };
const _: () = { fn f(a0: &batchwell::tape::Tensor, a1: batchwell::DType) { let _: batchwell::Result<batchwell::tape::Tensor> = <batchwell::tape::Tensor>::cast(a0, a1, any::<&_>()); } };
const _: () = { fn f(a0: &batchwell::tape::Tensor, a1: &[usize]) { let _: batchwell::Result<batchwell::tape::Tensor> = <batchwell::tape::Tensor>::reshaped(a0, a1); } };
const _: () = { fn f(a0: batchwell::tape::Tensor) { let _: batchwell::Result<batchwell::Dense> = <batchwell::tape::Tensor>::into_dense(a0); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug + std::cmp::PartialEq + std::convert::From<batchwell::Dense> + std::fmt::Display>() {} has::<batchwell::tape::Tensor>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::convert::From<batchwell::tape::Tensor>>() {} has::<batchwell::tape::Value>(); } };

const _: () = { use batchwell::tape::Trainer; };
const _: () = { fn f(a0: &batchwell::tape::Plan, a1: &str, a2: batchwell::tape::Optimizer, a3: usize) { let _: batchwell::Result<batchwell::tape::Trainer> = <batchwell::tape::Trainer>::new(a0, a1, a2, a3); } };
const _: () = { fn f(a0: &batchwell::tape::Trainer) { let _: &batchwell::tape::Plan = <batchwell::tape::Trainer>::plan(a0); } };
const _: () = { fn f(a0: &batchwell::tape::Trainer) { let _: batchwell::tape::Optimizer = <batchwell::tape::Trainer>::optimizer(a0); } };
const _: () = { fn f(a0: &batchwell::tape::Trainer) { let _: u64 = <batchwell::tape::Trainer>::steps(a0); } };
const _: () = { fn f(a0: &mut batchwell::tape::Trainer, a1: &batchwell::tape::Slots, a2: &batchwell::tape::Run<'_>, a3: f64) { let _: batchwell::Result<f64> = <batchwell::tape::Trainer>::step(a0, a1, a2, a3); } };
const _: () = { fn f(a0: &batchwell::tape::Trainer) { let _: std::vec::Vec<(std::string::String, batchwell::tape::Tensor)> = <batchwell::tape::Trainer>::tensors(a0); } };
const _: () = { fn f(a0: &mut batchwell::tape::Trainer, a1: &[(std::string::String, batchwell::tape::Tensor)], a2: u64) { let _: batchwell::Result<()> = <batchwell::tape::Trainer>::restore(a0, a1, a2); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin>() {} has::<batchwell::tape::Trainer>(); } };

const _: () = { use batchwell::tape::Value; };
const _: () = { fn f() { if let batchwell::tape::Value { data: f0, .. } = &any() { let _: &batchwell::tape::Tensor = f0; } } };
const _: () = { fn f(a0: &batchwell::tape::Value) { let _: bool = <batchwell::tape::Value>::is_dense(a0); } };
const _: () = { fn f(a0: &batchwell::tape::Value) { let _: batchwell::Result<&batchwell::tape::Tensor> = <batchwell::tape::Value>::dense(a0); } };
const _: () = { fn f(a0: &batchwell::tape::Value) { let _: bool = <batchwell::tape::Value>::is_finite(a0); } };
const _: () = { fn f(a0: batchwell::tape::Value) { let _: batchwell::Result<batchwell::Values> = <batchwell::tape::Value>::into_values(a0); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug + std::cmp::PartialEq + std::convert::From<batchwell::tape::Tensor> + std::convert::TryFrom<batchwell::Values> + std::fmt::Display>() {} has::<batchwell::tape::Value>(); } };

const _: () = { use batchwell::tape::Var; };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::marker::Copy + std::fmt::Debug>() {} has::<batchwell::tape::Var>(); } };

const _: () = { use batchwell::tape::Weights; };
const _: () = { fn f() { if let batchwell::tape::Weights { tensors: f0, about: f1, .. } = &any() { let _: &std::vec::Vec<(std::string::String, batchwell::tape::Tensor)> = f0; let _: &std::string::String = f1; } } };
const _: () = { fn f(a0: &batchwell::tape::Slots, a1: std::string::String) { let _: batchwell::tape::Weights = <batchwell::tape::Weights>::of(a0, a1); } };
const _: () = { fn f(a0: &batchwell::tape::Weights, a1: &std::path::Path) { let _: batchwell::Result<()> = <batchwell::tape::Weights>::save(a0, a1); } };
const _: () = { fn f(a0: &std::path::Path) { let _: batchwell::Result<batchwell::tape::Weights> = <batchwell::tape::Weights>::load(a0); } };
const _: () = { fn f(a0: &[u8]) { let _: batchwell::Result<batchwell::tape::Weights> = <batchwell::tape::Weights>::parse(a0); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug + std::default::Default>() {} has::<batchwell::tape::Weights>(); } };

const _: () = { use batchwell::tape::ops; };

const _: () = { use batchwell::tape::ops::Concatenate; };
const _: () = { fn f() { if let batchwell::tape::ops::Concatenate { 0: f0, .. } = &any() { let _: &i64 = f0; } } };
const _: () = { fn f<'de>() { fn has<'de, X: ?Sized + serde::Deserialize<'de>>() {} has::<batchwell::tape::ops::Concatenate>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug>() {} has::<batchwell::tape::ops::Concatenate>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::convert::From<batchwell::tape::ops::Concatenate>>() {} has::<batchwell::tape::Op>(); } };

const _: () = { use batchwell::tape::ops::Draw; };
const _: () = { fn f() { if let batchwell::tape::ops::Draw::Uniform { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::ops::Draw::Normal { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::ops::Draw::Dropout { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::ops::Draw::Flip { 0: f0, .. } = &any() { let _: &i64 = f0; } } };
const _: () = { fn f() { if let batchwell::tape::ops::Draw::Crop { size: f0, axes: f1, padding: f2, .. } = &any() { let _: &std::vec::Vec<usize> = f0; let _: &std::vec::Vec<i64> = f1; let _: &usize = f2; } } };
const _: () = { fn f<'de>() { fn has<'de, X: ?Sized + serde::Deserialize<'de>>() {} has::<batchwell::tape::ops::Draw>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug>() {} has::<batchwell::tape::ops::Draw>(); } };

const _: () = { use batchwell::tape::ops::Function; };

const _: () = { use batchwell::tape::ops::Grouping; };
const _: () = { fn f() { if let batchwell::tape::ops::Grouping::Sequences { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::ops::Grouping::Ids { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::ops::Grouping::Edges { .. } = &any() { } } };
const _: () = { fn f<'de>() { fn has<'de, X: ?Sized + serde::Deserialize<'de>>() {} has::<batchwell::tape::ops::Grouping>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq>() {} has::<batchwell::tape::ops::Grouping>(); } };

const _: () = { use batchwell::tape::ops::Index; };
const _: () = { fn f() { if let batchwell::tape::ops::Index::At { 0: f0, .. } = &any() { let _: &i64 = f0; } } };
const _: () = { fn f() { if let batchwell::tape::ops::Index::Range { 0: f0, 1: f1, 2: f2, .. } = &any() { let _: &std::option::Option<i64> = f0; let _: &std::option::Option<i64> = f1; let _: &i64 = f2; } } };
const _: () = { fn f() { if let batchwell::tape::ops::Index::New { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::ops::Index::Ellipsis { .. } = &any() { } } };
const _: () = { fn f<'de>() { fn has<'de, X: ?Sized + serde::Deserialize<'de>>() {} has::<batchwell::tape::ops::Index>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq>() {} has::<batchwell::tape::ops::Index>(); } };

const _: () = { use batchwell::tape::ops::Layout; };
const _: () = { fn f() { if let batchwell::tape::ops::Layout::Reshape { 0: f0, .. } = &any() { let _: &std::vec::Vec<i64> = f0; } } };
const _: () = { fn f() { if let batchwell::tape::ops::Layout::Flatten { 0: f0, .. } = &any() { let _: &usize = f0; } } };
const _: () = { fn f() { if let batchwell::tape::ops::Layout::ExpandDims { 0: f0, .. } = &any() { let _: &i64 = f0; } } };
const _: () = { fn f() { if let batchwell::tape::ops::Layout::Transpose { 0: f0, .. } = &any() { let _: &std::option::Option<std::vec::Vec<i64>> = f0; } } };
const _: () = { fn f() { if let batchwell::tape::ops::Layout::Slice { 0: f0, .. } = &any() { let _: &std::vec::Vec<batchwell::tape::ops::Index> = f0; } } };
const _: () = { fn f() { if let batchwell::tape::ops::Layout::Head { .. } = &any() { } } };
const _: () = { fn f<'de>() { fn has<'de, X: ?Sized + serde::Deserialize<'de>>() {} has::<batchwell::tape::ops::Layout>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug>() {} has::<batchwell::tape::ops::Layout>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::convert::From<batchwell::tape::ops::Layout>>() {} has::<batchwell::tape::Op>(); } };

const _: () = { use batchwell::tape::ops::Lookup; };
const _: () = { fn f() { if let batchwell::tape::ops::Lookup::Embedding { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::ops::Lookup::OneHot { 0: f0, .. } = &any() { let _: &usize = f0; } } };
const _: () = { fn f<'de>() { fn has<'de, X: ?Sized + serde::Deserialize<'de>>() {} has::<batchwell::tape::ops::Lookup>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug>() {} has::<batchwell::tape::ops::Lookup>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::convert::From<batchwell::tape::ops::Lookup>>() {} has::<batchwell::tape::Op>(); } };

const _: () = { use batchwell::tape::ops::Loss; };
const _: () = { fn f() { if let batchwell::tape::ops::Loss::CrossEntropy { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::ops::Loss::BinaryCrossEntropy { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::ops::Loss::SquaredError { .. } = &any() { } } };
const _: () = { fn f<'de>() { fn has<'de, X: ?Sized + serde::Deserialize<'de>>() {} has::<batchwell::tape::ops::Loss>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq>() {} has::<batchwell::tape::ops::Loss>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::convert::From<batchwell::tape::ops::Loss>>() {} has::<batchwell::tape::Op>(); } };

const _: () = { use batchwell::tape::ops::MatMul; };
const _: () = { fn f() { if let batchwell::tape::ops::MatMul { is_transposed: f0, .. } = &any() { let _: &bool = f0; } } };
const _: () = { fn f<'de>() { fn has<'de, X: ?Sized + serde::Deserialize<'de>>() {} has::<batchwell::tape::ops::MatMul>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug>() {} has::<batchwell::tape::ops::MatMul>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::convert::From<batchwell::tape::ops::MatMul>>() {} has::<batchwell::tape::Op>(); } };

const _: () = { use batchwell::tape::ops::Op; };

const _: () = { use batchwell::tape::ops::Random; };
const _: () = { fn f() { if let batchwell::tape::ops::Random { draw: f0, stream: f1, .. } = &any() { let _: &batchwell::tape::ops::Draw = f0; let _: &u64 = f1; } } };
const _: () = { fn f<'de>() { fn has<'de, X: ?Sized + serde::Deserialize<'de>>() {} has::<batchwell::tape::ops::Random>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug>() {} has::<batchwell::tape::ops::Random>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::convert::From<batchwell::tape::ops::Random>>() {} has::<batchwell::tape::Op>(); } };

const _: () = { use batchwell::tape::ops::Reduce; };
const _: () = { fn f() { if let batchwell::tape::ops::Reduce { how: f0, axes: f1, keeps_axes: f2, .. } = &any() { let _: &batchwell::tape::ops::Reduction = f0; let _: &std::option::Option<std::vec::Vec<i64>> = f1; let _: &bool = f2; } } };
const _: () = { fn f<'de>() { fn has<'de, X: ?Sized + serde::Deserialize<'de>>() {} has::<batchwell::tape::ops::Reduce>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug>() {} has::<batchwell::tape::ops::Reduce>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::convert::From<batchwell::tape::ops::Reduce>>() {} has::<batchwell::tape::Op>(); } };

const _: () = { use batchwell::tape::ops::Reduction; };
const _: () = { fn f() { if let batchwell::tape::ops::Reduction::Sum { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::ops::Reduction::Mean { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::ops::Reduction::Max { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::ops::Reduction::Min { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::ops::Reduction::Argmax { .. } = &any() { } } };
const _: () = { fn f<'de>() { fn has<'de, X: ?Sized + serde::Deserialize<'de>>() {} has::<batchwell::tape::ops::Reduction>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::marker::Copy + std::fmt::Debug + std::cmp::PartialEq + std::cmp::Eq>() {} has::<batchwell::tape::ops::Reduction>(); } };

const _: () = { use batchwell::tape::ops::Segment; };
const _: () = { fn f() { if let batchwell::tape::ops::Segment { how: f0, by: f1, .. } = &any() { let _: &batchwell::tape::ops::Reduction = f0; let _: &batchwell::tape::ops::Grouping = f1; } } };
const _: () = { fn f<'de>() { fn has<'de, X: ?Sized + serde::Deserialize<'de>>() {} has::<batchwell::tape::ops::Segment>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug>() {} has::<batchwell::tape::ops::Segment>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::convert::From<batchwell::tape::ops::Segment>>() {} has::<batchwell::tape::Op>(); } };

const _: () = { use batchwell::tape::ops::Structure; };
const _: () = { fn f() { if let batchwell::tape::ops::Structure::Cast { 0: f0, .. } = &any() { let _: &batchwell::DType = f0; } } };
const _: () = { fn f() { if let batchwell::tape::ops::Structure::ToDense { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::ops::Structure::NormalizeRows { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::ops::Structure::Padded { length: f0, is_left: f1, .. } = &any() { let _: &std::option::Option<usize> = f0; let _: &bool = f1; } } };
const _: () = { fn f() { if let batchwell::tape::ops::Structure::Lengths { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::ops::Structure::Single { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::ops::Structure::Classes { .. } = &any() { } } };
const _: () = { fn f() { if let batchwell::tape::ops::Structure::StopGradient { .. } = &any() { } } };
const _: () = { fn f<'de>() { fn has<'de, X: ?Sized + serde::Deserialize<'de>>() {} has::<batchwell::tape::ops::Structure>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::marker::Send + std::marker::Sync + std::marker::Unpin + std::clone::Clone + std::fmt::Debug>() {} has::<batchwell::tape::ops::Structure>(); } };
const _: () = { fn f() { fn has<X: ?Sized + std::convert::From<batchwell::tape::ops::Structure>>() {} has::<batchwell::tape::Op>(); } };
