//! The options of `Open`, by name.

use batchwell::{DType, ErrorKind, Genes, Header, Open, OptionKind, Slice, Stream, Type};
use serde_json::{Value, json};

use crate::files::Folder;

/// A value of this kind that is not `default`.
fn sample(kind: OptionKind, default: &Value) -> Value {
    match kind {
        OptionKind::Boolean => json!(*default != true),
        OptionKind::Bytes(least) => json!(least + 1),
        OptionKind::Text | OptionKind::Character | OptionKind::Path => json!("a"),
        OptionKind::Texts | OptionKind::Paths | OptionKind::Genes | OptionKind::Header => {
            json!(["a", "b"])
        }
        OptionKind::Choice(words) => json!(words.last()),
        OptionKind::Columns | OptionKind::Types | OptionKind::Settings => json!([["a", "str"]]),
        OptionKind::Region => json!([["lat", -3, null, 2]]),
        OptionKind::Coords => json!([["lat", "range", [1.5, null]], ["time", "one", ["2020"]]]),
        OptionKind::Lines => json!([[1, 3]]),
        OptionKind::Streams => json!([["a", true, 3], ["b", false, 4]]),
        _ => unreachable!("this test needs a sample of {kind:?}"),
    }
}

#[test]
fn each_option_keeps_its_value_and_changes_no_other() {
    let defaults = Open::new();
    for spec in Open::options() {
        let default = defaults.get(spec.name).unwrap();
        let value = sample(spec.kind, &default);
        let open = Open::new().set(spec.name, value.clone()).unwrap();
        assert_eq!(open.get(spec.name).unwrap(), value);
        let changed: Vec<_> = Open::options()
            .map(|other| other.name)
            .filter(|name| open.get(name).unwrap() != defaults.get(name).unwrap())
            .collect();
        assert_eq!(changed, [spec.name]);
        let reset = open.set(spec.name, default.clone()).unwrap();
        assert_eq!(reset.get(spec.name).unwrap(), default);
    }
}

#[test]
fn typed_setters_and_names_reach_the_same_options() {
    let open = Open::new()
        .cast("a", DType::F32)
        .cast("b", Type::Category)
        .decode(false)
        .rows_are_files(true)
        .genes(Genes::Union)
        .region("lat", Slice::from(1..5))
        .text(|text| {
            (text.skips_errors, text.header) = (true, Some(Header::None));
            text.streams = vec![("s".into(), Stream::Sparse(9))];
        });
    for (name, value) in [
        ("types", json!([["a", "float32"], ["b", "category"]])),
        ("decode", json!(false)),
        ("rows", json!("file")),
        ("genes", json!("union")),
        ("region", json!([["lat", 1, 5, 1]])),
        ("on_error", json!("skip")),
        ("header", json!(false)),
        ("streams", json!([["s", true, 9]])),
    ] {
        assert_eq!(open.get(name).unwrap(), value);
    }
}

#[test]
#[cfg(unix)]
fn a_path_need_not_be_utf8() {
    use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

    let folder = OsStr::from_bytes(b"/caf\xe9");
    let value = Open::new().cache_dir(folder).get("cache_dir").unwrap();
    assert_eq!(batchwell::path_from_value(value).unwrap(), folder);
}

#[test]
fn bad_values_are_refused_without_quoting_secrets() {
    let refusal = |name, value| Open::new().set(name, value).err().unwrap();
    assert_eq!(refusal("seperator", json!(";")).kind(), ErrorKind::Type);
    assert_eq!(refusal("separator", json!(";;")).suggested_options(), ["separator"]);
    assert_eq!(refusal("on_error", json!("ignore")).kind(), ErrorKind::Value);
    assert!(!refusal("storage_options", json!("hunter2")).to_string().contains("hunter2"));
}

#[test]
fn a_format_refuses_the_options_of_other_formats() {
    let folder = Folder::new();
    let path = folder.write("a.txt", "one line\n");
    let foreign: Vec<_> = Open::options()
        .filter(|spec| !spec.formats.is_empty() && !spec.formats.contains(&"text"))
        .collect();
    assert!(foreign.iter().any(|spec| spec.name == "dim"));
    for spec in foreign {
        let value = sample(spec.kind, &Open::new().get(spec.name).unwrap());
        let error = folder.open().set(spec.name, value).unwrap().dataset(&path).unwrap_err();
        assert_eq!(error.suggested_options(), [spec.name, "format"]);
        assert_eq!(error.file(), path.to_str());
    }
}
