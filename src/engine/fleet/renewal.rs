//! Which nodes a change renews, in what order and by which methods. Makes no calls.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use model::catalog::Catalog;
use model::cloud::LaunchSettings;
use serde::{Deserialize, Serialize};

use super::change::likeness;
use super::fit::{is_in_market, is_outdated, misfit, settings_for};
use super::{Fleet, Node, NodeState, OnChange, Readiness, Spec, Steps, spec_hash};

/// Why `terminate_first` is passed over.
pub(super) const NOT_A_LIMIT: &str = "It follows another method only when a full reservation, a quota or \
     `max_hourly_cost` is all that is in the way, since otherwise the capacity may not come back.";

const SWAP: &str = "-swap-";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Method {
    Reimage,
    LaunchFirst,
    TerminateFirst,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rollout {
    pub batch: u32,
    /// In order of preference.
    pub methods: Vec<Method>,
}

impl Default for Rollout {
    fn default() -> Self {
        Self { batch: 1, methods: vec![Method::LaunchFirst] }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RenewalReason {
    Evicted,
    Impaired,
    Outdated,
}

/// What a plan says of one node, and all that its apply may do to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Renewal {
    pub id: String,
    pub reason: RenewalReason,
    pub methods: Vec<Method>,
    /// From 1.
    pub batch: u32,
    /// Launched by an interrupted apply, and kept.
    pub successor_id: Option<String>,
}

/// By rank.
pub type Renewals = BTreeMap<u32, Renewal>;

/// The spec tag of a node from just before its root disk is swapped until it is ready. It equals no hash, so the
/// node is outdated whatever the configuration says by then.
pub(super) fn swap_mark(settings: &LaunchSettings, image_id: &str) -> String {
    let tail = image_id.get(image_id.len().saturating_sub(17)..).unwrap_or_default();
    format!("{}{SWAP}{tail}", spec_hash(&LaunchSettings { image_id: None, ..settings.clone() }))
}

pub(super) fn is_swap_mark(hash: &str) -> bool {
    hash.contains(SWAP)
}

impl Node {
    /// Whether a re-image has begun, and the node has not been seen ready since.
    pub fn is_mid_swap(&self) -> bool {
        self.settings_hash.as_deref().is_some_and(is_swap_mark)
    }
}

/// The settings that the node would have after a swap of its image, or why a swap would not do.
pub(super) fn reimaged_settings(spec: &Spec, node: &Node) -> Result<LaunchSettings, &'static str> {
    let hash = node.settings_hash.as_deref().and_then(|hash| hash.split(SWAP).next());
    let differs_in_image_alone = |settings: &LaunchSettings| {
        let with = |image_id| spec_hash(&LaunchSettings { image_id, ..settings.clone() });
        [None, node.image_id.clone()].into_iter().any(|image_id| Some(&*with(image_id)) == hash)
    };
    let settings = settings_for(&spec.request, node).into_iter().find(differs_in_image_alone);
    let settings =
        settings.ok_or("Its settings differ in more than `image_id`, and only a launch sets the rest.")?;
    // Its user data cannot be changed.
    if spec.check().is_some() && node.health.readiness == Some(Readiness::Unchecked) {
        return Err(
            "It was imported, adopted or launched without `readiness`, so it may give no verdict on the new image.",
        );
    }
    Ok(settings)
}

/// `fleet` is what state holds, and `survivors` what is left of it after `steps`, with its outdated nodes marked.
pub(super) fn plan(
    catalog: &Catalog,
    spec: &Spec,
    fleet: &Fleet,
    steps: &Steps,
    survivors: &Fleet,
) -> Renewals {
    let reason_to_evict = |node: &Node| match spec.evict.contains(&node.id) {
        true => RenewalReason::Evicted,
        false => RenewalReason::Impaired,
    };
    let refilled = steps.terminate.iter().filter(|(rank, _)| steps.launches && steps.vacant.contains(rank));
    let mut renewals: Renewals = refilled
        .map(|(rank, node)| {
            let (id, reason, methods) =
                (node.id.clone(), reason_to_evict(node), vec![Method::TerminateFirst]);
            (*rank, Renewal { id, reason, methods, batch: 1, successor_id: None })
        })
        .collect();
    let rollout = spec.rollout.clone().unwrap_or_default();
    let could_be_launched = |node: &Node| {
        !is_outdated(&spec.request, node)
            && node.state != NodeState::Stopped
            && !spec.evict.contains(&node.id)
            && is_in_market(&spec.request, node)
            && misfit(catalog, &spec.request, node, fleet.hardware.get(&node.instance_type)).is_none()
    };
    let mut reimageable = HashMap::new();
    let due = survivors.held().filter_map(|(rank, node)| {
        let reason = match steps.renew.contains(&rank) {
            true => reason_to_evict(node),
            false => {
                (spec.on_change == OnChange::Roll && node.outdated).then_some(RenewalReason::Outdated)?
            }
        };
        let successor = (fleet.successors.iter().filter(|(of, _)| *of == rank).map(|(_, it)| it))
            .find(|it| rollout.methods.contains(&Method::LaunchFirst) && could_be_launched(it));
        // The host is the problem of an evicted node, and a new disk would leave it there.
        let may_reimage = reason == RenewalReason::Outdated
            && *reimageable
                .entry((likeness(node), node.health.readiness == Some(Readiness::Unchecked)))
                .or_insert_with(|| reimaged_settings(spec, node).is_ok());
        let methods = (rollout.methods.iter().copied())
            .skip_while(|method| successor.is_some() && *method != Method::LaunchFirst)
            .filter(|method| may_reimage || *method != Method::Reimage);
        let (id, successor_id) = (node.id.clone(), successor.map(|it| it.id.clone()));
        let renewal = Renewal { id, reason, methods: methods.collect(), batch: 0, successor_id };
        // What may be broken already goes first, so that a bad image reaches no further node.
        let is_outdated = reason == RenewalReason::Outdated;
        let turn = (
            !node.is_mid_swap(),
            renewal.methods.is_empty(),
            is_outdated,
            is_outdated && !node.health.has_failed(),
        );
        Some((turn, rank, renewal))
    });
    let head = survivors.nodes.keys().next().copied();
    let (mut batch, mut size, mut last_kind) = (u32::from(!renewals.is_empty()), 0, None);
    for (turn, rank, renewal) in due.sorted_by_key(|(turn, rank, _)| (*turn, *rank)) {
        let kind = Some((turn, Some(rank) == head, renewal.methods.clone()));
        if kind != last_kind || size == rollout.batch {
            (batch, size, last_kind) = (batch + 1, 0, kind);
        }
        size += 1;
        renewals.insert(rank, Renewal { batch, ..renewal });
    }
    renewals
}

/// Whether `terminate_first` comes after `reimage`, which unlike `launch_first` shows nothing of what is in the way.
pub(super) fn follows_reimage(spec: &Spec, reason: RenewalReason) -> bool {
    reason == RenewalReason::Outdated
        && spec.rollout.as_ref().is_some_and(|it| it.methods.first() == Some(&Method::Reimage))
}

/// What a user could add to `methods`, when none that is listed can work.
pub(super) fn other_methods(spec: &Spec, node: &Node, reason: RenewalReason) -> String {
    let listed = spec.rollout.clone().unwrap_or_default().methods;
    let may_reimage = reason == RenewalReason::Outdated && reimaged_settings(spec, node).is_ok();
    let others = [
        (Method::Reimage, "keeps the instance and loses its root disk's contents"),
        (Method::LaunchFirst, "needs room for one more node"),
        (Method::TerminateFirst, "may not get the capacity back"),
    ];
    let others =
        others.into_iter().filter(|(it, _)| !listed.contains(it) && (may_reimage || *it != Method::Reimage));
    match others.map(|(method, price)| format!("\"{method}\", which {price}")).join(", or ") {
        text if text.is_empty() => {
            "To give it back regardless, set `methods` in `rollout` to [\"terminate_first\"].".to_owned()
        }
        text => format!("In `rollout`, add to `methods` {text}."),
    }
}
