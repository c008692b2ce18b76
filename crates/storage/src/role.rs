use std::fmt;
use std::sync::Arc;

use owlake_base::{Result, bail};
use serde::{Deserialize, Serialize};

/// Redshift's limit.
const MAX_CHAINED_ROLES: usize = 10;

/// An IAM role's ARN, or several with commas between them, each of which is assumed by the one before.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Role(Arc<str>);

impl Role {
    /// `None` for Redshift's `default` and `SESSION`, which stand for the process's own credentials.
    pub fn parse(text: &str) -> Result<Option<Self>> {
        if ["default", "session"].iter().any(|own| text.eq_ignore_ascii_case(own)) {
            return Ok(None);
        }
        let role = Self(text.into());
        if role.arns().count() > MAX_CHAINED_ROLES || !role.arns().all(|arn| arn.starts_with("arn:")) {
            bail!(
                PermissionDenied,
                "'{text:.200}' is not a role's ARN, nor up to {MAX_CHAINED_ROLES} of them with commas"
            );
        }
        Ok(Some(role))
    }

    pub(crate) fn arns(&self) -> impl Iterator<Item = &str> {
        self.0.split(',').map(str::trim)
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
