//! The two clouds as one run of the client meets them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use model::catalog::{Architecture, CloudName, Hardware, Reported, ReportedAccelerator};
use model::cloud::*;

use crate::geography::{Kind, Rack, Region, ZONES};
use crate::line::{Line, Sabotage, error, timestamp};
use crate::renewal::DEFAULT_IMAGE;
use crate::world::{Boot, Event, Machine, NEVER, Order, SECOND, World};

/// As AWS it launches in batches. As OCI it launches one node a call, lists no addresses, and cannot
/// change the tags of a preemptible node.
pub struct FakeCloud(pub CloudName, pub Arc<Line>);

fn region_of(site: &Site) -> Region {
    Region::called(&site.region)
}

fn zone_of(launch: &Launch) -> char {
    launch.zone.chars().last().unwrap()
}

fn address(id: &str) -> Option<String> {
    Some(format!("10.0.0.{}", &id[id.len() - 3..]))
}

impl FakeCloud {
    /// The machine as it was at `time`.
    fn view(&self, world: &World, machine: &Machine, time: u64) -> Instance {
        let Order { rack: Rack(region, zone, kind), market, reservation, on_fabric, .. } = &machine.order;
        let runs_on = reservation
            .as_ref()
            .map(|id| world.booking(id))
            .is_some_and(|it| !it.is_block && time >= it.ends);
        Instance {
            id: machine.id.clone(),
            site: region.site(),
            zone: region.zone(*zone),
            instance_type: kind.name(self.0).to_owned(),
            market: if runs_on { Market::OnDemand } else { *market },
            reservation_id: reservation.clone().filter(|_| !runs_on),
            phase: machine.phase_at(time),
            name: Some(machine.name.clone()),
            tags: machine.tags.clone(),
            image_id: Some(machine.image_at(time).clone()),
            subnet_id: None,
            private_ip: address(&machine.id).filter(|_| self.0 == CloudName::Aws),
            public_ip: world.address_of(&machine.id),
            ipv6: None,
            size: None,
            defined_tags: Tags::new(),
            notes: machine.notes.clone(),
            security_group_ids: Vec::new(),
            instance_profile: None,
            key_name: None,
            rdma: *on_fabric,
            launched_at: Some(timestamp(machine.launched)),
            death: None,
        }
    }
}

#[async_trait]
impl Cloud for FakeCloud {
    fn name(&self) -> CloudName {
        self.0
    }

    async fn account(&self, near: Option<&Site>) -> CloudResult<String> {
        let account = if self.1.weather.other_account { "theirs" } else { "ours" };
        let region = near.map(region_of).filter(|region| *region != Region::Shut).unwrap_or(Region::East);
        self.1.call("account", region, |_| Ok(account.to_owned())).await
    }

    async fn default_sites(&self) -> CloudResult<Vec<Site>> {
        Ok(Region::DEFAULTS.map(Region::site).into())
    }

    async fn enabled_sites(&self) -> CloudResult<Vec<Site>> {
        Ok(Region::OPEN.into_iter().filter(|region| region.cloud() == self.0).map(Region::site).collect())
    }

    async fn reservations(&self, site: &Site) -> CloudResult<Vec<Reservation>> {
        let ids: Vec<String> = self.1.world().bookings.iter().map(|booking| booking.id.clone()).collect();
        let found = futures::future::try_join_all(ids.iter().map(|id| self.reservation(site, id))).await?;
        Ok(found.into_iter().flatten().filter(|it| !it.state.is_over()).collect())
    }

    async fn site(&self, region: &str, _: Option<&str>) -> CloudResult<Site> {
        Ok(Region::called(region).site())
    }

    async fn zones(&self, site: &Site) -> CloudResult<Vec<Zone>> {
        let region = region_of(site);
        self.1.call("zones", region, |_| Ok(ZONES.map(|letter| region.zone(letter)).into())).await
    }

