//! Elastic IPs and data volumes: each node that is owed one gets it, and none is left idle.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::Duration;

use futures::future::join_all;
use itertools::Itertools;
use model::cloud::{
    Backoff, Belonging, Cloud, CloudResult, Fault, Instance, InstanceQuery, Phase, Site, Tags,
};
use model::text::some_of;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::change::likeness;
use super::fit::is_outdated;
use super::waiting::{SETTLING_PATIENCE, pause};
use super::{Fleet, FleetError, NodeState, Notice};
use crate::offers::Request;
use crate::survey::Clouds;

/// One fleet's belongings.
pub(super) struct Estate<'a> {
    pub clouds: &'a Clouds,
    /// With its regions resolved.
    pub request: &'a Request,
    pub fleet: &'a Fleet,
    /// What the clouds last said of its nodes.
    pub seen: &'a HashMap<String, Instance>,
    /// Terminated, although a lagging listing may show them alive.
    pub dismissed: &'a BTreeSet<String>,
    /// The only instances whose data may go, in a create: no plan has named what a namesake left.
    pub own: Option<&'a BTreeSet<String>>,
}

#[derive(Default)]
pub(super) struct Settlement {
    /// The public address of each node that was given one.
    pub given: HashMap<String, Option<String>>,
    /// What is still in use, each with its noun.
    pub in_use: Vec<(&'static str, Belonging)>,
    pub failure: Option<FleetError>,
}

/// What one site's listing may not show yet. None for what was released.
type Changes = BTreeMap<String, Option<Belonging>>;

/// The nodes that lack the address that they are owed. One launched with other settings is left as it is.
pub fn unaddressed(clouds: &Clouds, request: &Request, fleet: &Fleet) -> BTreeSet<String> {
    let lacking = fleet.held().map(|(_, node)| node).filter(|node| {
        let addresses = clouds.cloud(node.site.cloud).ok().and_then(|cloud| cloud.belongings().addresses());
        let terms = addresses.zip(fleet.hardware.get(&node.instance_type));
        terms.is_some_and(|(addresses, hardware)| addresses.is_owed(&request.settings, hardware))
            && node.public_ip.is_none()
            && node.state != NodeState::Stopped
            && (fleet.unaddressed.contains(&node.id) || !is_outdated(request, node))
    });
    lacking.map(|node| node.id.clone()).collect()
}

/// Whether a fleet that had some may still have them after a look that showed none. The look proves nothing if it
/// `is_blind` somewhere, nor beside a node that was launched with other settings, since listings lag.
pub(super) fn may_still_have_any(request: &Request, fleet: &Fleet, is_blind: bool) -> bool {
    let mut kinds = fleet.all_nodes().unique_by(|node| likeness(node));
    fleet.has_belongings && (is_blind || kinds.any(|node| is_outdated(request, node)))
}

impl Estate<'_> {
    /// Those of `sites` where it may have any, so that other fleets make no call.
    fn among<'a>(&'a self, sites: &'a [Site]) -> impl Iterator<Item = (&'a dyn Cloud, &'a Site)> {
        let clouds = sites.iter().filter_map(|site| Some((self.clouds.cloud(site.cloud).ok()?, site)));
        clouds.filter(|(cloud, _)| {
            self.fleet.has_belongings || cloud.belongings().come_with(&self.request.settings)
        })
    }

    /// Whether its nodes there are to have some.
    fn expects_any(&self, cloud: &dyn Cloud, site: &Site) -> bool {
        let (belongings, settings) = (cloud.belongings(), &self.request.settings);
        let nodes = self.fleet.held().filter(|(_, node)| node.site == *site);
        let mut types = nodes.filter_map(|(_, node)| self.fleet.hardware.get(&node.instance_type));
        belongings.come_with(settings)
            && types.any(|hardware| belongings.addresses().is_none_or(|it| it.is_owed(settings, hardware)))
    }

    fn owed(&self, site: &Site, in_use: &[Belonging]) -> Vec<&Instance> {
        let ids = unaddressed(self.clouds, self.request, self.fleet).into_iter();
        ids.filter(|id| in_use.iter().all(|address| address.holder.as_ref() != Some(id)))
            .filter_map(|id| self.seen.get(&id))
            .filter(|it| it.site == *site && it.phase == Phase::Running && it.public_ip.is_none())
            .collect()
    }

    /// Those that are idle, and those that are in use.
    async fn take_stock(
        &self,
        cloud: &dyn Cloud,
        site: &Site,
        changes: &Changes,
    ) -> CloudResult<(Vec<Belonging>, Vec<Belonging>)> {
        let is_expected = self.expects_any(cloud, site);
        let mut listed = match cloud.belongings().list(site, &self.fleet.name).await {
            // Nothing is made where the account may not even look.
            Err(error) if matches!(error.fault, Fault::Denied | Fault::RegionClosed) && !is_expected => {
                Vec::new()
            }
            listed => listed?,
        };
        // An address that this run allocated may since have been attached by a call that went unanswered.
        listed.retain(|it| {
            changes.get(&it.id).is_none_or(|own| own.as_ref().is_some_and(|own| own.holder.is_none()))
        });
        let all = listed.into_iter().chain(changes.values().flatten().cloned()).unique_by(|it| it.id.clone());
        let all = all.sorted_by_key(|it| it.id.clone()).collect_vec();
        let held: HashSet<&String> = self.fleet.held().map(|(_, node)| &node.id).collect();
        let strangers = all.iter().filter_map(|it| it.holder.clone());
        let strangers =
            strangers.filter(|id| !held.contains(id) && !self.dismissed.contains(id)).unique().collect_vec();
        let mut dead = self.dismissed.clone();
        if !strangers.is_empty() {
            let listed = cloud.instances(site, InstanceQuery::Ids(&strangers)).await?;
            dead.extend(listed.into_iter().filter(|it| !it.phase.is_alive()).map(|it| it.id));
        }
        Ok(all.into_iter().partition(|it| it.holder.as_ref().is_none_or(|holder| dead.contains(holder))))
    }

    /// One pass. Returns what is in use afterwards.
    async fn put_right(
        &self,
        cloud: &dyn Cloud,
        site: &Site,
        tags: &Tags,
        changes: &mut Changes,
    ) -> CloudResult<Vec<Belonging>> {
        let (idle, mut in_use) = self.take_stock(cloud, site, changes).await?;
        let mut idle = idle.into_iter();
        for (node, addresses) in
            itertools::iproduct!(self.owed(site, &in_use), cloud.belongings().addresses()).collect_vec()
        {
            let address = match idle.next() {
                Some(address) => address,
                None => {
                    let new = addresses.allocate(node, tags).await?;
                    changes.insert(new.id.clone(), Some(new.clone()));
                    new
                }
            };
            addresses.attach(node, &address).await?;
            let address = Belonging { holder: Some(node.id.clone()), ..address };
            changes.insert(address.id.clone(), Some(address.clone()));
            in_use.push(address);
        }
        let mut failure = None;
        for belonging in idle {
            let is_own =
                |own: &BTreeSet<String>| belonging.holder.as_ref().is_some_and(|id| own.contains(id));
            if belonging.public_ip.is_none() && !self.own.is_none_or(is_own) {
                in_use.push(belonging);
                continue;
            }
            match cloud.belongings().release(site, &belonging).await {
                Ok(()) => drop(changes.insert(belonging.id, None)),
                Err(error) => failure = Some(error),
            }
        }
        failure.map_or(Ok(in_use), Err)
    }

    /// Gives out the addresses that are owed, with these `tags`, and releases whatever is then idle.
    pub async fn settle(&self, sites: &[Site], tags: &Tags, cancel: &CancellationToken) -> Settlement {
        let give_up = Instant::now() + SETTLING_PATIENCE;
        let outcomes = self.among(sites).map(|(cloud, site)| async move {
            // Slow enough for a listing to show an address whose allocation went unanswered.
            let (mut backoff, mut changes) =
                (Backoff::new(Duration::from_secs(1), Duration::from_secs(10)), Changes::new());
            loop {
                match self.put_right(cloud, site, tags, &mut changes).await {
                    Err(error)
                        if error.fault.is_transient()
                            && pause(backoff.next_pause(), give_up, cancel).await => {}
                    outcome => return (cloud.belongings().noun(), site, outcome, changes),
                }
            }
        });
        let mut settlement = Settlement::default();
        for (noun, site, outcome, changes) in join_all(outcomes.collect_vec()).await {
            let known = outcome.iter().flatten().chain(changes.values().flatten());
            let addresses = known.filter(|it| it.public_ip.is_some());
            settlement
                .given
                .extend(addresses.filter_map(|it| Some((it.holder.clone()?, it.public_ip.clone()))));
            match outcome {
                Ok(in_use) => settlement.in_use.extend(in_use.into_iter().map(|it| (noun, it))),
                Err(error) => {
                    settlement.failure = Some(FleetError::while_doing(format!(
                        "put the fleet's {noun}s in order in {site}"
                    ))(error))
                }
            }
        }
        settlement
    }
}

