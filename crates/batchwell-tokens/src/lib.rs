//! Turns text and conversations into token ids, with Hugging Face's tokenizer files and chat templates.

mod chat;
mod files;
mod identity;
mod jinja;
mod labels;
mod tokenizer;

pub use chat::Chat;
pub use files::TokenizerFiles;
pub use tokenizer::{Encode, Tokenizer};
