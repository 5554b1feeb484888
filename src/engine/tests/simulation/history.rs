//! A fleet's life so far, generated or pinned. Every run in it goes through the client and the checker.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use gpufleet_engine::fleet::Method;
use itertools::Itertools;
use model::cloud::Market;
use tokio_util::sync::CancellationToken;

use crate::checker::{self, Verdict, held_ids};
use crate::client::{self, Command, Habits, Plan, Run, State};
use crate::config::Config;
use crate::dice::Dice;
use crate::geography::{Kind, Region};
use crate::line::{Line, Progress, Sabotage};
use crate::renewal::BAD_IMAGE;
use crate::weather::Weather;
use crate::world::{Event, KEYS, Order, SECOND, World};

pub struct History {
    pub dice: Dice,
    pub world: Arc<Mutex<World>>,
    pub sabotage: Option<Sabotage>,
    pub config: Config,
    pub state: Option<State>,
    pub runs: Vec<Run>,
    /// An apply may have left something that no state knows where to look for, and none has succeeded since.
    pub is_unfinished: bool,
}

/// The text between each `before` and the next of `ends`.
fn quoted(run: &Run, before: &str, ends: [char; 2]) -> Vec<String> {
    let rests = run.messages().flat_map(|message| message.split(before).skip(1));
    rests.filter_map(|rest| rest.split(ends).next()).map(str::to_owned).unique().collect()
}

impl History {
    pub fn new(dice: Dice, world: World, config: Config) -> Self {
        let world = Arc::new(Mutex::new(world));
        Self { dice, world, sabotage: None, config, state: None, runs: Vec::new(), is_unfinished: false }
    }

    pub fn trace(&self) -> String {
        self.world.lock().unwrap_or_else(std::sync::PoisonError::into_inner).trace()
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }

    fn note(&self, text: String) {
        self.world().record(Event::Note(text));
    }

    pub async fn pass_time(&self, length: u64) {
        tokio::time::sleep(Duration::from_millis(length)).await;
    }

    /// The weather clears, the fleet must converge, and a destroy must leave nothing.
    pub async fn end(&mut self) -> Verdict {
        self.converge().await?;
        self.run(Command::Destroy, Weather::default(), Habits::default()).await?;
        checker::nothing_remains(&self.world(), &self.runs)
    }

    pub async fn run(&mut self, command: Command, weather: Weather, habits: Habits) -> Verdict {
        let (number, began) = (self.runs.len(), self.world().now());
        if self.runs.last().is_none_or(|last| last.config != self.config) {
            self.note(format!("{:?}", self.config));
        }
        self.note(format!("RUN {number}: {command:?}, {weather:?}, {habits:?}"));
        let line = Line {
            world: self.world.clone(),
            run: number,
            began,
            weather,
            sabotage: self.sabotage,
            cancel: CancellationToken::new(),
            killed: CancellationToken::new(),
            progress: Progress::new(self.dice.fork()),
        };
        let run = client::run(Arc::new(line), command, &habits, &self.config, self.state.take()).await;
        run.warnings.iter().for_each(|warning| self.note(format!("  warning: {warning}")));
        run.errors.iter().for_each(|error| self.note(format!("  error: {error}")));
        self.state.clone_from(&run.after);
        for id in held_ids(self.state.as_ref()) {
            let mut world = self.world();
            let machine = world.machine_mut(&id);
            machine.run = machine.run.or(machine.is_outsider.then_some(number));
        }
        let shown = self.state.as_ref().map(|State { fleet, tainted, .. }| {
            let nodes = fleet
                .nodes
                .iter()
                .map(|(rank, node)| format!("{rank}: {}", node.as_ref().map_or("-", |it| &it.id)));
            format!("{} [{}]{}", fleet.id, nodes.format(", "), if *tainted { " tainted" } else { "" })
        });
        self.note(format!("  state: {}", shown.as_deref().unwrap_or("none")));
        if run.command == Command::Apply {
            let left_no_state = self.state.as_ref().is_none_or(|state| state.tainted);
            self.is_unfinished = !run.succeeded() && (self.is_unfinished || run.killed || left_no_state);
        }
        self.runs.push(run);
        checker::check_last_run(&self.world(), &self.runs)
    }

