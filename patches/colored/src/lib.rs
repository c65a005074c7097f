//! `ptr_hash`, which `tokenizers` builds on, uses `colored` to make one line of its trace log bold.
//! That crate is under the MPL, and the wheel holds only permissively licensed code.

/// The one method that `ptr_hash` calls.
pub trait Colorize: Sized {
    /// The text as it is.
    fn bold(self) -> Self {
        self
    }
}

impl Colorize for String {}
