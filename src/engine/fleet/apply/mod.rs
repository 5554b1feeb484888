//! The executor: takes a fleet from what state holds to what was declared.

mod acquire;
mod adopt;
mod attempts;
mod claims;
mod create;
mod labels;
mod rehearsal;
mod search;
mod startup;
mod update;

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use model::cloud::Instance;
use model::text::{bullets, counted, some_of};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub(super) use self::adopt::{Namesakes, namesakes};
use self::attempts::Attempts;
pub use self::create::create;
pub use self::update::update;
use super::discover::{Outages, verify_accounts};
use super::leftovers::leftovers;
use super::release::{await_gone, remove_fabric, terminate};
use super::waiting::{Grace, Limits};
use super::{Fleet, FleetError, Node, NodeState, Notice, Spec};
use crate::survey::{Clouds, Place, sites_of};

/// What an apply is given from outside.
pub struct Context<'a> {
    pub clouds: &'a Clouds,
    pub cancel: &'a CancellationToken,
    /// Random, and never used by another apply. The fleet's ID and every token derive from it.
    pub nonce: String,
    /// False to ask the cloud even where its quota figures say no.
    pub reads_quotas: bool,
    /// Told what exists whenever that changes, in case an update does not get to return it.
    pub checkpoint: &'a (dyn Fn(&Fleet) + Sync),
}

impl Context<'_> {
    fn fleet_id(&self) -> String {
        format!("{}{:.16}", super::ID_PREFIX, self.nonce)
    }
}

#[derive(Debug)]
pub struct Applied {
    /// What state must hold. None after a destroy or a failed create, and for an update that changed nothing.
    pub fleet: Option<Fleet>,
    pub warnings: Vec<Notice>,
    pub errors: Vec<FleetError>,
}

/// Why a search for capacity ended before it had run its course.
#[derive(Debug)]
enum Halt {
    Interrupted,
    TimedOut,
    /// The cloud found a mistake in the request, which the attempts quotes.
    Refused,
    Failed(FleetError),
}

impl From<FleetError> for Halt {
    fn from(error: FleetError) -> Self {
        Self::Failed(error)
    }
}

/// One create or update in progress.
struct Run<'a> {
    context: &'a Context<'a>,
    clouds: &'a Clouds,
    spec: &'a Spec,
    is_create: bool,
    places: Vec<Place>,
    outages: Outages,
    /// By the wall clock, so that a laptop does not wake up and launch.
    wait_until: Timestamp,
    limits: Limits,
    /// Always what exists: a node enters when its launch is accepted, and leaves once it is terminating.
    fleet: Fleet,
    /// The ranks that this run filled, and so may give back.
    gained: BTreeSet<u32>,
    /// The instances that this run claimed from another, each with the fleet ID that it had.
    inherited: HashMap<String, String>,
    /// The last word on each instance that this run came across.
    seen: HashMap<String, Instance>,
    /// Terminated, but perhaps still holding a slot or quota.
    leaving: Vec<Node>,
    /// Every instance that this run terminated, saw die, or lost to another. A lagging listing may show them alive.
    dismissed: BTreeSet<String>,
    /// Giving nodes back failed, so any of `gained` may be terminating all the same.
    undo_failed: bool,
    /// Would have been adopted, had there been room.
    surplus: Vec<Node>,
    /// Running under the fleet's name, and not to be adopted.
    unsuitable: Vec<Instance>,

    launches: u32,
    started_at: Timestamp,
    attempts: Attempts,
    warnings: Vec<Notice>,
}

impl<'a> Run<'a> {
    fn new(
        context: &'a Context<'a>,
        spec: &'a Spec,
        fleet: Fleet,
        is_create: bool,
        timeout: Duration,
    ) -> Self {
        Self {
            context,
            clouds: context.clouds,
            spec,
            is_create,
            places: Vec::new(),
            outages: Outages::default(),
            wait_until: context.clouds.clock.after(spec.wait_for_capacity),
            limits: Limits::new(spec.wait_for_capacity + timeout, context.cancel),
            fleet,
            gained: BTreeSet::new(),
            inherited: HashMap::new(),
            seen: HashMap::new(),
            leaving: Vec::new(),
            dismissed: BTreeSet::new(),
            undo_failed: false,
            surplus: Vec::new(),
            unsuitable: Vec::new(),

            launches: 0,
            started_at: context.clouds.clock.now(),
            attempts: Attempts::default(),
            warnings: Vec::new(),
        }
    }

