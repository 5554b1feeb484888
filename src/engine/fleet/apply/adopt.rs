//! Taking up the nodes that an interrupted apply launched, instead of launching them twice.

use itertools::Itertools;
use model::cloud::{Instance, InstanceQuery, Market, Site, tag};
use model::text::{counted, some_of};

use super::{Halt, Run};
use crate::fleet::discover::find;
use crate::fleet::fit::{is_outdated, misfit};
use crate::fleet::import::describe;
use crate::fleet::waiting::Grace;
use crate::fleet::{DiscoveredFleet, Fleet, FleetError, Node, Spec};
use crate::offers::{Group, Request, ReservationLookup};
use crate::survey::{Clouds, Place, resolved, sites_of};

/// What else is running under a fleet's name.
#[derive(Default)]
pub(in crate::fleet) struct Namesakes {
    /// Unfinished, and just what the fleet would launch.
    pub adoptable: Vec<(Instance, Node)>,
    /// Unfinished, and not what the fleet would launch.
    pub unsuitable: Vec<Instance>,
    /// Why the fleet must not launch.
    pub conflict: Option<FleetError>,
    /// Where the account may not look, and so must not launch.
    pub closed: Vec<(Site, model::cloud::CloudError)>,
}

/// Which of `nodes` the fleet could have launched itself.
async fn suitable(
    clouds: &Clouds,
    request: &Request,
    places: &[Place],
    fleet: &Fleet,
    nodes: &[Node],
) -> Result<Vec<bool>, FleetError> {
    // A fleet that names only reservations falls back on their types, and on no others.
    let needs_reserved_type = |node: &Node| request.selection.is_open() && node.reservation_id.is_none();
    let mut reserved_types = Vec::new();
    if nodes.iter().any(needs_reserved_type) {
        let lookups = clouds.reservations(&request.reservation_ids, &sites_of(places)).await;
        for (id, lookup) in fleet.remembering(lookups) {
            match lookup {
                ReservationLookup::Found(found) => reserved_types.extend(found.slots.into_keys()),
                ReservationLookup::Absent(_) => {}
                ReservationLookup::Unknown(_, error) => {
                    return Err(FleetError::while_doing(format!("read reservation {id}"))(error));
                }
            }
        }
    }
    let suits = |node: &Node| {
        let is_in_market = match &node.reservation_id {
            Some(id) => request.reservation_ids.contains(id),
            None => request.markets.contains(&node.market) && node.market != Market::Reserved,
        };
        // Hardware that is not known never replaces a node, but is no ground to take one on.
        let is_known = request.selection.is_open() || fleet.hardware.contains_key(&node.instance_type);
        is_in_market
            && is_known
            && (!needs_reserved_type(node) || reserved_types.contains(&node.instance_type))
            && !is_outdated(request, node)
            && misfit(&clouds.catalog, request, node, fleet.hardware.get(&node.instance_type)).is_none()
    };
    Ok(nodes.iter().map(suits).collect())
}

/// Looks for the name in every location, passing over the instances that are `known`. Changes nothing.
pub(in crate::fleet) async fn namesakes(
    clouds: &Clouds,
    spec: &Spec,
    places: &[Place],
    fleet: &mut Fleet,
    known: impl Fn(&Instance) -> bool,
) -> Result<Namesakes, FleetError> {
    let mut search = find(clouds, &sites_of(places), InstanceQuery::FleetName(&spec.name)).await?;
    search.instances.retain(|instance| !known(instance));
    let mut namesakes = Namesakes { closed: search.closed, ..Namesakes::default() };
    let groups = DiscoveredFleet::group(search.instances);
    if let Some(finished) = groups.iter().find(|found| found.is_finished() && found.id != fleet.id) {
        namesakes.conflict = Some(FleetError::NameTaken(Box::new(finished.clone())));
        let loose = groups.iter().filter(|found| !found.is_finished() || found.id == fleet.id);
        namesakes.unsuitable = loose.flat_map(|found| found.instances.clone()).collect();
        return Ok(namesakes);
    }
    let request = resolved(&spec.request, places);
    let mut different = Vec::new();
    for found in groups {
        let nodes = describe(clouds, fleet, &found.instances.iter().collect_vec()).await?;
        if found.has_id() && !suitable(clouds, &request, places, fleet, &nodes).await?.contains(&false) {
            // Left unseated for want of a price, they would be terminated as surplus.
            if request.max_hourly_cost.is_some() && nodes.iter().any(|node| node.hourly_cost.is_none()) {
                return Err(FleetError::Unpriced(Box::new(found)));
            }
            namesakes.adoptable.extend(found.instances.into_iter().zip(nodes));
        } else {
            namesakes.unsuitable.extend(found.instances.iter().cloned());
            different.extend(Some(found).filter(|found| found.id != fleet.id));
        }
    }
    namesakes.conflict = (!different.is_empty()).then_some(FleetError::Unfinished(different));
    Ok(namesakes)
}