impl Settlement {
    /// For a fleet that is no more.
    pub fn remains(&self, fleet_name: &str) -> Option<Notice> {
        let (noun, _) = self.in_use.first()?;
        let each = self
            .in_use
            .iter()
            .map(|(_, it)| format!("{} (by {})", it.id, it.holder.as_deref().unwrap_or_default()));
        let detail = format!("These are in use, so they were left, and are still billed: {}.", some_of(each));
        Some(Notice::about(fleet_name, format_args!("some of its {noun}s remain"), detail))
    }
}

/// Notes whether an apply has any to put right. Changes nothing in any cloud.
pub(super) async fn review(
    clouds: &Clouds,
    request: &Request,
    fleet: &mut Fleet,
    seen: &HashMap<String, Instance>,
) -> Option<Notice> {
    let sites = fleet.sites.iter().cloned().chain(fleet.node_sites()).unique().collect_vec();
    let estate = &Estate { clouds, request, fleet, seen, dismissed: &BTreeSet::new(), own: None };
    let is_worth_a_call = |(cloud, site): &(&dyn Cloud, &Site)| {
        estate.fleet.has_belongings || estate.fleet.is_unsettled() || estate.expects_any(*cloud, site)
    };
    let looks = estate.among(&sites).filter(is_worth_a_call).map(|(cloud, site)| async move {
        let noun = cloud.belongings().noun();
        let (idle, in_use) = estate.take_stock(cloud, site, &Changes::new()).await.map_err(|error| {
            let summary = format!("its {noun}s in {site} could not be read");
            Notice::about(&estate.fleet.name, summary, error.with_remedy())
        })?;
        let idle = idle.iter().map(|it| format!("{noun} {}", it.id)).collect_vec();
        Ok((idle, !in_use.is_empty(), !estate.owed(site, &in_use).is_empty()))
    });
    let (looks, mut failures): (Vec<_>, Vec<Notice>) =
        join_all(looks.collect_vec()).await.into_iter().partition_result();
    let (idle, in_use, owed): (Vec<_>, Vec<_>, Vec<_>) = looks.into_iter().multiunzip();
    let is_blind = !failures.is_empty();
    fleet.idle_belongings = idle.concat();
    let has_idle = !fleet.idle_belongings.is_empty();
    fleet.has_belongings = has_idle || in_use.contains(&true) || may_still_have_any(request, fleet, is_blind);
    fleet.needs_belongings = has_idle || owed.contains(&true) || (is_blind && fleet.needs_belongings);
    fleet.unaddressed = unaddressed(clouds, request, fleet);
    failures.pop()
}
