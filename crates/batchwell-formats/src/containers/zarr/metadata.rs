//! The metadata of one array, from either version of the format.

use batchwell_column::{DType, Error, Result, bail, ensure, error};
use serde_json::{Value, json};

use super::json;
use crate::filters::{Change, Checksum, Filter, Numeric};

const MOST_AXES: usize = 32;
/// The index of a shard has 16 bytes for each of its chunks.
const MOST_CHUNKS_IN_A_SHARD: u64 = 1 << 24;

/// How the chunks of a shard are found.
#[derive(Clone)]
pub(super) struct Shards {
    /// The chunks along each axis of a shard.
    pub(super) chunks: Vec<u64>,
    pub(super) index_filters: Vec<Filter>,
    pub(super) is_index_first: bool,
    pub(super) is_index_big_endian: bool,
}

pub(super) struct Metadata {
    pub(super) shape: Vec<u64>,
    /// The shape of what is decoded in one piece, which in a sharded array is an inner chunk.
    pub(super) chunk_shape: Vec<u64>,
    pub(super) shards: Option<Shards>,
    /// The type as NumPy describes it. Strings of any length are `|O`.
    pub(super) descr: Value,
    pub(super) is_text: bool,
    pub(super) fill: Value,
    /// The axes as they lie in a chunk, outermost first.
    pub(super) order: Vec<usize>,
    pub(super) filters: Vec<Filter>,
    /// What a chunk's key has before its first index.
    pub(super) key_start: Option<&'static str>,
    pub(super) separator: String,
}

fn damaged(field: &str) -> Error {
    error!(Format, "its Zarr metadata has no proper {field:?}")
}

fn unsupported(what: std::fmt::Arguments<'_>) -> Error {
    error!(
        Format,
        reason = Unsupported,
        "{what} is not supported; write the array again without it"
    )
}

pub(super) fn lengths(list: &Value, field: &str) -> Result<Vec<u64>> {
    let all = list.as_array().ok_or_else(|| damaged(field))?;
    ensure!(
        all.len() <= MOST_AXES,
        Format,
        reason = Unsupported,
        "it has {} axes, and the limit is {MOST_AXES}",
        all.len()
    );
    all.iter().map(|len| len.as_u64().ok_or_else(|| damaged(field))).collect()
}

/// The name and the settings of a codec or the like, in any of the ways that they are written.
fn named(value: &Value) -> (&str, &Value) {
    let name = value.as_str().or(value["name"].as_str()).or(value["id"].as_str());
    let name = name.unwrap_or_default();
    (name.strip_prefix("numcodecs.").unwrap_or(name), value.get("configuration").unwrap_or(value))
}

fn little_endian(code: &Value) -> Option<DType> {
    let code = code.as_str()?;
    let bare = code.trim_start_matches(['<', '|', '=']);
    let by_letter = || DType::from_letter(bare.chars().next()?, bare.get(1..)?.parse().ok()?);
    by_letter().or_else(|| code.parse().ok())
}

/// The NumPy type for one of version 3.
fn descr_of(data_type: &Value, endian: char) -> Result<Value> {
    let (name, settings) = named(data_type);
    let bytes = || settings["length_bytes"].as_u64().ok_or_else(|| damaged("length_bytes"));
    let sized = |word: &str, letter: char| {
        Some(format!("{endian}{letter}{}", name.strip_prefix(word)?.parse::<u32>().ok()? / 8))
    };
    let code = match name {
        "bool" => "|b1".into(),
        "string" | "variable_length_utf8" | "bytes" | "variable_length_bytes" => "|O".into(),
        "fixed_length_utf32" => format!("{endian}U{}", bytes()? / 4),
        "null_terminated_bytes" => format!("|S{}", bytes()?),
        "raw_bytes" => format!("|V{}", bytes()?),
        "numpy.datetime64" | "numpy.timedelta64" => {
            let scale = settings["scale_factor"].as_u64().filter(|&scale| scale != 1);
            format!(
                "{endian}{}8[{}{}]",
                if name == "numpy.datetime64" { 'M' } else { 'm' },
                scale.map_or(String::new(), |scale| scale.to_string()),
                settings["unit"].as_str().unwrap_or_default().replace('μ', "u")
            )
        }
        "structured" => {
            let fields = settings["fields"].as_array().ok_or_else(|| damaged("fields"))?;
            return fields
                .iter()
                .map(|own| Ok(json!([own[0], descr_of(&own[1], endian)?])))
                .collect();
        }
        _ => [("int", 'i'), ("uint", 'u'), ("float", 'f'), ("complex", 'c'), ("r", 'V')]
            .into_iter()
            .find_map(|(word, letter)| sized(word, letter))
            .ok_or_else(|| unsupported(format_args!("the Zarr type {name:?}")))?,
    };
    Ok(code.into())
}

