//! What a plan shows of the nodes that it renews.

use std::collections::BTreeMap;

use arguments::diagnostics::warn;
use arguments::selection::HARDWARE_ARGUMENTS;
use engine::fleet::{self, Checks, Fleet, Method, Notice, OnChange, Renewal, Renewals, Spec};
use itertools::Itertools;
use model::text::{ranges, some_of};
use plugin::{Data, Outcome, Value, ValueExt};

use super::config::LAUNCH_ARGUMENTS;
use super::plan::{OUTCOME, Planner};

/// An update, as far as its renewals go.
pub(super) struct Update<'a> {
    pub prior: &'a Value,
    pub before: &'a Spec,
    /// With what is unknown as it was before.
    pub after: &'a Spec,
    pub fleet: &'a Fleet,
    pub survivors: &'a Fleet,
    pub renewals: &'a Renewals,
    /// The arguments that cannot be judged yet.
    pub pending: &'a [String],
}

impl Update<'_> {
    /// The unknown arguments that may make any node one to renew.
    fn undecided(&self) -> Vec<&String> {
        let is_pending = |name: &str| self.pending.iter().any(|it| it == name);
        let may_roll = self.after.on_change == OnChange::Roll || is_pending("on_change");
        let has_work = !self.renewals.is_empty();
        let decides = |name: &&String| match name.as_str() {
            "location" | "on_change" => may_roll,
            name if LAUNCH_ARGUMENTS.contains(&name) => may_roll,
            "rollout" | "health" => has_work,
            "readiness" => has_work && may_roll,
            // They decide whether a successor is kept.
            "markets" | "reservation_ids" => !self.fleet.successors.is_empty(),
            name => HARDWARE_ARGUMENTS.contains(&name) && !self.fleet.successors.is_empty(),
        };
        self.pending.iter().filter(|_| self.survivors.held().next().is_some()).filter(decides).collect()
    }

    /// Makes unknown what the renewals may change, and lists them.
    pub fn show(&self, value: &mut Value) {
        value.set("node_successors", Value::of(&Renewals::new()));
        let is_undecided = !self.undecided().is_empty();
        if is_undecided || !self.renewals.is_empty() {
            // A re-image keeps the instance, so what depends on its ID or addresses need not be replaced.
            let is_in_place = |renewal: &Renewal| renewal.methods == [Method::Reimage];
            let mut nodes = value.remove("nodes");
            if let Value::Value(Data::Map(nodes)) = &mut nodes {
                for (rank, node) in nodes {
                    match rank.parse().ok().and_then(|rank| self.renewals.get(&rank)) {
                        None if !is_undecided => {}
                        Some(renewal) if !is_undecided && is_in_place(renewal) => {
                            ["image_id", "state", "outdated"]
                                .iter()
                                .for_each(|name| node.set(name, Value::Unknown))
                        }
                        _ => *node = Value::Unknown,
                    }
                }
            }
            value.set("nodes", nodes);
            let keeps_all = !is_undecided && self.renewals.values().all(is_in_place);
            let is_kept = |name: &str| keeps_all && ["private_ips", "ipv6_addresses"].contains(&name);
            OUTCOME.iter().filter(|name| !is_kept(name)).for_each(|name| value.set(name, Value::Unknown));
        }
        let listed = Value::of(
            &self.renewals.iter().map(|(rank, it)| (rank.to_string(), it)).collect::<BTreeMap<_, _>>(),
        );
        let may_refill =
            ["markets", "reservation_ids"].iter().any(|name| self.pending.iter().any(|it| it == name))
                && self
                    .fleet
                    .held()
                    .any(|(_, node)| self.after.evict.contains(&node.id) || node.health.is_impaired());
        // The last apply's list stays while nothing changes, or forgetting it would be a change.
        if is_undecided || may_refill || value.get("nodes").is_unknown() {
            value.set("node_renewals", Value::Unknown);
        } else if listed != *self.prior.get("node_renewals")
            && (!value.is_wholly_known() || value.to_json() != self.prior.to_json())
        {
            value.set("node_renewals", listed);
        }
    }
}

/// A generated configuration has only what the cloud shows.
fn incomplete_import(fleet: &Fleet) -> Option<Notice> {
    let ranks = ranges(fleet.held().filter(|(_, node)| node.outdated).map(|(rank, _)| rank));
    let detail = format!(
        "These ranks were launched with other settings: {ranks}. A node that takes the place of one gets only what this \
         configuration says, so add back any user data, keys, disks and addresses. Nor can an import tell `readiness`, \
         `max_hourly_cost` or `deletion_protection`."
    );
    (fleet.is_as_imported && !ranks.is_empty())
        .then(|| Notice::about(&fleet.name, "differs from what was imported", detail))
}

impl Planner<'_> {
    pub(super) async fn preview_renewals(&self, update: &Update<'_>) -> Outcome<()> {
        let Update { before, after, fleet, survivors, renewals, .. } = *update;
        if self.settings.checks == Checks::Off {
            return Ok(());
        }
        let unwanted = fleet.successors.iter().filter(|it| !survivors.successors.contains(it));
        let unwanted = some_of(unwanted.map(|(rank, node)| format!("{} (for rank {rank})", node.id)));
        let undecided = some_of(update.undecided().iter().map(|name| format!("`{name}`")));
        if !undecided.is_empty() {
            let methods = match self.is_known("rollout") {
                true => after.rollout.clone().unwrap_or_default().methods.iter().join(", or else "),
                false => "any method".to_owned(),
            };
            let detail = format!(
                "{undecided} will be known only during the apply, which may then renew every node, by {methods}. To see \
                 which beforehand, apply what it depends on first, with -target."
            );
            warn(self.call, [Notice::about(&after.name, "may renew its nodes", detail)]);
            return Ok(());
        }
        if !unwanted.is_empty() {
            let detail = format!(
                "An interrupted rollout launched {unwanted}, which this configuration has no use for."
            );
            warn(self.call, [Notice::about(&after.name, "terminates successors that have no rank", detail)]);
        }
        warn(
            self.call,
            fleet::left_outdated(after, fleet, survivors).or_else(|| incomplete_import(survivors)),
        );
        let (mut spec, read) = (after.clone(), &self.reading.value.request);
        spec.request.tags.clone_from(&read.tags);
        spec.request.settings.user_data = read.settings.user_data.clone().or(spec.request.settings.user_data);
        let verdict =
            fleet::preview_rollout(self.settings.known_clouds.as_ref(), &spec, survivors, renewals).await;
        // A rollout that stopped earlier must not keep the fleet from being refilled or destroyed.
        let is_new = (before.on_change, &before.rollout, &before.evict)
            != (after.on_change, &after.rollout, &after.evict)
            || (&before.request.settings, &before.request.locations)
                != (&after.request.settings, &after.request.locations);
        self.pronounce(verdict, is_new, "")
    }
}
