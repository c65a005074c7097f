//! Names with `*`, which stands for any part of one name in a path.

/// What each `*` of `pattern` stands for in `name`, if it matches.
pub fn captures<'a>(pattern: &str, name: &'a str) -> Option<Vec<&'a str>> {
    let Some((before, after)) = pattern.split_once('*') else {
        return (pattern == name).then(Vec::new);
    };
    let rest = name.strip_prefix(before)?;
    let most = rest.find('/').unwrap_or(rest.len());
    (0..=most).filter(|&end| rest.is_char_boundary(end)).find_map(|end| {
        let mut later = captures(after, &rest[end..])?;
        later.insert(0, &rest[..end]);
        Some(later)
    })
}
