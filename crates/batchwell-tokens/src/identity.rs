//! A digest of what decides a tokenizer's ids. Fingerprints hold it, so this is a stored format.
//!
//! It leaves out what differs when a library writes the same tokenizer out again.

use serde_json::Value;
use xxhash_rust::xxh3::Xxh3;

/// Settings that change no id, or that are ignored.
const WITHOUT_EFFECT: [&str; 5] = ["decoder", "padding", "trim_offsets", "truncation", "version"];

pub(crate) fn digest(tokenizer: &Value) -> u128 {
    let mut hash = Xxh3::new();
    add(tokenizer, "", &mut hash);
    hash.digest128()
}

fn is_default(parent: &str, name: &str, value: &Value) -> bool {
    match (parent, name) {
        ("vocab", _) => false,
        ("model", "type") => true,
        ("model", "byte_fallback" | "fuse_unk" | "ignore_merges") => value == false,
        ("model", "continuing_subword_prefix" | "end_of_word_suffix") if value == "" => true,
        (_, "use_regex") => value == true,
        _ => value.is_null() || WITHOUT_EFFECT.contains(&name),
    }
}

fn add_text(text: &str, hash: &mut Xxh3) {
    hash.update(&(text.len() as u64).to_le_bytes());
    hash.update(text.as_bytes());
}

/// Adds `value`, which lies under the key `name`.
fn add(value: &Value, name: &str, hash: &mut Xxh3) {
    match value {
        Value::Object(members) => {
            let mut members =
                Vec::from_iter(members.iter().filter(|(own, value)| !is_default(name, own, value)));
            members.sort_unstable_by_key(|(own, _)| *own);
            hash.update(&(members.len() as u64).to_le_bytes());
            for (own, value) in members {
                add_text(own, hash);
                add(value, own, hash);
            }
        }
        Value::Array(items) => {
            hash.update(&(items.len() as u64).to_le_bytes());
            items.iter().for_each(|item| add(item, name, hash));
        }
        // Older files write a merge as one string, and newer ones as a pair.
        Value::String(merge) if name == "merges" && merge.contains(' ') => {
            hash.update(&2u64.to_le_bytes());
            merge.splitn(2, ' ').for_each(|half| add_text(half, hash));
        }
        Value::String(text) => add_text(text, hash),
        // The last digits of a score depend on who parsed it.
        Value::Number(score) if score.is_f64() => {
            hash.update(&(score.as_f64().unwrap_or_default() as f32).to_le_bytes());
        }
        other => add_text(&other.to_string(), hash),
    }
}
