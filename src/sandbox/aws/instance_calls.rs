//! The calls that list and end instances.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use itertools::Itertools;
use serde_json::{Value, json};

use super::instances::{Instance, Interface, State, USER_SHUTDOWN};
use super::listing::Listing;
use super::query::{Answer, Checked, Refusal, require, stable_id, unknown_id, validate};
use super::state::Ec2;
use super::tags::tag_set;
use crate::clock;

const FILTERS: &str = "instance-id instance-state-name=/instanceState/name \
    instance-state-code=/instanceState/code instance-type instance-lifecycle \
    availability-zone=/placement/availabilityZone availability-zone-id=/placement/availabilityZoneId \
    placement-group-name=/placement/groupName capacity-reservation-id client-token image-id subnet-id vpc-id";

impl Ec2<'_> {
    fn listed_instance(&self, id: &str) -> Checked<&Instance> {
        let listed = self.own.instances.get(id).filter(|instance| instance.is_listed(self.now));
        listed.ok_or_else(|| unknown_id("InvalidInstanceID", "i", id))
    }

    pub fn describe_instances(&self) -> Answer {
        let listing = Listing::read(self, "InstanceId", 5..=1000, FILTERS)?;
        listing.check_ids(|id| self.listed_instance(id))?;
        let ids: BTreeSet<&String> = listing.ids().iter().collect();
        let candidates: Box<dyn Iterator<Item = &Instance>> = if ids.is_empty() {
            Box::new(self.own.instances.range(listing.after.clone()..).map(|(_, instance)| instance))
        } else {
            Box::new(ids.into_iter().filter_map(|id| self.own.instances.get(id)))
        };
        let wanted = candidates
            .filter(|instance| instance.is_listed(self.now) && listing.accepts_tags(&instance.tags));
        let (page, token) =
            listing.split(wanted.map(|instance| (&instance.id, self.describe_instance(instance))));
        let mut by_batch = std::collections::BTreeMap::<&str, Vec<Value>>::new();
        for item in page {
            if let Some(instance) = item["instanceId"].as_str().and_then(|id| self.own.instances.get(id)) {
                by_batch.entry(&instance.batch.id).or_default().push(item);
            }
        }
        let mut reply = json!({ "nextToken": token });
        reply["reservationSet"] =
            by_batch.into_iter().map(|(id, items)| self.describe_batch(id, items)).collect();
        Ok(reply)
    }

    pub fn terminate_instances(&mut self) -> Answer {
        let ids = self.params.list("InstanceId");
        require(!ids.is_empty(), "InvalidParameterCombination", "No instances specified")?;
        validate(ids.len() <= 1000, "At most 1000 instances can be terminated at once")?;
        let named: Vec<&Instance> = ids.iter().map(|id| self.listed_instance(id)).try_collect()?;
        // A protected instance spares all of its zone. Those elsewhere go, although the call fails.
        let protected = || named.iter().filter(|instance| instance.is_protected && !instance.is_ending());
        let spared: BTreeSet<&String> = protected().map(|instance| &instance.batch.zone).collect();
        let going: Vec<String> =
            named.iter().filter(|it| !spared.contains(&it.batch.zone)).map(|it| it.id.clone()).collect();
        let refusal = protected().next().map(|Instance { id, .. }| {
            let message = format!(
                "The instance '{id}' may not be terminated. \
                 Modify its 'disableApiTermination' instance attribute and try again."
            );
            Refusal::new("OperationNotPermitted", message)
        });
        let mut changes = Vec::new();
        for id in &going {
            self.own.change(id, |instance| {
                let previous = instance.state.describe();
                instance.shut_down(USER_SHUTDOWN, self.now, &self.settings.timing);
                let current = instance.state.describe();
                changes.push(json!({ "instanceId": id, "previousState": previous, "currentState": current }));
            });
        }
        refusal.map_or(Ok(json!({ "instancesSet": changes })), Err)
    }

    pub fn describe_batch(&self, id: &str, instances: Vec<Value>) -> Value {
        let mut batch = json!({ "reservationId": id, "ownerId": self.own.account, "groupSet": [] });
        batch["instancesSet"] = Value::Array(instances);
        batch
    }

    pub fn describe_instance(&self, instance: &Instance) -> Value {
        let (batch, settings) = (&instance.batch, &instance.batch.settings);
        let region = &self.own.region;
        let host_name = |prefix: &str, address: Option<Ipv4Addr>, domain: &str| {
            let dashed = address.map(|address| address.to_string().replace('.', "-"));
            dashed.map(|dashed| format!("{prefix}-{dashed}.{region}.compute.{domain}")).unwrap_or_default()
        };
        let mut item = json!({
            "instanceId": instance.id,
            "imageId": settings.image,
            "instanceType": batch.instance_type,
            "instanceState": instance.state.describe(),
            "stateReason": instance.state_reason().map(|code| json!({ "code": code, "message": explain(code) })),
            "amiLaunchIndex": instance.launch_index,
            "launchTime": clock::format(batch.launched_at),
            "clientToken": settings.client_token,
            "keyName": settings.key_name,
            "architecture": settings.architecture,
            "platformDetails": settings.platform,
            "rootDeviceName": settings.root_device,
            "rootDeviceType": "ebs",
            "instanceLifecycle": instance.market.wire_name(),
            "capacityReservationId": instance.reservation_id,
            "privateIpAddress": instance.private_ip(),
            "ipAddress": instance.public_ip(),
            "privateDnsName": host_name("ip", instance.private_ip(), "internal"),
            "dnsName": host_name("ec2", instance.public_ip(), "invalid"),
        });
        item["tagSet"] = tag_set(&instance.tags);
        item["placement"] = json!({
            "availabilityZone": batch.zone,
            "availabilityZoneId": self.layout.zone_id(&batch.zone),
            "groupName": batch.placement_group.as_deref().unwrap_or_default(),
            "groupId": batch.placement_group.as_ref().and_then(|name| Some(self.own.placement_group_named(name)?.0)),
            "tenancy": settings.tenancy,
        });
        item["cpuOptions"] = json!({ "coreCount": batch.vcpus, "threadsPerCore": 1 });
        if settings.architecture == "x86_64" && batch.vcpus.is_multiple_of(2) {
            item["cpuOptions"] = json!({ "coreCount": batch.vcpus / 2, "threadsPerCore": 2 });
        }
        item["capacityReservationSpecification"] = json!({
            "capacityReservationPreference": settings.reservation_preference,
            "capacityReservationTarget":
                settings.reservation_target.as_ref().map(|id| json!({ "capacityReservationId": id })),
        });
        item["metadataOptions"] = json!({
            "state": "applied",
            "httpTokens": settings.metadata_options.http_tokens,
            "httpEndpoint": settings.metadata_options.http_endpoint,
            "httpPutResponseHopLimit": settings.metadata_options.hop_limit,
            "instanceMetadataTags": settings.metadata_options.instance_metadata_tags,
        });
        // A terminated instance is listed without its network, disks and role.
        if instance.state != State::Terminated {
            self.describe_attachments(instance, &mut item);
        }
        item
    }

    fn describe_attachments(&self, instance: &Instance, item: &mut Value) {
        let batch = &instance.batch;
        let groups = |interface: &Interface| -> Value {
            let name = |id| self.own.security_groups.get(id).map(|group| &group.name);
            interface
                .security_groups
                .iter()
                .map(|id| json!({ "groupId": id, "groupName": name(id) }))
                .collect()
        };
        let interfaces = batch.interfaces.iter().zip(&instance.private_ips).enumerate();
        let interfaces = interfaces.map(|(index, (interface, address))| {
            json!({
                "networkInterfaceId": stable_id("eni", (&instance.id, index)),
                "interfaceType": interface.kind,
                "subnetId": interface.subnet,
                "vpcId": batch.vpc,
                "privateIpAddress": address,
                "groupSet": groups(interface),
                "association": instance.public_ip().filter(|_| index == 0).map(|ip| json!({ "publicIp": ip })),
                "attachment": { "networkCardIndex": interface.card, "deviceIndex": interface.device },
            })
        });
        let disks = batch.settings.disks.iter().map(|disk| {
            let volume = stable_id("vol", (&instance.id, &disk.device));
            let ebs = json!({ "volumeId": volume, "status": "attached", "deleteOnTermination": disk.delete_on_termination });
            json!({ "deviceName": disk.device, "ebs": ebs })
        });
        item["subnetId"] = json!(batch.subnet);
        item["vpcId"] = json!(batch.vpc);
        item["groupSet"] = batch.interfaces.first().map(groups).unwrap_or_default();
        item["networkInterfaceSet"] = interfaces.collect();
        item["blockDeviceMapping"] = disks.collect();
        if let Some(name) = &batch.settings.instance_profile {
            let arn = format!("arn:aws:iam::{}:instance-profile/{name}", self.own.account);
            item["iamInstanceProfile"] = json!({ "arn": arn });
        }
    }
}

fn explain(reason: &str) -> String {
    let text = match reason {
        USER_SHUTDOWN => "User initiated shutdown",
        "Server.SpotInstanceTermination" => "Spot instance termination",
        "Server.InsufficientInstanceCapacity" => "Insufficient capacity to satisfy instance request",
        "Server.InternalError" | "Client.InternalError" => "Internal error on launch",
        _ => "The instance was terminated",
    };
    format!("{reason}: {text}")
}
