//! Wording shared by messages and the command line.

use std::fmt::Display;

/// A size such as `1.5 MiB`.
pub fn bytes(count: u64) -> String {
    const UNITS: [&str; 6] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
    let unit = (count.max(1).ilog2() as usize / 10).min(UNITS.len() - 1);
    let size = count as f64 / (1u64 << (10 * unit)) as f64;
    let digits = usize::from(size < 100.0 && size.fract() != 0.0);
    format!("{size:.digits$} {}", UNITS[unit])
}

/// A shape as NumPy prints it.
pub fn shape<T: Display>(lengths: &[T]) -> String {
    let parts: Vec<String> = lengths.iter().map(T::to_string).collect();
    format!("({}{})", parts.join(", "), if parts.len() == 1 { "," } else { "" })
}

/// Items with commas between them, cut off after the first twenty.
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let mut shown: Vec<String> = items.by_ref().take(20).map(|item| item.to_string()).collect();
    match items.count() {
        0 => {}
        more => shown.push(format!("and {more} more")),
    }
    shown.join(", ")
}

/// Names in quotes, with control codes escaped, as a [`list`].
pub fn names(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    list(names.into_iter().map(|name| format!("{:?}", name.as_ref())))
}

/// Whether a terminal would act on it, or would reorder the text around it.
pub fn is_command(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line of text that is safe to send to a terminal.
pub fn printable(text: &str) -> String {
    let escape = |c: char| match is_command(c) {
        true => c.escape_default().to_string(),
        false => c.to_string(),
    };
    text.chars().map(escape).collect()
}

/// An error or a warning as it is shown. It is [`printable`], since names and values come from
/// files, and its URLs lack their queries, which may hold signatures.
pub fn message(text: &str) -> String {
    let without_query = |word: &str| {
        let url = word.find("http://").or(word.find("https://"));
        let Some(query) = url.and_then(|url| Some(url + word[url..].find('?')?)) else {
            return word.to_owned();
        };
        let end = word.trim_end_matches([':', ';', ',', '.', ')', ']', '"', '\'']).len();
        [&word[..query], &word[end.max(query + 1)..]].concat()
    };
    printable(&text.split(' ').map(without_query).collect::<Vec<_>>().join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_shapes_and_lists_read_well() {
        assert_eq!([bytes(0), bytes(1536), bytes(1 << 30)], ["0 B", "1.5 KiB", "1 GiB"]);
        assert_eq!([shape::<u8>(&[]), shape(&[3]), shape(&[3, 4])], ["()", "(3,)", "(3, 4)"]);
        assert!(list(0..25).ends_with("19, and 5 more"));
        assert_eq!(printable("a\u{1b}[31m"), "a\\u{1b}[31m");
        let signed = "why? (\"https://a.org/b?sig=secret\"): s3://c/d?.h5";
        assert_eq!(message(signed), "why? (\"https://a.org/b\"): s3://c/d?.h5");
    }
}
