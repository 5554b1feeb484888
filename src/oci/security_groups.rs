//! Network security groups.

use model::cloud::{CloudResult, Referent, Site, Subnet};
use serde::Deserialize;

use super::Oci;
use super::client::Kind;

const GROUPS: Kind = Kind {
    collection: "networkSecurityGroups",
    get: "GetNetworkSecurityGroup",
    list: "ListNetworkSecurityGroups",
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Described {
    vcn_id: Option<String>,
    lifecycle_state: String,
}

impl Oci {
    pub(super) async fn security_group(
        &self,
        site: &Site,
        id: &str,
        beside: Option<&Subnet>,
    ) -> CloudResult<Option<Referent>> {
        // Groups live with their network, and that is where a policy lets them be listed.
        let compartment = beside.and_then(|subnet| subnet.compartment.clone()).or(site.compartment.clone());
        let group = self.client.find::<Described>(&GROUPS, &Site { compartment, ..site.clone() }, id).await?;
        Ok(group.map(|Described { vcn_id, lifecycle_state: state }| Referent {
            network: vcn_id,
            defect: (state != "AVAILABLE").then(|| format!("is {state}")),
        }))
    }
}
