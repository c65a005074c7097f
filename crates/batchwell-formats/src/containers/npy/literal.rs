//! Parses the few kinds of Python literal that an `.npy` header contains.

use batchwell_column::{Result, bail, ensure, error};
use serde::{Deserialize, Serialize};

const MOST_DEPTH: usize = 32;

/// An `.npz` index stores this type, so its layout is frozen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Literal {
    Text(String),
    Number(u64),
    Bool(bool),
    /// A list, a tuple, or a dict's keys and values in turn.
    Items(Vec<Literal>),
}

pub(super) fn parse(mut text: &str) -> Result<Literal> {
    value(&mut text, 0)
}

fn value(rest: &mut &str, depth: usize) -> Result<Literal> {
    ensure!(depth < MOST_DEPTH, Format, "its header nests over {MOST_DEPTH} deep");
    *rest = rest.trim_start();
    let mut characters = rest.chars();
    match characters.next() {
        Some('{' | '[' | '(') => {
            *rest = characters.as_str();
            let mut items = Vec::new();
            loop {
                *rest = rest.trim_start_matches([' ', ',', ':']);
                if let Some(after) = rest.strip_prefix(['}', ']', ')']) {
                    *rest = after;
                    return Ok(Literal::Items(items));
                }
                items.push(value(rest, depth + 1)?);
            }
        }
        Some(quote @ ('\'' | '"')) => {
            let mut text = String::new();
            loop {
                match characters.next() {
                    None => bail!(Format, "its header ends inside a string"),
                    Some('\\') => text.extend(unescape(&mut characters)),
                    Some(character) if character == quote => break,
                    Some(character) => text.push(character),
                }
            }
            *rest = characters.as_str();
            Ok(Literal::Text(text))
        }
        _ => {
            let word;
            (word, *rest) =
                rest.split_at(rest.find(|c: char| !c.is_alphanumeric()).unwrap_or(rest.len()));
            match word {
                "True" | "False" => Ok(Literal::Bool(word == "True")),
                // Python 2 wrote long integers with an L.
                _ => word.trim_end_matches('L').parse().map(Literal::Number).map_err(|_| {
                    error!(
                        Format,
                        "its header is damaged at {:?}",
                        rest.chars().take(20).collect::<String>()
                    )
                }),
            }
        }
    }
}

/// Reads what follows a backslash. A code that is no character gives U+FFFD.
fn unescape(rest: &mut std::str::Chars<'_>) -> Option<char> {
    let digits = match rest.next()? {
        'n' => return Some('\n'),
        'r' => return Some('\r'),
        't' => return Some('\t'),
        'x' => 2,
        'u' => 4,
        'U' => 8,
        other => return Some(other),
    };
    let code = u32::from_str_radix(&rest.take(digits).collect::<String>(), 16).ok();
    Some(code.and_then(char::from_u32).unwrap_or(char::REPLACEMENT_CHARACTER))
}
