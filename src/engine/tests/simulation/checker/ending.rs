//! What must be true once the faults stop, and of the groups that RDMA fleets make.

use itertools::Itertools;

use super::spending::{could_hold_all, wants};
use super::*;
use crate::belongings::Chattel;
use crate::client::{Command, Plan};
use crate::config::Config;
use crate::geography::{HIGHEST_PRICE, Region, ZONES};
use crate::world::{Group, NEVER};

/// Whether the configuration can be met beside whatever is running, given room for all. False when in doubt.
pub fn is_surely_feasible(world: &World, config: &Config) -> bool {
    let bookings = config.reservations.iter().map(|id| world.booking(id)).collect_vec();
    let is_sound = bookings
        .iter()
        .all(|it| it.ends == NEVER && it.begins <= world.now() && could_hold_all(world, config, it));
    let is_in_first = |machine: &Machine| machine.order.reservation.as_ref() == config.reservations.first();
    config.cap.is_none_or(|cap| cap >= config.count * HIGHEST_PRICE)
        && (bookings.is_empty() || (is_sound && world.ours().all(is_in_first)))
}

/// The machines that new nodes could not join, because they are no longer of the kind or place asked for.
pub fn misfits(world: &World, config: &Config) -> Vec<String> {
    let fits = |machine: &&Machine| {
        let Rack(region, zone, kind) = machine.order.rack;
        config.allows(region, zone) && wants(world, config, kind, !config.reservations.is_empty())
    };
    world.ours().filter(|machine| !fits(machine)).map(|machine| machine.id.clone()).collect()
}

/// Whether a message named the machine, which a user can then terminate.
fn was_reported(machine: &Machine, runs: &[Run]) -> bool {
    let is_alarm = |message: &&String| message.contains("are still running");
    let names_it = |message: &String| {
        message.contains(&machine.id) || message.contains(&format!("{} ", machine.tag("gpu-fleet:id")))
    };
    runs.iter().flat_map(Run::messages).filter(is_alarm).any(names_it)
}

pub fn has_converged(world: &World, runs: &[Run]) -> Verdict {
    let run = runs.last().unwrap();
    let (config, held) = (&run.config, held_ids(run.after.as_ref()));
    // What an apply can still find, it must go on reporting.
    let is_in_reach = |machine: &Machine| {
        runs[machine.run.unwrap()..].iter().all(|it| {
            (it.config.name, &it.config.places) == (config.name, &config.places)
                && it.command != Command::Destroy
        })
    };
    let is_reported =
        |it: &Machine| was_reported(it, if is_in_reach(it) { &runs[runs.len() - 1..] } else { runs });
    let lost = world.ours().find(|machine| !held.contains(&machine.id) && !is_reported(machine));
    require(run.succeeded(), CONVERGES, || "the apply failed".to_owned())?;
    require(lost.is_none(), NEVER_LOSE, || {
        format!("{:?} is running, and nothing reports it", lost.map(|it| &it.id))
    })?;
    let fleet = &run.after.as_ref().unwrap().fleet;
    require(held.len() == config.count as usize, CONVERGES, || format!("it holds only {held:?}"))?;
    rollout::is_renewed(world, run, fleet)?;
    if config.has_extras {
        health::places_are_dense(world, fleet)?;
    }
    for (rank, node) in fleet.nodes.iter().filter_map(|(rank, node)| Some((rank, node.as_ref()?))) {
        let machine = world.machine(&node.id);
        let is_tagged = machine.tag("gpu-fleet:id") == fleet.id
            && machine.tags.contains_key("gpu-fleet:owned")
            && (machine.has_fixed_tags() || config.team.is_none_or(|team| machine.tag("team") == team));
        let is_right = node.hourly_cost.is_some()
            && machine.is_alive_at(world.now())
            && machine.name == format!("{}-{rank}", config.name)
            && is_tagged;
        require(is_right && node.private_ip.is_some(), CONVERGES, || format!("rank {rank} is {machine:?}"))?;
        let is_owed = config.has_extras
            && config.rdma
            && machine.order.rack.0 != Region::North
            && !node.outdated
            && machine.stops > world.now();
        require(!is_owed || world.address_of(&node.id).is_some(), CONVERGES, || {
            format!("{} has no address", node.id)
        })?;
    }
    Ok(())
}

