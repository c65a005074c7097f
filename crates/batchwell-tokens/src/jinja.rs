//! The Jinja environment that chat templates are written for, which is that of `transformers`.

use std::io;

use minijinja::{
    AutoEscape, Environment, Error, ErrorKind, Value, syntax::SyntaxConfig, value::Kwargs,
};
use serde::Serialize;
use serde_json::ser::{Formatter, PrettyFormatter, Serializer};

fn failure(cause: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, cause.to_string())
}

/// An environment with `source` as its template "chat". Without a `date`, there is no `strftime_now`.
pub(crate) fn environment(
    source: String,
    date: Option<jiff::civil::DateTime>,
) -> Result<Environment<'static>, Error> {
    let mut jinja = Environment::new();
    jinja.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    jinja.set_auto_escape_callback(|_| AutoEscape::None);
    jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    jinja.add_function("raise_exception", |message: String| Err::<String, _>(failure(message)));
    jinja.add_filter("tojson", to_json);
    if let Some(date) = date {
        let format =
            move |format: String| jiff::fmt::strtime::format(format, date).map_err(failure);
        jinja.add_function("strftime_now", format);
    }
    jinja.add_template_owned("chat", source)?;
    Ok(jinja)
}

/// Writes JSON on one line, with these separators after an item and after a key.
struct Separators(String, String);

impl Formatter for Separators {
    fn begin_array_value<W: ?Sized + io::Write>(
        &mut self,
        to: &mut W,
        is_first: bool,
    ) -> io::Result<()> {
        to.write_all(if is_first { b"" } else { self.0.as_bytes() })
    }

    fn begin_object_key<W: ?Sized + io::Write>(
        &mut self,
        to: &mut W,
        is_first: bool,
    ) -> io::Result<()> {
        self.begin_array_value(to, is_first)
    }

    fn begin_object_value<W: ?Sized + io::Write>(&mut self, to: &mut W) -> io::Result<()> {
        to.write_all(self.1.as_bytes())
    }
}

/// As Python's `json.dumps`, which spaces and escapes differently from Jinja's own filter.
fn to_json(value: &Value, options: Kwargs) -> Result<String, Error> {
    let (mut json, mut bytes) = (serde_json::to_value(value).map_err(failure)?, Vec::new());
    if options.get::<Option<bool>>("sort_keys")? == Some(true) {
        json.sort_all_objects();
    }
    let separators = match options.get::<Option<Vec<String>>>("separators")?.as_deref() {
        Some([after_item, after_key]) => Separators(after_item.clone(), after_key.clone()),
        _ => Separators(", ".into(), ": ".into()),
    };
    match options.get::<Option<u8>>("indent")?.map(|spaces| vec![b' '; spaces.into()]) {
        Some(indent) => json.serialize(&mut Serializer::with_formatter(
            &mut bytes,
            PrettyFormatter::with_indent(&indent),
        )),
        None => json.serialize(&mut Serializer::with_formatter(&mut bytes, separators)),
    }
    .map_err(failure)?;
    let is_ascii = options.get::<Option<bool>>("ensure_ascii")? == Some(true);
    options.assert_all_used()?;
    let text = String::from_utf8(bytes).map_err(failure)?;
    let escaped = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ ..0x7f) => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    Ok(if is_ascii { text.encode_utf16().map(escaped).collect() } else { text })
}
