//! One run of the client, with the provider's thin front: refresh, plan, apply, and what is saved.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use gpufleet_engine::fleet::{
    self, Applied, Change, Context, DiscoveredFleet, Fleet, FleetError, Notice, Preview, Renewals, Spec,
};
use gpufleet_engine::offers::{Assumed, Location, Placement};
use gpufleet_engine::survey::Clouds;
use itertools::Itertools;
use model::catalog::{Catalog, CloudName};
use model::clock::Clock;
use model::cloud::{Cloud, InstanceQuery, Note};

use crate::cloud::FakeCloud;
use crate::config::Config;
use crate::geography::Region;
use crate::line::{Line, Sabotage, timestamp};
use crate::spite::Deed;
use crate::weather::Weather;
use crate::world::Event;

#[derive(Clone, Debug)]
pub struct State {
    /// The arguments. None after an import, which makes up its own.
    pub config: Option<Config>,
    pub spec: Spec,
    pub fleet: Fleet,
    pub tainted: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Apply,
    Destroy,
    /// With the ID that an error printed.
    Import(String),
}

#[derive(Clone, Debug, Default)]
pub struct Habits {
    /// `-refresh=false`.
    pub skips_refresh: bool,
    /// Between a saved plan and its apply.
    pub delay: Duration,
    /// Whether the destroy half of a replacement is saved before the create begins, as local state is.
    pub saves_midway: bool,
    /// What happens as soon as the plan is saved.
    pub meanwhile: Vec<Deed>,
}

#[derive(Clone, Debug)]
pub enum Plan {
    Nothing,
    Create,
    Replace,
    Destroy,
    Update { fleet: Box<Fleet>, terminates: Vec<String>, launches: bool, renewals: Renewals },
}

/// All that an onlooker could know of one run.
#[derive(Debug)]
pub struct Run {
    pub config: Config,
    pub command: Command,
    pub weather: Weather,
    pub before: Option<State>,
    /// What the plan was made from, and when its refresh ended.
    pub prior: Option<(State, u64)>,
    pub plan: Option<Plan>,
    /// The keys that existed when it was made.
    pub planned_keys: Vec<&'static str>,
    /// Positions in the world's log.
    pub begins_at: usize,
    pub applies_at: Option<usize>,
    /// What the provider returned from a create or update, before the plan's values were put back.
    pub returned: Option<Fleet>,
    pub warnings: Vec<String>,
    pub errors: Vec<String>,
    pub killed: bool,
    pub after: Option<State>,
}

impl Run {
    pub fn succeeded(&self) -> bool {
        !self.killed && self.errors.is_empty()
    }

    /// What the user got to read. Of a killed run, that is what its plan said.
    pub fn messages(&self) -> impl Iterator<Item = &String> {
        self.warnings.iter().chain(&self.errors)
    }
}

struct Client<'a> {
    line: &'a Line,
    clouds: Clouds,
    habits: &'a Habits,
    run: &'a mut Run,
}

pub async fn run(
    line: Arc<Line>,
    command: Command,
    habits: &Habits,
    config: &Config,
    state: Option<State>,
) -> Run {
    let (now, begins_at) = {
        let world = line.world.lock().unwrap();
        (world.now(), world.log.len())
    };
    let connections = [CloudName::Aws, CloudName::Oci]
        .map(|name| Arc::new(FakeCloud(name, line.clone())) as Arc<dyn Cloud>);
    // An empty catalog: the clouds' own word is enough, and it keeps a seed cheap.
    let clouds = Clouds::new(
        Arc::<Catalog>::default(),
        Clock::starting_at(timestamp(now)),
        connections.into(),
        vec![CloudName::Aws],
    );
    let mut run = Run {
        config: config.clone(),
        command,
        weather: line.weather.clone(),
        before: state.clone(),
        prior: None,
        plan: None,
        planned_keys: Vec::new(),
        begins_at,
        applies_at: None,
        returned: None,
        warnings: Vec::new(),
        errors: Vec::new(),
        killed: false,
        after: state,
    };
    let mut client = Client { line: &line, clouds, habits, run: &mut run };
    match line.killed.run_until_cancelled(Box::pin(client.carry_out())).await {
        None => run.killed = true,
        Some(outcome) => run.errors.extend(outcome.err()),
    }
    run
}

