//! The settings of a client for Azure. Credentials are looked for in the order of Azure's own tools:
//! the options, a connection string, a key, a signature, a client secret, a workload identity, and
//! the managed identity.

use batchwell_column::{Result, error};
use object_store::azure::{AzureConfigKey as Key, MicrosoftAzureBuilder};

use super::settings::{Settings, check_value, variable, variables};

/// The kinds of credentials that a key gives, first to last, by `object_store`'s names.
const CREDENTIALS: [(Key, &str); 5] = [
    (Key::Token, "bearer_token"),
    (Key::AccessKey, "access_key"),
    (Key::SasKey, "sas_token"),
    (Key::ClientSecret, "client_secret"),
    (Key::FederatedTokenFile, "workload_identity"),
];

/// The settings in a connection string, such as `AccountName=a;AccountKey=b`.
fn from_connection_string(text: &str) -> Result<Vec<(Key, String)>> {
    let terms = text.split(';').map(str::trim).filter(|term| !term.is_empty());
    let terms: Vec<(&str, &str)> =
        terms.map(|term| term.split_once('=')).collect::<Option<_>>().ok_or_else(|| {
            error!(Value, "Azure's connection string must be like AccountName=...;AccountKey=...")
        })?;
    let get = |wanted: &str| {
        terms.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| *value)
    };
    let by_suffix = get("AccountName").zip(get("EndpointSuffix")).map(|(account, suffix)| {
        format!("{}://{account}.blob.{suffix}", get("DefaultEndpointsProtocol").unwrap_or("https"))
    });
    let endpoint = get("BlobEndpoint").map(String::from).or(by_suffix);
    // A string with a signature may name the account only in its endpoint.
    let in_endpoint = endpoint.as_ref().and_then(|url| url.split_once("://")?.1.split('.').next());
    let found = [
        (Key::AccountName, get("AccountName").or(in_endpoint)),
        (Key::AccessKey, get("AccountKey")),
        (Key::SasKey, get("SharedAccessSignature")),
        (Key::UseEmulator, get("UseDevelopmentStorage")),
        (Key::Endpoint, endpoint.as_deref()),
    ];
    Ok(found.into_iter().filter_map(|(key, value)| Some((key, value?.into()))).collect())
}

pub(super) fn builder(settings: &Settings) -> Result<MicrosoftAzureBuilder> {
    let parsed = |text: Option<String>| from_connection_string(&text.unwrap_or_default());
    let mut named = settings.named.clone();
    let given = [parsed(named.take("connection_string"))?, named.keyed()?].concat();
    let others = [
        ("AZURE_STORAGE_ACCOUNT", Key::AccountName),
        ("AZURE_STORAGE_KEY", Key::AccessKey),
        ("IDENTITY_ENDPOINT", Key::MsiEndpoint),
    ];
    let mut inherited: Vec<(Key, String)> =
        others.into_iter().filter_map(|(name, key)| Some((key, variable(name)?))).collect();
    inherited.extend(variables("AZURE_"));
    let account =
        |all: &[(Key, String)]| all.iter().rfind(|own| own.0 == Key::AccountName).cloned();
    let mut connection = parsed(variable("AZURE_STORAGE_CONNECTION_STRING"))?;
    if account(&given).is_some_and(|own| Some(own) != account(&connection)) {
        connection.clear();
    }
    let kind_in = |all: &Vec<(Key, String)>| {
        CREDENTIALS.iter().find(|(wanted, _)| all.iter().any(|(key, _)| key == wanted))
    };
    let mut builder = MicrosoftAzureBuilder::new();
    let kind = [&given, &connection, &inherited].into_iter().find_map(kind_in);
    let has_fabric = inherited.iter().chain(&given).any(|own| own.0 == Key::FabricSessionToken);
    if let Some((_, kind)) = kind.filter(|_| !has_fabric) {
        builder = builder.with_config(Key::CredentialType, *kind);
    }
    for (key, value) in [inherited, connection, given].concat() {
        check_value(key.as_ref(), &value, key == Key::Endpoint)?;
        if key == Key::Endpoint && value.starts_with("http://") {
            builder = builder.with_allow_http(true);
        }
        builder = builder.with_config(key, value);
    }
    Ok(builder)
}