    /// Resolves the locations, and records them with their accounts before anything is launched there.
    async fn locate(&mut self) -> Result<(), FleetError> {
        let places = self.clouds.places(&self.spec.request.locations).await;
        self.places = places.map_err(FleetError::while_doing("work out the fleet's locations"))?;
        let sites = sites_of(&self.places);
        self.fleet.accounts = verify_accounts(self.clouds, &self.fleet, &sites, &mut self.outages).await?;
        self.fleet.sites.extend(sites);
        Ok(())
    }

    /// What a failed create returns is tainted, and the next apply would terminate it.
    fn checkpoint(&self) {
        if !self.is_create {
            (self.context.checkpoint)(&self.fleet);
        }
    }

    fn warn(&mut self, summary: impl std::fmt::Display, detail: impl Into<String>) {
        self.warnings.push(Notice::about(&self.spec.name, summary, detail));
    }

    /// Nothing new is tried after Ctrl-C or the timeout.
    fn may_continue(&self) -> Result<(), Halt> {
        if self.context.cancel.is_cancelled() {
            Err(Halt::Interrupted)
        } else if Instant::now() >= self.limits.deadline {
            Err(Halt::TimedOut)
        } else {
            Ok(())
        }
    }

    fn gained_nodes(&self) -> impl Iterator<Item = &Node> {
        self.gained.iter().filter_map(|rank| self.fleet.nodes.get(rank)?.as_ref())
    }

    fn vacancies(&self) -> u32 {
        self.fleet.missing().count() as u32
    }

    /// A node counts once it runs. After Ctrl-C nobody waits for that, and being accepted is enough.
    fn counted_nodes(&self) -> u32 {
        let is_pending =
            |rank: u32, node: &Node| self.gained.contains(&rank) && node.state == NodeState::Starting;
        let takes_any = self.context.cancel.is_cancelled();
        self.fleet.held().filter(|(rank, node)| takes_any || !is_pending(*rank, node)).count() as u32
    }

    /// Terminates nodes that this run gained. Those that are not seen going stay in the fleet.
    async fn undo(&mut self, nodes: Vec<Node>) -> Result<(), FleetError> {
        // Set beforehand, since the wait may be dropped.
        let had_failed = std::mem::replace(&mut self.undo_failed, true);
        self.confirm_claims(&nodes).await?;
        self.dismiss(nodes).await?;
        self.undo_failed = had_failed;
        Ok(())
    }

    /// Terminates nodes, and vacates the ranks of those that are seen going.
    async fn dismiss(&mut self, mut nodes: Vec<Node>) -> Result<(), FleetError> {
        if nodes.is_empty() {
            return Ok(());
        }
        let outcome = self.limits.within(Grace::Release, terminate(self.clouds, &nodes)).await;
        nodes.retain(|node| !outcome.as_ref().is_err_and(|error| error.may_have_spared(&node.id)));
        self.let_go(nodes.iter().map(|node| node.id.clone()));
        self.leaving.extend(nodes);
        self.checkpoint();
        outcome
    }

    /// The instances are no longer this run's concern.
    fn let_go(&mut self, ids: impl IntoIterator<Item = String>) {
        let ids: BTreeSet<String> = ids.into_iter().collect();
        self.fleet.vacate(|node| ids.contains(&node.id));
        self.gained.retain(|rank| matches!(self.fleet.nodes.get(rank), Some(Some(_))));
        self.surplus.retain(|node| !ids.contains(&node.id));
        self.dismissed.extend(ids);
    }

    /// Waits for those leaving nodes that `matter`. Says whether there were any.
    async fn await_departures(&mut self, matter: impl Fn(&Node) -> bool) -> Result<bool, FleetError> {
        let nodes: Vec<Node> = self.leaving.extract_if(.., |node| matter(node)).collect();
        let any = !nodes.is_empty();
        match await_gone(self.clouds, &self.fleet, nodes, &self.limits).await {
            // They are terminating, which is all that is owed. The caller finds out that time is up.
            Ok(()) | Err(FleetError::StillLeaving { .. }) => Ok(any),
            Err(error) => Err(error),
        }
    }

