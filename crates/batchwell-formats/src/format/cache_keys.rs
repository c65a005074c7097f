//! The text by which indexes and other saved results say which options they were built with.
//!
//! Portable indexes store these keys, so the key for given options never changes. The options of
//! version 0.1.0 are always spelled out, in a syntax that looks like Rust's but is fixed here. Each later
//! option is appended as ` name=JSON`, and only if it is set.

use batchwell_column::{DType, TimeUnit};

use super::{
    declaration::Effect,
    declared::FormatOption,
    options::{FormatOptions, Hint},
    text_options::{Header, Stream, TextOptions},
};

/// The options that the fixed part of a key spells out. This list never grows.
const IN_FIXED_PART: [&str; 14] = [
    "format",
    "decode",
    "encoding",
    "on_error",
    "block_bytes",
    "separator",
    "quotes",
    "keep_empty_rows",
    "decimal",
    "header",
    "skip_lines",
    "day_first",
    "na_values",
    "streams",
];

fn optional(value: Option<impl std::fmt::Display>) -> String {
    value.map_or("None".into(), |value| format!("Some({value})"))
}

fn list<T>(items: &[T], spell: fn(&T) -> String) -> String {
    format!("[{}]", items.iter().map(spell).collect::<Vec<_>>().join(", "))
}

/// The standard library's escapes are part of the key, and the tests below pin them.
fn quoted(text: &str) -> String {
    format!("{text:?}")
}

fn text_key(options: &TextOptions, block_bytes: Option<u64>) -> String {
    let character = |sign: Option<char>| optional(sign.map(|sign| format!("{sign:?}")));
    let header = |header: &Header| match header {
        Header::FirstRow => "FirstRow".into(),
        Header::None => "None".into(),
        Header::Names(names) => format!("Names({})", list(names, |name| quoted(name))),
    };
    let stream = |(name, stream): &(String, Stream)| match stream {
        Stream::Dense(len) => format!("({}, Dense({len}))", quoted(name)),
        Stream::Sparse(len) => format!("({}, Sparse({len}))", quoted(name)),
    };
    let fields = [
        ("encoding", optional(options.encoding.as_deref().map(quoted))),
        ("skips_errors", options.skips_errors.to_string()),
        ("block_bytes", optional(block_bytes)),
        ("separator", character(options.separator)),
        ("quotes", optional(options.quotes)),
        ("keep_empty_rows", optional(options.keep_empty_rows)),
        ("decimal", character(options.decimal)),
        ("header", optional(options.header.as_ref().map(header))),
        ("skip_lines", list(&options.skip_lines, |at| format!("{}..{}", at.start, at.end))),
        ("day_first", optional(options.day_first)),
        ("na_values", list(&options.na_values, |cell| quoted(cell))),
        ("streams", list(&options.streams, stream)),
    ];
    let fields = fields.map(|(label, value)| format!("{label}: {value}"));
    format!("TextOptions {{ {} }}", fields.join(", "))
}

/// `types` has each column's name with the key of its type.
fn types_key(types: Option<&[(&str, String)]>) -> String {
    optional(types.map(|types| list(types, |(name, to)| format!("({}, {to})", quoted(name)))))
}

fn unit_key(unit: TimeUnit) -> &'static str {
    match unit {
        TimeUnit::Years => "Years",
        TimeUnit::Months => "Months",
        TimeUnit::Weeks => "Weeks",
        TimeUnit::Days => "Days",
        TimeUnit::Hours => "Hours",
        TimeUnit::Minutes => "Minutes",
        TimeUnit::Seconds => "Seconds",
        TimeUnit::Milliseconds => "Milliseconds",
        TimeUnit::Microseconds => "Microseconds",
        TimeUnit::Nanoseconds => "Nanoseconds",
    }
}