fn text(notice: &Notice) -> String {
    format!("{}\n{}", notice.summary, notice.detail)
}

impl Client<'_> {
    fn failure(&self, error: &FleetError) -> String {
        text(&error.notice(self.run.config.name))
    }

    fn unless_interrupted(&self) -> Result<(), String> {
        if self.line.cancel.is_cancelled() { Err("Interrupted".to_owned()) } else { Ok(()) }
    }

    async fn carry_out(&mut self) -> Result<(), String> {
        if let Command::Import(id) = self.run.command.clone() {
            self.run.after = Some(self.import(&id).await?);
            return Ok(());
        }
        let prior = self.refresh().await?;
        let spec = self.run.config.spec();
        let plan = self.plan(prior.as_ref(), &spec)?;
        let cancel = self.line.cancel.clone();
        cancel.run_until_cancelled(self.check(&plan, prior.as_ref(), &spec)).await.ok_or("Interrupted")??;
        self.run.plan = Some(plan.clone());
        self.run.planned_keys.clone_from(&self.line.world().keys);
        self.habits.meanwhile.iter().for_each(|deed| deed.commit(&mut self.line.world()));
        self.line.cancel.run_until_cancelled(tokio::time::sleep(self.habits.delay)).await;
        self.unless_interrupted()?;
        {
            let mut world = self.line.world.lock().unwrap();
            let shown = match &plan {
                Plan::Update { terminates, launches, renewals, .. } => {
                    format!("Update, terminates {terminates:?}, launches {launches}, renews {renewals:?}")
                }
                other => format!("{other:?}"),
            };
            world.record(Event::Note(format!("  plan: {shown}")));
            self.run.applies_at = Some(world.log.len());
        }
        match (plan, prior) {
            (Plan::Nothing, prior) => self.run.after = prior,
            (Plan::Update { fleet, launches, renewals, .. }, Some(prior)) => {
                self.update(prior, spec, *fleet, launches, renewals).await
            }
            (Plan::Destroy, Some(prior)) => {
                self.destroy(prior).await?;
                self.run.after = None;
            }
            (_, prior) => {
                if let Some(prior) = prior {
                    self.destroy(prior).await?;
                    if self.habits.saves_midway || self.line.cancel.is_cancelled() {
                        self.run.after = None;
                    }
                    self.unless_interrupted()?;
                }
                let applied = fleet::create(&self.context(), &spec).await;
                self.save(applied, spec, true);
            }
        }
        Ok(())
    }

    async fn refresh(&mut self) -> Result<Option<State>, String> {
        let Some(mut state) = self.run.before.clone() else { return Ok(None) };
        if !self.habits.skips_refresh {
            let refreshed =
                self.line.cancel.run_until_cancelled(fleet::refresh(&self.clouds, &state.spec, state.fleet));
            let (fleet, warnings) =
                refreshed.await.ok_or("Interrupted")?.map_err(|error| self.failure(&error))?;
            self.run.warnings.extend(warnings.iter().map(text));
            state.fleet = fleet;
            if self.line.sabotage == Some(Sabotage::Seniority) {
                state.fleet.accept_newcomers();
            }
        }
        self.run.prior = Some((state.clone(), self.line.world.lock().unwrap().now()));
        Ok(Some(state))
    }

    fn plan(&self, prior: Option<&State>, spec: &Spec) -> Result<Plan, String> {
        let is_destroy = self.run.command == Command::Destroy;
        let Some(prior) = prior else { return Ok(if is_destroy { Plan::Nothing } else { Plan::Create }) };
        if is_destroy || prior.tainted {
            return Ok(if is_destroy { Plan::Destroy } else { Plan::Replace });
        }
        let Change::InPlace { steps, fleet, mut renewals } =
            fleet::plan(&self.clouds.catalog, &prior.spec, spec, &prior.fleet)
        else {
            return Ok(Plan::Replace);
        };
        let is_same = prior.config.as_ref() == Some(&self.run.config) && *fleet == prior.fleet;
        if is_same
            && !steps.launches
            && renewals.is_empty()
            && fleet.unregistered.is_empty()
            && !fleet.needs_labels
            && !fleet.needs_belongings
            && !fleet.held().any(|(_, node)| node.health.is_pending())
            && fleet.tags == spec.request.tags
        {
            return Ok(Plan::Nothing);
        }
        renewals.retain(|rank, _| !steps.terminate.contains_key(rank));
        let terminates = steps.terminate.into_values().map(|node| node.id).collect();
        Ok(Plan::Update { fleet, terminates, launches: steps.launches, renewals })
    }

    /// The checks of a plan that replaces a fleet. Other plans go without, so that the apply meets their mistakes.
    async fn check(&mut self, plan: &Plan, prior: Option<&State>, spec: &Spec) -> Result<(), String> {
        let makes_way = crate::checker::held_ids(prior.filter(|prior| !prior.tainted));
        if !matches!(plan, Plan::Replace) || makes_way.is_empty() {
            return Ok(());
        }
        let nodes = (0..spec.node_count).map(|rank| (rank, None)).collect();
        let change = Preview {
            spec,
            fleet: &Fleet { name: spec.name.clone(), nodes, ..Fleet::default() },
            launches: spec.node_count > 0,
            terminates: &BTreeMap::new(),
            replacement: None,
            adopts: fleet::to_adopt(spec, &makes_way),
            adopted_before: &[],
            makes_way,
            is_last_check: true,
            cost_before: None,
            unknown: &[],
            assumed: Some(Assumed::default()),
        };
        let verdict = fleet::preview(Some(&self.clouds), &change).await;
        self.run.warnings.extend(verdict.warnings.iter().map(text));
        verdict.errors.first().map(text).map_or(Ok(()), Err)
    }

    fn context(&self) -> Context<'_> {
        let nonce = format!("run{}", self.line.run);
        Context {
            clouds: &self.clouds,
            cancel: &self.line.cancel,
            nonce,
            reads_quotas: true,
            checkpoint: &|_| {},
        }
    }

    async fn update(
        &mut self,
        prior: State,
        spec: Spec,
        mut planned: Fleet,
        launches: bool,
        renewals: Renewals,
    ) {
        planned.nodes.retain(|rank, _| !renewals.contains_key(rank));
        let is_known = !launches && renewals.is_empty();
        let applied = fleet::update(&self.context(), &prior.spec, &spec, prior.fleet.clone(), renewals).await;
        let keeps_notes = is_known && prior.spec.request.reservation_ids == spec.request.reservation_ids;
        self.save(applied, spec, false);
        self.run.after.get_or_insert(prior);
        // The provider returns what the plan knew as it was planned.
        if let Some(state) = self.run.after.as_mut().filter(|_| self.run.errors.is_empty()) {
            let known = planned.nodes.iter().filter(|(_, node)| node.is_some() || !launches);
            // Health is in the private part, and planned as unknown where it may change.
            let returned = state.fleet.nodes.clone();
            state.fleet.nodes.extend(known.map(|(rank, node)| (*rank, node.clone())));
            for (node, returned) in state.fleet.nodes.values_mut().zip(returned.into_values()) {
                node.iter_mut().zip(returned).for_each(|(node, returned)| node.health = returned.health);
            }
            if keeps_notes {
                state.fleet.reservations.clone_from(&planned.reservations);
            }
        }
    }

    fn save(&mut self, applied: Applied, spec: Spec, is_create: bool) {
        self.run.warnings.extend(applied.warnings.iter().map(text));
        self.run.errors = applied.errors.iter().map(|error| self.failure(error)).collect();
        self.run.returned.clone_from(&applied.fleet);
        let (config, tainted) = (Some(self.run.config.clone()), is_create && !applied.errors.is_empty());
        self.run.after = applied.fleet.map(|fleet| State { config, spec, fleet, tainted });
    }

    async fn destroy(&mut self, prior: State) -> Result<(), String> {
        let mut fleet = prior.fleet.clone();
        if prior.tainted {
            // The client withholds the private part of a tainted fleet's state.
            fleet = Fleet { id: fleet.id, name: fleet.name, nodes: fleet.nodes, ..Fleet::default() };
            fleet.nodes.values_mut().flatten().for_each(|node| node.launched_at = None);
        }
        let applied = fleet::destroy(&self.clouds, &prior.spec, fleet, &self.line.cancel).await;
        self.run.warnings.extend(applied.warnings.iter().map(text));
        let Some(error) = applied.errors.first() else { return Ok(()) };
        let mut state = prior;
        state
            .fleet
            .vacate(|node| applied.fleet.iter().flat_map(Fleet::held).all(|(_, kept)| kept.id != node.id));
        self.run.after = Some(state);
        Err(self.failure(error))
    }

    async fn import(&self, id: &str) -> Result<State, String> {
        let [_, region, name] = id.split('/').collect_vec()[..] else { panic!("{id} is no import ID") };
        let (region, failed) = (Region::called(region), |error| self.failure(&error));
        let search = fleet::find(&self.clouds, &[region.site()], InstanceQuery::FleetName(name))
            .await
            .map_err(failed)?;
        // No sweep removes what an interrupted apply was adopting, so the user names the other fleet by its ID.
        let mut all = DiscoveredFleet::group(search.instances);
        all.retain(|it| {
            it.is_finished() || it.instances.iter().any(|it| !it.notes.contains_key(&Note::Adopted))
        });
        let [mut found] = <[DiscoveredFleet; 1]>::try_from(all).map_err(|all| {
            let unfinished = all.iter().filter(|found| !found.is_finished());
            format!(
                "{} fleets have the name. {}",
                all.len(),
                unfinished.map(DiscoveredFleet::sweep_command).join("\n")
            )
        })?;
        let others =
            Region::DEFAULTS.into_iter().filter(|other| *other != region).map(Region::site).collect_vec();
        let elsewhere =
            fleet::find(&self.clouds, &others, InstanceQuery::FleetId(&found.id)).await.map_err(failed)?;
        found.instances.extend(elsewhere.instances.into_iter().filter(|instance| instance.phase.is_alive()));
        let fleet = fleet::assemble(&self.clouds, &mut found).await.map_err(failed)?;
        let count = fleet.held_count();
        let mut spec =
            Spec { name: name.to_owned(), node_count: count, min_node_count: count, ..Spec::default() };
        let shares = |placement: &Placement| {
            fleet
                .held()
                .map(|(_, node)| placement.group(&node.site, &node.zone.name, &node.instance_type))
                .all_equal()
        };
        let request = &mut spec.request;
        request.placement =
            [Placement::Zone, Placement::Region].into_iter().find(shares).unwrap_or(Placement::Anywhere);
        request.selection.instance_types =
            fleet.held().map(|(_, node)| node.instance_type.clone()).unique().collect();
        request.locations = fleet.node_sites().iter().map(Location::of).collect();
        request.markets = fleet.held().map(|(_, node)| node.market).unique().collect();
        request.reservation_ids =
            fleet.held().filter_map(|(_, node)| node.reservation_id.clone()).unique().collect();
        request.settings.rdma = found.instances.iter().any(|instance| instance.rdma);
        // The client reads what it has imported before it saves it.
        let (fleet, _) = fleet::refresh(&self.clouds, &spec, fleet).await.map_err(failed)?;
        Ok(State { config: None, spec, fleet, tainted: false })
    }
}
