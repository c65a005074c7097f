//! Renders a conversation with a chat template, and finds the assistant's turns in the text.
//!
//! A turn is found by marks that are rendered around it and then taken out again. They come from the
//! template's `generation` blocks, or else are put around each assistant message's content.

use std::ops::Range;

use batchwell_column::{Result, bail, ensure, error};
use minijinja::{Environment, value::Serde};
use serde_json::{Map, Value};
use xxhash_rust::xxh3::xxh3_128;

use crate::{Tokenizer, jinja, labels};

/// Starts each mark. Unicode sets these characters aside for a program's own use.
const MARK: &str = "\u{fdd0}\u{fdef}\u{fdd0}";
const MARK_END: char = '\u{fdd1}';
/// The keys with which a message has more to be learned than its content.
const BESIDE_CONTENT: [&str; 4] = ["tool_calls", "function_call", "reasoning_content", "thinking"];

/// A chat template, with the tokenizer that encodes what it renders.
pub struct Chat {
    tokenizer: Tokenizer,
    jinja: Environment<'static>,
    has_generation_blocks: bool,
    wants_a_date: bool,
    digest: u128,
}

fn marked(text: &str, turn: usize) -> String {
    format!("{MARK}<{turn}{MARK_END}{text}{MARK}>{turn}{MARK_END}")
}

/// A mark: whether it opens a turn, the turn's number, and its offset in the text.
type Mark = (bool, usize, usize);

fn without_marks(rendered: &str) -> (String, Vec<Mark>) {
    let mut pieces = rendered.split(MARK);
    let (mut text, mut marks) = (String::from(pieces.next().unwrap_or_default()), Vec::new());
    for (mark, rest) in pieces.filter_map(|piece| piece.split_once(MARK_END)) {
        let turn = mark.get(1..).and_then(|number| number.parse().ok());
        marks.extend(turn.map(|turn| (mark.starts_with('<'), turn, text.len())));
        text += rest;
    }
    (text, marks)
}

/// The template with its `generation` blocks as `filter` blocks, which treat white space alike.
fn with_generation_filters(template: &str) -> String {
    let tag = |piece: &str| {
        let name =
            piece.split_once("%}").map_or("", |(tag, _)| tag.trim_matches(['-', '+']).trim());
        match name {
            "generation" => piece.replacen(name, "filter generation", 1),
            "endgeneration" => piece.replacen(name, "endfilter", 1),
            _ => piece.into(),
        }
    };
    template.split("{%").map(tag).collect::<Vec<_>>().join("{%")
}

/// The length of what two texts start with alike.
fn common_start(a: &str, b: &str) -> usize {
    a.chars().zip(b.chars()).take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum()
}

/// A message's content, if that is text and all that the assistant says.
fn plain_content(message: &Value) -> Option<&str> {
    let is_empty = |value: &Value| {
        value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty)
    };
    let is_plain =
        message["role"] == "assistant" && BESIDE_CONTENT.iter().all(|key| is_empty(&message[key]));
    message["content"].as_str().filter(|content| is_plain && !content.trim().is_empty())
}

impl Chat {
    /// Compiles `template`, or the tokenizer's own. `variables` are given to it beside the messages,
    /// and `date`, such as `2026-01-31`, is the day that its `strftime_now` formats.
    pub fn new(
        tokenizer: &Tokenizer,
        template: Option<&str>,
        variables: &Map<String, Value>,
        date: Option<&str>,
    ) -> Result<Self> {
        let Some(template) = template.or(tokenizer.files().chat_template.as_deref()) else {
            bail!(
                Value,
                suggest = ["chat_template"],
                "the tokenizer has no chat template; give the model's folder or a tokenizer of transformers, or pass chat_template="
            );
        };
        let day = date.map(str::parse).transpose();
        let day = day.map_err(|cause| {
            error!(Value, suggest = ["date"], "date= must be like \"2026-01-31\": {cause}")
        })?;
        let source = with_generation_filters(template);
        let has_generation_blocks = source != template;
        let mut jinja = jinja::environment(source, day)
            .map_err(|cause| error!(Value, "the chat template cannot be compiled: {cause}"))?;
        jinja.add_filter("generation", |text: &str| marked(text, 0));
        let mut all: Map<_, _> =
            ["tools", "documents"].map(|name| (name.into(), Value::Null)).into_iter().collect();
        let named =
            tokenizer.files().special_tokens.iter().filter(|(name, _)| template.contains(*name));
        all.extend(named.map(|(name, token)| (name.clone(), token.as_str().into())));
        all.extend(variables.clone());
        all.iter().for_each(|(name, value)| jinja.add_global(name.clone(), Serde(value)));
        let digest = xxh3_128(serde_json::json!([template, all, date]).to_string().as_bytes());
        let wants_a_date = date.is_none() && template.contains("strftime_now");
        Ok(Self {
            tokenizer: tokenizer.clone(),
            jinja,
            has_generation_blocks,
            wants_a_date,
            digest,
        })
    }

    /// A digest of the template, and of what it is given beside the messages.
    pub fn digest(&self) -> u128 {
        self.digest
    }

