//! The flags for the options of `open`, which are derived from their declarations.

use batchwell::{Open, OptionKind, OptionScope, OptionSpec, Result};
use clap::{Arg, ArgAction, ArgMatches, Command};
use serde_json::{Map, Value};

use crate::flag_values;

/// The flag for one option of `open`.
pub(crate) struct Flag {
    spec: &'static OptionSpec,
    /// For a flag that takes no value, the value that it gives its option.
    implied: Option<Value>,
    /// Which of its option's flags this is.
    nth: usize,
}

impl Flag {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        Open::options().filter(|spec| spec.scope != OptionScope::Internal).flat_map(Self::of)
    }

    /// An option that has only one value besides its default needs none on the command line.
    fn of(spec: &'static OptionSpec) -> impl Iterator<Item = Self> {
        let count = spec.long_flag.map_or(1, |flags| flags.split('|').count());
        (0..count).map(move |nth| {
            let implied = match (spec.kind, Open::new().get(spec.name)) {
                (OptionKind::Boolean, Ok(Value::Bool(default))) => Some(Value::Bool(!default)),
                (OptionKind::Choice(words), _) if words.len() == count => Some(words[nth].into()),
                _ => None,
            };
            Self { spec, implied, nth }
        })
    }

    /// This flag's part of a text that has one for each flag of its option.
    fn own(&self, all: &'static str) -> &'static str {
        let has_parts = self.spec.long_flag.is_some_and(|flags| flags.contains('|'));
        all.split('|').nth(self.nth).filter(|_| has_parts).unwrap_or(all)
    }

    pub(crate) fn option(&self) -> &'static str {
        self.spec.name
    }

    fn long(&self) -> String {
        self.spec
            .long_flag
            .map_or_else(|| self.spec.name.replace('_', "-"), |flags| self.own(flags).into())
    }

    fn value_name(&self) -> String {
        match (self.spec.value_name, self.spec.kind) {
            (Some(name), _) => name.into(),
            (None, OptionKind::Boolean) => "true|false".into(),
            (None, _) => self.spec.name.to_uppercase(),
        }
    }

    /// The option as messages write it, such as `dim=` or `decode=False`.
    pub(crate) fn in_python(&self) -> String {
        let value = match &self.implied {
            None => String::new(),
            Some(Value::Bool(true)) => "True".into(),
            Some(Value::Bool(false)) => "False".into(),
            Some(word) => word.to_string(),
        };
        format!("{}={value}", self.spec.name)
    }

    /// The flag as a user types it, such as `--dim NAME` or `--no-decode`.
    pub(crate) fn usage(&self) -> String {
        match (&self.implied, self.spec.advised_value) {
            (Some(_), _) => format!("--{}", self.long()),
            (None, Some(value)) => format!("--{} {value}", self.long()),
            (None, None) => format!("--{} {}", self.long(), self.value_name()),
        }
    }

    /// The prefix keeps `rows=` apart from `head --rows`, and the like.
    fn id(&self) -> String {
        format!("open.{}{}", self.spec.name, "+".repeat(self.nth))
    }

    fn to_arg(&self) -> Arg {
        let OptionSpec { kind, help, heading, short_flag, .. } = *self.spec;
        let arg = Arg::new(self.id()).long(self.long()).help(self.own(help));
        let arg = short_flag.into_iter().fold(arg, Arg::short);
        let arg = heading.into_iter().fold(arg, Arg::help_heading);
        match self.implied {
            Some(_) => arg.action(ArgAction::SetTrue),
            None => flag_values::taking(arg.value_name(self.value_name()), kind),
        }
    }

    fn value_in(&self, matches: &ArgMatches) -> Option<Value> {
        if let Some(value) = &self.implied {
            return matches.get_flag(&self.id()).then(|| value.clone());
        }
        let mut values: Vec<Value> = matches.get_many::<Value>(&self.id())?.cloned().collect();
        match self.to_arg().get_action() {
            ArgAction::Append => Some(flag_values::list(self.spec.kind, values)),
            _ => values.pop(),
        }
    }
}

/// The values that were given for one scope of options, by the options' names.
#[derive(Clone)]
pub(crate) struct Given<const FOR_DATASET: bool>(pub(crate) Map<String, Value>);

pub(crate) type ForFiles = Given<false>;
pub(crate) type ForDataset = Given<true>;

impl<const FOR_DATASET: bool> Given<FOR_DATASET> {
    fn flags() -> impl Iterator<Item = Flag> {
        Flag::all().filter(|flag| (flag.spec.scope == OptionScope::Dataset) == FOR_DATASET)
    }

    pub(crate) fn apply_to(&self, open: Open) -> Result<Open> {
        self.0.iter().try_fold(open, |open, (name, value)| open.set(name, value.clone()))
    }
}

impl<const FOR_DATASET: bool> clap::Args for Given<FOR_DATASET> {
    fn augment_args(command: Command) -> Command {
        command.args(Self::flags().map(|flag| flag.to_arg()))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const FOR_DATASET: bool> clap::FromArgMatches for Given<FOR_DATASET> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |flag: Flag| Some((flag.option().into(), flag.value_in(matches)?));
        Ok(Self(Self::flags().filter_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|given| self.0.extend(given.0))
    }
}

/// The id of `--memory-bytes`, whose help a command replaces if it has its own use for the budget.
pub(crate) const MEMORY_BYTES_ID: &str = "open.memory_bytes";
