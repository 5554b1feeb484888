//! What the user said about OCI, in the provider block and in the environment.

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;

/// The provider's `oci { }` block.
#[derive(Clone, Default)]
pub struct OciSettings {
    pub regions: Option<Vec<String>>,
    pub compartment_id: Option<String>,
    pub profile: Option<String>,
    pub config_file: Option<String>,
    pub auth: Option<String>,
    pub tenancy_ocid: Option<String>,
    pub user_ocid: Option<String>,
    pub fingerprint: Option<String>,
    /// Secret.
    pub private_key: Option<String>,
    pub private_key_path: Option<String>,
    /// Secret.
    pub private_key_password: Option<String>,
    pub endpoint: Option<String>,
}

impl fmt::Debug for OciSettings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("OciSettings")
            .field("regions", &self.regions)
            .field("compartment_id", &self.compartment_id)
            .field("profile", &self.profile)
            .field("auth", &self.auth)
            .finish_non_exhaustive()
    }
}

/// Environment variables. It has no `Debug`, since some are secret.
#[derive(Clone, Default)]
pub struct Environment(HashMap<String, String>);

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Environment {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

impl Environment {
    pub fn of_process() -> Self {
        std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect()
    }

    /// A blank variable counts as unset.
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.trim().is_empty())
    }

    pub(super) fn is_sandboxed(&self) -> bool {
        self.get("GPUFLEET_SANDBOX_URL").is_some()
    }

    /// `path` with a leading `~` expanded.
    pub(super) fn expand(&self, path: &str) -> PathBuf {
        let below_home = path.strip_prefix("~/").or_else(|| path.strip_prefix("~\\"));
        match (below_home, self.get("HOME").or_else(|| self.get("USERPROFILE"))) {
            (Some(rest), Some(home)) => PathBuf::from(home).join(rest),
            _ => PathBuf::from(path),
        }
    }
}

/// A blank argument counts as unset.
pub(super) fn given(argument: &Option<String>) -> Option<&str> {
    argument.as_deref().filter(|value| !value.trim().is_empty())
}
