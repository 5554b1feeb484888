//! The request that launches one instance.

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use model::cloud::{CloudResult, Instance, Launch, LaunchSettings, Market};
use serde_json::{Value, json};

use super::Oci;
use super::client::Call;
use super::errors::{LAUNCH, mistake};
use super::fabric::RDMA_PLUGINS;
use super::fault_domains::Claim;
use super::instances::Described;

impl Oci {
    pub(super) async fn launch_one(&self, launch: &Launch) -> CloudResult<Instance> {
        if launch.at_least > 1 || launch.at_most == 0 {
            return Err(mistake(LAUNCH, "OCI launches exactly one instance a call."));
        }
        let subnet = (launch.subnet_id.as_deref())
            .ok_or_else(|| mistake(LAUNCH, "OCI has no default subnet. Add a location with subnet_ids."))?;
        let (site, shape) = (&launch.site, &launch.instance_type);
        let reservation_id = reservation_id(launch)?;
        let reservation = reservation_id.filter(|id| !id.is_empty());
        let claim = match reservation {
            Some(id) => self.fault_domains.claim(id, shape, &launch.token),
            None => Claim { fault_domain: None, token: launch.token.clone() },
        };
        let settings = &launch.settings;
        let fabric = launch.fabric.as_ref();
        let groups: Vec<_> = (settings.security_group_ids.iter())
            .chain(fabric.into_iter().flat_map(|fabric| &fabric.security_group_ids))
            .collect();
        let plugins = RDMA_PLUGINS.map(|name| json!({ "name": name, "desiredState": "ENABLED" }));
        let mut body = json!({
            "availabilityDomain": launch.zone,
            "faultDomain": claim.fault_domain,
            "compartmentId": self.client.compartment(site).await?,
            "shape": shape,
            "shapeConfig": self.shape_config(site, &launch.zone, shape),
            "displayName": launch.name,
            "freeformTags": launch.tags,
            "sourceDetails": {
                "sourceType": "image",
                "imageId": launch.image.id,
                "bootVolumeSizeInGBs": settings.disk_gb,
            },
            "createVnicDetails": {
                "subnetId": subnet,
                "assignPublicIp": settings.public_ip,
                "nsgIds": (!groups.is_empty()).then_some(groups),
            },
            "metadata": metadata(settings),
            "instanceOptions": { "areLegacyImdsEndpointsDisabled": true },
            "capacityReservationId": reservation_id,
            "preemptibleInstanceConfig": (launch.market == Market::Spot)
                .then(|| json!({ "preemptionAction": { "type": "TERMINATE", "preserveBootVolume": false } })),
            "computeClusterId": fabric.and_then(|fabric| fabric.group.as_ref()),
            "agentConfig": settings.rdma.then(|| json!({ "areAllPluginsDisabled": false, "pluginsConfig": plugins })),
        });
        drop_nulls(&mut body);
        let call = Call::new(LAUNCH, &site.region, &["instances"])
            .header("opc-retry-token", &claim.token)
            .post(body);
        match self.client.send_once(&call).await {
            Ok(reply) => Ok(reply.json::<Described>(LAUNCH)?.instance(site)),
            Err(mut error) => {
                if let Some(id) = reservation {
                    error.fault = self.judge_refusal(launch, id, &claim, &error).await;
                }
                Err(error)
            }
        }
    }
}

fn reservation_id(launch: &Launch) -> CloudResult<Option<&str>> {
    match (launch.market, &launch.reservation) {
        (Market::Reserved, Some(reservation)) => Ok(Some(&reservation.id)),
        (Market::Reserved, None) => Err(mistake(LAUNCH, "A reserved launch names no reservation.")),
        // Without the empty ID, OCI takes a slot of the tenancy's default reservation.
        (Market::OnDemand, _) => Ok(Some("")),
        (Market::Spot, _) => Ok(None),
    }
}

pub fn metadata(settings: &LaunchSettings) -> Value {
    let keys = settings.ssh_public_keys.iter().map(|key| key.trim()).join("\n");
    let user_data = BASE64_STANDARD.encode(settings.user_data.as_deref().unwrap_or_default());
    [("ssh_authorized_keys", keys), ("user_data", user_data)]
        .into_iter()
        .filter(|(_, text)| !text.is_empty())
        .collect()
}

pub fn drop_nulls(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.retain(|_, field| !field.is_null());
        fields.values_mut().for_each(drop_nulls);
    }
}
