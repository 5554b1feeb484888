//! Terminating nodes, and being sure of it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures::future::join_all;
use futures::{StreamExt, stream};
use itertools::Itertools;
use model::cloud::{CloudResult, Fault, Instance, InstanceQuery, Phase, Site, tag};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::discover::{CONCURRENCY, observe};
use super::termination::Termination;
use super::waiting::{Grace, Limits, Lookout, SETTLING_PATIENCE, pause, polling};
use super::{Fleet, FleetError, Node};
use crate::survey::Clouds;

/// Once this succeeds, every node has been seen terminating or gone. Every node is tried, whichever fails.
pub(super) async fn terminate(clouds: &Clouds, termination: &Termination) -> Result<(), FleetError> {
    let by_site: BTreeMap<_, _> =
        termination.nodes().iter().into_group_map_by(|node| &node.site).into_iter().collect();
    let calls = by_site.into_iter().map(|(site, nodes)| terminate_in(clouds, site, nodes));
    let spared: BTreeMap<_, _> = join_all(calls).await.into_iter().flatten().collect();
    let Some(cause) = spared.values().next().cloned() else { return Ok(()) };
    Err(FleetError::NotTerminated { ids: spared.into_keys().collect(), cause })
}

/// Returns the nodes that were not seen going, each with the cause.
async fn terminate_in(clouds: &Clouds, site: &Site, mut nodes: Vec<&Node>) -> Vec<(String, String)> {
    let ids = |nodes: &[&Node]| nodes.iter().map(|node| node.id.clone()).collect_vec();
    let (mut backoff, give_up) = (polling(), Instant::now() + SETTLING_PATIENCE);
    let (mut lookout, mut refused) = (Lookout::default(), HashMap::new());
    let mut doubt =
        "The request was accepted, but had no effect that could be seen. Run this again.".to_owned();
    let (mut asked, mut batch_size, mut was_accepted) = (ids(&nodes), usize::MAX, false);
    loop {
        for (batch, outcome) in request_termination(clouds, site, &asked, batch_size).await {
            match outcome {
                Ok(()) => was_accepted = true,
                // One unknown ID fails the whole call, and may be a node that is long gone or one not yet listed.
                Err(error) if matches!(error.fault, Fault::NotFound | Fault::Settling) => {
                    doubt = error.with_remedy()
                }
                // Only a repeat went unanswered.
                Err(error) if error.fault.is_transient() && was_accepted => doubt = error.with_remedy(),
                // One protected node fails the whole call too.
                Err(error) if matches!(error.fault, Fault::Mistake | Fault::Denied) && batch.len() > 1 => {
                    batch_size = 1
                }
                Err(error) => refused.extend(batch.into_iter().map(|id| (id, error.with_remedy()))),
            }
        }
        let listing =
            async { clouds.cloud(site.cloud)?.instances(site, InstanceQuery::Ids(&ids(&nodes))).await };
        let sight = lookout.sight(listing.await.map_err(FleetError::listing(site)));
        asked = Vec::new();
        if let Ok(Some(listed)) = &sight {
            let listed: HashMap<_, _> = listed.iter().map(|instance| (&instance.id, instance)).collect();
            nodes.retain(|node| node.may_be_alive(listed.get(&node.id).copied(), clouds.clock.now()));
            let open = ids(&nodes).into_iter().filter(|id| !refused.contains_key(id));
            let (known, unknown): (Vec<_>, Vec<_>) = open.partition(|id| listed.contains_key(id));
            asked = if known.is_empty() { unknown } else { known };
        }
        if sight.is_err() || Instant::now() >= give_up || nodes.iter().all(|it| refused.contains_key(&it.id))
        {
            let doubt = lookout.blindness.map_or(doubt, |error| format!("It was not seen going. {error}"));
            return ids(&nodes)
                .into_iter()
                .map(|id| (id.clone(), refused.remove(&id).unwrap_or(doubt.clone())))
                .collect();
        }
        sleep(backoff.next_pause()).await;
    }
}