    async fn instance_types(&self, site: &Site, query: &TypeQuery) -> CloudResult<Vec<Reported>> {
        let report = |kind: Kind| Reported {
            cloud: self.0,
            name: kind.name(self.0).to_owned(),
            accelerator: (kind != Kind::Plain).then(|| ReportedAccelerator {
                name: kind.model().to_owned(),
                count: kind.gpus().into(),
                ..ReportedAccelerator::default()
            }),
            vcpus: Some(16),
            cores: None,
            memory_gb: 256.0,
            architecture: Some(Architecture::X86_64),
            processor: None,
            local_nvme: None,
            rdma_interfaces: 1,
            flexibility: None,
        };
        let plain = (*query != TypeQuery::Accelerated).then_some(Kind::Plain);
        self.1
            .call("types", region_of(site), |_| Ok(Kind::ALL.into_iter().chain(plain).map(report).collect()))
            .await
    }

    async fn offerings(
        &self,
        site: &Site,
        types: &[String],
    ) -> CloudResult<BTreeMap<String, BTreeSet<String>>> {
        let region = region_of(site);
        let everywhere = |name: &String| (name.clone(), ZONES.map(|letter| region.zone(letter).name).into());
        self.1.call("offerings", region, |_| Ok(types.iter().map(everywhere).collect())).await
    }

    async fn subnets(&self, _: &Site, _: &[String]) -> CloudResult<Vec<Subnet>> {
        Ok(vec![Subnet { id: "subnet".to_owned(), ..Subnet::default() }])
    }

    async fn referent(&self, site: &Site, reference: Reference<'_>) -> CloudResult<Option<Referent>> {
        let (Reference::SecurityGroup { id: key, .. }
        | Reference::PlacementGroup(key)
        | Reference::KeyPair(key)
        | Reference::InstanceProfile(key)) = reference;
        let exists =
            |world: &World| world.keys.contains(&key) || self.1.sabotage == Some(Sabotage::References);
        self.1.call("reference", region_of(site), |world| Ok(exists(world).then(Referent::default))).await
    }

    fn minimum_charge(&self, _: &str) -> Duration {
        Duration::from_secs(
            if self.0 == CloudName::Oci { Region::North } else { Region::East }.minimum_charge(),
        )
    }

    /// It checks no more than the permission.
    async fn dry_run(&self, launch: &Launch) -> CloudResult<()> {
        match self.1.weather.denied {
            _ if self.0 == CloudName::Oci => Ok(()),
            Some("launch") => Err(error(Fault::Denied, "launch")),
            _ => self.1.call("dry run", region_of(&launch.site), |_| Ok(())).await,
        }
    }

    async fn image(&self, _: &Site, id: &str) -> CloudResult<Option<Image>> {
        Ok(Some(Image { id: id.to_owned(), ..Image::default() }))
    }

    async fn default_image(&self, site: &Site, _: &Hardware) -> CloudResult<Option<Image>> {
        self.image(site, DEFAULT_IMAGE).await
    }

    async fn prices(
        &self,
        site: &Site,
        types: &[Arc<Hardware>],
        market: Market,
    ) -> CloudResult<Vec<LivePrice>> {
        let region = region_of(site);
        let prices =
            itertools::iproduct!(types.iter().map(|it| &it.name), ZONES).map(|(name, letter)| LivePrice {
                instance_type: name.clone(),
                zone: Some(region.zone(letter).name),
                hourly: f64::from(Rack(region, letter, Kind::called(self.0, name)).price(market)).into(),
            });
        let prices = prices.collect();
        self.1.call("prices", region, |_| Ok(prices)).await
    }

    fn quota_of(&self, _: &Site, _: &str, _: &Hardware, market: Market) -> Option<Quota> {
        Some(Quota { code: market.to_string(), name: String::new(), zone: None, unit: "GPUs", per_node: 1.0 })
    }