fn dtype_key(dtype: DType) -> String {
    let key = match dtype {
        DType::Bool => "Bool",
        DType::I8 => "I8",
        DType::I16 => "I16",
        DType::I32 => "I32",
        DType::I64 => "I64",
        DType::U8 => "U8",
        DType::U16 => "U16",
        DType::U32 => "U32",
        DType::U64 => "U64",
        DType::F16 => "F16",
        DType::BF16 => "BF16",
        DType::F32 => "F32",
        DType::F64 => "F64",
        DType::Complex64 => "Complex64",
        DType::Complex128 => "Complex128",
        DType::DateTime(unit) => return format!("DateTime({})", unit_key(unit)),
        DType::TimeDelta(unit) => return format!("TimeDelta({})", unit_key(unit)),
        later => return later.to_string(),
    };
    key.into()
}

impl Hint {
    /// How keys spell this type.
    pub fn key(self) -> String {
        match self {
            Self::Number(dtype) => format!("Number({})", dtype_key(dtype)),
            Self::Text => "Text".into(),
            Self::Json => "Json".into(),
            Self::Cells => "Cells".into(),
        }
    }
}

impl FormatOptions {
    /// The key of an index: `kind`, and then each later option that is set and changes indexes.
    pub(crate) fn index_key(&self, kind: &str) -> String {
        format!("{kind}{}", self.later_options(&mut Self::declarations(), Effect::Index))
    }

    /// The key of a text file's index. `uses_types` says whether the types decide which records there are.
    pub(crate) fn text_index_key(&self, family: &str, uses_types: bool) -> String {
        let types: Vec<_> = self.types.iter().map(|(name, hint)| (&**name, hint.key())).collect();
        let text = text_key(&self.text, self.text.block_bytes);
        self.index_key(&format!("{family} {text} {}", types_key(uses_types.then_some(&types))))
    }

    /// The key of the options that can change values without changing the fingerprint.
    ///
    /// `casts` has each column's name with the key of its type, if the casts can change values too.
    pub fn values_key(&self, casts: Option<&[(&str, String)]>) -> String {
        format!(
            "{} ({}, {}) {}{}",
            text_key(&self.text, None),
            optional(self.format.as_deref().map(quoted)),
            self.undecoded,
            types_key(casts),
            self.later_options(&mut Self::declarations(), Effect::Values)
        )
    }

    /// Sorted by name, so that reordering the declarations changes no key.
    fn later_options(
        &self,
        options: &mut dyn Iterator<Item = &FormatOption>,
        least_effect: Effect,
    ) -> String {
        let mut parts: Vec<String> = options
            .filter(|option| option.effect >= least_effect)
            .filter(|option| !IN_FIXED_PART.contains(&option.spec.name))
            .filter_map(|option| {
                Some(format!(" {}={}", option.spec.name, self.value_if_set(option)?))
            })
            .collect();
        parts.sort_unstable();
        parts.concat()
    }
}

/// The expected keys are those that version 0.1.0 writes.
#[cfg(test)]
mod tests {
    use super::*;
    use crate::{OptionKind, option_field};

    const DEFAULT_TEXT: &str = "TextOptions { encoding: None, skips_errors: false, \
        block_bytes: None, separator: None, quotes: None, keep_empty_rows: None, decimal: None, \
        header: None, skip_lines: [], day_first: None, na_values: [], streams: [] }";

    fn with_every_text_option() -> FormatOptions {
        let text = TextOptions {
            encoding: Some("utf-8".into()),
            skips_errors: true,
            block_bytes: Some(4096),
            separator: Some('\t'),
            quotes: Some(false),
            keep_empty_rows: Some(true),
            decimal: Some(','),
            header: Some(Header::Names(vec!["x".into(), "é\"'\u{301}\u{7f}\n".into()])),
            skip_lines: vec![1..2, 250..251],
            day_first: Some(true),
            na_values: vec!["-".into(), r"n\a".into()],
            streams: vec![("S0".into(), Stream::Sparse(943)), ("S1".into(), Stream::Dense(2))],
            ..TextOptions::default()
        };
        FormatOptions { text, ..FormatOptions::default() }
    }