    /// Tells of those of `listed` that are running outside state, and has later refreshes look for them.
    fn report_strays(&mut self, mut listed: Vec<Instance>) {
        listed.retain(|instance| instance.phase.is_alive() && !self.dismissed.contains(&instance.id));
        let held: HashMap<String, _> =
            self.fleet.held().map(|(_, node)| (node.id.clone(), self.seen.get(&node.id))).collect();
        listed.retain(|instance| !held.contains_key(&instance.id));
        self.fleet.may_have_strays |= !listed.is_empty();
        let own = listed.iter().filter(|instance| self.fleet.is_marked_on(instance));
        let own = some_of(own.map(|instance| &instance.id).sorted());
        listed.extend(held.into_values().flatten().cloned());
        self.warnings.extend(leftovers(&self.fleet, listed));
        // The plan did not name them, so they can be neither added nor terminated now.
        if !own.is_empty() {
            let detail = format!("Its tags are also on {own}. Plan again: it keeps or names those that fit.");
            self.warn("has nodes that are not in state yet", detail);
        }
    }

    /// Removes the groups and clusters that no node uses, such as those of a zone that had no room or of an
    /// interrupted apply. Says whether that is done.
    async fn prune_fabric(&mut self) -> bool {
        if !self.spec.request.settings.rdma {
            return true;
        }
        let keep = self.fleet.held().find_map(|(_, node)| self.seen.get(&node.id));
        // Without a sight of any node that is held, there is no telling which group it needs.
        if keep.is_none() && self.fleet.held().next().is_some() {
            return false;
        }
        let sites = self.outages.others(self.fleet.sites.iter().cloned());
        let removal =
            remove_fabric(self.clouds, &self.spec.name, &sites, keep, &self.dismissed, self.context.cancel);
        let error = match self.limits.within(Grace::Release, removal).await {
            Ok(true) => return true,
            Ok(false) => "Nodes that no state holds are using them.".to_owned(),
            Err(error) => error.to_string(),
        };
        let remedy = "They cost nothing, carry the tag gpu-fleet:name, and are reused or removed by a later apply or destroy.";
        self.warn("unused RDMA groups remain", format!("{error}\n\n{remedy}"));
        false
    }

    /// The error for a search that ended short, or the warning for one that did well enough.
    fn conclude(&mut self, halt: Option<Halt>) -> Result<(), FleetError> {
        let (held, wanted, needed) = (self.counted_nodes(), self.spec.node_count, self.spec.min_node_count);
        let cause = match &halt {
            Some(Halt::Failed(error)) => error.to_string(),
            Some(Halt::Interrupted) => "The apply was interrupted.".to_owned(),
            Some(Halt::TimedOut) => "Time was up. `timeouts` allows more.".to_owned(),
            Some(Halt::Refused) => {
                "The cloud refused the request itself, so no other offer was tried.".to_owned()
            }
            None => self.attempts.advice(self.spec),
        };
        let tried = self.attempts.lines();
        // An error would keep a new fleet out of state.
        let is_fault = matches!(halt, Some(Halt::Failed(_) | Halt::Refused))
            && (!self.is_create || held == 0 || self.undo_failed);
        if held < needed || is_fault {
            return Err(match halt {
                Some(Halt::Failed(error)) => error,
                _ => FleetError::Short { held, wanted, needed, cause, tried },
            });
        }
        let tried = if tried.is_empty() { String::new() } else { format!("\n\n{}", bullets(tried)) };
        if held < wanted {
            let summary = format!("has {held} of {}", counted(wanted, "node"));
            self.warn(
                summary,
                format!("That meets `min_node_count`, and a later apply tops it up. {cause}{tried}"),
            );
        } else if halt.is_some() {
            self.warn(
                "has its nodes, though the apply was cut short",
                format!("{cause} They are all in state."),
            );
        } else if self.attempts.fell_back() {
            self.warn("fell back to get its nodes", format!("It has them all. On the way:{tried}"));
        }
        Ok(())
    }
}