    async fn quota_use(&self, site: &Site, quota: &Quota) -> CloudResult<Option<QuotaUse>> {
        let (region, market) =
            (region_of(site), if quota.code == "spot" { Market::Spot } else { Market::OnDemand });
        let read = |world: &mut World| {
            Ok(Some(QuotaUse {
                limit: world.quota.into(),
                used: Some(world.quota_used(region, market).into()),
            }))
        };
        self.1.call("quota", region, read).await
    }

    async fn reservation(&self, site: &Site, id: &str) -> CloudResult<Option<Reservation>> {
        let region = region_of(site);
        let read = |world: &mut World| {
            let (booking, now) = (world.booking(id), world.now());
            let is_known = booking.rack.0 == region
                && now < booking.ends + 600 * SECOND
                && !self.1.weather.other_account;
            let slots = Slots { total: booking.size, free: world.free_slots(booking) };
            Ok(is_known.then(|| Reservation {
                id: id.to_owned(),
                site: site.clone(),
                zone: region.zone(booking.rack.1),
                kind: if booking.is_block {
                    ReservationKind::CapacityBlock
                } else {
                    ReservationKind::CapacityReservation
                },
                state: match now {
                    _ if now < booking.begins => ReservationState::Scheduled,
                    _ if now < booking.ends => ReservationState::Active,
                    _ => ReservationState::Expired,
                },
                slots: [(booking.rack.2.name(self.0).to_owned(), slots)].into(),
                starts_at: Some(timestamp(booking.begins)),
                usable_until: (booking.ends != NEVER).then(|| timestamp(booking.ends)),
                platform: None,
                dedicated: false,
                payer: None,
                placement_group: None,
            }))
        };
        self.1.call("reservation", region, read).await
    }

    fn why_unsupported(&self, _: &LaunchRequirements<'_>) -> Option<Unsupported> {
        None
    }

    fn batch_limit(&self) -> u32 {
        if self.0 == CloudName::Aws { 1000 } else { 1 }
    }

    fn tags_are_fixed(&self, market: Market) -> bool {
        self.0 == CloudName::Oci && market == Market::Spot
    }

    async fn prepare_fabric(&self, launch: &Launch) -> CloudResult<Fabric> {
        let group = (launch.fleet_name.clone(), region_of(&launch.site), zone_of(launch));
        let make = |world: &mut World| {
            if world.groups.insert(group.clone()) {
                world.record(Event::Write(format!("make group {group:?}")));
            }
            Ok(Fabric { group: Some(launch.fleet_name.clone()), ..Fabric::default() })
        };
        self.1.call("make fabric", group.1, make).await
    }

    async fn remove_fabric(&self, site: &Site, fleet_name: &str, keep: Option<&Instance>) -> CloudResult<()> {
        let region = region_of(site);
        let remove = |world: &mut World| {
            let mut outcome = Ok(());
            for letter in
                ZONES.into_iter().filter(|letter| keep.is_none_or(|it| it.zone != region.zone(*letter)))
            {
                let group = (fleet_name.to_owned(), region, letter);
                if world.is_in_use(&group) {
                    outcome = Err(Fault::Settling);
                } else if !self.1.weather.other_account && world.groups.remove(&group) {
                    world.record(Event::Write(format!("remove group {group:?}")));
                }
            }
            outcome
        };
        self.1.call("remove fabric", region, remove).await
    }

    fn belongings(&self) -> &dyn Belongings {
        self
    }

    fn reimaging(&self) -> &dyn Reimaging {
        self
    }

    fn target_groups(&self) -> Option<&dyn TargetGroups> {
        (self.0 == CloudName::Aws).then_some(self)
    }

    async fn why_unadoptable(&self, instance: &Instance, _: &LabelChange) -> CloudResult<Option<String>> {
        self.1.call("dry run", region_of(&instance.site), |_| Ok(None)).await
    }