    #[test]
    fn default_options_keep_their_keys() {
        let options = FormatOptions::default();
        assert_eq!(options.text_index_key("Json", false), format!("Json {DEFAULT_TEXT} None"));
        assert_eq!(options.text_index_key("Edges", true), format!("Edges {DEFAULT_TEXT} Some([])"));
        assert_eq!(options.values_key(None), format!("{DEFAULT_TEXT} (None, false) None"));
    }

    #[test]
    fn every_text_option_keeps_its_key() {
        let text = concat!(
            r#"TextOptions { encoding: Some("utf-8"), skips_errors: true, block_bytes: Some(4096), "#,
            r#"separator: Some('\t'), quotes: Some(false), keep_empty_rows: Some(true), "#,
            r#"decimal: Some(','), header: Some(Names(["x", "é\"'\u{301}\u{7f}\n"])), "#,
            r#"skip_lines: [1..2, 250..251], day_first: Some(true), na_values: ["-", "n\\a"], "#,
            r#"streams: [("S0", Sparse(943)), ("S1", Dense(2))] }"#,
        );
        let mut options = with_every_text_option();
        options.types = vec![("a".into(), Hint::Number(DType::F32)), ("b".into(), Hint::Json)];
        assert_eq!(
            options.text_index_key("Csv", true),
            format!(r#"Csv {text} Some([("a", Number(F32)), ("b", Json)])"#)
        );

        (options.format, options.undecoded) = (Some("csv".into()), true);
        let text = text.replace("Some(4096)", "None");
        assert_eq!(
            options.values_key(Some(&[("a", Hint::Text.key())])),
            format!(r#"{text} (Some("csv"), true) Some([("a", Text)])"#)
        );

        for (header, key) in [(Header::FirstRow, "Some(FirstRow)"), (Header::None, "Some(None)")] {
            let text = TextOptions { header: Some(header), ..TextOptions::default() };
            let expected = DEFAULT_TEXT.replace("header: None", &format!("header: {key}"));
            assert_eq!(text_key(&text, None), expected);
        }
    }

    #[test]
    fn every_type_keeps_its_key() {
        let keys = |names: &[String]| {
            names.iter().map(|name| dtype_key(name.parse().unwrap())).collect::<Vec<_>>().join(" ")
        };
        let numbers = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 \
            float64 complex64 complex128 timedelta64[s]";
        assert_eq!(
            keys(&numbers.split(' ').map(String::from).collect::<Vec<_>>()),
            "Bool I8 I16 I32 I64 U8 U16 U32 U64 F16 F32 F64 Complex64 Complex128 TimeDelta(Seconds)"
        );
        let units = ["Y", "M", "W", "D", "h", "m", "s", "ms", "us", "ns"];
        assert_eq!(
            keys(&units.map(|unit| format!("datetime64[{unit}]"))),
            "DateTime(Years) DateTime(Months) DateTime(Weeks) DateTime(Days) DateTime(Hours) \
             DateTime(Minutes) DateTime(Seconds) DateTime(Milliseconds) DateTime(Microseconds) \
             DateTime(Nanoseconds)"
        );
    }

    #[test]
    fn a_later_option_is_appended_only_when_it_is_set() {
        let later = [
            FormatOption::new("z", OptionKind::Text, option_field!(dim)).changes(Effect::Index),
            FormatOption::new("y", OptionKind::Text, option_field!(dim)).changes(Effect::Values),
            FormatOption::new("x", OptionKind::Text, option_field!(dim)),
        ];
        let mut options = FormatOptions::default();
        assert_eq!(options.later_options(&mut later.iter(), Effect::Values), "");
        options.dim = Some("a".into());
        assert_eq!(options.later_options(&mut later.iter(), Effect::Index), r#" z="a""#);
        assert_eq!(options.later_options(&mut later.iter(), Effect::Values), r#" y="a" z="a""#);
    }
}
