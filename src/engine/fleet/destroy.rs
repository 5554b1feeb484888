//! Terminates what state lists and the strays that fit it, then removes what the fleet made.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;
use model::cloud::{InstanceQuery, Phase, Tags};
use model::text::counted;
use tokio_util::sync::CancellationToken;

use super::belongings::Estate;
use super::discover::{Outages, find_around, observe, verify_accounts};
use super::entry::{Entry, Origin, Standing};
use super::refresh::all_sites;
use super::release::{await_gone, remove_fabric, terminate};
use super::strays::sift;
use super::targets::{drain, enrolment};
use super::termination::{Ground, Termination};
use super::waiting::{Grace, Limits};
use super::{Applied, Fleet, FleetError, Node, Notice, Spec};
use crate::offers::Placement;
use crate::survey::Clouds;

/// `spec` is the configuration that state holds.
pub async fn destroy(clouds: &Clouds, spec: &Spec, mut fleet: Fleet, cancel: &CancellationToken) -> Applied {
    let (limits, mut warnings) = (Limits::new(spec.timeouts.delete, cancel), Vec::new());
    match limits.within(Grace::Work, take_down(clouds, spec, &mut fleet, &limits, &mut warnings)).await {
        Ok(()) => Applied { fleet: None, warnings, errors: Vec::new() },
        Err(error) => {
            fleet.vacate(|node| !error.may_have_spared(&node.id));
            fleet.successors.retain(|(_, node)| error.may_have_spared(&node.id));
            Applied { fleet: Some(fleet), warnings, errors: vec![error] }
        }
    }
}

async fn take_down(
    clouds: &Clouds,
    spec: &Spec,
    fleet: &mut Fleet,
    limits: &Limits,
    warnings: &mut Vec<Notice>,
) -> Result<(), FleetError> {
    if spec.deletion_protection {
        return Err(FleetError::Protected);
    }
    // Elsewhere, `placement` keeps even an interrupted apply's nodes beside those that state lists.
    let may_be_anywhere = fleet.held_count() == 0 || spec.request.placement == Placement::Anywhere;
    let mut outages = Outages::default();
    verify_accounts(clouds, fleet, &[], &mut outages).await?;
    if fleet.accounts.is_empty() {
        verify_by_sight(clouds, fleet).await?;
        // It withholds this too, and a node that is long gone may have left some.
        fleet.has_belongings = true;
    }
    let newcomers =
        observe(clouds, fleet, fleet.held().map(|(_, node)| node).filter(|it| it.is_newcomer)).await?;
    fleet.drop_disowned(&newcomers);
    let successors = fleet.successors.iter().map(|(rank, node)| (*rank, node));
    let held =
        fleet.held().chain(successors).map(|(rank, node)| Entry::held(rank, node.clone())).collect_vec();
    warnings.extend(drain_all(clouds, spec, fleet, limits).await?);
    // What state lists goes first, so that trouble in an unrelated region does not keep it running.
    terminate(clouds, &Termination::of(Ground::Destroy, &held)).await?;
    let mut nodes = held.into_iter().map(|entry| entry.node).collect_vec();
    let mut sites = all_sites(clouds, spec, fleet).await;
    let mut dismissed: BTreeSet<String> = nodes.iter().map(|node| node.id.clone()).collect();
    let mut handled = dismissed.clone();
    // Listings lag, so the last look comes after the last wait.
    loop {
        let search = find_around(clouds, &sites, InstanceQuery::FleetId(&fleet.id), &mut outages).await?;
        sites.retain(|site| !search.closed.iter().any(|(closed, _)| closed == site));
        let unseen = search.instances.iter().filter(|instance| {
            fleet.is_marked_on(instance)
                && instance.phase != Phase::Gone
                && handled.insert(instance.id.clone())
        });
        let (alive, leaving): (Vec<_>, Vec<_>) = unseen.partition(|instance| instance.phase.is_alive());
        let (strays, misfits) = sift(clouds, spec, fleet, alive).await?;
        let strays = strays.into_iter().map(|it| Entry::found(it.clone(), Origin::Stray, Standing::Fit));
        let strays = Termination::of(Ground::Destroy, &strays.collect_vec());
        warnings.extend(misfits.into_iter().chain(unplanned(&fleet.name, strays.nodes())));
        // The apply that launched them may have had other settings than state holds.
        fleet.has_belongings |= !strays.nodes().is_empty();
        terminate(clouds, &strays).await?;
        nodes.extend(strays.nodes().iter().cloned().chain(leaving.into_iter().map(|it| Node::new(it, None))));
        dismissed.extend(nodes.iter().map(|node| node.id.clone()));
        if nodes.is_empty() {
            break;
        }
        await_gone(clouds, fleet, std::mem::take(&mut nodes), limits).await?;
    }
    if may_be_anywhere || fleet.node_sites().iter().any(|site| outages.0.contains_key(site)) {
        outages.forbid()?;
    }
    warnings.extend(outages.notice(&fleet.name));
    let sites = outages.others(sites);
    let estate = Estate {
        clouds,
        request: &spec.request,
        fleet,
        seen: &HashMap::new(),
        dismissed: &dismissed,
        own: None,
    };
    let settlement = estate.settle(&sites, &Tags::new(), &limits.cancel).await;
    warnings.extend(settlement.remains(&fleet.name));
    settlement.failure.map_or(Ok(()), Err)?;
    if spec.request.settings.rdma
        && !remove_fabric(clouds, fleet, &sites, None, &dismissed, &limits.cancel).await?
    {
        let detail =
            "Nodes that no state holds are using them. They cost nothing, and carry the tag gpu-fleet:name.";
        warnings.push(Notice::about(&fleet.name, "its RDMA groups remain", detail));
    }
    Ok(())
}

/// A group that cannot be read must not keep a whole fleet running.
async fn drain_all(
    clouds: &Clouds,
    spec: &Spec,
    fleet: &Fleet,
    limits: &Limits,
) -> Result<Option<Notice>, FleetError> {
    let nodes = fleet.all_nodes().cloned().collect_vec();
    let configured = enrolment(&spec.request, &nodes).into_keys();
    let groups = fleet.target_groups.iter().cloned().chain(configured).collect();
    match drain(clouds, &groups, &nodes, limits).await {
        Err(error @ FleetError::Cloud { .. }) if limits.is_open() => {
            Ok(Some(Notice::about(&fleet.name, "its nodes were not drained", error.to_string())))
        }
        outcome => outcome.map(|()| None),
    }
}

fn unplanned(fleet_name: &str, strays: &[Node]) -> Option<Notice> {
    let summary = format!("also terminates {} that the plan did not name", counted(strays.len(), "node"));
    let ids = strays.iter().map(|node| &node.id).join(", ");
    let detail = format!("These are the fleet's, and were not in the state that was planned from: {ids}.");
    (!strays.is_empty()).then(|| Notice::about(fleet_name, summary, detail))
}

/// The client withholds the recorded account when it replaces a tainted fleet. Seeing the nodes must do.
async fn verify_by_sight(clouds: &Clouds, fleet: &Fleet) -> Result<(), FleetError> {
    let seen = observe(clouds, fleet, fleet.held().map(|(_, node)| node)).await?;
    let unseen: Vec<_> =
        fleet.held().map(|(_, node)| node.id.clone()).filter(|id| !seen.contains_key(id)).collect();
    if unseen.is_empty() { Ok(()) } else { Err(FleetError::Unverifiable(unseen)) }
}
