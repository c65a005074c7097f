//! Messages name options as Python does. These notes give the flag for each one that a message advises.

use batchwell::Error;

use crate::flags::Flag;

/// The flags that errors advise and that are not options of `open`.
const OTHER_FLAGS: &[(&str, &str)] = &[
    ("task", "--task classify|regress"),
    ("column", "--text-column NAME"),
    ("date", "--date DAY"),
];

struct Note {
    option: &'static str,
    in_python: String,
    usage: String,
}

fn notes_where(applies: &dyn Fn(&Note) -> bool) -> Vec<String> {
    let of_open = Flag::all().map(|flag| Note {
        option: flag.option(),
        in_python: flag.in_python(),
        usage: flag.usage(),
    });
    let others = OTHER_FLAGS.iter().map(|&(option, usage)| Note {
        option,
        in_python: format!("{option}="),
        usage: usage.into(),
    });
    let notes = of_open.chain(others).filter(applies);
    notes.map(|note| format!("here, {} is {}", note.in_python, note.usage)).collect()
}

pub(crate) fn for_error(error: &Error) -> Vec<String> {
    notes_where(&|note| error.suggested_options().contains(&note.option))
}

/// Warnings are plain text in the API and in stored indexes, so their options are found by name.
pub(crate) fn for_warning(warning: &str) -> Vec<String> {
    let starts_word = |at: usize| {
        !warning[..at].ends_with(|before: char| before.is_alphanumeric() || before == '_')
    };
    notes_where(&|note| warning.match_indices(&note.in_python).any(|(at, _)| starts_word(at)))
}
