//! What is asked of a cloud when nodes are launched or relabelled.

use std::collections::BTreeSet;
use std::fmt;

use super::{Image, Market, Reservation, Site, Subnet, Tags};
use crate::catalog::Hardware;

/// How a node is set up. A change to any of this makes running nodes outdated.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct LaunchSettings {
    /// Not encoded. Secret.
    pub user_data: Option<Vec<u8>>,
    pub ssh_public_keys: Vec<String>,
    pub disk_gb: Option<u32>,
    pub public_ip: Option<bool>,
    pub rdma: bool,
    /// The image that the user chose, if any.
    pub image_id: Option<String>,
    pub security_group_ids: Vec<String>,
    pub instance_profile: Option<String>,
    pub key_name: Option<String>,
}

impl fmt::Debug for LaunchSettings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("LaunchSettings").field("image_id", &self.image_id).finish_non_exhaustive()
    }
}

/// Something that a launch names, and that only the launch itself would otherwise find wanting.
#[derive(Clone, Copy, Debug)]
pub enum Reference<'a> {
    /// `beside` is a subnet that it is to be used with, if one is known.
    SecurityGroup {
        id: &'a str,
        beside: Option<&'a Subnet>,
    },
    KeyPair(&'a str),
    /// A name or an ARN.
    InstanceProfile(&'a str),
}

/// What a [`Reference`] names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Referent {
    /// The VPC or VCN that it belongs to.
    pub network: Option<String>,
    /// Why no launch can use it. Completes "it …".
    pub defect: Option<String>,
}

/// One request for nodes of one type, in one zone and market.
#[derive(Clone, Debug)]
pub struct Launch {
    pub site: Site,
    pub zone: String,
    /// None for the zone's default subnet.
    pub subnet_id: Option<String>,
    pub instance_type: String,
    pub market: Market,
    /// Present exactly when `market` is reserved.
    pub reservation: Option<Reservation>,
    /// With room for fewer than this, nothing is launched.
    pub at_least: u32,
    pub at_most: u32,
    /// Makes a repeat of this request launch nothing more. Up to 64 ASCII characters.
    pub token: String,
    pub image: Image,
    pub settings: LaunchSettings,
    pub fabric: Option<Fabric>,
    pub fleet_name: String,
    /// The name of each instance.
    pub name: String,
    /// The user's and ours.
    pub tags: Tags,
}

/// What a launch joins in order to be on the RDMA fabric.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fabric {
    /// To be used beside the user's.
    pub security_group_ids: Vec<String>,
    /// A placement group or a compute cluster.
    pub group: Option<String>,
}

/// A launch as far as it is known before any zone is chosen.
#[derive(Clone, Copy, Debug)]
pub struct LaunchRequirements<'a> {
    pub hardware: &'a Hardware,
    pub market: Market,
    pub settings: &'a LaunchSettings,
    /// The user's alone.
    pub tags: &'a Tags,
    pub has_subnets: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unsupported {
    /// The fleet's argument at fault, such as `tags`, or its location's, such as `subnet_ids`.
    pub argument: &'static str,
    /// The cause and the remedy.
    pub text: String,
}

/// Other tags are left as they are.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LabelChange {
    pub name: Option<String>,
    pub set: Tags,
    pub remove: BTreeSet<String>,
}