impl Run<'_> {
    pub(super) async fn find_namesakes(&mut self) -> Result<Namesakes, FleetError> {
        let held: std::collections::HashSet<String> =
            self.fleet.held().map(|(_, node)| node.id.clone()).collect();
        // An update leaves its own strays to the next plan, which must name them before they can go.
        let own_id = (!self.is_create).then(|| self.fleet.id.clone());
        let is_known = |instance: &Instance| {
            held.contains(&instance.id)
                || self.dismissed.contains(&instance.id)
                || (own_id.is_some() && instance.tag(tag::ID) == own_id.as_deref())
        };
        let look = namesakes(self.clouds, self.spec, &self.places, &mut self.fleet, is_known);
        self.limits.within(Grace::LastLook, look).await
    }

    /// The first look, before anything is launched.
    pub(super) async fn adopt_namesakes(&mut self) -> Result<(), FleetError> {
        let mut found = self.find_namesakes().await?;
        if let Some(conflict) = found.conflict {
            return Err(conflict);
        }
        for (site, error) in found.closed {
            self.attempts.close(site, &error);
        }
        self.claim(&mut found.adoptable).await?;
        let (ranks, surplus) = self.seat(found.adoptable);
        if !ranks.is_empty() {
            let ids = some_of(self.fleet.held().map(|(_, node)| node.id.clone()));
            let detail = format!("An interrupted apply had launched {ids}, so they were not launched again.");
            self.warn(format_args!("adopted {}", counted(ranks.len(), "node")), detail);
        }
        self.surplus = surplus;
        // A create sees to the surplus once it knows that it has succeeded.
        if self.is_create { Ok(()) } else { self.dismiss_surplus().await }
    }

    pub(super) async fn dismiss_surplus(&mut self) -> Result<(), FleetError> {
        let surplus = self.surplus.clone();
        self.confirm_claims(&surplus).await?;
        let ids = surplus.iter().map(|node| node.id.clone()).collect_vec();
        self.dismiss(surplus).await?;
        if !ids.is_empty() {
            let count = counted(ids.len(), "surplus node");
            let detail = format!(
                "An interrupted apply had launched {}, for which `node_count`, `placement` or `max_hourly_cost` leave no room.",
                some_of(ids)
            );
            self.warn(format_args!("terminated {count}"), detail);
        }
        Ok(())
    }

    /// Listings lag, so a create looks once more before it ends, and again if that made it wait.
    pub(super) async fn look_again(&mut self, halt: Option<&Halt>) -> Result<(), FleetError> {
        loop {
            let mut found = match self.find_namesakes().await {
                Ok(found) => found,
                // The nodes in hand are worth more than this check.
                Err(error) => {
                    self.fleet.may_have_strays = true;
                    let remedy = "The next plan looks again. `gpufleet fleets` also shows whether an interrupted apply left other nodes with this name.";
                    self.warn("could not look for duplicates", format!("{error}\n\n{remedy}"));
                    return Ok(());
                }
            };
            if let Some(conflict @ FleetError::NameTaken(_)) = found.conflict {
                (self.surplus, self.unsuitable) = (Vec::new(), found.unsuitable);
                return Err(conflict);
            }
            self.leave_rivals_alone(&mut found);
            let limits = self.limits.clone();
            match limits.within(Grace::LastLook, self.claim(&mut found.adoptable)).await {
                Ok(()) => {}
                Err(error @ FleetError::Claimed(_)) => return Err(error),
                Err(_) => {
                    let unclaimed =
                        found.adoptable.extract_if(.., |(it, _)| self.inherited.contains_key(&it.id));
                    found.unsuitable.extend(unclaimed.map(|(instance, _)| instance));
                }
            }
            let (ranks, surplus) = self.seat(found.adoptable);
            (self.surplus, self.unsuitable) = (surplus, found.unsuitable);
            if halt.is_some() || ranks.is_empty() {
                return Ok(());
            }
            match limits.within(Grace::LastLook, self.await_running()).await {
                Ok(_) => {}
                Err(Halt::Failed(error @ FleetError::Claimed(_))) => return Err(error),
                Err(Halt::Failed(error)) if self.counted_nodes() < self.spec.min_node_count => {
                    return Err(error);
                }
                // Those that do not come up simply do not count.
                Err(_) => return Ok(()),
            }
        }
    }

    /// Nodes that were launched after this create began are no crash's: another apply is at work. If each
    /// took the other's nodes for surplus, both would lose them all.
    fn leave_rivals_alone(&mut self, found: &mut Namesakes) {
        // EC2 gives launch times in whole seconds.
        let is_rival = |instance: &Instance| {
            !self.fleet.is_marked_on(instance)
                && !self.inherited.contains_key(&instance.id)
                && instance.launched_at.is_some_and(|time| time.as_second() >= self.started_at.as_second())
        };
        let rivals = found.adoptable.extract_if(.., |(instance, _)| is_rival(instance));
        for rival in DiscoveredFleet::group(rivals.map(|(instance, _)| instance).collect()) {
            let detail = format!(
                "{rival} was launched while this apply ran, and was left alone. Give each fleet its own name. If no \
                 apply holds those nodes, terminate them:\n\n  {}",
                rival.sweep_command()
            );
            self.warn("another apply is using its name", detail);
        }
    }

    /// Gives vacant ranks to instances with the fleet's own ID that suit it.
    pub(super) async fn take_up(&mut self, mut instances: Vec<Instance>) -> Result<(), FleetError> {
        instances.retain(|instance| !self.dismissed.contains(&instance.id));
        let nodes = describe(self.clouds, &mut self.fleet, &instances.iter().collect_vec()).await?;
        let request = resolved(&self.spec.request, &self.places);
        let verdicts = suitable(self.clouds, &request, &self.places, &self.fleet, &nodes).await?;
        let chosen =
            instances.into_iter().zip(nodes).zip(verdicts).filter_map(|(it, suits)| suits.then_some(it));
        self.seat(chosen.collect());
        Ok(())
    }

    /// Fills vacant ranks within the bounds of `placement` and the cost cap. Returns the ranks and the rest.
    fn seat(&mut self, candidates: Vec<(Instance, Node)>) -> (Vec<u32>, Vec<Node>) {
        let placement = self.spec.request.placement;
        let group =
            |node: &Node| -> Group { placement.group(&node.site, &node.zone.name, &node.instance_type) };
        let largest = || {
            candidates
                .iter()
                .map(|(_, node)| group(node))
                .counts()
                .into_iter()
                .max_by(|a, b| (a.1, &a.0).cmp(&(b.1, &b.0)))
        };
        let home = self
            .fleet
            .held()
            .next()
            .map(|(_, node)| group(node))
            .or_else(|| largest().map(|(group, _)| group));
        let beside =
            candidates.iter().filter(|(_, node)| Some(group(node)) == home).map(|(instance, _)| instance);
        let ranks: std::collections::HashMap<String, u32> = self
            .fleet
            .free_ranks(&beside.collect_vec(), true)
            .into_iter()
            .map(|(rank, instance)| (instance.id.clone(), rank))
            .collect();
        let (mut seated, mut rest, mut budget) = (Vec::new(), Vec::new(), self.budget());
        for (instance, node) in candidates {
            let left = budget.map(|budget| budget - node.hourly_cost.unwrap_or(f64::INFINITY));
            match ranks.get(&node.id).filter(|_| left.is_none_or(|left| left >= 0.0)) {
                Some(&rank) => {
                    budget = left;
                    self.fleet.nodes.insert(rank, Some(node));
                    seated.push(rank);
                }
                None => rest.push(node),
            }
            self.seen.insert(instance.id.clone(), instance);
        }
        self.gained.extend(&seated);
        (seated, rest)
    }
}
