//! URLs, and the parts of them that may be shown or that tell objects apart.

use batchwell_column::{Result, bail, ensure, error};

/// The terms beside `sig` in one of Azure's shared access signatures.
const AZURE_GRANT: &[&str] = &[
    "saoid", "scid", "sdd", "se", "ses", "si", "sip", "ske", "skoid", "sks", "skt", "sktid", "skv",
    "sp", "spr", "sr", "srt", "ss", "st", "suoid", "sv",
];
/// The terms beside `Signature` in CloudFront's URLs, and in the older ones of S3 and Google.
const OTHER_GRANT: &[&str] = &["awsaccesskeyid", "googleaccessid", "key-pair-id", "policy"];

fn is_signature(name: &str) -> bool {
    name.starts_with("x-amz-")
        || name.starts_with("x-goog-")
        || ["signature", "sig", "expires"].contains(&name)
}

/// A URL, taken apart.
#[derive(Clone)]
pub(super) struct Address {
    /// The scheme and the bucket; for HTTP, the whole URL.
    pub(super) root: String,
    pub(super) key: String,
    /// The URL without a query, which may hold a signature.
    pub(super) name: String,
}

impl Address {
    pub(super) fn parse(url: &str) -> Result<Self> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        let has_password = bucket
            .rsplit_once('@')
            .is_some_and(|(user, _)| user.contains(':') || !scheme.starts_with("abfs"));
        // A secret key may have a slash, which hides its `@` from the test above.
        let has_key = !scheme.starts_with("http") && bucket.contains(':');
        ensure!(
            !has_password && !has_key,
            Value,
            suggest = ["storage_options"],
            "a URL must not hold a user or a password; use storage_options, or a signed URL"
        );
        let name = url.split(['?', '#']).next().unwrap_or_default().to_owned();
        match scheme {
            "http" | "https" => Ok(Self { root: url.into(), key: String::new(), name }),
            "s3" | "s3a" | "gs" | "az" | "abfs" | "abfss" => {
                Ok(Self { root: format!("{scheme}://{bucket}"), key: key.into(), name: url.into() })
            }
            _ => bail!(
                Value,
                file = name,
                "the scheme is not known; use s3, gs, az, http or https, or a plain path"
            ),
        }
    }

    /// The terms of the query, but for those that `signs` names. It is given each name in lower case.
    fn query_without(&self, signs: impl Fn(&str) -> bool) -> String {
        let terms = self.root.split_once('?').unwrap_or_default().1.split('&');
        let name = |term: &str| term.split('=').next().unwrap_or_default().to_lowercase();
        terms.filter(|term| !signs(&name(term))).collect::<Vec<_>>().join("&")
    }

    /// The query as pickles and portable indexes know it. This is a stored format.
    pub(super) fn stored_choice(&self) -> String {
        self.query_without(is_signature)
    }

    /// The part of the query that may select the object: all but a signature and what it grants.
    pub(super) fn choice(&self) -> String {
        let has = |wanted| !self.query_without(|name| name != wanted).is_empty();
        let (is_azure, is_signed) = (has("sig"), has("signature"));
        self.query_without(|name| {
            is_signature(name)
                || is_azure && AZURE_GRANT.contains(&name)
                || is_signed && OTHER_GRANT.contains(&name)
        })
    }

    pub(super) fn is_http(&self) -> bool {
        self.root.starts_with("http")
    }

    pub(super) fn key_of(key: &str) -> Result<object_store::path::Path> {
        object_store::path::Path::parse(key)
            .map_err(|cause| error!(Value, "{key:?} cannot be an object's name ({cause})"))
    }
}
