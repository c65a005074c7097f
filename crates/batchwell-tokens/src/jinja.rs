//! The Jinja environment that chat templates are written for, which is that of `transformers`.

use minijinja::{
    AutoEscape, Environment, Error, ErrorKind, Value,
    syntax::SyntaxConfig,
    value::{Kwargs, ValueKind},
};
use serde_json::Value as Json;

fn failure(cause: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, cause.to_string())
}

/// An environment with these templates, by name. Without a `date`, there is no `strftime_now`.
pub(crate) fn environment(
    templates: impl Iterator<Item = (&'static str, String)>,
    date: Option<jiff::civil::DateTime>,
) -> Result<Environment<'static>, Error> {
    let mut jinja = Environment::new();
    jinja.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    jinja.set_auto_escape_callback(|_| AutoEscape::None);
    jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    jinja.add_function("raise_exception", |message: String| Err::<String, _>(failure(message)));
    jinja.add_filter("tojson", to_json);
    for name in ["iterable", "sequence"] {
        // In Python, none is neither, and a string or a mapping is both.
        let has_items = |value: &Value| {
            !matches!(value.kind(), ValueKind::None | ValueKind::Bool | ValueKind::Number)
        };
        jinja.add_test(name, has_items);
    }
    if let Some(date) = date {
        let format =
            move |format: String| jiff::fmt::strtime::format(format, date).map_err(failure);
        jinja.add_function("strftime_now", format);
    }
    for (name, source) in templates {
        jinja.add_template_owned(name, source)?;
    }
    Ok(jinja)
}

/// How Python's `json.dumps` spaces its text.
struct Spacing {
    after_item: String,
    after_key: String,
    indent: Option<usize>,
}

/// As Python writes a float.
fn float_text(number: f64) -> String {
    let scientific = format!("{number:e}");
    match scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse().ok()?)))
    {
        Some((digits, power @ (..-4 | 16i32..))) => format!("{digits}e{power:+03}"),
        _ => format!("{number:?}"),
    }
}

impl Spacing {
    fn write(&self, value: &Json, depth: usize) -> String {
        let inner = |item| self.write(item, depth + 1);
        let member = |(key, item): (&String, _)| {
            format!("{}{}{}", Json::from(&**key), self.after_key, inner(item))
        };
        let (items, [open, close]): (Vec<_>, _) = match value {
            Json::Array(items) if !items.is_empty() => {
                (items.iter().map(inner).collect(), ['[', ']'])
            }
            Json::Object(all) if !all.is_empty() => (all.iter().map(member).collect(), ['{', '}']),
            Json::Number(number) if number.is_f64() => {
                return float_text(number.as_f64().unwrap_or_default());
            }
            other => return other.to_string(),
        };
        let new_line =
            |depth| self.indent.map_or(String::new(), |by| format!("\n{}", " ".repeat(by * depth)));
        let items = items.join(&(self.after_item.clone() + &new_line(depth + 1)));
        format!("{open}{}{items}{}{close}", new_line(depth + 1), new_line(depth))
    }
}

/// As Python's `json.dumps`, which spaces and escapes differently from Jinja's own filter.
fn to_json(value: &Value, options: Kwargs) -> Result<String, Error> {
    let mut json = serde_json::to_value(value).map_err(failure)?;
    if options.get::<Option<bool>>("sort_keys")? == Some(true) {
        json.sort_all_objects();
    }
    let indent = options.get::<Option<u8>>("indent")?.map(usize::from);
    let (after_item, after_key) = match options.get::<Option<Vec<String>>>("separators")?.as_deref()
    {
        Some([after_item, after_key]) => (after_item.clone(), after_key.clone()),
        _ => (if indent.is_some() { "," } else { ", " }.into(), ": ".into()),
    };
    let is_ascii = options.get::<Option<bool>>("ensure_ascii")? == Some(true);
    options.assert_all_used()?;
    let text = Spacing { after_item, after_key, indent }.write(&json, 0);
    let escaped = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ ..0x7f) => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    Ok(if is_ascii { text.encode_utf16().map(escaped).collect() } else { text })
}