impl Metadata {
    /// Adds a codec that turns bytes or numbers into others.
    fn push(&mut self, codec: &Value) -> Result<()> {
        let (name, settings) = named(codec);
        let numeric = |change, decoded: &str, stored: &str| {
            let decoded = little_endian(
                settings.get(decoded).filter(|own| !own.is_null()).unwrap_or(&self.descr),
            )?;
            let stored = if settings[stored].is_null() {
                decoded
            } else {
                little_endian(&settings[stored])?
            };
            Numeric::new(change, stored, decoded).map(Filter::Numeric)
        };
        let filter = match name {
            "vlen-utf8" | "vlen-bytes" => {
                self.is_text = name == "vlen-utf8";
                return Ok(());
            }
            // It rounds the values as they are written, and leaves nothing to undo.
            "bitround" => return Ok(()),
            "shuffle" => {
                Some(Filter::Shuffle(settings["elementsize"].as_u64().unwrap_or(4) as usize))
            }
            "fletcher32" => Some(Filter::Fletcher32),
            "delta" => numeric(Change::Delta, "dtype", "astype"),
            "quantize" => numeric(Change::Cast, "dtype", "astype"),
            "astype" => numeric(Change::Cast, "decode_dtype", "encode_dtype"),
            "fixedscaleoffset" => (settings["scale"].as_f64().zip(settings["offset"].as_f64()))
                .and_then(|(scale, offset)| {
                    numeric(Change::Scaled { scale, offset }, "dtype", "astype")
                }),
            "blosc" if settings["cname"] == "snappy" => None,
            "lzma" if settings["format"].as_u64().is_some_and(|format| format != 1) => None,
            _ => (Checksum::named(name, settings["location"].as_str()).map(Filter::Checksum))
                .or_else(|| Filter::compressor(name)),
        };
        let refusal =
            || unsupported(format_args!("the Zarr codec {name:?} ({:.200})", settings.to_string()));
        self.filters.push(filter.ok_or_else(refusal)?);
        ensure!(self.filters.len() <= 32, Format, "it has over 32 codecs");
        Ok(())
    }

    fn blank(json: &Value, chunk_shape: Vec<u64>) -> Result<Self> {
        let shape = lengths(&json["shape"], "shape")?;
        ensure!(
            chunk_shape.len() == shape.len() && !chunk_shape.contains(&0),
            Format,
            "its chunk shape {chunk_shape:?} does not fit its shape {shape:?}"
        );
        Ok(Self {
            order: (0..shape.len()).collect(),
            shape,
            chunk_shape,
            shards: None,
            descr: json["dtype"].clone(),
            is_text: false,
            fill: json["fill_value"].clone(),
            filters: Vec::new(),
            key_start: None,
            separator: json["dimension_separator"].as_str().unwrap_or(".").into(),
        })
    }

