//! A fleet as state holds it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use model::catalog::{CloudName, Hardware, Size};
use model::cloud::{Instance, Market, Note, Phase, ReservationKind, ReservationState, Site, Tags, Zone, tag};
use model::money::Money;
use serde::{Deserialize, Serialize};

use super::renewal::is_swap_mark;
use super::{Health, Readiness, ReservationNote, TargetGroup};
use crate::offers::{Group, Held, Need, OfferKey, Placement, Request, ReservationLookup};

/// What every fleet's `id` begins with.
pub const ID_PREFIX: &str = "fleet-";

/// For this long after its launch, a cloud may deny that an instance exists.
pub(super) const TIME_TO_APPEAR: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fleet {
    pub id: String,
    pub name: String,
    /// By rank. None for a rank whose node is missing.
    pub nodes: BTreeMap<u32, Option<Node>>,
    /// Each with the rank that it was launched to take, which another node still has.
    pub successors: Vec<(u32, Node)>,
    /// By instance type. It may hold types that no node has any more.
    pub hardware: BTreeMap<String, Hardware>,
    pub reservations: BTreeMap<String, ReservationNote>,
    /// The user's tags, as the nodes have them.
    pub tags: Tags,
    pub accounts: BTreeMap<CloudName, String>,
    /// Wherever the last apply could have launched.
    pub sites: BTreeSet<Site>,
    /// A node lacks its name, one of our tags, or a change of the user's.
    pub needs_labels: bool,
    /// It may have Elastic IPs or data volumes, whatever its settings now say.
    pub has_belongings: bool,
    /// One of those is idle, or a node is owed one.
    pub needs_belongings: bool,
    /// The idle ones, each as its noun and ID.
    pub idle_belongings: Vec<String>,
    /// The nodes that are still owed an address, even if they have become outdated since.
    pub unaddressed: BTreeSet<String>,
    /// Wherever its nodes may be registered, whatever its settings now say.
    pub target_groups: BTreeSet<TargetGroup>,
    /// The nodes that are in service, and are missing from a target group.
    pub unregistered: BTreeSet<String>,
    /// Nodes with its name may be running outside state, anywhere in `sites`.
    pub may_have_strays: bool,
    /// The arguments in state are an import's guesses, and no apply has put the user's in their place.
    pub is_as_imported: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeState {
    Starting,
    Running,
    Stopped,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub id: String,
    pub site: Site,
    pub zone: Zone,
    pub instance_type: String,
    /// Of a flexible type, once a listing has shown it. State does not keep it.
    pub size: Option<Size>,
    pub market: Market,
    pub reservation_id: Option<String>,
    pub state: NodeState,
    pub private_ip: Option<String>,
    pub public_ip: Option<String>,
    pub ipv6: Option<String>,
    pub image_id: Option<String>,
    pub subnet_id: Option<String>,
    pub hourly_cost: Option<Money>,
    pub outdated: bool,
    /// Of the settings that it was launched with.
    pub settings_hash: Option<String>,
    pub launched_at: Option<Timestamp>,
    /// A reservation chose its type, which stays true after that reservation has ended.
    pub picked_by_reservation: bool,
    /// It was found by its tags, and no apply has kept it yet. It goes before any other node does.
    pub is_newcomer: bool,
    pub health: Health,
    /// Its network nodes, from the top down.
    pub topology: Option<Vec<String>>,
}

/// Anyone can write or copy a tag, so a blank ID, or one beside another name, marks nothing.
pub(super) fn bears_marks(instance: &Instance, id: &str, name: &str) -> bool {
    !id.trim().is_empty()
        && instance.tag(tag::ID) == Some(id)
        && instance.tag(tag::NAME).unwrap_or_default() == name
}

pub fn node_name(fleet_name: &str, rank: u32) -> String {
    format!("{fleet_name}-{rank}")
}

impl Node {
    pub fn new(instance: &Instance, hourly_cost: Option<Money>) -> Self {
        let mut node = Self {
            id: instance.id.clone(),
            site: instance.site.clone(),
            zone: instance.zone.clone(),
            instance_type: instance.instance_type.clone(),
            market: instance.market,
            reservation_id: instance.reservation_id.clone(),
            state: NodeState::Starting,
            private_ip: None,
            public_ip: None,
            ipv6: None,
            size: None,
            image_id: None,
            subnet_id: None,
            hourly_cost,
            outdated: false,
            settings_hash: instance.tag(tag::SPEC).map(str::to_owned),
            launched_at: instance.launched_at,
            picked_by_reservation: instance.market == Market::Reserved,
            is_newcomer: false,
            health: Health {
                readiness: instance.notes.get(&Note::Failure).cloned().map(Readiness::Failed),
                ..Health::default()
            },
            topology: None,
        };
        node.observe(instance);
        node
    }

    /// Takes in what the cloud now says of a live instance.
    pub fn observe(&mut self, instance: &Instance) {
        self.state = NodeState::of(instance.phase);
        if self.instance_type != instance.instance_type {
            (self.instance_type, self.hourly_cost) = (instance.instance_type.clone(), None);
        }
        self.size = instance.size;
        self.image_id = instance.image_id.clone().or(self.image_id.take());
        // Some clouds' listings have no addresses, and then the known ones stand.
        if instance.shows_addresses() {
            self.private_ip.clone_from(&instance.private_ip);
            self.public_ip.clone_from(&instance.public_ip);
            self.ipv6.clone_from(&instance.ipv6);
        }
        self.subnet_id = instance.subnet_id.clone().or(self.subnet_id.take());
        // A node runs on when its reservation ends. One that is not running may just not be showing it.
        if instance.phase == Phase::Running || instance.reservation_id.is_some() {
            self.market = instance.market;
            self.reservation_id.clone_from(&instance.reservation_id);
        }
    }

    /// Takes in how far a re-image has got, in case the apply that began it was killed.
    pub(super) fn follow_swap(&mut self, instance: &Instance) {
        let has_other_image = instance.image_id.is_some() && instance.image_id != self.image_id;
        let tagged =
            instance.tag(tag::SPEC).filter(|it| has_other_image || is_swap_mark(it) || self.is_mid_swap());
        let Some(hash) = tagged.filter(|hash| Some(*hash) != self.settings_hash.as_deref()) else { return };
        let is_checked = self.health.readiness.as_ref().is_some_and(|it| *it != Readiness::Unchecked);
        if is_checked {
            self.health.readiness = Some(match instance.notes.get(&Note::Failure) {
                Some(reason) => Readiness::Failed(reason.clone()),
                None if is_swap_mark(hash) => {
                    Readiness::Silent("It was being re-imaged when an apply ended".to_owned())
                }
                // A hash is put back only on a node that is ready.
                None => Readiness::Ready,
            });
        }
        self.settings_hash = Some(hash.to_owned());
    }

    /// Whether the cloud's not knowing it is no sign that it is gone.
    pub fn may_be_unlisted(&self, now: Timestamp) -> bool {
        self.launched_at.is_some_and(|launched_at| now.duration_since(launched_at) < TIME_TO_APPEAR)
    }

    /// `listed` is what a listing that asked for it said.
    pub fn may_be_alive(&self, listed: Option<&Instance>, now: Timestamp) -> bool {
        listed.map_or_else(|| self.may_be_unlisted(now), |instance| instance.phase.is_alive())
    }

    pub fn group(&self, placement: Placement) -> Group {
        placement.group(&self.site, &self.zone.name, &self.instance_type)
    }

    /// Of the offer that it would be launched from.
    pub fn offer_key(&self) -> OfferKey {
        let Self { site, zone, instance_type, market, reservation_id, .. } = self.clone();
        let (cloud, region) = (site.cloud, site.region);
        OfferKey { cloud, region, zone: zone.name, instance_type, market, reservation_id }
    }

    pub fn as_held(&self) -> Held {
        let Self { site, zone, instance_type, market, reservation_id, hourly_cost, .. } = self.clone();
        Held { site, zone: zone.name, instance_type, market, reservation_id, hourly_cost }
    }
}

impl NodeState {
    pub fn of(phase: Phase) -> Self {
        match phase {
            Phase::Starting => Self::Starting,
            Phase::Running => Self::Running,
            Phase::Stopped | Phase::Leaving | Phase::Gone => Self::Stopped,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ready,
    Degraded,
    Waiting,
    Expired,
}

impl Fleet {
    /// The nodes that are not missing, in rank order.
    pub fn held(&self) -> impl Iterator<Item = (u32, &Node)> {
        self.nodes.iter().filter_map(|(rank, node)| Some((*rank, node.as_ref()?)))
    }

    /// The nodes that speak for the fleet: all but newcomers, unless it has no others.
    pub fn established(&self) -> impl Iterator<Item = (u32, &Node)> {
        let has_others = self.held().any(|(_, node)| !node.is_newcomer);
        self.held().filter(move |(_, node)| !(has_others && node.is_newcomer))
    }

    pub fn accept_newcomers(&mut self) {
        self.nodes.values_mut().flatten().for_each(|node| node.is_newcomer = false);
    }

    /// False only in a state that imported instances without the ID tag. Its next apply gives it one.
    pub fn has_id(&self) -> bool {
        !self.id.trim().is_empty()
    }

    /// Whether the instance's tags say that it is this fleet's.
    pub fn is_marked_on(&self, instance: &Instance) -> bool {
        bears_marks(instance, &self.id, &self.name)
    }

    /// A newcomer joined by its tags, so taking them off says that it is not the fleet's.
    pub fn is_disowned(&self, node: &Node, seen: &HashMap<String, Instance>) -> bool {
        node.is_newcomer && seen.get(&node.id).is_some_and(|it| it.phase.is_alive() && !self.is_marked_on(it))
    }

    pub fn drop_disowned(&mut self, seen: &HashMap<String, Instance>) {
        let disowned = self.held().filter(|(_, node)| self.is_disowned(node, seen));
        let disowned: BTreeSet<String> = disowned.map(|(_, node)| node.id.clone()).collect();
        self.vacate(|node| disowned.contains(&node.id));
    }

    /// Makes the ranks of the nodes that `is_gone` missing.
    pub fn vacate(&mut self, is_gone: impl Fn(&Node) -> bool) {
        self.nodes.values_mut().for_each(|slot| drop(slot.take_if(|node| is_gone(node))));
    }

    /// Describes each flexible type by its smallest node, so that a higher minimum is not thought to be met.
    pub fn note_sizes(&mut self) {
        let sizes = self.nodes.values().flatten().filter_map(|node| Some((&node.instance_type, node.size?)));
        let least = |a: Size, _: &_, b: Size| Size {
            vcpus: a.vcpus.min(b.vcpus),
            memory_gb: a.memory_gb.min(b.memory_gb),
        };
        for (name, size) in sizes.into_grouping_map().reduce(least) {
            self.hardware.entry(name.clone()).and_modify(|it| *it = it.clone().sized(Some(size)));
        }
    }

    pub fn held_count(&self) -> u32 {
        self.held().count() as u32
    }

    pub fn missing(&self) -> impl Iterator<Item = u32> {
        self.nodes.iter().filter(|(_, node)| node.is_none()).map(|(rank, _)| *rank)
    }

    /// Whether the last apply may have ended before the listings showed all that an earlier one launched.
    /// One that has seen every node run has given them time enough.
    pub fn is_unsettled(&self) -> bool {
        self.nodes.values().any(|node| node.as_ref().is_none_or(|node| node.state == NodeState::Starting))
    }

    pub fn node_sites(&self) -> Vec<Site> {
        self.all_nodes().map(|node| &node.site).unique().cloned().collect()
    }

    /// The nodes that have a rank, and the successors.
    pub fn all_nodes(&self) -> impl Iterator<Item = &Node> {
        self.held().map(|(_, node)| node).chain(self.successors.iter().map(|(_, node)| node))
    }

    pub fn all_nodes_mut(&mut self) -> impl Iterator<Item = &mut Node> {
        self.nodes.values_mut().flatten().chain(self.successors.iter_mut().map(|(_, node)| node))
    }

    /// None when any node's price is unknown.
    pub fn hourly_cost(&self) -> Option<Money> {
        self.held().map(|(_, node)| node.hourly_cost).sum()
    }

    /// What it takes to fill the missing ranks, when `min_node_count` nodes would do.
    pub fn need(&self, min_node_count: u32) -> Need {
        Need {
            wanted: self.missing().count() as u32,
            at_least: min_node_count.saturating_sub(self.held_count()),
            held: self.all_nodes().map(Node::as_held).collect(),
        }
    }

    /// `Waiting` or `Expired` when that is true of the request's reservations taken together.
    fn reservation_status(&self, request: &Request) -> Option<Status> {
        let notes: Option<Vec<_>> =
            request.reservation_ids.iter().map(|id| self.reservations.get(id)).collect();
        let states: Vec<_> = notes?.iter().map(|note| note.state).collect();
        if states.contains(&ReservationState::Active) {
            None
        } else if states.contains(&ReservationState::Scheduled) {
            Some(Status::Waiting)
        } else {
            let is_spent = |state: &ReservationState| state.is_over() || *state == ReservationState::NotFound;
            (states.iter().all(is_spent) && states.iter().any(|state| state.is_over()))
                .then_some(Status::Expired)
        }
    }

    /// Whether there is nowhere to launch until a reservation begins or another is named.
    pub fn is_at_standstill(&self, request: &Request) -> bool {
        match self.reservation_status(request) {
            Some(Status::Expired) => request.open_markets().next().is_none(),
            status => status.is_some(),
        }
    }

    pub fn status(&self, request: &Request) -> Status {
        let is_in_ended_block = |node: &Node| {
            let note = node.reservation_id.as_ref().and_then(|id| self.reservations.get(id));
            note.is_some_and(|note| note.kind == Some(ReservationKind::CapacityBlock) && note.state.is_over())
        };
        let lasting = self.held().filter(|(_, node)| !is_in_ended_block(node)).count();
        let is_short = lasting < self.nodes.len();
        match self.reservation_status(request) {
            Some(status) if is_short && (lasting == 0 || self.is_at_standstill(request)) => status,
            _ if is_short
                || self.held().any(|(_, node)| {
                    node.state != NodeState::Running || node.health.is_bad() || node.is_mid_swap()
                }) =>
            {
                Status::Degraded
            }
            _ => Status::Ready,
        }
    }

    /// Brings the notes up to date, and keeps only those of `lookups` and of nodes.
    pub fn note_reservations(&mut self, lookups: &[(String, ReservationLookup)]) {
        let in_use: BTreeSet<_> = self.held().filter_map(|(_, node)| node.reservation_id.clone()).collect();
        let fresh = lookups.iter().filter_map(|(id, lookup)| {
            Some((id.clone(), ReservationNote::after(lookup, self.reservations.get(id))?))
        });
        let fresh: Vec<_> = fresh.collect();
        self.reservations.retain(|id, _| in_use.contains(id));
        self.reservations.extend(fresh);
    }

    /// `lookups`, with state's word for the reservations that the cloud has forgotten or may be hiding.
    pub fn remembering(&self, lookups: Vec<(String, ReservationLookup)>) -> Vec<(String, ReservationLookup)> {
        let recall = |(id, lookup): (String, ReservationLookup)| {
            let note = self.reservations.get(&id).filter(|_| lookup.found().is_none());
            let recalled = note.and_then(|note| {
                let ended = note.as_ended(&id).map(|ended| ReservationLookup::Found(Box::new(ended)));
                ended.or_else(|| note.as_hidden(&lookup))
            });
            (id, recalled.unwrap_or(lookup))
        };
        lookups.into_iter().map(recall).collect()
    }

    /// Gives each instance a rank that no node holds: the one in its name if possible, else the lowest.
    /// With `only_missing` no rank is added, so some instances may get none.
    pub fn free_ranks<'a>(&self, instances: &[&'a Instance], only_missing: bool) -> Vec<(u32, &'a Instance)> {
        let is_free = |rank: u32| self.nodes.get(&rank).map_or(!only_missing, Option::is_none);
        let named = |instance: &Instance| {
            let rank = instance.name.as_ref()?.strip_prefix(&self.name)?.strip_prefix('-')?.parse().ok();
            rank.filter(|rank| is_free(*rank) && *rank < super::MOST_NODES)
        };
        let mut given = BTreeMap::new();
        let mut unnamed = Vec::new();
        for &instance in instances.iter().sorted_by_key(|instance| (instance.launched_at, &instance.id)) {
            match named(instance).filter(|rank| !given.contains_key(rank)) {
                Some(rank) => drop(given.insert(rank, instance)),
                None => unnamed.push(instance),
            }
        }
        let highest = if only_missing { self.nodes.keys().last().copied().unwrap_or(0) } else { u32::MAX };
        let lowest = (0..=highest).filter(|rank| is_free(*rank) && !given.contains_key(rank));
        let rest: Vec<_> = unnamed.into_iter().zip(lowest).map(|(instance, rank)| (rank, instance)).collect();
        given.into_iter().chain(rest).collect()
    }
}
