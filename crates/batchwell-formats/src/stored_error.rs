//! An error that an index stores in place of an array that cannot be read.

use batchwell_column::{Error, ErrorKind, Reason};
use serde::{Deserialize, Serialize};

/// Released indexes have no field for the reason, so this phrase is their mark for
/// [`Reason::Unsupported`]. It belongs to the stored format, and must not change with our messages.
const UNSUPPORTED_MARK: &str = "not supported";

/// An error of kind [`ErrorKind::Format`], stored as one string. The layout is frozen.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct StoredError(String);

impl From<Error> for StoredError {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        match error.reason() {
            Some(Reason::Unsupported) if !message.contains(UNSUPPORTED_MARK) => {
                Self(format!("{message} ({UNSUPPORTED_MARK})"))
            }
            _ => Self(message),
        }
    }
}

impl StoredError {
    pub(crate) fn to_error(&self) -> Error {
        let error = Error::new(ErrorKind::Format, &self.0);
        if self.0.contains(UNSUPPORTED_MARK) { error.because(Reason::Unsupported) } else { error }
    }
}

#[cfg(test)]
mod tests {
    use batchwell_column::error;

    use super::*;

    #[test]
    fn strings_in_released_indexes_keep_their_meaning() {
        let reason = |stored: &str| StoredError(stored.into()).to_error().reason();
        assert_eq!(reason(".npy version 9 is not supported"), Some(Reason::Unsupported));
        assert_eq!(reason("its header is damaged: the checksum does not match"), None);
    }

    #[test]
    fn the_reason_survives_any_wording() {
        let stored = StoredError::from(error!(Format, reason = Unsupported, "we never read this"));
        assert_eq!(stored.to_error().reason(), Some(Reason::Unsupported));
    }
}
