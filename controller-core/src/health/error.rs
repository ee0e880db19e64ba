//! Why health rules cannot be read.

#[derive(Debug, thiserror::Error)]
pub enum HealthRulesError {
    #[error("health rules must be a list")]
    NotAList,
    #[error("health rule {number} ({kind}): {cause}")]
    Rule { number: usize, kind: String, cause: String },
    #[error("CATTLE_WRANGLER_CHECK_GVK_ERROR_MAPPING: {0}")]
    ErrorMapping(String),
}
