//! The fleet that a user declared.

use std::time::Duration;

use itertools::Itertools;
use model::cloud::LaunchSettings;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::offers::Request;

pub const MOST_NODES: u32 = 10_000;

#[derive(Clone, Debug, Default)]
pub struct Spec {
    pub name: String,
    pub node_count: u32,
    /// Never above `node_count`.
    pub min_node_count: u32,
    pub request: Request,
    pub wait_for_capacity: Duration,
    pub on_change: OnChange,
    pub evict: Vec<String>,
    pub deletion_protection: bool,
    pub timeouts: Timeouts,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnChange {
    #[default]
    NewNodes,
    Replace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeouts {
    pub create: Duration,
    pub update: Duration,
    pub delete: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self {
            create: Duration::from_mins(45),
            update: Duration::from_mins(45),
            delete: Duration::from_mins(75),
        }
    }
}

/// The value of the spec tag. Instances keep it for as long as they run, so the same settings must give
/// the same hash in every release: unset settings are left out, and a new one must be left out when unset.
pub fn spec_hash(settings: &LaunchSettings) -> String {
    let sha256 = |bytes: &[u8]| hex::encode(Sha256::digest(bytes));
    let sorted =
        |items: &[String]| json!((!items.is_empty()).then(|| items.iter().sorted().dedup().collect_vec()));
    let entries = [
        ("disk_gb", json!(settings.disk_gb)),
        ("image_id", json!(settings.image_id)),
        ("instance_profile", json!(settings.instance_profile)),
        ("key_name", json!(settings.key_name)),
        ("public_ip", json!(settings.public_ip)),
        ("rdma", json!(settings.rdma.then_some(true))),
        ("security_group_ids", sorted(&settings.security_group_ids)),
        ("ssh_public_keys", sorted(&settings.ssh_public_keys)),
        ("user_data", json!(settings.user_data.as_deref().map(sha256))),
    ];
    let text: String = entries
        .iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(name, value)| format!("{name}={value}\n"))
        .collect();
    format!("v1-{:.32}", sha256(text.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected values were computed with `sha256sum` from the text that the docs describe.
    #[test]
    fn the_hash_of_format_1_never_changes() {
        assert_eq!(spec_hash(&LaunchSettings::default()), "v1-e3b0c44298fc1c149afbf4c8996fb924");
        let settings = LaunchSettings {
            user_data: Some(b"#!/bin/sh\n".to_vec()),
            ssh_public_keys: vec!["ssh-ed25519 B".into(), "ssh-ed25519 A".into()],
            disk_gb: Some(500),
            public_ip: Some(false),
            rdma: true,
            image_id: Some("ami-1".into()),
            security_group_ids: vec!["sg-2".into(), "sg-1".into()],
            instance_profile: Some("trainer".into()),
            key_name: Some("ops".into()),
        };
        assert_eq!(spec_hash(&settings), "v1-a6dae681528b4040e1a4b08abe5c7516");
    }
}
