//! The part of a RunInstances request that says what each instance is like.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::images::Image;
use super::instance_types::InstanceType;
use super::instances::{Disk, LaunchSettings, MetadataOptions};
use super::query::{COMBINATION, Checked, Params, RESERVATION_TARGET, Refusal, require, validate};
use super::state::Ec2;
use super::tags;
use crate::cloud::Tags;

const MAX_USER_DATA_BYTES: usize = 16384;
const BAD_MAPPING: &str = "InvalidBlockDeviceMapping";

impl Ec2<'_> {
    pub fn launch_settings(&self, kind: &InstanceType) -> Checked<LaunchSettings> {
        let params = self.params;
        let id = params.required("ImageId")?;
        let image = self.image(id)?;
        let mismatch = format!(
            "The architecture '{}' of the specified instance type does not match the architecture '{}' of the specified AMI.",
            kind.architecture, image.architecture
        );
        validate(image.architecture == kind.architecture, mismatch)?;
        let key_name = params.owned("KeyName");
        key_name.iter().try_for_each(|name| self.check_key_pair(name))?;
        let taggable = ["instance", "volume", "network-interface", "spot-instances-request"];
        let launch_tags = tags::specifications(params, &taggable)?;
        let (reservation_preference, reservation_target) = reservation_specification(params)?;
        Ok(LaunchSettings {
            image: id.into(),
            architecture: image.architecture,
            platform: image.platform.clone(),
            root_device: image.root_device.clone(),
            tenancy: params.choice("Placement.Tenancy", &["default", "dedicated"])?.unwrap_or("default"),
            key_name,
            instance_profile: self.instance_profile()?,
            client_token: params.client_token()?,
            reservation_preference,
            reservation_target,
            user_data: params.get("UserData").map(user_data).transpose()?,
            disks: disks(params, image)?,
            metadata_options: metadata_options(params, launch_tags.get("instance"))?,
            launch_tags,
        })
    }
}

fn reservation_specification(params: &Params) -> Checked<(Option<&'static str>, Option<String>)> {
    let group =
        "CapacityReservationSpecification.CapacityReservationTarget.CapacityReservationResourceGroupArn";
    validate(!params.has(group), "The resource group does not exist: the sandbox has none.")?;
    let preferences = ["open", "none", "capacity-reservations-only"];
    let preference =
        params.choice("CapacityReservationSpecification.CapacityReservationPreference", &preferences)?;
    let target = params.owned(RESERVATION_TARGET);
    let conflicts = target.is_some() && matches!(preference, Some("open" | "none"));
    require(!conflicts, COMBINATION, "This CapacityReservationPreference cannot be used with a target.")?;
    Ok((preference.or(target.is_none().then_some("open")), target))
}

fn user_data(encoded: &str) -> Checked<String> {
    let malformed = "InvalidUserData.Malformed";
    let bytes = BASE64_STANDARD
        .decode(encoded)
        .map_err(|_| Refusal::new(malformed, "Invalid BASE64 encoding of user data."))?;
    require(bytes.len() <= MAX_USER_DATA_BYTES, malformed, "User data is limited to 16384 bytes")?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn metadata_options(params: &Params, tags: Option<&Tags>) -> Checked<MetadataOptions> {
    let switch = ["enabled", "disabled"];
    let options = MetadataOptions {
        http_tokens: params
            .choice("MetadataOptions.HttpTokens", &["optional", "required"])?
            .unwrap_or("optional"),
        http_endpoint: params.choice("MetadataOptions.HttpEndpoint", &switch)?.unwrap_or("enabled"),
        hop_limit: params.number("MetadataOptions.HttpPutResponseHopLimit", 1, 64)?.unwrap_or(1),
        instance_metadata_tags: params
            .choice("MetadataOptions.InstanceMetadataTags", &switch)?
            .unwrap_or("disabled"),
    };
    let exposed = tags.filter(|_| options.instance_metadata_tags == "enabled");
    match exposed.and_then(|tags| tags.keys().find(|key| key.contains([' ', '/']))) {
        Some(key) => Err(Refusal::invalid(format!(
            "'{key}' is not a valid tag key when tags are in instance metadata."
        ))),
        None => Ok(options),
    }
}

/// A mapping for any device but the image's root adds a disk, and leaves the root as it is.
fn disks(params: &Params, image: &Image) -> Checked<Vec<Disk>> {
    let mut mappings = params.structures("BlockDeviceMapping");
    mappings.retain(|mapping| !mapping.has("VirtualName") && !mapping.has("NoDevice"));
    if !mappings.iter().any(|mapping| mapping.get("DeviceName") == Some(&image.root_device)) {
        mappings.insert(0, Params([("DeviceName".to_owned(), image.root_device.clone())].into()));
    }
    let mut disks: Vec<Disk> = Vec::new();
    for mapping in &mappings {
        let disk = disk(mapping, image)?;
        let is_new = disks.iter().all(|other| other.device != disk.device);
        require(
            is_new,
            BAD_MAPPING,
            format!("The device '{}' is used in more than one mapping", disk.device),
        )?;
        disks.push(disk);
    }
    Ok(disks)
}

fn disk(mapping: &Params, image: &Image) -> Checked<Disk> {
    let device = mapping.required("DeviceName")?;
    let snapshot_gb = (device == image.root_device).then_some(image.root_gb);
    let size_gb = mapping.number("Ebs.VolumeSize", 1, 65536)?.or(snapshot_gb);
    let size_gb = size_gb.ok_or_else(|| Refusal::missing("size or snapshotId"))?;
    let too_small =
        format!("Volume of size {size_gb}GB is smaller than snapshot, expect size >= {}GB", image.root_gb);
    require(snapshot_gb.is_none_or(|least| size_gb >= least), BAD_MAPPING, too_small)?;
    let kinds = ["gp2", "gp3", "io1", "io2", "st1", "sc1", "standard"];
    let disk = Disk {
        device: device.into(),
        size_gb,
        kind: mapping.choice("Ebs.VolumeType", &kinds)?.unwrap_or(if snapshot_gb.is_some() {
            "gp3"
        } else {
            "gp2"
        }),
        iops: mapping.number("Ebs.Iops", 100, 256_000)?,
        throughput: mapping.number("Ebs.Throughput", 125, 2000)?,
        encrypted: mapping.flag("Ebs.Encrypted")?.unwrap_or(false),
        kms_key: mapping.owned("Ebs.KmsKeyId"),
        delete_on_termination: mapping.flag("Ebs.DeleteOnTermination")?.unwrap_or(true),
    };
    let needs_iops = matches!(disk.kind, "io1" | "io2");
    require(
        disk.kind == "gp3" || disk.iops.is_some() == needs_iops,
        COMBINATION,
        "iops is required for io1 and io2, optional for gp3 and not supported otherwise.",
    )?;
    require(
        disk.kind == "gp3" || disk.throughput.is_none(),
        COMBINATION,
        "throughput is supported only for gp3.",
    )?;
    require(
        disk.encrypted || disk.kms_key.is_none(),
        "InvalidParameterDependency",
        "KmsKeyId requires Encrypted.",
    )?;
    Ok(disk)
}
