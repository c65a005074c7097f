//! The options for NetCDF files.

use serde_json::{Value, from_value, json};

use crate::{
    format::{
        declaration::{Accessor, Declaration, Effect, OptionKind, OptionScope},
        options::{FormatOptions, Selector, Slice},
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

const COORDS: Accessor<FormatOptions> = Accessor {
    get: |options| {
        let part = |(name, selector): &(String, Selector)| match selector {
            Selector::One(value) => json!([name, "one", [value]]),
            Selector::List(values) => json!([name, "list", values]),
            Selector::Range(low, high) => json!([name, "range", [low, high]]),
        };
        options.coords.iter().map(part).collect()
    },
    set: |options, value| {
        let part = |(name, kind, values): (String, String, Value)| {
            let values = if kind == "one" { values[0].clone() } else { values };
            Ok((name, from_value(json!({ kind: values }))?))
        };
        options.coords = from_value::<Vec<_>>(value)?
            .into_iter()
            .map(part)
            .collect::<serde_json::Result<_>>()?;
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
    Declare::new("coords", OptionKind::Coords, COORDS)
        .only_for(NETCDF)
        .scope(OptionScope::Dataset)
        .help("NetCDF: take some values of coordinates, as in level=500|850 or lat=30..60")
        .value_name("DIM=VALUES"),
];
