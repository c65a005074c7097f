//! A column of text or of conversations, served as token ids.

use std::{borrow::Cow, ops::Range, sync::Arc};

use batchwell_column::{
    Column, DType, Dense, Error, ErrorKind, Field, Kind, Offsets, Ragged, Result, Values, bail,
    ensure, error, text,
};
use batchwell_engine::{
    Beside, BoxFuture, ColumnOf, ColumnReader, Context, Cost, Fingerprint, Picks, Reader, Target,
    Wanted, read_columns,
};
use batchwell_order::Locator;
use batchwell_tokens::{Chat, Tokenizer};
use futures_util::FutureExt;

use super::{IGNORED, INPUT_IDS, LABELS, TokenOptions, are_cut_alike};

/// About how many bytes of English a token stands for. Only plans rest on it, and real bytes are counted.
const BYTES_IN_TOKEN: f64 = 3.0;

pub(super) const SKIPPING_ADVICE: &str = "; on_error=\"skip\" leaves such rows out";

#[derive(Clone)]
enum Rule {
    /// `added` counts `eos` and the special tokens.
    Text {
        has_special_tokens: bool,
        eos: Option<u32>,
        added: u64,
    },
    Chat(Arc<Chat>),
}

/// The `int32` ids of a column, and for conversations their labels.
#[derive(Clone)]
pub(super) struct Tokenized {
    /// The text or the conversations, and then any tools of each conversation.
    source: Reader,
    fields: Arc<[Field]>,
    tokenizer: Tokenizer,
    rule: Rule,
    max_length: Option<usize>,
    max_bytes: u64,
    /// Whether a row that cannot be tokenised is served as missing, and is no error.
    is_lenient: bool,
}

/// Whether a column may hold a list of nested values in each row, or the JSON of one.
pub(super) fn holds_lists(field: &Field) -> bool {
    field.kind == Kind::Text || field.is_json && field.kind == Kind::Ragged(Kind::Text.into())
}

fn is_missing(rows: &Column, row: usize) -> bool {
    rows.missing.as_ref().is_some_and(|mask| mask.bytes()[row] != 0)
}

impl Rule {
    fn new(field: &Field, tokenizer: &Tokenizer, options: &TokenOptions) -> Result<Self> {
        let (name, kind) = (&field.name, field.type_name());
        if let Some(chat) = &options.chat {
            ensure!(holds_lists(field), Type, "{name:?} is {kind}, and not a list of messages");
            let (template, date) = (chat.template.as_deref(), chat.date.as_deref());
            return Ok(Self::Chat(Chat::new(tokenizer, template, &chat.variables, date)?.into()));
        }
        ensure!(
            field.kind == Kind::Text && !field.is_json,
            Type,
            suggest = ["types"],
            "{name:?} is {kind}, and not text; open it with types={{{name:?}: \"str\"}}, or use tokenize_chat() for conversations"
        );
        let id_of = |token: &String| {
            tokenizer.encoder().id_of(token)?.ok_or_else(|| {
                error!(
                    Value,
                    suggest = ["eos"],
                    "eos={token:?} is not in the tokenizer's vocabulary; its special tokens are {}",
                    text::names(tokenizer.special_tokens())
                )
            })
        };
        let (eos, mut special) = (options.eos.as_ref().map(id_of).transpose()?, Vec::new());
        tokenizer.encoder().encode("", options.special_tokens, None, &mut special)?;
        let added = special.len() as u64 + u64::from(eos.is_some());
        Ok(Self::Text { has_special_tokens: options.special_tokens, eos, added })
    }
}

/// The text of a row. For a list of nested values, it is the JSON of the list.
fn text_at(rows: &Column, row: usize) -> Result<Cow<'_, str>> {
    let utf8 = |bytes| str::from_utf8(bytes).map_err(|_| error!(Internal, "a text is not UTF-8"));
    let Values::Ragged(lists) = &rows.values else {
        return utf8(rows.strings()?.get(row)).map(Cow::from);
    };
    let Values::Strings(items) = lists.items() else { bail!(Internal, "no nested values") };
    let items: Vec<&str> =
        lists.offsets().row(row).map(|item| utf8(items.get(item))).collect::<Result<_>>()?;
    Ok(format!("[{}]", items.join(",")).into())
}

