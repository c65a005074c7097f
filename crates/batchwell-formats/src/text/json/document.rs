//! A JSON document that has its records in an array under one key.

use std::io::{self, BufRead, BufReader, Read};

use batchwell_column::{Result, bail, ensure, error, text};

use super::{
    node::{Class, Node},
    reading,
};
use crate::text::encoding::unreadable;

/// Only this many bytes of a key, and this many keys, are remembered.
const MOST_KEPT: usize = 4096;

/// Follows the strings and brackets of a document, a byte at a time.
#[derive(Default)]
struct Nesting {
    depth: u64,
    is_in_string: bool,
    is_escaped: bool,
}

impl Nesting {
    #[inline]
    fn step(&mut self, byte: u8) {
        match byte {
            _ if std::mem::take(&mut self.is_escaped) => {}
            b'"' => self.is_in_string = !self.is_in_string,
            _ if self.is_in_string => self.is_escaped = byte == b'\\',
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
    }
}

/// Reads the text of the array alone, so that it is scanned like a file that is one array.
pub(in crate::text) struct ArrayUnderKey<'a> {
    bytes: BufReader<Box<dyn Read + 'a>>,
    nesting: Nesting,
    has_ended: bool,
    /// The offset and the line at which the array starts.
    pub(in crate::text) start: u64,
    pub(in crate::text) line: u64,
}

impl<'a> ArrayUnderKey<'a> {
    pub(in crate::text) fn find(bytes: Box<dyn Read + 'a>, wanted: &str) -> Result<Self> {
        let bytes = BufReader::with_capacity(256 << 10, bytes);
        let mut own =
            Self { bytes, nesting: Nesting::default(), has_ended: false, start: 0, line: 1 };
        let (mut last_string, mut keys, mut is_next) = (Vec::new(), Vec::new(), false);
        while let Some(&byte) = own.bytes.fill_buf().map_err(unreadable)?.first() {
            let Nesting { depth, is_in_string, .. } = own.nesting;
            match byte {
                _ if is_in_string => last_string
                    .extend((depth == 1 && last_string.len() < MOST_KEPT).then_some(byte)),
                _ if byte.is_ascii_whitespace() => {}
                b'[' if is_next => return Ok(own),
                _ if is_next => bail!(
                    Value,
                    suggest = ["field"],
                    "field={wanted:?} must name an array of records"
                ),
                _ if depth == 0 && (byte != b'{' || !keys.is_empty()) => break,
                b'"' if depth == 1 => last_string = vec![byte],
                b':' if depth == 1 => {
                    let key = reading(&last_string).next_str().unwrap_or_default().to_owned();
                    is_next = key == wanted;
                    keys.extend((keys.len() < MOST_KEPT).then_some(key));
                }
                _ => {}
            }
            own.nesting.step(byte);
            own.bytes.consume(1);
            (own.start, own.line) = (own.start + 1, own.line + u64::from(byte == b'\n'));
        }
        ensure!(
            !keys.is_empty(),
            Value,
            suggest = ["field"],
            "it is no JSON object with keys; leave field= out"
        );
        Err(error!(
            Key,
            suggest = ["field"],
            "field={wanted:?} is no key of the document, which has {}",
            text::names(keys)
        ))
    }

    /// Reads what follows the array. A second document would have records that are not served.
    fn finish(&mut self) -> Result<()> {
        for byte in self.bytes.by_ref().bytes() {
            let byte = byte.map_err(unreadable)?;
            ensure!(
                self.nesting.depth > 0 || byte.is_ascii_whitespace(),
                Format,
                suggest = ["field"],
                "there is more after the end of its first document, and field= reads one; leave it out"
            );
            self.nesting.step(byte);
        }
        ensure!(
            self.nesting.depth == 0,
            Format,
            "the document is not closed; the file is cut short"
        );
        Ok(())
    }
}

impl Read for ArrayUnderKey<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.has_ended {
            return Ok(0);
        }
        let available = self.bytes.fill_buf()?;
        let available = &available[..available.len().min(out.len())];
        let end = available.iter().position(|&byte| {
            self.nesting.step(byte);
            self.nesting.depth == 1
        });
        let len = end.map_or(available.len(), |last| last + 1);
        out[..len].copy_from_slice(&available[..len]);
        self.bytes.consume(len);
        self.has_ended = end.is_some();
        if self.has_ended {
            self.finish().map_err(io::Error::other)?;
        }
        Ok(len)
    }
}

/// How to read the table in a document that has this schema, if it seems to hold one.
pub(in crate::text) fn advice_for_document(root: &Node) -> Option<String> {
    let is = |node: &Node, wanted: Class| node.classes().any(|(class, _)| class == wanted);
    let members = || root.members.list.iter();
    let lists = members()
        .filter(|(_, node)| node.items.as_ref().is_some_and(|items| is(items, Class::Object)));
    if let Some((key, _)) = lists.max_by_key(|(_, node)| node.bytes) {
        return Some(format!("field={key:?} serves the records under that key"));
    }
    let is_table = members().all(|(_, node)| is(node, Class::Object) || is(node, Class::List));
    is_table.then(|| {
        "to get its rows, write it as records, as pandas does with to_json(orient=\"records\")"
            .into()
    })
}