/// Whether a message has told of groups under this name since the group was last made.
fn group_was_reported(world: &World, group: &Group, runs: &[Run]) -> bool {
    let made = format!("make group {group:?}");
    let position =
        world.log.iter().rposition(|(_, event)| matches!(event, Event::Write(what) if *what == made));
    let maker = runs.iter().rposition(|run| Some(run.begins_at) <= position).unwrap_or(0);
    let tells =
        |message: &String| message.contains("RDMA groups") && message.contains(&format!("\"{}\"", group.0));
    runs[maker..].iter().flat_map(Run::messages).any(tells)
}

pub fn nothing_remains(world: &World, runs: &[Run]) -> Verdict {
    require(runs.last().is_some_and(Run::succeeded), CONVERGES, || "the destroy failed".to_owned())?;
    let lost = world.ours().find(|machine| !was_reported(machine, runs));
    require(lost.is_none(), NEVER_LOSE, || format!("{:?} outlives the fleet", lost.map(|it| &it.id)))?;
    // What a killed create left is looked for only under settings that make such things.
    let was_in_state = |id: &String| runs.iter().any(|run| held_ids(run.after.as_ref()).contains(id));
    let is_sought = |it: &Chattel| {
        runs.last()
            .is_some_and(|run| run.config.has_extras && (run.config.rdma || it.region == Region::North))
    };
    // LIMIT: the client withholds from a tainted fleet's destroy where its nodes that are gone have been.
    let is_forgotten = |region: Region| {
        let tainted = runs.iter().filter_map(|run| run.before.as_ref()).filter(|state| state.tainted);
        let mut configs = tainted.filter_map(|state| state.config.as_ref());
        configs.any(|config| !ZONES.iter().any(|zone| config.allows(region, *zone)))
    };
    // LIMIT: one whose node goes before a listing shows it is missed.
    let was_listed =
        |it: &Chattel| it.holder.as_ref().is_none_or(|id| it.listed_from <= world.machine(id).ends);
    // LIMIT: a fleet that no longer asks for any takes a denied look for none.
    let was_denied = runs.iter().any(|run| run.weather.denied == Some("chattels"));
    let is_due =
        |it: &Chattel| is_sought(it) || (it.holder.as_ref().is_some_and(was_in_state) && !was_denied);
    let was_named = |it: &Chattel| {
        let tells =
            |message: &String| message.contains("still billed") && message.contains(&format!("{} ", it.id));
        runs.iter().flat_map(Run::messages).any(tells)
    };
    let mut idle = world.chattels.iter().filter(|it| world.is_idle(it) && !is_forgotten(it.region));
    let idle = idle.find(|it| was_listed(it) && is_due(it) && !was_named(it));
    require(idle.is_none(), BELONGINGS, || format!("{idle:?} outlives the fleet"))?;
    let mut unused = world.groups.iter().filter(|group| !world.is_in_use(group) && !is_forgotten(group.1));
    let left = unused.find(|group| !group_was_reported(world, group, runs));
    require(left.is_none(), GROUPS, || format!("{left:?} outlives the fleet"))
}

impl Case<'_> {
    /// A create that leaves no state removes the groups that it made, or says that it could not.
    pub(super) fn groups_are_accounted_for(&self) -> Verdict {
        if self.run.killed
            || self.run.after.is_some()
            || !matches!(self.run.plan, Some(Plan::Create | Plan::Replace))
        {
            return Ok(());
        }
        let is_new = |group: &&Group| {
            let made = format!("make group {group:?}");
            self.events.iter().any(|(_, event)| matches!(event, Event::Write(what) if *what == made))
        };
        let is_needed = |group: &Group| {
            // The destroy of a finished fleet removes all the groups of its name in its region.
            let is_heir =
                |it: &Machine| it.order.rack.1 == group.2 || it.tags.contains_key("gpu-fleet:owned");
            self.world.ours().any(|it| it.order.on_fabric && it.order.rack.0 == group.1 && is_heir(it))
        };
        let mut made = self.world.groups.iter().filter(is_new);
        let left = made.find(|group| !is_needed(group) && !group_was_reported(self.world, group, self.runs));
        require(left.is_none(), GROUPS, || format!("a failed create left {left:?}"))
    }
}
