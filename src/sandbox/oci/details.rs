//! The body of LaunchInstance, which an instance keeps.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};

use super::refusal::{Checked, require};
use super::shapes::Shape;
use super::tags::DefinedTags;
use crate::cloud::Tags;

pub type Metadata = BTreeMap<String, String>;

const MAX_METADATA_BYTES: usize = 32_000;

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Details {
    pub availability_domain: String,
    pub compartment_id: String,
    pub shape: String,
    pub shape_config: Option<Value>,
    pub display_name: Option<String>,
    pub fault_domain: Option<String>,
    pub freeform_tags: Option<Tags>,
    pub defined_tags: Option<DefinedTags>,
    pub source_details: Option<Source>,
    pub image_id: Option<String>,
    pub create_vnic_details: Option<Vnic>,
    pub subnet_id: Option<String>,
    pub metadata: Option<Metadata>,
    pub extended_metadata: Option<BTreeMap<String, Value>>,
    pub capacity_reservation_id: Option<String>,
    pub preemptible_instance_config: Option<Value>,
    pub compute_cluster_id: Option<String>,
    pub agent_config: Option<Value>,
    pub instance_options: Option<Value>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    pub source_type: String,
    pub image_id: Option<String>,
    #[serde(rename = "bootVolumeSizeInGBs")]
    pub size_gb: Option<u64>,
    #[serde(rename = "bootVolumeVpusPerGB")]
    pub vpus_per_gb: Option<u64>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Vnic {
    pub subnet_id: Option<String>,
    pub assign_public_ip: Option<bool>,
    pub nsg_ids: Option<Vec<String>>,
    pub hostname_label: Option<String>,
    pub freeform_tags: Option<Tags>,
}

pub fn check_metadata(metadata: &Metadata, extended: Option<&BTreeMap<String, Value>>) -> Checked<()> {
    let size = json!(metadata).to_string().len() + extended.map_or(0, |it| json!(it).to_string().len());
    let message =
        format!("Metadata size is {size} bytes and cannot be larger than {MAX_METADATA_BYTES} bytes");
    require(size <= MAX_METADATA_BYTES, message)?;
    let is_encoded = metadata.get("user_data").is_none_or(|data| BASE64_STANDARD.decode(data).is_ok());
    require(is_encoded, "user_data must be base64-encoded")
}

pub fn check_name(name: Option<&str>) -> Checked<()> {
    let is_valid = name.is_none_or(|name| (1..=255).contains(&name.chars().count()));
    require(is_valid, "displayName size must be between 1 and 255")
}

impl Details {
    pub fn nsg_ids(&self) -> &[String] {
        self.create_vnic_details.as_ref().and_then(|vnic| vnic.nsg_ids.as_deref()).unwrap_or_default()
    }

    /// An empty ID names none: it opts out of the default reservation.
    pub fn named_reservation(&self) -> Option<&str> {
        self.capacity_reservation_id.as_deref().filter(|id| !id.is_empty())
    }

    pub fn check_market(&self, shape: &Shape) -> Checked<()> {
        let Some(config) = &self.preemptible_instance_config else { return Ok(()) };
        let action = config.pointer("/preemptionAction/type").and_then(Value::as_str);
        require(action == Some("TERMINATE"), "preemptionAction.type must be TERMINATE")?;
        require(
            !shape.is_bare_metal(),
            format!("Shape {} does not support preemptible instances", shape.name),
        )?;
        require(
            self.named_reservation().is_none(),
            "A preemptible instance cannot use a capacity reservation",
        )
    }
}