    fn version_2(json: &Value) -> Result<Self> {
        let mut own = Self::blank(json, lengths(&json["chunks"], "chunks")?)?;
        match json["order"].as_str() {
            Some("C") => {}
            Some("F") => own.order.reverse(),
            _ => return Err(damaged("order")),
        }
        let filters = json["filters"].as_array().map_or(&[][..], Vec::as_slice);
        let compressor = Some(&json["compressor"]).filter(|codec| !codec.is_null());
        filters.iter().chain(compressor).try_for_each(|codec| own.push(codec))?;
        let has_strings = filters.first().is_some_and(|first| named(first).0.starts_with("vlen-"));
        ensure!(has_strings == (own.descr == "|O"), Format, "its type does not fit its filters");
        Ok(own)
    }

    /// Notes the shards that `settings` describe, and gives the codecs of the chunks in them.
    fn shard<'a>(&mut self, settings: &'a Value) -> Result<&'a [Value]> {
        let inner = lengths(&settings["chunk_shape"], "chunk_shape")?;
        let count = |(&outer, &inner): (&u64, &u64)| {
            outer.checked_div(inner).filter(|_| outer % inner == 0)
        };
        let chunks: Option<Vec<u64>> = self.chunk_shape.iter().zip(&inner).map(count).collect();
        let chunks = chunks
            .filter(|_| inner.len() == self.shape.len())
            .ok_or_else(|| damaged("chunk_shape"))?;
        ensure!(
            chunks.iter().fold(1, |all: u64, &len| all.saturating_mul(len))
                <= MOST_CHUNKS_IN_A_SHARD,
            Format,
            reason = Unsupported,
            "its shards have over {MOST_CHUNKS_IN_A_SHARD} chunks each, which is the limit"
        );
        let mut shards = Shards {
            chunks,
            index_filters: Vec::new(),
            is_index_first: settings["index_location"] == "start",
            is_index_big_endian: false,
        };
        for codec in settings["index_codecs"].as_array().ok_or_else(|| damaged("index_codecs"))? {
            match named(codec) {
                ("bytes", settings) => shards.is_index_big_endian = settings["endian"] == "big",
                (name, _) => shards.index_filters.push(Filter::Checksum(
                    Checksum::named(name, None).ok_or_else(|| {
                        unsupported(format_args!("the codec {name:?} on a shard's index"))
                    })?,
                )),
            }
        }
        (self.shards, self.chunk_shape) = (Some(shards), inner);
        settings["codecs"].as_array().map(Vec::as_slice).ok_or_else(|| damaged("codecs"))
    }

    fn version_3(json: &Value) -> Result<Self> {
        if let Some(first) = json["storage_transformers"].get(0) {
            return Err(unsupported(format_args!("the storage transformer {:?}", named(first).0)));
        }
        let mut own = match named(&json["chunk_grid"]) {
            ("regular", grid) => Self::blank(json, lengths(&grid["chunk_shape"], "chunk_shape")?)?,
            (other, _) => return Err(unsupported(format_args!("the chunk grid {other:?}"))),
        };
        let (encoding, settings) = named(&json["chunk_key_encoding"]);
        let (key_start, separator) = match encoding {
            "default" => (Some("c"), "/"),
            "v2" => (None, "."),
            other => return Err(unsupported(format_args!("the chunk key encoding {other:?}"))),
        };
        (own.key_start, own.separator) =
            (key_start, settings["separator"].as_str().unwrap_or(separator).into());
        let mut codecs = &json["codecs"].as_array().ok_or_else(|| damaged("codecs"))?[..];
        if let [only] = codecs
            && let ("sharding_indexed", settings) = named(only)
        {
            codecs = own.shard(settings)?;
        }
        let is_big =
            |codec: &Value| matches!(named(codec), ("bytes", own) if own["endian"] == "big");
        let is_big_endian = codecs.iter().any(is_big);
        own.descr = descr_of(&json["data_type"], if is_big_endian { '>' } else { '<' })?;
        for codec in codecs {
            match named(codec) {
                ("bytes", _) => {}
                ("transpose", settings) => {
                    let order = lengths(&settings["order"], "order")?;
                    let is_permutation = order.len() == own.order.len()
                        && (0..order.len() as u64).all(|axis| order.contains(&axis));
                    ensure!(is_permutation, Format, "its transposition {order:?} is impossible");
                    own.order = order.iter().map(|&axis| own.order[axis as usize]).collect();
                }
                ("sharding_indexed", _) => {
                    return Err(unsupported(format_args!(
                        "sharding within shards, or beside other codecs,"
                    )));
                }
                _ => own.push(codec)?,
            }
        }
        let has = |name: &str| codecs.iter().any(|codec| named(codec).0 == name);
        let has_numeric = own.filters.iter().any(|filter| matches!(filter, Filter::Numeric(_)));
        if has("delta") && has("transpose") || has_numeric && is_big_endian {
            return Err(unsupported(format_args!(
                "a filter of numbers beside a transposition or big-endian bytes"
            )));
        }
        Ok(own)
    }

    pub(super) fn parse(json: &Value) -> Result<Self> {
        let own = match json["zarr_format"].as_u64() {
            Some(2) => Self::version_2(json)?,
            Some(3) => Self::version_3(json)?,
            _ => bail!(
                Format,
                reason = Unsupported,
                "Zarr version {} is not read",
                json["zarr_format"]
            ),
        };
        if ["/", "."].contains(&&*own.separator) { Ok(own) } else { Err(damaged("separator")) }
    }

    /// The fill value of strings of any length.
    pub(super) fn fill_string(&self) -> Vec<u8> {
        match &self.fill {
            Value::Null => Vec::new(),
            Value::String(text) if self.is_text => text.clone().into(),
            other => json::base64(other).unwrap_or_else(|| other.to_string().into()),
        }
    }

    /// The fill value as it would be stored, in an element of `size` bytes.
    pub(super) fn fill_element(&self, size: usize) -> Result<Vec<u8>> {
        let code = self.descr.as_str().unwrap_or("|V");
        let letter = code.trim_start_matches(['<', '>', '|', '=']).chars().next();
        let ordered = |bits: u64, size: usize| {
            let mut bytes = bits.to_le_bytes().get(..size)?.to_vec();
            if code.starts_with('>') {
                bytes.reverse();
            }
            Some(bytes)
        };
        let float = |value: &Value, size: usize| {
            let hex = value
                .as_str()
                .and_then(|text| u64::from_str_radix(text.strip_prefix("0x")?, 16).ok());
            let bits = json::float(value).map(|value| match size {
                2 => half::f16::from_f64(value).to_bits().into(),
                4 => (value as f32).to_bits().into(),
                _ => value.to_bits(),
            });
            ordered(hex.or(bits)?, size)
        };
        let fill = &self.fill;
        let bytes = match letter {
            Some('M' | 'm') if fill.is_null() || fill == "NaT" => ordered(i64::MIN as u64, size),
            _ if fill.is_null() => Some(Vec::new()),
            Some('f') => float(fill, size),
            Some('c') => float(&fill[0], size / 2)
                .zip(float(&fill[1], size / 2))
                .map(|(real, other)| [real, other].concat()),
            Some('U') => fill.as_str().and_then(|text| {
                Some(
                    text.chars()
                        .map(|own| ordered(own.into(), 4))
                        .collect::<Option<Vec<_>>>()?
                        .concat(),
                )
            }),
            Some('S' | 'V') => {
                json::base64(fill).or_else(|| serde_json::from_value(fill.clone()).ok())
            }
            _ => {
                let signed = fill
                    .as_i64()
                    .or(fill.as_f64().filter(|own| own.fract() == 0.0).map(|own| own as i64));
                let bits = fill
                    .as_u64()
                    .or(signed.map(|own| own as u64))
                    .or(fill.as_bool().map(u64::from));
                bits.and_then(|bits| ordered(bits, size))
            }
        };
        // Zarr 2 wrote 0 as the fill value of any type.
        let mut bytes =
            bytes.or((*fill == 0).then(Vec::new)).ok_or_else(|| damaged("fill_value"))?;
        batchwell_column::check_room(size)?;
        bytes.resize(size, 0);
        Ok(bytes)
    }
}
