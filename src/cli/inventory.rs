//! Every fleet in reach, from the instances' tags alone, as the commands and the dashboard show it.

use std::collections::{HashMap, HashSet};

use anyhow::ensure;
use engine::fleet::{self, DiscoveredFleet, HealthStatus, NodeHealth, NodeState};
use engine::offers::Likeness;
use engine::survey::Clouds;
use futures::future::join_all;
use futures::{StreamExt, stream};
use itertools::Itertools;
use jiff::Timestamp;
use model::catalog::CloudName;
use model::cloud::{CloudError, Fault, Instance, InstanceQuery, Market, Note, Site};
use model::money::Money;
use model::screen::wrapped;
use model::text::some_of;
use serde::Serialize;

const FLEETS_PRICED_AT_ONCE: usize = 8;

#[derive(Serialize)]
pub struct Listing {
    pub fleets: Vec<Entry>,
    /// None when a price is unknown or a region could not be listed.
    pub hourly_cost: Option<Money>,
    pub searched: Vec<Site>,
    pub unlisted: Vec<Unlisted>,
}

#[derive(Serialize)]
pub struct Unlisted {
    #[serde(flatten)]
    pub site: Site,
    pub detail: String,
    /// The same for sites that failed alike.
    #[serde(skip)]
    kind: Likeness,
}

#[derive(Serialize)]
pub struct Entry {
    pub id: String,
    pub name: String,
    pub finished: bool,
    pub hourly_cost: Option<Money>,
    pub import_id: Option<String>,
    pub sweep_command: Option<String>,
    pub nodes: Vec<NodeEntry>,
}

#[derive(Serialize)]
pub struct NodeEntry {
    pub id: String,
    pub name: Option<String>,
    pub cloud: CloudName,
    pub region: String,
    pub zone: String,
    pub instance_type: String,
    pub market: Market,
    pub reservation_id: Option<String>,
    pub state: NodeState,
    /// None where it was not read.
    pub health: Option<NodeHealth>,
    pub launched_at: Option<Timestamp>,
    /// The live node whose rank it was launched to take.
    pub replaces: Option<String>,
    pub adopted: bool,
}

/// A few words on a fleet, and how much they should worry.
#[derive(Serialize)]
pub struct Standing {
    pub severity: Severity,
    pub text: String,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Good,
    Doubtful,
    Bad,
}

pub async fn list(clouds: &Clouds, sites: Vec<Site>) -> Listing {
    let look =
        |site: Site| async move { clouds.cloud(site.cloud)?.instances(&site, InstanceQuery::AnyFleet).await };
    let answers = join_all(sites.iter().cloned().map(look)).await;
    let (mut instances, mut searched, mut failures) = (Vec::new(), Vec::new(), Vec::new());
    for (site, answer) in sites.into_iter().zip(answers) {
        match answer {
            Ok(listed) => {
                instances.extend(listed);
                searched.push(site);
            }
            Err(error) => failures.push((site, error)),
        }
    }
    // Nothing can run in a region that the account has not enabled.
    failures.retain(|(_, error)| searched.is_empty() || error.fault != Fault::RegionClosed);
    let unlisted = Unlisted::each(&failures);

    let instances = instances.into_iter().unique_by(|instance| instance.id.clone()).collect();
    let found = DiscoveredFleet::group(instances);
    let shared_names = found.iter().map(|found| found.name.clone()).duplicates().collect_vec();
    let fleets: Vec<Entry> = stream::iter(found)
        .map(|found| describe(clouds, found, &shared_names))
        .buffered(FLEETS_PRICED_AT_ONCE)
        .collect()
        .await;
    let hourly_cost = total_cost(&fleets).filter(|_| unlisted.is_empty());
    Listing { fleets, hourly_cost, searched, unlisted }
}

