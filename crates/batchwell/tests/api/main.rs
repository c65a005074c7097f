//! Tests of the public API. They share one binary, since linking takes longer than running them.
#![allow(clippy::unwrap_used)]

mod columns;
mod files;
mod options;
mod recipes;