    /// Does what the last run's messages say. Says whether they said anything.
    pub async fn follow_remedies(&mut self) -> Result<bool, checker::Violation> {
        let Some(last) = self.runs.last() else { return Ok(false) };
        let (sweeps, imports) =
            (quoted(last, "gpufleet sweep --fleet ", [' ', '\n']), quoted(last, "id = \"", ['"'; 2]));
        let refusals = last.errors.iter().filter(|error| error.contains("cannot adopt")).join("");
        self.config.adopt.retain(|id| !refusals.contains(id) && !refusals.contains("With them"));
        let unready = quoted(last, "no working node is given up for them: ", ['.'; 2]);
        self.config.evict.extend(unready.iter().flat_map(|ids| ids.split(", ")).map(str::to_owned));
        self.untag_copies();
        let says_plan_again = last.messages().any(|message| {
            message.contains("Plan again")
                || message.contains("rollout has stopped")
                || message.contains("nodes failed their check")
        });
        let in_the_way =
            last.messages().filter_map(|it| it.split_once("This name is also on ")?.1.split_once(", so"));
        let in_the_way = in_the_way.flat_map(|(ids, _)| ids.split(", ")).map(str::to_owned).collect_vec();
        for id in &in_the_way {
            let mut world = self.world();
            world.record(Event::Note(format!("the user terminates {id}")));
            let now = world.now();
            world.doom(id, now);
        }
        for id in &sweeps {
            self.sweep(id)?;
        }
        // A fleet that is in state must be removed from it first, which is harmless only while it is empty.
        if let Some(id) = imports.first().filter(|_| held_ids(self.state.as_ref()).is_empty()) {
            self.state = None;
            self.run(Command::Import(id.clone()), Weather::default(), Habits::default()).await?;
            let unfinished =
                self.runs.last().map(|last| quoted(last, "gpufleet sweep --fleet ", [' ', '\n']));
            unfinished.iter().flatten().try_for_each(|id| self.sweep(id))?;
            if self.runs.last().is_some_and(|last| last.errors.concat().contains("fleets have the name")) {
                self.terminate_preemptible_twins();
            }
        }
        Ok(says_plan_again
            || !refusals.is_empty()
            || [sweeps, imports, in_the_way].iter().any(|ids| !ids.is_empty()))
    }

    /// LIMIT: nodes whose tags are fixed look finished from launch. A retry that could not undo its own leaves a
    /// second fleet of the name, which the user removes.
    fn terminate_preemptible_twins(&self) {
        let mut world = self.world();
        let namesakes = || world.ours().filter(|it| it.tag("gpu-fleet:name") == self.config.name);
        let first = namesakes().next().map(|it| it.tag("gpu-fleet:id"));
        let is_fixed = |order: &Order| order.market == Market::Spot && order.rack.0 == Region::North;
        let twins = namesakes().filter(|it| is_fixed(&it.order) && Some(it.tag("gpu-fleet:id")) != first);
        for id in twins.map(|it| it.id.clone()).collect_vec() {
            world.record(Event::Note(format!("the user terminates {id}")));
            let now = world.now();
            world.doom(&id, now);
        }
    }

    fn untag_copies(&self) {
        let mut world = self.world();
        world.machines.iter_mut().filter(|it| it.order.rack.2 == Kind::Plain).for_each(|it| it.tags.clear());
    }

