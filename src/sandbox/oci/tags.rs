//! The rules for tags.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::refusal::{Checked, require};
use crate::cloud::Tags;

/// By namespace.
pub type DefinedTags = BTreeMap<String, BTreeMap<String, Value>>;

pub fn check(free: &Tags, defined: &DefinedTags) -> Checked<()> {
    require(free.len() <= 10, "Invalid tags: a resource has at most 10 free-form tags")?;
    let defined_count: usize = defined.values().map(BTreeMap::len).sum();
    require(defined_count <= 64, "Invalid tags: a resource has at most 64 defined tags")?;
    for (key, value) in free {
        let is_valid =
            (1..=100).contains(&key.len()) && key.bytes().all(|it| it.is_ascii_graphic() && it != b'.');
        let message =
            format!("Invalid tag key {key}: use up to 100 printable ASCII characters, no periods or spaces");
        require(is_valid, message)?;
        require(value.chars().count() <= 256, format!("Invalid tags: {key} has over 256 characters"))?;
    }
    require(json!([free, defined]).to_string().len() <= 5 * 1024, "Invalid tags: together they exceed 5 KB")
}
