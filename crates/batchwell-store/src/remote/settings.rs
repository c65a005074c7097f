//! The user's `storage_options`, under `object_store`'s names, and the clouds' variables.

use std::{path::PathBuf, str::FromStr};

use batchwell_column::{Result, bail, ensure, error};

use crate::StorageOptions;

const DEFAULT_MAX_REQUESTS: u16 = 128;
const DEFAULT_RETRIES: u16 = 8;
/// What fsspec and botocore call the options that batchwell or `object_store` have too.
const ALIASES: &[(&str, &str)] = &[
    ("anon", "skip_signature"),
    ("anonymous", "skip_signature"),
    ("key", "access_key_id"),
    ("max_attempts", "retries"),
    ("max_pool_connections", "max_requests"),
    ("password", "secret_access_key"),
    ("profile_name", "profile"),
    ("region_name", "region"),
    ("requester_pays", "request_payer"),
    ("secret", "secret_access_key"),
    ("total_max_attempts", "retries"),
    ("username", "access_key_id"),
];

/// Names, each with its value. Of two with one name, the later counts.
#[derive(Clone, Default)]
pub(super) struct Named(pub(super) Vec<(String, String)>);

pub(super) struct Settings {
    /// Those that are left for the store.
    pub(super) named: Named,
    pub(super) retries: u32,
    pub(super) max_requests: usize,
    pub(super) profile: Option<String>,
    /// A file of certificates to trust beside the system's.
    pub(super) ca_bundle: Option<PathBuf>,
}

pub(super) fn is_true(flag: &str) -> bool {
    ["true", "1", "yes", "on", "y"].contains(&&*flag.to_lowercase())
}

/// A variable of the environment, unless it is empty.
pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The variables that start with `prefix` and that a builder knows.
pub(super) fn variables<K: FromStr>(prefix: &str) -> Vec<(K, String)> {
    let known = |(name, _): (std::ffi::OsString, _)| {
        let name = name.to_str().filter(|name| name.starts_with(prefix))?;
        Some((name.to_lowercase().parse().ok()?, variable(name)?))
    };
    std::env::vars_os().filter_map(known).collect()
}

/// Refuses what cannot go into a URL or a header, on which `object_store` would panic.
pub(super) fn check_value(name: &str, value: &str, is_endpoint: bool) -> Result<()> {
    ensure!(
        value.trim() == value && !value.contains(char::is_control),
        Value,
        "the {name} has a line end or a space around it; take that out"
    );
    let host = value.strip_prefix("http://").or(value.strip_prefix("https://"));
    ensure!(
        !is_endpoint || host.is_some_and(|host| !host.is_empty() && !host.contains(['@', ' '])),
        Value,
        "the endpoint must be like https://host:port, with no user or password"
    );
    Ok(())
}

impl Named {
    /// Removes a name, and returns its value.
    pub(super) fn take(&mut self, name: &str) -> Option<String> {
        self.0.extract_if(.., |(known, _)| known == name).last().map(|(_, value)| value)
    }

    pub(super) fn set(&mut self, name: &str, value: impl Into<String>) {
        self.0.push((name.into(), value.into()));
    }

    /// The names as a builder's keys. An unknown one is an error, since the builder would ignore it.
    pub(super) fn keyed<K: FromStr>(self) -> Result<Vec<(K, String)>> {
        let keyed = |(name, value): (String, String)| match name.parse() {
            Ok(key) => Ok((key, value)),
            Err(_) => bail!(
                Value,
                suggest = ["storage_options"],
                "storage_options has {name:?}, which this kind of store does not take"
            ),
        };
        self.0.into_iter().map(keyed).collect()
    }

    fn count(&mut self, name: &str, default: u16) -> Result<u16> {
        self.take(name).map_or(Ok(default), |text| text.parse()).map_err(|_| {
            error!(
                Value,
                suggest = ["storage_options"],
                "{name} in storage_options must be a count"
            )
        })
    }
}

impl Settings {
    pub(super) fn new(options: &StorageOptions) -> Result<Self> {
        let renamed = |(name, value): &(String, String)| {
            let name = name.to_lowercase();
            let own = ALIASES.iter().find(|(alias, _)| *alias == name);
            // botocore gives timeouts in seconds, and `object_store` with their unit.
            let seconds = value.parse::<f64>().ok().filter(|_| name.ends_with("timeout"));
            let value = seconds.map_or(value.clone(), |seconds| format!("{:.0}ms", seconds * 1e3));
            (own.map_or(name.clone(), |(_, own)| (*own).into()), value)
        };
        let mut named = Named(options.settings.iter().map(renamed).collect());
        let mut ca_bundle = None;
        match named.take("verify").as_deref() {
            None | Some("true") => {}
            Some("false") => named.set("allow_invalid_certificates", "true"),
            Some(path) => ca_bundle = Some(path.into()),
        }
        if named.take("use_ssl").is_some_and(|flag| !is_true(&flag)) {
            named.set("allow_http", "true");
        }
        Ok(Self {
            retries: named.count("retries", DEFAULT_RETRIES)?.into(),
            max_requests: named.count("max_requests", DEFAULT_MAX_REQUESTS)?.max(1).into(),
            profile: named.take("profile"),
            ca_bundle,
            named,
        })
    }
}