    /// `gpufleet sweep --fleet`, which leaves a finished fleet alone.
    fn sweep(&self, fleet_id: &str) -> Verdict {
        let mut world = self.world();
        let members = world.ours().filter(|machine| machine.tag("gpu-fleet:id") == fleet_id).collect_vec();
        if members.iter().any(|machine| machine.tags.contains_key("gpu-fleet:owned")) {
            return Ok(());
        }
        let (ids, now) = (members.iter().map(|machine| machine.id.clone()).collect_vec(), world.now());
        world.record(Event::Note(format!("the user sweeps {fleet_id}: {ids:?}")));
        ids.iter().for_each(|id| world.doom(id, now));
        let names = ids.iter().map(|id| world.machine(id).tag("gpu-fleet:name").to_owned()).collect_vec();
        let kept = world.chattels.iter().filter(|it| !(world.is_idle(it) && names.contains(&it.fleet_name)));
        world.chattels = kept.cloned().collect();
        checker::check_sweep(&ids, self.state.as_ref())
    }

    /// With no more faults and room for all, one apply must do, apart from the remedies that it prints.
    async fn converge(&mut self) -> Verdict {
        self.pass_time(5000 * SECOND).await;
        {
            let mut world = self.world();
            world.stock.values_mut().for_each(|stock| *stock = 50);
            world.quota = 50;
            world.keys = KEYS.into();
            world.machines.iter_mut().for_each(|machine| machine.is_protected = false);
        }
        self.untag_copies();
        self.config.key = self.config.key.filter(|key| KEYS.contains(key));
        self.note("The weather clears, and there is room for all.".to_owned());
        self.config.timeout_seconds = None;
        self.config.protected = false;
        // As the error says, protection is lifted by an apply of its own.
        if let Some(State { spec, config: Some(config), .. }) = &mut self.state {
            (spec.deletion_protection, config.protected) = (false, false);
            (spec.timeouts, config.timeout_seconds) = (Default::default(), None);
        }
        self.config.image = self.config.image.filter(|image| *image != BAD_IMAGE);
        // LIMIT: a node that a refresh found is taken to have the check that state names.
        let are_checked =
            self.world().ours().all(|machine| machine.order.is_checked) || self.config.readiness.is_none();
        if let Some(rollout) = &mut self.config.rollout {
            rollout.methods.retain(|method| *method == Method::Reimage && are_checked);
            rollout.methods.push(Method::LaunchFirst);
        }
        let needs_room = self.config.rolls || self.config.rollout.is_some() || !self.config.adopt.is_empty();
        if needs_room || !checker::is_surely_feasible(&self.world(), &self.config) {
            self.config = Config {
                cap: None,
                markets: vec![Market::OnDemand],
                reservations: Vec::new(),
                ..self.config.clone()
            };
            self.config.make_valid();
        }
        let misfits = checker::misfits(&self.world(), &self.config);
        // A successor is launched beside its predecessor.
        self.config.rollout.take_if(|_| !misfits.is_empty());
        self.config.evict.extend(misfits);
        for _ in 0..5 {
            self.run(Command::Apply, Weather::default(), Habits::default()).await?;
            let lag = self.world().lag;
            self.pass_time(lag).await;
            if !self.follow_remedies().await? {
                break;
            }
            self.pass_time(lag + 10 * SECOND).await;
        }
        checker::has_converged(&self.world(), &self.runs)?;
        self.run(Command::Apply, Weather::default(), Habits::default()).await?;
        // A create leaves what an earlier one's nodes had on their disks for a plan to name.
        if self
            .runs
            .last()
            .and_then(|run| run.prior.as_ref())
            .is_some_and(|(it, _)| !it.fleet.idle_belongings.is_empty())
        {
            self.run(Command::Apply, Weather::default(), Habits::default()).await?;
        }
        let is_quiet =
            self.runs.last().is_some_and(|run| run.succeeded() && matches!(run.plan, Some(Plan::Nothing)));
        checker::require(is_quiet, checker::CONVERGES, || "the next plan is not empty".to_owned())
    }
}