    fn render(&self, messages: &[Value], add_generation_prompt: bool) -> Result<String> {
        let given = minijinja::context! { messages => minijinja::Value::from(Serde(messages)), add_generation_prompt };
        self.jinja.get_template("chat").and_then(|template| template.render(given)).map_err(
            |cause| {
                let needs_date =
                    self.wants_a_date && cause.kind() == minijinja::ErrorKind::UnknownFunction;
                match needs_date {
                    true => error!(Value, suggest = ["date"], "the chat template wants today's date, which would change the tokens; pass date="),
                    false => error!(Value, "the chat template rejects the conversation: {cause}"),
                }
            },
        )
    }

    /// The special token that comes first in `text`.
    fn first_special_token(&self, text: &str) -> Option<Range<usize>> {
        let found = self.tokenizer.special_by_id().values().filter_map(|token| {
            text.find(&token.text).map(|start| start..start + token.text.len())
        });
        found.min_by_key(|range| (range.start, std::cmp::Reverse(range.end)))
    }

    /// `end`, or the end of the special token that follows it after nothing but white space.
    fn with_end_token(&self, text: &str, end: usize) -> usize {
        let rest = text[end..].trim_start();
        let tokens =
            self.tokenizer.special_by_id().values().filter(|token| rest.starts_with(&token.text));
        tokens.map(|token| text.len() - rest.len() + token.text.len()).max().unwrap_or(end)
    }

    /// The last of `messages` in the `text` of a conversation that starts with them. It begins where
    /// the prompt for it ends.
    fn turn_by_prefixes(&self, text: &str, messages: &[Value]) -> Result<Range<usize>> {
        let prompt = self.render(&messages[..messages.len() - 1], true)?;
        let (start, so_far) = (common_start(text, &prompt), self.render(messages, false)?);
        if text.starts_with(so_far.trim_end()) {
            return Ok(start..so_far.trim_end().len().max(start));
        }
        // Some templates write the last turn in another way than the earlier ones.
        let end_token = self.first_special_token(&text[start..]).ok_or_else(|| {
            error!(
                Value,
                "message {} cannot be found in what the chat template renders; mark the assistant's turns in the template with {{% generation %}}",
                messages.len() - 1
            )
        })?;
        Ok(start..start + end_token.end)
    }

    /// The text of a conversation, and where the assistant's turns are in it.
    fn text_and_turns(&self, messages: &[Value]) -> Result<(String, Vec<Range<usize>>)> {
        let text = self.render(messages, false)?;
        if self.has_generation_blocks {
            let (text, marks) = without_marks(&text);
            let blocks = marks.windows(2).filter(|pair| pair[0].0 && !pair[1].0);
            return Ok((text, blocks.map(|pair| pair[0].2..pair[1].2).collect()));
        }
        let with_marks = |(turn, message): (usize, &Value)| {
            let mut own = message.clone();
            if let Some(content) = plain_content(message) {
                // A template may trim the content, so the marks go inside its white space.
                own["content"] =
                    content.replacen(content.trim(), &marked(content.trim(), turn), 1).into();
            }
            own
        };
        let rendered =
            self.render(&Vec::from_iter(messages.iter().enumerate().map(with_marks)), false);
        let found = rendered.ok().map(|rendered| without_marks(&rendered));
        let marks = found.filter(|(own, _)| *own == text).map_or(Vec::new(), |(_, marks)| marks);
        let mark =
            |opens, turn| marks.iter().find(|own| (own.0, own.1) == (opens, turn)).map(|own| own.2);
        let mut turns = Vec::new();
        for (turn, message) in
            messages.iter().enumerate().filter(|(_, own)| own["role"] == "assistant")
        {
            turns.push(match (mark(true, turn), mark(false, turn), plain_content(message)) {
                (Some(start), Some(end), Some(content)) => {
                    let spaces = &content[..content.len() - content.trim_start().len()];
                    let start = text[..start].strip_suffix(spaces).map_or(start, str::len);
                    start..self.with_end_token(&text, end)
                }
                _ => self.turn_by_prefixes(&text, &messages[..=turn])?,
            });
        }
        Ok((text, turns))
    }

    /// Appends the ids of a conversation, which is a JSON list of messages. Returns the ranges of
    /// those ids that the assistant wrote.
    pub fn encode(&self, conversation: &str, ids: &mut Vec<u32>) -> Result<Vec<Range<usize>>> {
        let messages: Vec<Value> = serde_json::from_str(conversation).unwrap_or_default();
        ensure!(
            !messages.is_empty() && messages.iter().all(Value::is_object),
            Value,
            "a conversation must be a list of messages, such as [{{\"role\": \"user\", \"content\": \"Hi\"}}], not {conversation:.60}"
        );
        let has_mark = messages.iter().any(|message| message.to_string().contains(MARK));
        ensure!(
            !has_mark,
            Value,
            "a message has the noncharacters {MARK:?}, which mark turns here; take them out"
        );
        let (text, turns) = self.text_and_turns(&messages)?;
        let first = ids.len();
        self.tokenizer.encoder().encode(&text, false, None, ids)?;
        let labelled = labels::token_ranges(&self.tokenizer, &text, &ids[first..], &turns)?;
        ensure!(
            labelled.iter().any(|range| !range.is_empty()),
            Value,
            "the conversation has no token of the assistant's; it needs a message with the role \"assistant\" that the chat template renders"
        );
        Ok(labelled)
    }
}