    async fn launch(&self, launch: &Launch) -> CloudResult<Vec<Instance>> {
        assert!((1..=launch.at_most).contains(&launch.at_least) && launch.at_most <= self.batch_limit());
        let (line, region) = (&self.1, region_of(&launch.site));
        let order = Order {
            rack: Rack(region, zone_of(launch), Kind::called(self.0, &launch.hardware.name)),
            market: launch.market,
            reservation: launch.reservation.as_ref().map(|reservation| reservation.id.clone()),
            at_least: launch.at_least,
            at_most: launch.at_most,
            disk_gb: launch.settings.root_disk.size_gb,
            key: launch.settings.key_name.clone().or(launch.settings.security_group_ids.first().cloned()),
            is_checked: launch.settings.boot.check.is_some(),
            has_extras: !launch.settings.data_disks.is_empty(),
            on_fabric: launch.fabric.is_some(),
            image: launch.image.id.clone(),
            predecessor: launch.notes.get(&Note::Predecessor).cloned(),
            name: launch.name.clone(),
            tags: launch.tags.clone(),
        };
        let sent = line.world().now();
        let ticket = line.send("launch", region, true).await;
        let token = match line.sabotage {
            Some(Sabotage::TokenReuse) => format!("{}-{}", launch.token, ticket.call),
            _ => launch.token.clone(),
        };
        let outcome = ticket.refusal.map_or_else(|| line.fulfil(&order, &token), Err);
        let made = outcome.clone().unwrap_or_default();
        let heard = if ticket.loses_reply { Err(Fault::Unanswered) } else { outcome.map(drop) };
        line.world().record(Event::Launch { token, order: Box::new(order), sent, made: made.clone(), heard });
        line.pass(&ticket, true).await;
        heard.map_err(|fault| error(fault, "launch"))?;
        let world = line.world();
        Ok(made.iter().map(|id| self.view(&world, world.machine(id), world.now())).collect())
    }

    async fn instances(&self, site: &Site, query: InstanceQuery<'_>) -> CloudResult<Vec<Instance>> {
        let query = if let InstanceQuery::Recent(query) = query { *query } else { query };
        let region = region_of(site);
        let matches = |machine: &&Machine| match query {
            InstanceQuery::FleetId(id) => machine.tag("gpu-fleet:id") == id,
            InstanceQuery::FleetName(_) if self.1.sabotage == Some(Sabotage::Recovery) => false,
            InstanceQuery::FleetName(name) => machine.tag("gpu-fleet:name") == name,
            InstanceQuery::AnyFleet | InstanceQuery::Recent(_) => true,
            InstanceQuery::Ids(ids) => ids.contains(&machine.id),
        };
        let list = |world: &mut World| {
            let now = world.now();
            let listed = world.machines.iter().filter(|it| self.1.can_see(it, region, now)).filter(matches);
            let is_frozen = |machine: &Machine| {
                let was_terminated = |(_, event): &(u64, Event)| matches!(event, Event::Terminate(ids) if ids.contains(&machine.id));
                self.1.sabotage == Some(Sabotage::Freshness)
                    && machine.is_alive_at(self.1.began)
                    && !world.log.iter().any(was_terminated)
            };
            let time = |machine: &Machine| if is_frozen(machine) { self.1.began } else { now - machine.lag };
            Ok(listed.map(|machine| self.view(world, machine, time(machine))).collect())
        };
        self.1.call("list", region, list).await
    }

    async fn fill_details(&self, instance: &mut Instance) -> CloudResult<()> {
        if self.0 == CloudName::Oci {
            instance.private_ip =
                self.1.call("addresses", Region::North, |_| Ok(address(&instance.id))).await?;
        }
        Ok(())
    }

    async fn console(&self, site: &Site, id: &str) -> CloudResult<String> {
        let read = |world: &mut World| {
            let machine = world.machine(id);
            let has_spoken = machine.order.is_checked && world.now() >= machine.runs_from + 20 * SECOND;
            let (image, boot, disk) = machine.verdict_at(world.now());
            let word = match boot {
                _ if !has_spoken => return Ok("login: ".to_owned()),
                Boot::Broken
                    if self.1.sabotage != Some(Sabotage::Verdicts) || machine.order.predecessor.is_none() =>
                {
                    "failed"
                }
                Boot::Silent => return Ok("login: ".to_owned()),
                _ => "ready",
            };
            Ok(format!("\ngpu-fleet: {word} image={image} boot={disk}: so it is\n"))
        };
        self.1.call("console", region_of(site), read).await
    }

