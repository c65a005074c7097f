//! Renders a conversation with a chat template, and finds the assistant's turns in the text.
//!
//! A turn is found by marks that are rendered around it and then taken out again. They come from the
//! template's `generation` blocks, or else are put around each assistant message's content. A turn
//! with more than content, such as a tool call, is found by comparing renderings.

use std::{collections::BTreeMap, ops::Range};

use batchwell_column::{Result, bail, ensure, error};
use minijinja::{Environment, value::Serde};
use serde_json::{Map, Value};
use xxhash_rust::xxh3::xxh3_128;

use crate::{Tokenizer, jinja, labels};

/// Starts each mark. Unicode sets these characters aside for a program's own use.
const MARK: &str = "\u{fdd0}\u{fdef}\u{fdd0}";
const MARK_END: char = '\u{fdd1}';
/// The names of the templates for conversations without tools, and with them.
const TEMPLATES: [&str; 2] = ["chat", "tool_use"];
/// The keys with which a message has more to be learned than its content.
const BESIDE_CONTENT: [&str; 4] = ["tool_calls", "function_call", "reasoning_content", "thinking"];

/// A chat template, with the tokenizer that encodes what it renders.
pub struct Chat {
    tokenizer: Tokenizer,
    jinja: Environment<'static>,
    has_tools: bool,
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

/// A conversation on its way through a template.
struct Rendering<'a> {
    chat: &'a Chat,
    tools: Option<minijinja::Value>,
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
        let files = tokenizer.files();
        let Some(plain) = template.or(files.chat_template.as_deref()) else {
            bail!(
                Value,
                suggest = ["chat_template"],
                "the tokenizer has no chat template; give the model's folder or a tokenizer of transformers, or pass chat_template="
            );
        };
        let templates = [plain, template.or(files.tool_use_template.as_deref()).unwrap_or(plain)];
        let day = date.map(str::parse).transpose();
        let day = day.map_err(|cause| {
            error!(Value, suggest = ["date"], "date= must be like \"2026-01-31\": {cause}")
        })?;
        let mut jinja = jinja::environment(
            TEMPLATES.into_iter().zip(templates.map(with_generation_filters)),
            day,
        )
        .map_err(|cause| error!(Value, "the chat template cannot be compiled: {cause}"))?;
        jinja.add_filter("generation", |text: &str| marked(text, 0));
        let mentions = |word: &str| templates.iter().any(|template| template.contains(word));
        let mut all: Map<_, _> =
            ["tools", "documents"].map(|name| (name.into(), Value::Null)).into_iter().collect();
        let named = files.special_tokens.iter().filter(|(name, _)| mentions(name));
        all.extend(named.map(|(name, token)| (name.clone(), token.as_str().into())));
        all.extend(variables.clone());
        all.iter().for_each(|(name, value)| jinja.add_global(name.clone(), Serde(value)));
        Ok(Self {
            tokenizer: tokenizer.clone(),
            jinja,
            has_tools: !all["tools"].is_null(),
            wants_a_date: date.is_none() && mentions("strftime_now"),
            digest: xxh3_128(serde_json::json!([templates, all, date]).to_string().as_bytes()),
        })
    }

    /// A digest of the template, and of what it is given beside the messages.
    pub fn digest(&self) -> u128 {
        self.digest
    }

    /// Appends the ids of a conversation, which is a JSON list of messages. `tools` is the JSON of its
    /// own tools. Returns the ranges of those ids that the assistant wrote.
    pub fn encode(
        &self,
        conversation: &str,
        tools: Option<&str>,
        ids: &mut Vec<u32>,
    ) -> Result<Vec<Range<usize>>> {
        let mut messages: Vec<Value> = serde_json::from_str(conversation).unwrap_or_default();
        ensure!(
            !messages.is_empty() && messages.iter().all(Value::is_object),
            Value,
            "a conversation must be a list of messages, such as [{{\"role\": \"user\", \"content\": \"Hi\"}}], not {conversation:.60}"
        );
        // As in `transformers`, a key that is null is absent. Parquet gives all messages the same keys.
        messages
            .iter_mut()
            .filter_map(Value::as_object_mut)
            .for_each(|own| own.retain(|_, value| !value.is_null()));
        let has_mark = messages.iter().any(|message| message.to_string().contains(MARK));
        ensure!(
            !has_mark,
            Value,
            "a message has the noncharacters {MARK:?}, which mark turns here; take them out"
        );
        let tools = tools.map(serde_json::from_str::<Vec<Value>>).transpose();
        let tools = tools.map_err(|cause| error!(Value, "its tools are no JSON list: {cause}"))?;
        let rendering = Rendering { chat: self, tools: tools.map(|tools| Serde(tools).into()) };
        let (text, turns) = rendering.text_and_turns(&messages)?;
        let first = ids.len();
        self.tokenizer.encoder().encode(&text, false, None, ids)?;
        labels::token_ranges(&self.tokenizer, &text, &ids[first..], &turns)
    }
}

