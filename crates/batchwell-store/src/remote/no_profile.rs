//! Stands in for `profile.rs` in a build without the feature `aws-profiles`.

use batchwell_column::{Result, error};
use object_store::aws::AmazonS3Builder;

/// Refuses a named profile, since ignoring it could sign requests with other credentials.
pub(super) async fn apply(
    builder: AmazonS3Builder,
    name: Option<String>,
) -> Result<AmazonS3Builder> {
    name.map_or(Ok(builder), |name| {
        Err(error!(
            Value,
            reason = Unsupported,
            "this build cannot read the AWS profile {name:?}; build with the feature aws-profiles"
        ))
    })
}