impl Tokenized {
    pub(super) fn new(
        source: Vec<ColumnOf>,
        tokenizer: &Tokenizer,
        options: &TokenOptions,
    ) -> Result<Self> {
        let rule = Rule::new(&source[0].field, tokenizer, options)?;
        let added = if let Rule::Text { added, .. } = rule { added } else { 0 };
        ensure!(
            options.max_length.is_none_or(|most| most > added),
            Value,
            suggest = ["max_length"],
            "max_length= must be above {added}, to leave room for text beside the special tokens"
        );
        let field = |name| Field::new(name, Kind::Ragged(Kind::scalar(DType::I32).into()));
        let mut labels = field(LABELS);
        labels.filler = Some(IGNORED.into());
        Ok(Self {
            source: Beside::new(source[0].rows(), source)?,
            fields: [field(INPUT_IDS)]
                .into_iter()
                .chain(options.chat.as_ref().map(|_| labels))
                .collect(),
            tokenizer: tokenizer.clone(),
            rule,
            max_length: options.max_length.map(|most| most as usize),
            max_bytes: options.max_bytes,
            is_lenient: false,
        })
    }

    /// The same for each part of the source.
    pub(super) fn of_parts(&self) -> Result<Vec<Self>> {
        let parts: Vec<_> =
            ColumnOf::all(&self.source).iter().map(ColumnOf::parts).collect::<Result<_>>()?;
        if !are_cut_alike(&parts) {
            return Ok(vec![self.clone()]);
        }
        let of_part = |nth: usize| {
            let columns = parts.iter().map(|own| own[nth].clone()).collect();
            Ok(Self { source: Beside::new(parts[0][nth].rows(), columns)?, ..self.clone() })
        };
        (0..parts[0].len()).map(of_part).collect()
    }

    pub(super) fn lenient(&self) -> Self {
        Self { is_lenient: true, ..self.clone() }
    }

    /// Appends the ids of one row, and returns the ranges of them that have labels.
    fn encode(
        &self,
        source: &[Column],
        row: usize,
        ids: &mut Vec<u32>,
    ) -> Result<Vec<Range<usize>>> {
        let (name, rows) = (&self.source.fields()[0].name, &source[0]);
        ensure!(!is_missing(rows, row), Value, "{name:?} is missing");
        let text = text_at(rows, row)?;
        ensure!(
            text.len() as u64 <= self.max_bytes,
            Value,
            suggest = ["max_bytes"],
            "{name:?} has {}, and tokenising it at once would take many times that; raise max_bytes=, which is {}",
            text::bytes(text.len() as u64),
            self.max_bytes
        );
        let first = ids.len();
        match &self.rule {
            Rule::Text { has_special_tokens, eos, .. } => {
                let most = self.max_length.map(|most| most - usize::from(eos.is_some()));
                self.tokenizer.encoder().encode(&text, *has_special_tokens, most, ids)?;
                ids.extend(eos);
                Ok(Vec::new())
            }
            Rule::Chat(chat) => {
                let tools = source.get(1).filter(|tools| !is_missing(tools, row));
                let tools = tools.map(|tools| text_at(tools, row)).transpose()?;
                let labelled =
                    chat.encode(&text, tools.as_deref().filter(|tools| !tools.is_empty()), ids)?;
                let most = self.max_length.unwrap_or(usize::MAX);
                ids.truncate(first.saturating_add(most));
                ensure!(
                    labelled.iter().any(|range| range.start < range.end.min(most)),
                    Value,
                    "the conversation has no token of the assistant's{}",
                    if labelled.is_empty() { "" } else { " within max_length" }
                );
                Ok(labelled)
            }
        }
    }

    /// Adds the file, and the row within it, to the error of a row.
    fn located(&self, failure: Error, row: u64) -> Error {
        let Ok(parts) = ColumnOf::new(self.source.clone(), 0).parts() else { return failure };
        let failure = match failure.kind() {
            ErrorKind::Value => {
                error!(Value, suggest = ["on_error"], from = &failure, "{failure}{SKIPPING_ADVICE}")
            }
            _ => failure,
        };
        let (part, own_row) = Locator::new(parts.iter().map(ColumnOf::rows)).locate(row);
        match &parts[part].within_files().1[..] {
            [file] => failure.at(format!("row {own_row}")).in_file(file),
            _ => failure.at(format!("row {row}")),
        }
    }