impl Rendering<'_> {
    fn render(&self, messages: &[Value], add_generation_prompt: bool) -> Result<String> {
        let Chat { jinja, has_tools, wants_a_date, .. } = self.chat;
        let given = [
            ("messages", Serde(messages).into()),
            ("add_generation_prompt", add_generation_prompt.into()),
        ];
        let given: BTreeMap<_, minijinja::Value> =
            given.into_iter().chain(self.tools.clone().map(|tools| ("tools", tools))).collect();
        let template =
            jinja.get_template(TEMPLATES[usize::from(*has_tools || self.tools.is_some())]);
        template.and_then(|template| template.render(given)).map_err(|cause| {
            match *wants_a_date && cause.kind() == minijinja::ErrorKind::UnknownFunction {
                true => error!(Value, suggest = ["date"], "the chat template wants today's date, which would change the tokens; pass date="),
                false => error!(Value, "the chat template rejects the conversation: {cause}"),
            }
        })
    }

    fn special_tokens(&self) -> impl Iterator<Item = &str> {
        self.chat.tokenizer.special_by_id().values().map(|token| &*token.text)
    }

    /// `end`, or the end of the special token that follows it after nothing but white space.
    fn with_end_token(&self, text: &str, end: usize) -> usize {
        let rest = text[end..].trim_start();
        let tokens = self.special_tokens().filter(|token| rest.starts_with(token));
        tokens.map(|token| text.len() - rest.len() + token.len()).max().unwrap_or(end)
    }

    /// A turn in the `text` of `messages`, if the conversation up to it starts the text. It then
    /// begins where the prompt for it ends.
    fn turn_by_prefixes(
        &self,
        text: &str,
        messages: &[Value],
        turn: usize,
    ) -> Option<Range<usize>> {
        let [before, prompt] =
            [false, true].map(|prompts| self.render(&messages[..turn], prompts).ok());
        let (prompt, so_far) = (prompt?, self.render(&messages[..=turn], false).ok()?);
        let is_found =
            before? != prompt && so_far.starts_with(&prompt) && text.starts_with(so_far.trim_end());
        is_found.then(|| prompt.len()..so_far.trim_end().len().max(prompt.len()))
    }

    /// A turn in the `text` of `messages`, as what changes when a plain message takes its place.
    fn turn_by_replacing(
        &self,
        text: &str,
        messages: &[Value],
        turn: usize,
    ) -> Option<Range<usize>> {
        let mut others = messages.to_vec();
        others[turn] = serde_json::json!({"role": "assistant", "content": marked("x", turn)});
        let (other, marks) = without_marks(&self.render(&others, false).ok()?);
        let [(_, _, opening), (_, _, closing)] = marks[..] else { return None };
        let start = common_start(text, &other[..opening]);
        let end = text.strip_suffix(&other[self.with_end_token(&other, closing)..])?.len();
        // A special token in what differs before the content may be the end of another message.
        let is_within_turn =
            !self.special_tokens().any(|token| other[start..opening].contains(token));
        (is_within_turn && start <= end).then_some(start..end)
    }

    /// The text of a conversation, and where the assistant's turns are in it.
    fn text_and_turns(&self, messages: &[Value]) -> Result<(String, Vec<Range<usize>>)> {
        let text = self.render(messages, false)?;
        if text.contains(MARK) {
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
                _ => self
                    .turn_by_prefixes(&text, messages, turn)
                    .or_else(|| self.turn_by_replacing(&text, messages, turn))
                    .ok_or_else(|| {
                        error!(
                            Value,
                            "message {turn} cannot be found in what the chat template renders; mark the assistant's turns in the template with {{% generation %}}"
                        )
                    })?,
            });
        }
        Ok((text, turns))
    }
}
