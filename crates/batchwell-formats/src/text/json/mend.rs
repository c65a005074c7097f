//! Rewrites JSON text before it is parsed.

use jiter::{Jiter, JiterError, Peek};

/// The record with `\ufffd` in place of each half of a surrogate pair that stands alone, if it has one.
pub(super) fn without_lone_surrogates(record: &[u8]) -> Option<Vec<u8>> {
    let unit_at = |at: usize| {
        let digits = record.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(std::str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut mended, mut at) = (None::<Vec<u8>>, 0);
    while let Some(gap) = record.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += gap;
        at += match (unit_at(at), unit_at(at + 6)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => 12,
            (Some(0xd800..=0xdfff), _) => {
                mended.get_or_insert_with(|| record.into())[at + 2..at + 6]
                    .copy_from_slice(b"fffd");
                6
            }
            _ => 2,
        };
    }
    mended
}

/// Writes the next value with each object replaced by its member at `keys`. Lists stay lists.
pub(super) fn members_alone(
    json: &mut Jiter<'_>,
    keys: &[String],
    out: &mut Vec<u8>,
) -> Result<(), JiterError> {
    let (peek, start, before) = (json.peek()?, json.current_index(), out.len());
    match (peek, keys.split_first()) {
        (_, None) => {
            json.known_skip(peek)?;
            out.extend_from_slice(json.slice_to_current(start));
        }
        (Peek::Array, _) => {
            out.push(b'[');
            let mut next = json.known_array()?;
            while next.is_some() {
                members_alone(json, keys, out)?;
                next = json.array_step()?;
                out.extend(next.map(|_| b','));
            }
            out.push(b']');
        }
        (Peek::Object, Some((wanted, rest))) => {
            let mut next = json.known_object()?.map(|key| key == wanted);
            while let Some(is_wanted) = next {
                if is_wanted {
                    // As in Python, the last of a repeated key counts.
                    out.truncate(before);
                    members_alone(json, rest, out)?;
                } else {
                    json.next_skip()?;
                }
                next = json.next_key()?.map(|key| key == wanted);
            }
        }
        _ => json.known_skip(peek)?,
    }
    if out.len() == before {
        out.extend_from_slice(b"null");
    }
    Ok(())
}
