//! Which ranks go to instances that were found running, within the bounds of `placement` and the cost cap.

use std::collections::HashMap;

use itertools::Itertools;

use super::goal::Goal;
use super::ledger::Ledger;
use crate::fleet::Node;
use crate::fleet::entry::{Entry, Origin, Standing};

/// A standing for each entry that waits for one.
pub(super) fn seats(goal: &Goal<'_>, ledger: &Ledger) -> Vec<(String, Standing)> {
    let candidates = ledger.entries.values().filter(|entry| entry.standing == Standing::Fit).collect_vec();
    let group = |node: &Node| node.group(goal.spec.request.placement);
    let sizes = candidates.iter().map(|entry| group(&entry.node)).counts();
    let largest = sizes.into_iter().map(|(group, size)| (size, group)).max().map(|(_, group)| group);
    let fleet = ledger.fleet();
    let home = fleet.held().next().map(|(_, node)| group(node)).or(largest);
    let beside =
        candidates.iter().filter(|it| Some(group(&it.node)) == home).filter_map(|it| it.seen.as_ref());
    let ranks: HashMap<_, _> =
        fleet.free_ranks(&beside.collect_vec(), true).into_iter().map(|(rank, it)| (&it.id, rank)).collect();
    let mut budget = ledger.budget(goal);
    let seat = |Entry { node, origin, .. }: &Entry| {
        let standing = match ranks.get(&node.id).filter(|_| budget.after(1, node.hourly_cost).is_kept()) {
            Some(&rank) => {
                budget = budget.after(1, node.hourly_cost);
                Standing::Ranked(rank)
            }
            // It is left to the next plan.
            None if *origin == Origin::Stray => Standing::Noted,
            None => Standing::Surplus,
        };
        (node.id.clone(), standing)
    };
    candidates.into_iter().map(seat).collect()
}
