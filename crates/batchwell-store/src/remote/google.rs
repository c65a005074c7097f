//! The settings of a client for Google Cloud Storage. Credentials are looked for in the order of
//! Google's own libraries: the options, the variables, gcloud's file, and the instance.

use std::{path::PathBuf, sync::Arc};

use batchwell_column::Result;
use object_store::{
    ClientConfigKey, StaticCredentialProvider,
    gcp::{GcpCredential, GoogleCloudStorageBuilder, GoogleConfigKey as Key},
};

use super::settings::{Named, Settings, check_value, is_true, variable, variables};

fn is_credential(key: &Key) -> bool {
    use Key::*;
    matches!(key, ServiceAccount | ServiceAccountKey | ApplicationCredentials | BearerToken)
}

/// Turns gcsfs's names into those of `object_store`.
fn rename_gcsfs_names(named: &mut Named) {
    for name in ["endpoint_url", "endpoint"] {
        named.take(name).into_iter().for_each(|url| named.set("base_url", url));
    }
    match named.take("token").as_deref() {
        None | Some("google_default") => {}
        Some("anon") => named.set("skip_signature", "true"),
        Some(file) if file.ends_with(".json") => named.set("application_credentials", file),
        Some(token) => named.set("bearer_token", token),
    }
}

/// The settings that Google's tools take from variables which `object_store` does not read.
fn from_other_variables() -> Vec<(Key, String)> {
    let mut found = Vec::new();
    if let Some(host) = variable("STORAGE_EMULATOR_HOST") {
        let url = if host.contains("://") { host } else { format!("http://{host}") };
        found.extend([(Key::BaseUrl, url), (Key::SkipSignature, "true".into())]);
    }
    let folder = variable("CLOUDSDK_CONFIG").map(PathBuf::from);
    let file = folder.map(|folder| folder.join("application_default_credentials.json"));
    found.extend(
        file.filter(|file| file.is_file())
            .map(|file| (Key::ApplicationCredentials, file.to_string_lossy().into())),
    );
    found.extend(variable("SERVICE_ACCOUNT").map(|file| (Key::ServiceAccount, file)));
    found
}

pub(super) fn builder(settings: &Settings) -> Result<GoogleCloudStorageBuilder> {
    let mut named = settings.named.clone();
    rename_gcsfs_names(&mut named);
    let (given, mut all) = (named.keyed::<Key>()?, from_other_variables());
    all.extend(variables("GOOGLE_"));
    if given.iter().any(|(key, _)| is_credential(key)) {
        all.retain(|(key, _)| !is_credential(key) && *key != Key::SkipSignature);
    }
    all.extend(given);
    let last = |wanted: Key| all.iter().rfind(|(key, _)| *key == wanted).map(|(_, value)| value);
    let mut builder = GoogleCloudStorageBuilder::new();
    if let Some(url) = last(Key::BaseUrl) {
        check_value("endpoint", url, true)?;
        let is_plain = url.starts_with("http://").to_string();
        builder = builder.with_config(Key::Client(ClientConfigKey::AllowHttp), is_plain);
    }
    last(Key::BearerToken).map_or(Ok(()), |token| check_value("token", token, false))?;
    if last(Key::SkipSignature).is_some_and(|flag| is_true(flag)) {
        // Otherwise the default credentials would be read, and some kinds of those cannot be.
        all.retain(|(key, _)| !is_credential(key));
        let none = StaticCredentialProvider::new(GcpCredential { bearer: String::new() });
        builder = builder.with_credentials(Arc::new(none));
    }
    Ok(all.into_iter().fold(builder, |builder, (key, value)| builder.with_config(key, value)))
}
