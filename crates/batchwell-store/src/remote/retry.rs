//! Retries requests that may succeed later, and describes failures without revealing secrets.
//!
//! `object_store` gives some causes only as text. The tests here pin that text, so that an upgrade
//! which rewords it fails.

use std::{
    future::Future,
    hash::{BuildHasher, RandomState},
    time::Duration,
};

use batchwell_column::{Error, Result, ensure, error};

const FIRST_WAIT: Duration = Duration::from_millis(50);
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// A server that asks for a longer wait than this is not waited for.
const LONGEST_ASKED_WAIT: Duration = Duration::from_secs(600);
const SECRET_NAMES: [&str; 7] =
    ["key", "secret", "token", "password", "sas", "account", "connection"];
/// The codes under status 400 that Amazon's own clients retry.
const PASSING_CODES: [&str; 6] = [
    "RequestTimeout",
    "PriorRequestNotComplete",
    "Throttl",
    "RequestThrottled",
    "SlowDown",
    "RequestLimitExceeded",
];

/// Why one attempt failed.
pub(super) enum Failure {
    Store(object_store::Error),
    ShortBody,
    /// An error that retrying would not mend.
    Lasting(Error),
}

impl From<object_store::Error> for Failure {
    fn from(cause: object_store::Error) -> Self {
        Self::Store(cause)
    }
}

pub(super) fn replaced() -> Error {
    error!(Stale, "the object was replaced after it was opened; open it again")
}

/// The HTTP status, which `object_store` gives only as text.
pub(super) fn status(cause: &object_store::Error) -> Option<u16> {
    cause.to_string().split_once("status code: ")?.1.get(..3)?.parse().ok()
}

/// Whether a failure without a status would only come again. The phrases have spaces, which URLs lack.
fn is_lasting(told: &str) -> bool {
    ["redirect without LOCATION", "error following redirect"]
        .iter()
        .any(|phrase| told.contains(phrase))
}

pub(super) struct Retries {
    most: u32,
    secrets: Vec<String>,
}

impl Retries {
    pub(super) fn new(most: u32, settings: &[(String, String)]) -> Self {
        let variables = std::env::vars_os().map(|(name, value)| {
            (name.to_string_lossy().to_lowercase(), value.to_string_lossy().into_owned())
        });
        let variables = variables.filter(|(name, _)| {
            ["aws_", "azure_", "google_"].iter().any(|cloud| name.starts_with(cloud))
        });
        let is_secret = |(name, value): &(String, String)| {
            value.len() >= 4 && SECRET_NAMES.iter().any(|part| name.contains(part))
        };
        Self {
            most,
            secrets: variables
                .chain(settings.iter().cloned())
                .filter(is_secret)
                .map(|(_, value)| value)
                .collect(),
        }
    }

    /// Describes `cause` without URL queries or secrets. Only the code of a server's answer is
    /// shown, since its body may quote the request.
    pub(super) fn describe(&self, cause: &object_store::Error) -> String {
        let mut text = cause.to_string();
        let mut deepest: &dyn std::error::Error = cause;
        while let Some(source) = deepest.source() {
            deepest = source;
        }
        if let Some(status) = status(cause) {
            let code = text
                .split_once("<Code>")
                .and_then(|(_, rest)| rest.split_once('<'))
                .map(|(code, _)| format!(" {code:.60}"));
            text = format!("HTTP {status}{}", code.unwrap_or_default());
        } else if !text.contains(&deepest.to_string()) {
            text += &format!(": {deepest}");
        }
        let words: Vec<&str> = text
            .split(' ')
            .map(|word| {
                word.split_once('?').filter(|_| word.contains("://")).map_or(word, |(url, _)| url)
            })
            .collect();
        self.secrets.iter().fold(words.join(" "), |text, secret| text.replace(secret, "***"))
    }

    /// Converts a failure to an error, and says whether a retry may succeed.
    fn judge(&self, failure: Failure) -> (Error, bool) {
        use object_store::Error::*;
        let cause = match failure {
            Failure::Store(cause) => cause,
            Failure::ShortBody => {
                return (error!(Io, "the server sent fewer bytes than were asked for"), true);
            }
            Failure::Lasting(error) => return (error, false),
        };
        let told = self.describe(&cause);
        let lasting = match (&cause, status(&cause)) {
            _ if told.contains("invalid peer certificate") => error!(
                Io,
                suggest = ["storage_options"],
                "the server's certificate is not trusted ({told}); \"verify\" in storage_options can name a file of certificates"
            ),
            (NotFound { .. }, _) | (_, Some(404)) => {
                error!(NotFound, "there is no such object ({told})")
            }
            (Precondition { .. }, _) => replaced(),
            (PermissionDenied { .. } | Unauthenticated { .. }, _) | (_, Some(401 | 403)) => {
                error!(
                    Permission,
                    suggest = ["storage_options"],
                    "access is denied ({told}); check the credentials, or for a public bucket pass storage_options={{\"anonymous\": True}}"
                )
            }
            _ if told.contains("Range request not supported")
                || told.contains("non-partial response") =>
            {
                error!(
                    Io,
                    "the server does not serve ranges of bytes; download the file, or use one that does"
                )
            }
            (InvalidPath { .. }, _) => error!(
                Io,
                "an object there has a name that cannot be read ({told}); rename it, or pass a pattern that does not reach it"
            ),
            (_, Some(400))
                if PASSING_CODES
                    .iter()
                    .any(|code| told.starts_with(&format!("HTTP 400 {code}"))) =>
            {
                return (error!(Io, "{told}"), true);
            }
            (Generic { .. }, None | Some(408 | 429 | 500..)) if !is_lasting(&told) => {
                return (error!(Io, "{told}"), true);
            }
            _ => error!(Io, "{told}"),
        };
        (lasting, false)
    }

    /// Runs `attempt` until it succeeds. The wait doubles after each failure, with random jitter so
    /// that ranks do not retry together. It adds any wait that came with the failure.
    pub(super) async fn run<T, F: Future<Output = Result<T, (Failure, Option<Duration>)>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> Result<T> {
        let mut tries = 0;
        loop {
            let ((error, may_pass), asked) = match attempt().await {
                Ok(done) => return Ok(done),
                Err((failure, asked)) => (self.judge(failure), asked.unwrap_or_default()),
            };
            ensure!(
                !may_pass || asked <= LONGEST_ASKED_WAIT,
                Io,
                from = &error,
                "{error}, and the server asks for a wait of {} seconds; try again then",
                asked.as_secs()
            );
            tries += 1;
            if !may_pass || tries > self.most {
                return Err(if may_pass {
                    error!(
                        Io,
                        suggest = ["storage_options"],
                        from = &error,
                        "{error}, after {tries} tries; \"retries\" in storage_options allows more"
                    )
                } else {
                    error
                });
            }
            let part = 0.5 + f64::from(RandomState::new().hash_one(tries) as u8) / 512.0;
            tokio::time::sleep(
                (FIRST_WAIT * (1 << (tries - 1).min(10))).min(LONGEST_WAIT).mul_f64(part) + asked,
            )
            .await;
        }
    }
}
#[cfg(test)]
mod tests;
