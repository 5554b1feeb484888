//! RunInstances.

use aws_sdk_ec2::operation::run_instances::builders::RunInstancesFluentBuilder as Request;
use aws_sdk_ec2::types::{
    BlockDeviceMapping, CapacityReservationPreference, CapacityReservationSpecification,
    CapacityReservationTarget, EbsBlockDevice, HttpTokensState, IamInstanceProfileSpecification,
    InstanceInterruptionBehavior, InstanceMarketOptionsRequest, InstanceMetadataOptionsRequest,
    InstanceNetworkInterfaceSpecification, MarketType, Placement, ResourceType, SpotInstanceType,
    SpotMarketOptions, Tenancy, VolumeType,
};
use base64::prelude::{BASE64_STANDARD, Engine};
use model::cloud::{
    CloudError, CloudResult, Fault, Instance, Launch, LaunchRequirements, Market, ReservationKind,
    Unsupported, tag,
};
use model::text::printable;

use super::efa::{self, Interface};
use super::errors::is_go_ahead;
use super::instances::{self, NAME_TAG};
use super::session::call;
use super::{Aws, pairs, signed, tags_for, user_data};

const ACTION: &str = "ec2:RunInstances";
const MOST_USER_DATA: usize = 16 * 1024;
/// EC2's 50, less `Name` and our four.
const MOST_USER_TAGS: usize = 45;
const LARGEST_DISK_GB: u32 = 65_536;

pub(super) fn why_unsupported(wanted: &LaunchRequirements<'_>) -> Option<Unsupported> {
    let refuse = |argument, text: String| Some(Unsupported { argument, text });
    let settings = wanted.settings;
    if wanted.tags.len() > MOST_USER_TAGS {
        let count = wanted.tags.len();
        let room = format!("EC2 has room for {MOST_USER_TAGS} tags beside ours");
        return refuse("tags", format!("{room}, and there are {count}. Remove some."));
    }
    for (key, value) in wanted.tags {
        if key.to_ascii_lowercase().starts_with("aws:")
            || key.chars().count() > 128
            || value.chars().count() > 256
        {
            let rules =
                "keys have up to 128 characters and do not start with `aws:`, and values have up to 256";
            return refuse("tags", format!("EC2 refuses the tag \"{}\": {rules}.", printable(key)));
        }
    }
    let size = user_data::compose(settings).map_or(0, |data| data.len());
    if size > MOST_USER_DATA {
        let remedy = "Compress it with base64gzip() into `user_data_base64`, or have it download the rest.";
        let cause =
            format!("EC2 takes {MOST_USER_DATA} bytes of user data, SSH keys included, and this is {size}.");
        return refuse("user_data", format!("{cause} {remedy}"));
    }
    if settings.disk_gb.is_some_and(|size| size > LARGEST_DISK_GB) {
        return refuse("disk_gb", format!("An EC2 root disk holds at most {LARGEST_DISK_GB} GB."));
    }
    if settings.rdma && settings.public_ip == Some(true) && efa::has_several(wanted.hardware) {
        let name = &wanted.hardware.name;
        let cause = format!(
            "With `rdma`, {name} has several network interfaces, and EC2 gives such a node no public address."
        );
        let remedy = "Remove `public_ip`, and use a subnet with a NAT gateway.";
        return refuse("public_ip", format!("{cause} {remedy}"));
    }
    None
}

impl Aws {
    async fn request(&self, launch: &Launch) -> CloudResult<Request> {
        let region = &launch.site.region;
        let interfaces = if launch.settings.rdma {
            efa::layout(&*self.type_details(region, &launch.instance_type).await?)
        } else {
            vec![Interface::PRIMARY]
        };
        let request =
            self.session.ec2(region).await?.run_instances().placement(self.placement(launch).await?);
        Ok(with_network(with_market(with_settings(request, launch), launch), launch, &interfaces))
    }

    pub(super) async fn rehearse(&self, launch: &Launch) -> CloudResult<()> {
        let request = self.request(launch).await?.dry_run(true);
        match call!(self.session, &launch.site.region, ACTION, request).await {
            Err(error) if !is_go_ahead(&error) => Err(error),
            _ => Ok(()),
        }
    }

    pub(super) async fn run_instances(&self, launch: &Launch) -> CloudResult<Vec<Instance>> {
        let request = self.request(launch).await?;
        let reply = self.session.once(&launch.site.region, ACTION, || request.send()).await?;
        let launched = reply.instances.into_iter().flatten();
        let launched: Vec<_> =
            launched.filter_map(|instance| instances::read(&launch.site, instance)).collect();
        if launched.is_empty() {
            return Err(CloudError::new(Fault::Unanswered, ACTION, "", "The reply names no instance."));
        }
        Ok(launched)
    }

