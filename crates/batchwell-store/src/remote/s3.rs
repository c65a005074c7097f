//! The settings of an S3 client. Credentials are looked for in the order of Amazon's own tools:
//! the options, the variables, a web identity, a profile, a container, and the instance.

use std::sync::Arc;

use batchwell_column::{Result, bail, ensure};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};

use super::{
    profile::{self, Profile},
    settings::{Named, Settings, check_value, is_true, variable, variables},
};

/// Takes botocore's names out of `named`. Returns whether the bucket's name is part of the host.
fn take_botocore_names(named: &mut Named) -> Result<bool> {
    ensure!(
        named.take("signature_version").is_none_or(|version| ["s3v4", "v4"].contains(&&*version)),
        Value,
        suggest = ["storage_options"],
        "signature_version in storage_options can only be \"s3v4\""
    );
    match named.take("addressing_style").as_deref() {
        None | Some("auto" | "path") => Ok(false),
        Some("virtual") => Ok(true),
        Some(_) => bail!(
            Value,
            suggest = ["storage_options"],
            "addressing_style in storage_options must be \"auto\", \"path\" or \"virtual\""
        ),
    }
}

fn endpoint(builder: &AmazonS3Builder) -> Option<String> {
    [Key::S3Endpoint, Key::Endpoint].iter().find_map(|key| builder.get_config_value(key))
}

/// A builder for `bucket`, with its region and credentials.
pub(super) async fn builder(settings: &Settings, bucket: &str) -> Result<AmazonS3Builder> {
    let mut named = settings.named.clone();
    let is_virtual = take_botocore_names(&mut named)?;
    let given = named.keyed::<Key>()?;
    let has = |wanted: Key| given.iter().any(|(key, _)| *key == wanted);
    let is_overridden = |key: &Key| match key {
        Key::AccessKeyId | Key::SecretAccessKey | Key::Token | Key::WebIdentityTokenFile => {
            has(Key::AccessKeyId) || settings.profile.is_some()
        }
        Key::S3Endpoint => has(Key::Endpoint),
        _ => false,
    };
    let mut all = variables::<Key>("AWS_");
    all.retain(|(key, _)| !is_overridden(key));
    all.extend(
        variable("AWS_EC2_METADATA_SERVICE_ENDPOINT")
            .map(|url| (Key::MetadataEndpoint, url.trim_end_matches('/').into())),
    );
    let mut builder = AmazonS3Builder::new();
    for (key, value) in all.into_iter().chain(given) {
        let is_endpoint = matches!(key, Key::Endpoint | Key::S3Endpoint);
        check_value(key.as_ref().trim_start_matches("aws_"), &value, is_endpoint)?;
        builder = builder.with_config(key, value);
    }

    let profile = Profile::new(settings.profile.clone());
    let mut region = builder.get_config_value(&Key::Region);
    if region.is_none() || endpoint(&builder).is_none() {
        let (own_region, own_endpoint) = profile.place().await;
        region = region.or(own_region);
        if let (None, Some(url)) = (endpoint(&builder), own_endpoint) {
            check_value("endpoint", &url, true)?;
            builder = builder.with_endpoint(url);
        }
    }
    let region = region.unwrap_or_else(|| "us-east-1".into());
    builder = with_credentials(builder, &profile, &region).await?.with_region(region);
    if let Some(url) = endpoint(&builder) {
        if url.starts_with("http://") {
            builder = builder.with_allow_http(true);
        }
        if is_virtual {
            let url = url.replacen("://", &format!("://{bucket}."), 1);
            builder = builder.with_config(Key::S3Endpoint, url);
        }
    }
    Ok(if is_virtual { builder.with_virtual_hosted_style_request(true) } else { builder })
}

/// Adds the credentials that `object_store` would not find by itself.
async fn with_credentials(
    builder: AmazonS3Builder,
    profile: &Profile,
    region: &str,
) -> Result<AmazonS3Builder> {
    let has = |key| builder.get_config_value(&key).is_some();
    let is_anonymous =
        builder.get_config_value(&Key::SkipSignature).is_some_and(|flag| is_true(&flag));
    if is_anonymous || has(Key::AccessKeyId) || has(Key::WebIdentityTokenFile) && has(Key::RoleArn)
    {
        return Ok(builder);
    }
    if let Some(credentials) = profile.credentials(region).await? {
        return Ok(builder.with_credentials(Arc::new(credentials)));
    }
    let has_token_file = has(Key::ContainerAuthorizationTokenFile);
    if has(Key::ContainerCredentialsRelativeUri)
        || has(Key::ContainerCredentialsFullUri) && has_token_file
    {
        return Ok(builder);
    }
    if has(Key::ContainerCredentialsFullUri) {
        return Ok(builder.with_credentials(Arc::new(profile::of_container().await?)));
    }
    ensure!(
        !variable("AWS_EC2_METADATA_DISABLED").is_some_and(|flag| is_true(&flag)),
        Permission,
        suggest = ["storage_options"],
        "no credentials were found in storage_options, the AWS_ variables or a profile, and \
         AWS_EC2_METADATA_DISABLED is set; for a public bucket pass storage_options={{\"anonymous\": True}}"
    );
    Ok(builder)
}