async fn request_termination(
    clouds: &Clouds,
    site: &Site,
    ids: &[String],
    batch_size: usize,
) -> Vec<(Vec<String>, CloudResult<()>)> {
    let calls = ids.chunks(batch_size).map(|batch| async move {
        (batch.to_vec(), async { clouds.cloud(site.cloud)?.terminate(site, batch).await }.await)
    });
    stream::iter(calls.collect_vec()).buffered(CONCURRENCY).collect().await
}

/// Waits until terminated nodes have given up their slots and quota.
pub(super) async fn await_gone(
    clouds: &Clouds,
    fleet: &Fleet,
    mut nodes: Vec<Node>,
    limits: &Limits,
) -> Result<(), FleetError> {
    let (mut backoff, mut lookout) = (polling(), Lookout::default());
    while !nodes.is_empty() {
        if let Some(seen) =
            lookout.sight(limits.within(Grace::Release, observe(clouds, fleet, &nodes)).await)?
        {
            let now = clouds.clock.now();
            nodes.retain_mut(|node| match seen.get(&node.id) {
                Some(instance) => {
                    // Having been listed once, it is gone when it is listed no more.
                    node.launched_at = None;
                    instance.phase != Phase::Gone
                }
                None => node.may_be_unlisted(now),
            });
        }
        if !nodes.is_empty() && !limits.pause(backoff.next_pause()).await {
            let ids = nodes.into_iter().map(|node| node.id).collect();
            return Err(FleetError::StillLeaving { ids, cause: limits.cause() });
        }
    }
    Ok(())
}

/// Removes what the fleet made for RDMA in `sites`, except what the node `keep` uses.
/// A lagging listing may still show the `dismissed` alive. Says false when something stays for nodes that no
/// other state holds, so that no other destroy will remove it.
pub(super) async fn remove_fabric(
    clouds: &Clouds,
    fleet: &Fleet,
    sites: &[Site],
    keep: Option<&Instance>,
    dismissed: &BTreeSet<String>,
    cancel: &CancellationToken,
) -> Result<bool, FleetError> {
    let give_up = Instant::now() + SETTLING_PATIENCE;
    let remove = |site| async move {
        let cloud = clouds.cloud(Site::clone(site).cloud)?;
        let keep = keep.filter(|instance| instance.site == *site);
        let mut backoff = polling();
        loop {
            let error = match cloud.remove_fabric(site, &fleet.name, keep).await {
                Err(error) if matches!(error.fault, Fault::Settling | Fault::Denied) => error,
                Err(error) if error.fault == Fault::RegionClosed => return Ok(true),
                outcome => return outcome.map(|()| true),
            };
            let namesakes = cloud.instances(site, InstanceQuery::FleetName(&fleet.name)).await;
            if error.fault == Fault::Denied {
                // Nothing is launched, and so nothing is made, where the account may not even look.
                return if namesakes.is_err_and(|it| it.fault == Fault::Denied) {
                    Ok(true)
                } else {
                    Err(error)
                };
            }
            // It goes by name, so a fleet of this name in another state may be the one that uses it.
            let is_other_user = |instance: &Instance| {
                instance.phase.is_alive()
                    && !dismissed.contains(&instance.id)
                    && keep.is_none_or(|kept| kept.zone.name != instance.zone.name)
            };
            let users = namesakes?.into_iter().filter(is_other_user).collect_vec();
            if !users.is_empty() {
                return Ok(users
                    .iter()
                    .all(|user| user.tag(tag::OWNED).is_some() && !fleet.is_marked_on(user)));
            }
            if !pause(backoff.next_pause(), give_up, cancel).await {
                return Err(error);
            }
        }
    };
    let outcomes = join_all(sites.iter().map(remove)).await;
    sites.iter().zip(outcomes).try_fold(true, |is_done, (site, outcome)| {
        let doing = format!("remove the fleet's RDMA groups in {site}");
        outcome.map(|is_removed| is_removed && is_done).map_err(FleetError::while_doing(doing))
    })
}