    async fn placement(&self, launch: &Launch) -> CloudResult<Placement> {
        let mut placement = Placement::builder().availability_zone(&launch.zone);
        if let Some(reservation) = &launch.reservation {
            placement = placement.set_tenancy(reservation.dedicated.then_some(Tenancy::Dedicated));
            if let Some(arn) = &reservation.placement_group {
                placement = self.join_group(&launch.site.region, arn, placement).await?;
            }
        } else if let Some(fabric) = &launch.fabric {
            placement = placement.set_group_name(fabric.group.clone());
        }
        Ok(placement.build())
    }
}

fn with_settings(request: Request, launch: &Launch) -> Request {
    let settings = &launch.settings;
    let root = EbsBlockDevice::builder()
        .encrypted(true)
        .delete_on_termination(true)
        .volume_type(VolumeType::Gp3)
        .set_volume_size(settings.disk_gb.or(launch.image.disk_gb).map(signed));
    let root =
        BlockDeviceMapping::builder().set_device_name(launch.image.root_device.clone()).ebs(root.build());
    // A container is one more hop from the metadata service.
    let metadata = InstanceMetadataOptionsRequest::builder()
        .http_tokens(HttpTokensState::Required)
        .http_put_response_hop_limit(2);
    let profile = settings.instance_profile.as_ref().map(|profile| {
        let specification = IamInstanceProfileSpecification::builder();
        if profile.starts_with("arn:") { specification.arn(profile) } else { specification.name(profile) }
            .build()
    });
    let node_tags = pairs(&launch.tags).chain([(NAME_TAG, &*launch.name)]);
    let disk_tags = pairs(&launch.tags).filter(|(key, _)| ![tag::OWNED, tag::SPEC].contains(key));
    request
        .client_token(&launch.token)
        .instance_type(launch.instance_type.as_str().into())
        .image_id(&launch.image.id)
        .min_count(signed(launch.at_least))
        .max_count(signed(launch.at_most))
        .block_device_mappings(root.build())
        .metadata_options(metadata.build())
        .set_iam_instance_profile(profile)
        .set_key_name(settings.key_name.clone())
        .set_user_data(user_data::compose(settings).map(|data| BASE64_STANDARD.encode(data)))
        .tag_specifications(tags_for(ResourceType::Instance, node_tags))
        .tag_specifications(tags_for(ResourceType::Volume, disk_tags))
}

fn with_market(request: Request, launch: &Launch) -> Request {
    let market = InstanceMarketOptionsRequest::builder();
    let capacity = CapacityReservationSpecification::builder();
    match &launch.reservation {
        Some(reservation) => {
            let market_type = match reservation.kind {
                ReservationKind::CapacityReservation => None,
                ReservationKind::CapacityBlock => Some(MarketType::CapacityBlock),
                ReservationKind::Interruptible => Some(MarketType::InterruptibleCapacityReservation),
            };
            let target = CapacityReservationTarget::builder().capacity_reservation_id(&reservation.id);
            request
                .set_instance_market_options(market_type.map(|kind| market.market_type(kind).build()))
                .capacity_reservation_specification(
                    capacity.capacity_reservation_target(target.build()).build(),
                )
        }
        None if launch.market == Market::Spot => {
            let spot = SpotMarketOptions::builder()
                .spot_instance_type(SpotInstanceType::OneTime)
                .instance_interruption_behavior(InstanceInterruptionBehavior::Terminate);
            let market = market.market_type(MarketType::Spot).spot_options(spot.build());
            request.instance_market_options(market.build())
        }
        // By default it would take a slot in any open reservation, which may be another team's.
        None => request.capacity_reservation_specification(
            capacity.capacity_reservation_preference(CapacityReservationPreference::None).build(),
        ),
    }
}

fn with_network(request: Request, launch: &Launch, interfaces: &[Interface]) -> Request {
    let fabric_groups = launch.fabric.iter().flat_map(|fabric| &fabric.security_group_ids);
    let groups: Vec<_> = launch.settings.security_group_ids.iter().chain(fabric_groups).cloned().collect();
    let groups = (!groups.is_empty()).then_some(groups);
    if !launch.settings.rdma && launch.settings.public_ip.is_none() {
        return request.set_subnet_id(launch.subnet_id.clone()).set_security_group_ids(groups);
    }
    let public_ip = launch.settings.public_ip.filter(|_| interfaces.len() == 1);
    let interfaces = interfaces.iter().map(|interface| {
        // EC2 has been known to refuse the name of its default kind.
        let kind = (interface.kind != Interface::PRIMARY.kind).then(|| interface.kind.to_owned());
        InstanceNetworkInterfaceSpecification::builder()
            .network_card_index(interface.card)
            .device_index(interface.device)
            .set_interface_type(kind)
            .set_subnet_id(launch.subnet_id.clone())
            .set_groups(groups.clone())
            .set_associate_public_ip_address(public_ip)
            .delete_on_termination(true)
            .build()
    });
    request.set_network_interfaces(Some(interfaces.collect()))
}