/// A fleet whose price cannot be looked up is shown all the same.
pub async fn describe(clouds: &Clouds, found: DiscoveredFleet, shared_names: &[String]) -> Entry {
    let mut appraised = fleet::appraise(clouds, &found).await.ok();
    if let Some(fleet) = &mut appraised {
        // Each node says so, if it fails.
        fleet::examine(clouds, fleet).await;
    }
    let held = appraised.iter().flat_map(|fleet| fleet.held());
    let health: HashMap<_, _> = held.filter_map(|(_, node)| Some((&node.id, node.health.shown()?))).collect();
    let live: HashSet<_> = found.instances.iter().map(|instance| &instance.id).collect();
    let node = |instance: &Instance| NodeEntry {
        health: health.get(&instance.id).cloned(),
        id: instance.id.clone(),
        name: instance.name.clone(),
        cloud: instance.site.cloud,
        region: instance.site.region.clone(),
        zone: instance.zone.name.clone(),
        instance_type: instance.instance_type.clone(),
        market: instance.market,
        reservation_id: instance.reservation_id.clone(),
        state: NodeState::of(instance.phase),
        launched_at: instance.launched_at,
        replaces: instance.notes.get(&Note::Predecessor).filter(|id| live.contains(id)).cloned(),
        adopted: instance.notes.contains_key(&Note::Adopted),
    };
    let mut nodes: Vec<NodeEntry> = found.instances.iter().map(node).collect();
    // Names end in the rank, so shorter ones come first.
    nodes.sort_by_key(|node| (node.name.as_ref().map(String::len), node.name.clone()));
    let finished = found.is_finished();
    let import_id =
        if shared_names.contains(&found.name) { found.exact_import_id() } else { found.import_id() };
    Entry {
        finished,
        hourly_cost: appraised.and_then(|fleet| fleet.hourly_cost()),
        import_id: finished.then_some(import_id),
        sweep_command: (!finished).then(|| found.sweep_command()),
        nodes,
        id: found.id,
        name: found.name,
    }
}

pub fn total_cost(fleets: &[Entry]) -> Option<Money> {
    fleets.iter().map(|fleet| fleet.hourly_cost).sum()
}

impl Unlisted {
    pub fn each(failures: &[(Site, CloudError)]) -> Vec<Self> {
        failures
            .iter()
            .map(|(site, error)| Self {
                site: site.clone(),
                detail: error.with_remedy(),
                kind: Likeness::of_error(error, Some(site)),
            })
            .collect()
    }

    /// Some of the sites that failed alike, and the first one's cause.
    fn by_cause(unlisted: &[Self]) -> impl Iterator<Item = (String, &str)> {
        unlisted.iter().unique_by(|it| &it.kind).map(|first| {
            let alike = unlisted.iter().filter(|it| it.kind == first.kind);
            (some_of(alike.map(|it| &it.site)), first.detail.as_str())
        })
    }

    pub fn warnings(unlisted: &[Self]) -> impl Iterator<Item = String> {
        Self::by_cause(unlisted).map(|(sites, detail)| {
            wrapped(&format!("warning: {sites} could not be listed, and may hold more: {detail}"))
        })
    }

    /// With no site listed there is no answer, not even a partial one.
    pub fn ensure_some_listed(searched: &[Site], unlisted: &[Self]) -> anyhow::Result<()> {
        let mut each =
            Self::by_cause(unlisted).map(|(sites, detail)| format!("cannot list {sites}: {detail}"));
        ensure!(!searched.is_empty() || unlisted.is_empty(), "{}", each.join("\n"));
        Ok(())
    }
}

impl Entry {
    pub fn successors(&self) -> usize {
        self.nodes.iter().filter(|node| node.replaces.is_some()).count()
    }

    pub fn status(&self) -> Standing {
        let (severity, text) = match self.nodes.iter().filter(|node| node.state != NodeState::Running).count()
        {
            _ if !self.finished => (Severity::Bad, "unfinished".to_owned()),
            _ if self.successors() > 0 => (Severity::Doubtful, "renewing".to_owned()),
            0 => (Severity::Good, "running".to_owned()),
            idle => (Severity::Doubtful, format!("{idle} not running")),
        };
        Standing { severity, text }
    }

    /// The gravest status, and how many nodes have it.
    pub fn health(&self) -> Standing {
        let read = || self.nodes.iter().map(|node| node.health.as_ref());
        let statuses = read().map(|it| it.map_or(HealthStatus::Unknown, |it| it.status)).max_set();
        let events = read().flatten().filter(|it| it.event_at.is_some()).count();
        let (severity, text) = match statuses.first() {
            Some(status @ (HealthStatus::Failed | HealthStatus::Impaired)) => {
                (Severity::Bad, format!("{} {status}", statuses.len()))
            }
            _ if events > 0 => (Severity::Doubtful, format!("{events} due for maintenance")),
            Some(HealthStatus::Ok) => (Severity::Good, "ok".to_owned()),
            _ => (Severity::Doubtful, format!("{} unknown", statuses.len())),
        };
        Standing { severity, text }
    }
}
