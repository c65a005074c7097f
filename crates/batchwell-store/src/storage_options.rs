//! The settings for reaching files and objects.

/// How objects are reached.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct StorageOptions {
    /// Credentials, an endpoint and the like, by name.
    pub settings: Vec<(String, String)>,
    /// The size of the machine's cache of fetched bytes and decoded blocks; none by default.
    pub disk_cache_bytes: u64,
}
