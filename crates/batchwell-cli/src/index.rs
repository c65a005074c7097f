//! `index`.

use std::{cell::Cell, path::PathBuf, time::Instant};

use batchwell::{Dataset, IndexCache, Result, TokenOptions, Tokenizer};
use batchwell_column::text;
use serde_json::json;

use crate::{
    screen::{self, Screen},
    source::Files,
};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    files: Files,
    /// Also write them all to one portable file or object, for index= and --index
    #[arg(long, value_name = "PLACE")]
    out: Option<PathBuf>,
    /// Also count the tokens of each row, for pack_tokens: a tokenizer.json or its folder
    #[arg(long, value_name = "PATH")]
    tokenizer: Option<PathBuf>,
    /// The column that is tokenised [default: text, or messages with --chat]
    #[arg(long, value_name = "NAME", requires = "tokenizer")]
    text_column: Option<String>,
    /// Count conversations, as tokenize_chat does
    #[arg(long, requires = "tokenizer")]
    chat: bool,
    /// Count with the max_length= that the job will pass
    #[arg(long, value_name = "TOKENS", requires = "tokenizer")]
    max_length: Option<u64>,
    /// The eos= that the job will pass. It changes the counts only with --max-length
    #[arg(long, value_name = "TOKEN", requires = "tokenizer", conflicts_with = "chat")]
    eos: Option<String>,
    /// The date= that the job will pass to tokenize_chat
    #[arg(long, value_name = "DAY", requires = "chat")]
    date: Option<String>,
}

impl Arguments {
    fn token_options(&self) -> TokenOptions {
        let mut options =
            if self.chat { TokenOptions::for_chat() } else { TokenOptions::default() };
        options.column = self.text_column.clone().unwrap_or(options.column);
        (options.max_length, options.eos) = (self.max_length, self.eos.clone());
        options.chat.iter_mut().for_each(|chat| chat.date = self.date.clone());
        options
    }
}

pub(crate) fn run(arguments: &Arguments, screen: &mut Screen) -> Result<()> {
    let (started, Arguments { files, out, .. }) = (Instant::now(), arguments);
    let tokenizer = arguments.tokenizer.as_ref().map(Tokenizer::open).transpose()?;
    let (indexed, outcome) = files.inspect()?;
    let tokens = Cell::new(None);
    let count = |dataset: &Dataset| {
        tokenizer.iter().try_for_each(|tokenizer| {
            let (count, warning) =
                dataset.save_token_counts(tokenizer, &arguments.token_options())?;
            // A portable index is written in two rounds.
            screen::warn(warning.filter(|_| tokens.get().is_none()).as_slice());
            tokens.set(Some(count));
            Ok(())
        })
    };
    let open = || outcome.clone().and_then(|()| files.quiet_options());
    let written = match (out, &tokenizer) {
        (None, None) => None,
        (None, Some(_)) => count(&open()?.dataset(files.paths.clone())?).map(|()| None)?,
        (Some(place), None) => Some(open()?.write_index(&files.paths, place)?),
        (Some(place), Some(_)) => Some(open()?.write_index_with(&files.paths, place, count)?),
    };
    let (count, seconds) = (indexed.len(), started.elapsed().as_secs_f64());
    let bytes: u64 = indexed.iter().map(|file| file.bytes).sum();
    let folder = IndexCache::new(files.cache_dir().as_deref()).folder()?.display().to_string();
    if screen.json {
        let mut report = json!({"files": count, "bytes": bytes, "seconds": seconds, "cache_dir": folder, "portable_bytes": written});
        tokens.get().into_iter().for_each(|tokens| report["tokens"] = tokens.into());
        return screen.value(&report).and(outcome);
    }
    if let Some(tokens) = tokens.get() {
        screen.line(format!("counted {tokens} tokens"))?;
    }
    if let Some((place, bytes)) = out.as_ref().zip(written) {
        screen.line(format!(
            "wrote a portable index of {} to {}",
            text::bytes(bytes),
            place.display()
        ))?;
    }
    let plural = if count == 1 { "" } else { "s" };
    let size = text::bytes(bytes);
    screen
        .line(format!(
            "indexed {count} file{plural} of {size} in {seconds:.2} s; the cache is {folder}"
        ))
        .and(outcome)
}
