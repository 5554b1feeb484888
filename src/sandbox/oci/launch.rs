//! LaunchInstance, and all that it refuses.

use std::sync::Arc;

use super::details::{Details, check_metadata, check_name};
use super::holdings::{FAULT_DOMAINS, Instance, Meter, State, Work};
use super::layout::{Subnet, Zone};
use super::names::WORK_REQUEST;
use super::refusal::{Answer, Checked, Refusal, require};
use super::shapes::Shape;
use super::state::Api;
use super::tags::{self, DefinedTags};
use crate::block::any_matches;

/// An instance's private and public address, in the subnet that has this `block`.
pub fn addresses(serial: u64, block: u8, is_public: bool) -> (String, Option<String>) {
    let host = format!("{}.{}", serial / 250 % 256, serial % 250 + 2);
    // This range is set aside for benchmarks, so it leads to nobody's machine.
    (format!("10.{block}.{host}"), is_public.then(|| format!("198.19.{host}")))
}

impl<'a> Api<'a> {
    pub fn launch(&mut self) -> Answer {
        let is_alive = |serial| self.own.instances.get(&serial).is_some_and(|instance| !instance.is_ending());
        let serial = match self.replayed(is_alive)? {
            Some(serial) => serial,
            None => self.create_instance(self.request.document()?)?,
        };
        let instance = self.own.instances.get(&serial).ok_or_else(Refusal::not_found)?;
        Ok(self.answer_with(instance).with("opc-work-request-id", self.ocid(WORK_REQUEST, instance.tail())))
    }

    fn create_instance(&mut self, details: Details) -> Checked<u64> {
        self.check_compartment(&details.compartment_id)?;
        let zone = self.zone(&details.availability_domain)?;
        let shape = self.launchable(&details, zone)?;
        let (tags, defined_tags) = (
            details.freeform_tags.clone().unwrap_or_default(),
            details.defined_tags.clone().unwrap_or_default(),
        );
        let metadata = details.metadata.clone().unwrap_or_default();
        tags::check(&tags, &defined_tags)?;
        check_metadata(&metadata, details.extended_metadata.as_ref())?;
        check_name(details.display_name.as_deref())?;
        details.check_market(shape)?;
        let asked_domain = details.fault_domain.as_ref().map(|name| {
            FAULT_DOMAINS
                .into_iter()
                .find(|known| known == name)
                .ok_or_else(|| Refusal::invalid("Invalid faultDomain"))
        });
        let asked_domain = asked_domain.transpose()?;
        let image = self.boot_image(&details, shape)?;
        let (subnet_id, subnet, is_public) = self.network(&details, zone)?;

        let mut meters = Vec::from_iter(self.claim_hostname(&details, &subnet_id)?);
        meters.extend(self.join_cluster(&details, shape, zone.number)?);
        let slot = self.reserved_slot(&details, zone.number, asked_domain)?;
        match &slot {
            Some(slot) => {
                meters.push((Meter::Slots { reservation: slot.reservation.clone(), index: slot.index }, 1))
            }
            None => meters.extend(self.claim_host(
                shape,
                zone.number,
                details.preemptible_instance_config.is_some(),
            )?),
        }

        let (serial, id) = self.allocate("instance");
        let spread = FAULT_DOMAINS.into_iter().nth(serial as usize % 3).unwrap_or_default();
        let (private_ip, public_ip) = addresses(serial, subnet.block, is_public);
        self.own.add(Instance {
            serial,
            id,
            zone: zone.number,
            fault_domain: asked_domain.or(slot.as_ref().and_then(|slot| slot.fault_domain)).unwrap_or(spread),
            image,
            subnet: subnet_id,
            reservation: slot.map(|slot| slot.reservation),
            private_ip,
            public_ip,
            retry_token: self.request.header("opc-retry-token").map(str::to_owned),
            created: self.now,
            listed_at: self.now + self.settings.timing.listing_lag,
            name: details.display_name.clone().unwrap_or_else(|| format!("instance{serial}")),
            tags,
            defined_tags,
            metadata,
            state: State::Provisioning,
            work: Work::InProgress,
            failure: self.doom.filter(|doom| doom.count > 0).map(|doom| doom.reason.clone()),
            etag: 1,
            due: self.now + self.settings.timing.startup_time,
            meters,
            details: Arc::new(details),
        });
        Ok(serial)
    }

