//! The options for NetCDF files.

use serde_json::{from_value, json};

use crate::{
    format::{
        declaration::{Accessor, Declaration, Effect, OptionKind, OptionScope},
        options::{FormatOptions, Slice},
    },
    option_field,
};

type Declare = Declaration<FormatOptions>;

const NETCDF: &[&str] = &["netcdf"];

const DECODE: Accessor<FormatOptions> = Accessor {
    get: |options| json!(!options.undecoded),
    set: |options, value| from_value(value).map(|decode: bool| options.undecoded = !decode),
};

const REGION: Accessor<FormatOptions> = Accessor {
    get: |options| {
        let parts = options.region.iter();
        parts.map(|(name, slice)| json!([name, slice.start, slice.stop, slice.step])).collect()
    },
    set: |options, value| {
        let part = |(name, start, stop, step)| (name, Slice { start, stop, step });
        options.region = from_value::<Vec<_>>(value)?.into_iter().map(part).collect();
        Ok(())
    },
};

pub(super) const OPTIONS: &[Declare] = &[
    Declare::new("dim", OptionKind::Text, option_field!(dim))
        .only_for(NETCDF)
        .help("NetCDF: the dimension that counts rows")
        .value_name("NAME"),
    Declare::new("decode", OptionKind::Boolean, DECODE)
        .changes(Effect::Values)
        .help("NetCDF: give stored values, with no CF decoding")
        .long_flag("no-decode"),
    Declare::new("region", OptionKind::Region, REGION)
        .only_for(NETCDF)
        .scope(OptionScope::Dataset)
        .help("NetCDF: take some indices of dimensions, as in lat=10:50")
        .value_name("DIM=START:STOP[:STEP]")
        .advised_value("DIM=START:STOP"),
];
