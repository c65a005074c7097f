//! Files of token ids: nanoGPT's, which have no header, llm.c's, and Megatron's, which have an index.

mod megatron;

use std::sync::Arc;

use batchwell_column::{DType, Result, bail, ensure};
use batchwell_engine::{ColumnOf, Flat, FlatRows};
use batchwell_store::{Io, Store};

use crate::{
    Array, Contents, Entry, Hint, Opener,
    format::{Format, Role, no_such_column},
};

const COLUMN: &str = "input_ids";
const LLM_C_HEADER_BYTES: u64 = 1024;

/// It has no extensions, since a `.bin` or `.idx` in a folder of data is mostly something else.
pub(crate) const FORMAT: Format = Format {
    name: "tokens",
    extensions: &[],
    score: |probe| {
        probe.by_content(
            probe.head.starts_with(megatron::MAGIC) || llm_c_header(probe.head).is_some(),
        )
    },
    open,
    role: Role::Binary,
};

/// The type and the number of the tokens, if `head` starts an llm.c file.
fn llm_c_header(head: &[u8]) -> Option<(DType, u64)> {
    match bytemuck::pod_read_unaligned::<[u32; 3]>(head.get(..12)?) {
        [20240520, 1, count] => Some((DType::U16, count.into())),
        [20240801, 7, count] => Some((DType::U32, count.into())),
        _ => None,
    }
}

fn open(store: &Arc<dyn Store>, opener: &Arc<Opener>) -> Result<Box<dyn Contents>> {
    let size = store.size();
    let head = store.open(&Io::new())?.read(0..size.min(12))?;
    if head.starts_with(megatron::MAGIC) {
        return Ok(Box::new(TokenFile(megatron::open(store, opener)?)));
    }
    let ending = store.path().extension().unwrap_or_default();
    ensure!(
        !["gz", "zst", "xz", "bz2"].iter().any(|packed| ending.eq_ignore_ascii_case(packed)),
        Format,
        reason = Unsupported,
        "a file of tokens is read in place, so it cannot be compressed; unpack it"
    );
    ensure!(
        !head.starts_with(b"\x93NUMPY"),
        Format,
        reason = Unsupported,
        "it has NumPy's header, which is no token; write the bare ids with numpy.load(...).tofile(...)"
    );
    let (dtype, start) = match (llm_c_header(&head), opener.options.hint(COLUMN)) {
        (Some((dtype, count)), _) => {
            let expected = LLM_C_HEADER_BYTES + count * dtype.size() as u64;
            ensure!(
                size == expected,
                Format,
                "its header says that it has {count} tokens in {expected} bytes, but it has {size} bytes; it is damaged or cut short"
            );
            (dtype, LLM_C_HEADER_BYTES)
        }
        (None, Some(Hint::Number(dtype))) if dtype.is_integer() => {
            ensure!(
                size.is_multiple_of(dtype.size() as u64),
                Format,
                suggest = ["types"],
                "its {size} bytes are no whole number of {dtype} tokens; it is cut short, or types= names the wrong type"
            );
            (dtype, 0)
        }
        _ => bail!(
            Value,
            suggest = ["types"],
            "the file does not say how its tokens are stored; name their type, as in types={{\"input_ids\": \"uint16\"}} for nanoGPT, or open its .idx file if it is Megatron's"
        ),
    };
    let items = Array::vector(COLUMN, store.clone(), start..size, dtype)?;
    Ok(Box::new(TokenFile(Flat { offsets: Arc::new(vec![0, items.rows()]), items })))
}

/// A row for each document.
struct TokenFile(Flat);

impl Contents for TokenFile {
    fn entries(&self) -> Vec<Entry> {
        let column = FlatRows::column(COLUMN, self.0.clone());
        let stored_bytes =
            self.0.items.rows() * column.field.kind.dtype().map_or(0, DType::size) as u64;
        vec![Entry {
            stored_bytes,
            ..Entry::new(COLUMN, vec![column.rows()], Ok(column.field.kind))
        }]
    }

    fn array(&self, _: &str) -> Result<Array> {
        bail!(Value, "it holds documents, not arrays; use bw.open")
    }

    fn columns(&self, names: &[String]) -> Result<Vec<ColumnOf>> {
        names.iter().map(|name| Ok(self.whole(name)?.0)).collect()
    }

    fn whole(&self, name: &str) -> Result<(ColumnOf, bool)> {
        match name {
            COLUMN => Ok((FlatRows::column(COLUMN, self.0.clone()), false)),
            _ => Err(no_such_column(name, self)),
        }
    }

    fn is_plain_container(&self) -> bool {
        false
    }
}