    /// A column for each field.
    fn encode_all(&self, rows: Vec<Column>, picks: &Picks) -> Result<Vec<Column>> {
        let mut ids = Vec::with_capacity((rows[0].values.bytes() as f64 / BYTES_IN_TOKEN) as usize);
        let (mut offsets, mut labels) = (Offsets::with_capacity(picks.rows()), Vec::new());
        let mut failed = vec![false; picks.rows()];
        for (nth, (row, _)) in picks.each().enumerate() {
            let first = ids.len();
            let labelled = match self.encode(&rows, nth, &mut ids) {
                Err(failure) if self.is_lenient && failure.kind() == ErrorKind::Value => {
                    failed[nth] = true;
                    ids.truncate(first);
                    Vec::new()
                }
                outcome => outcome.map_err(|failure| self.located(failure, row))?,
            };
            offsets.push(ids.len() - first);
            labels.resize(if self.fields.len() > 1 { ids.len() } else { 0 }, IGNORED);
            for place in labelled
                .into_iter()
                .flatten()
                .map(|place| first + place)
                .filter(|&place| place < ids.len())
            {
                labels[place] = ids[place] as i32;
            }
        }
        drop(rows);
        let missing = failed.contains(&true).then(|| Dense::from_flags(&failed));
        let column = |items: &[i32]| {
            let values = Ragged::new(offsets.clone(), Dense::from_slice(items).into())?.into();
            Ok(Column { values, missing: missing.clone() })
        };
        [bytemuck::cast_slice(&ids), &labels[..]]
            .into_iter()
            .take(self.fields.len())
            .map(column)
            .collect()
    }

    fn describe_rule(&self, column: usize, to: &mut Fingerprint) {
        let halves = |digest: u128| [digest as u64, (digest >> 64) as u64];
        (1..self.source.fields().len()).for_each(|tools| self.source.describe(tools, to));
        to.text(&self.fields[column].name);
        if self.is_lenient {
            to.numbers(&[self.max_bytes]);
        }
        to.numbers(&halves(self.tokenizer.digest()));
        to.numbers(&[self.max_length.map_or(0, |most| most as u64)]);
        match &self.rule {
            Rule::Text { eos, added, .. } => to.numbers(&[eos.map_or(u64::MAX, u64::from), *added]),
            Rule::Chat(chat) => to.numbers(&halves(chat.digest())),
        }
    }
}

impl ColumnReader for Tokenized {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn rows(&self) -> u64 {
        self.source.rows()
    }

    fn cost(&self, column: usize) -> Cost {
        let text = self.source.cost(0);
        let most = self.max_length.map_or(f64::MAX, |most| most as f64);
        let row_bytes = 8.0 + 4.0 * (text.row_bytes / BYTES_IN_TOKEN).min(most);
        let reading = if column == 0 { text } else { Cost { peak: text.peak, ..Cost::free(0.0) } };
        Cost { row_bytes, buffered_bytes: row_bytes + 16.0, halo_bytes: 0.0, ..reading }
    }

    fn describe(&self, column: usize, to: &mut Fingerprint) {
        self.source.describe(0, to);
        self.describe_rule(column, to);
    }

    fn describe_for(
        &self,
        column: usize,
        runs: &mut dyn Iterator<Item = Range<u64>>,
        to: &mut Fingerprint,
    ) {
        self.source.describe_for(0, runs, to);
        self.describe_rule(column, to);
    }

    fn parts(&self, column: usize) -> Result<Option<Vec<ColumnOf>>> {
        let parts = self.of_parts()?;
        let has_several = parts.len() > 1;
        Ok(has_several
            .then(|| parts.into_iter().map(|part| ColumnOf::new(Arc::new(part), column)).collect()))
    }

    fn counted_as(&self, _: usize) -> Option<(ColumnOf, u64)> {
        let (rule, added) = match self.rule {
            Rule::Text { added, .. } if self.max_length.is_none() => {
                (Rule::Text { has_special_tokens: false, eos: None, added: 0 }, added)
            }
            _ => (self.rule.clone(), 0),
        };
        Some((ColumnOf::only(Self { rule, ..self.lenient() }), added))
    }

    fn read<'a>(
        &'a self,
        picks: &'a Picks,
        targets: &'a [Target],
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<()>> {
        let work = move |picks: Picks, cx: Context| {
            let (own, targets) = (self.clone(), targets.to_vec());
            async move {
                let keep = targets.iter().any(|target| target.wanted.keep);
                let wanted = Vec::from_iter(
                    (0..own.source.fields().len()).map(|column| Wanted { column, keep }),
                );
                let rows = read_columns(&*own.source, &picks.packed(), &wanted, &cx).await?;
                let columns = cx.decoding(|| own.encode_all(rows, &picks))?;
                columns.into_iter().enumerate().try_for_each(|(nth, column)| {
                    let wanting = targets.iter().filter(|target| target.wanted.column == nth);
                    Target::put_all(&wanting.cloned().collect::<Vec<_>>(), &picks, column)
                })
            }
        };
        // A task holds the text, and its ids in two forms.
        let text = self.source.cost(0);
        cx.in_tasks(picks, Cost { buffered_bytes: 4.0 * text.buffered_bytes, ..text }, work).boxed()
    }
}