    async fn vitals(&self, site: &Site, ids: &[String]) -> CloudResult<HashMap<String, Vitals>> {
        let read = |world: &mut World| {
            let checks = |machine: &Machine| match machine.ailing.contains(&world.now()) {
                true => StatusChecks::Failing {
                    what: "It ails".to_owned(),
                    since: Some(timestamp(machine.ailing.start)),
                },
                false => StatusChecks::Passing,
            };
            Ok(ids
                .iter()
                .map(|id| (id.clone(), Vitals { checks: checks(world.machine(id)), event: None }))
                .collect())
        };
        self.1.call("vitals", region_of(site), read).await
    }

    async fn topology(&self, site: &Site, ids: &[String]) -> CloudResult<HashMap<String, Vec<String>>> {
        self.1
            .call("topology", region_of(site), |_| {
                Ok(ids.iter().map(|id| (id.clone(), vec![id.clone()])).collect())
            })
            .await
    }

    async fn label(&self, site: &Site, ids: &[String], change: &LabelChange) -> CloudResult<()> {
        let region = region_of(site);
        let label = |world: &mut World| {
            for position in self.1.known(world, region, ids)? {
                let machine = &mut world.machines[position];
                if self.tags_are_fixed(machine.order.market)
                    && (!change.set.is_empty() || !change.remove.is_empty() || !change.notes.is_empty())
                {
                    return Err(Fault::Mistake);
                }
                machine.name = change.name.clone().unwrap_or(machine.name.clone());
                if change.set.contains_key(tag::OWNED) && !machine.tags.contains_key(tag::OWNED) {
                    machine.marked_in = Some(self.1.run);
                }
                machine.tags.retain(|key, _| !change.remove.contains(key));
                machine.tags.extend(change.set.clone());
                machine.notes.retain(|note, _| !change.notes.contains_key(note));
                machine
                    .notes
                    .extend(change.notes.iter().filter_map(|(note, text)| Some((*note, text.clone()?))));
                let id = machine.id.clone();
                world.record(Event::Write(format!(
                    "label {id}: {:?} {:?} {:?}",
                    change.name, change.set, change.notes
                )));
            }
            Ok(())
        };
        self.1.change("label", region, label).await
    }

    async fn terminate(&self, site: &Site, ids: &[String]) -> CloudResult<()> {
        let region = region_of(site);
        let terminate = |world: &mut World| {
            // A batch fails as a whole. Single calls take effect one by one.
            let mut outcome = Ok(());
            for ids in ids.chunks(self.batch_limit() as usize) {
                if let Err(fault) = self.1.known(world, region, ids) {
                    outcome = Err(fault);
                } else if ids.iter().any(|id| world.machine(id).is_protected) {
                    outcome = Err(Fault::Mistake);
                } else if self.1.sabotage != Some(Sabotage::Undo)
                    || world.machine(&ids[0]).run != Some(self.1.run)
                {
                    let now = world.now();
                    // OCI deletes a node's volumes only when it is asked to terminate the node.
                    let ending =
                        ids.iter().filter(|id| region == Region::North && world.machine(id).is_alive_at(now));
                    let ending: Vec<_> = ending.cloned().map(Some).collect();
                    world.chattels.retain(|it| !ending.contains(&it.holder));
                    ids.iter().for_each(|id| world.note_requests(id));
                    ids.iter().for_each(|id| world.doom(id, now));
                    world.record(Event::Terminate(ids.to_vec()));
                }
            }
            outcome
        };
        self.1.change("terminate", region, terminate).await
    }
}