    fn launchable(&self, details: &Details, zone: &Zone) -> Checked<&'a Shape> {
        let name = &details.shape;
        let is_here = self.layout.offers(zone, name) && !any_matches(&zone.not_launchable, name);
        let absent = || Refusal { message: format!("shape {name} not found"), ..Refusal::not_found() };
        let shape = self.shapes.get(name).filter(|_| is_here).ok_or_else(absent)?;
        require(
            !shape.is_flexible() || details.shape_config.is_some(),
            "A flexible shape needs shapeConfig",
        )?;
        Ok(shape)
    }

    fn boot_image(&self, details: &Details, shape: &Shape) -> Checked<String> {
        let source = details.source_details.as_ref();
        require(
            source.is_none_or(|it| it.source_type == "image"),
            "The sandbox has only the sourceType image",
        )?;
        let id = source.and_then(|source| source.image_id.clone()).or_else(|| details.image_id.clone());
        let id = id.ok_or_else(|| Refusal::missing("sourceDetails.imageId"))?;
        let image = self.image(&id).map_err(|_| Refusal::related(&id))?;
        require(image.state == "AVAILABLE", format!("Image {id} is {}", image.state))?;
        require(image.fits(shape), format!("Shape {} is not valid for image {id}.", shape.name))?;
        if let Some(size) = source.and_then(|source| source.size_gb) {
            require((50..=32_768).contains(&size), "bootVolumeSizeInGBs must be from 50 to 32768")?;
            let message =
                format!("Requested volume size {size}GB is smaller than the image's {}MB", image.size_mb);
            require(size * 1024 >= image.size_mb, message)?;
        }
        let vpus = source.and_then(|source| source.vpus_per_gb);
        require(
            matches!(vpus, None | Some(10 | 20 | 30..=120)),
            "bootVolumeVpusPerGB must be 10, 20 or 30 to 120",
        )?;
        Ok(id)
    }

    /// The subnet with its ID, and whether the instance gets a public address.
    fn network(&self, details: &Details, zone: &Zone) -> Checked<(String, &'a Subnet, bool)> {
        let vnic = details.create_vnic_details.as_ref();
        let id = vnic.and_then(|vnic| vnic.subnet_id.clone()).or_else(|| details.subnet_id.clone());
        let id = id.ok_or_else(|| Refusal::missing("createVnicDetails.subnetId"))?;
        let subnet = self.subnet(&id).map_err(|_| Refusal::related(&id))?;
        let state = subnet.member.state;
        require(matches!(state, "AVAILABLE" | "UPDATING"), format!("Subnet {id} is {state}"))?;
        let is_near = subnet.zone.is_none_or(|own| own == zone.number);
        require(is_near, format!("Subnet {id} is in another availability domain"))?;
        let is_public = vnic.and_then(|vnic| vnic.assign_public_ip).unwrap_or(subnet.is_public);
        require(
            subnet.is_public || !is_public,
            format!("Public IP addresses are prohibited in subnet {id}"),
        )?;
        require(details.nsg_ids().len() <= 5, "A VNIC has at most 5 network security groups")?;
        for name in details.nsg_ids() {
            let group = self.security_group(name).map_err(|_| Refusal::related(name))?;
            require(group.state == "AVAILABLE", format!("Network security group {name} is {}", group.state))?;
            let message = format!("Network security group {name} and subnet {id} are in different VCNs");
            require(group.vcn == subnet.member.vcn, message)?;
        }
        if let Some(tags) = vnic.and_then(|vnic| vnic.freeform_tags.as_ref()) {
            tags::check(tags, &DefinedTags::new())?;
        }
        Ok((id, subnet, is_public))
    }

    fn claim_hostname(&self, details: &Details, subnet: &str) -> Checked<Option<(Meter, u64)>> {
        let label = details.create_vnic_details.as_ref().and_then(|vnic| vnic.hostname_label.as_ref());
        let Some(label) = label else { return Ok(None) };
        let is_valid = label.len() <= 63
            && label.starts_with(|first: char| first.is_ascii_alphabetic())
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        require(is_valid, "Invalid hostnameLabel")?;
        let meter = Meter::Hostname { subnet: subnet.into(), label: label.to_ascii_lowercase() };
        require(self.own.used(&meter) == 0, format!("Hostname {label} is already used in subnet {subnet}"))?;
        Ok(Some((meter, 1)))
    }
}
