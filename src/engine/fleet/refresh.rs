//! Brings state up to date with the clouds, and changes nothing in them.

use std::collections::HashMap;

use itertools::Itertools;
use model::cloud::{Instance, InstanceQuery, Site, tag};

use super::discover::{Outages, fill_details, find_around, observe_widely, strays, verify_accounts};
use super::fit::{defined_tags_for, is_outdated};
use super::import::{admit, note_hardware, price};
use super::leftovers::leftovers;
use super::notes::Notes;
use super::strays::sift;
use super::topology::locate;
use super::{Fleet, FleetError, Node, NodeState, Notice, Spec, belongings, examine, node_name, targets};
use crate::offers::{Placement, Request, ReservationLookup};
use crate::survey::{Clouds, sites_of};

/// `spec` is the configuration that state holds. On an error the caller keeps the state that it has.
pub async fn refresh(
    clouds: &Clouds,
    spec: &Spec,
    mut fleet: Fleet,
) -> Result<(Fleet, Vec<Notice>), FleetError> {
    // They were here at the last refresh, and there is room for them.
    if fleet.nodes.len() <= spec.node_count as usize && !fleet.is_as_imported {
        fleet.accept_newcomers();
    }
    let may_be_anywhere = spec.request.placement == Placement::Anywhere || fleet.may_have_strays;
    let looks_widely = may_be_anywhere || fleet.missing().next().is_some() || fleet.nodes.is_empty();
    let elsewhere = if looks_widely { all_sites(clouds, spec, &fleet).await } else { Vec::new() };
    let mut outages = Outages::default();
    // Where namesakes are looked for below, one listing serves both.
    let is_by_name = fleet.may_have_strays && !fleet.name.is_empty();
    let query =
        if is_by_name { InstanceQuery::FleetName(&fleet.name) } else { InstanceQuery::FleetId(&fleet.id) };
    let (seen, mut lookups) = tokio::join!(
        observe_widely(clouds, &fleet, InstanceQuery::Recent(&query), &elsewhere, &mut outages),
        reservations(clouds, spec, &fleet)
    );
    // Seeing every node proves the account, and saves a call on the commonest plan.
    let sees_all = seen.as_ref().is_ok_and(|seen| fleet.held().all(|(_, node)| seen.contains_key(&node.id)));
    if !sees_all || looks_widely {
        verify_accounts(clouds, &fleet, &[], &mut outages).await?;
    }
    // The credentials may be another account's, and state never takes back that a reservation is over.
    for (_, lookup) in &mut lookups {
        if let ReservationLookup::Absent(searched) = lookup
            && let Some((site, error)) = searched.iter().find_map(|site| outages.0.get_key_value(site))
        {
            *lookup = ReservationLookup::Unknown(site.clone(), error.clone());
        }
    }
    let mut seen = seen?;
    update_nodes(clouds, &mut fleet, &mut seen).await?;
    if !looks_widely && fleet.missing().next().is_some() {
        let elsewhere = all_sites(clouds, spec, &fleet).await;
        let query = InstanceQuery::FleetId(&fleet.id);
        seen.extend(observe_widely(clouds, &fleet, query, &elsewhere, &mut outages).await?);
    }
    // One look-up that failed at launch would otherwise keep a fleet with a cost cap from ever growing.
    let hardware = fleet.hardware.clone();
    price(clouds, &hardware, fleet.all_nodes_mut().collect()).await;
    let strays = strays(&fleet, &seen);
    let (fitting, misfits) = sift(clouds, spec, &mut fleet, strays).await?;
    fleet.may_have_strays |= misfits.is_some();
    admit(clouds, &mut fleet, fitting.clone(), |_| true).await?;
    fleet
        .all_nodes_mut()
        .filter(|node| fitting.iter().any(|it| it.id == node.id))
        .for_each(|node| node.health.watch(spec, true));
    if spec.request.settings.rdma && !fitting.is_empty() {
        locate(clouds, &mut fleet).await;
    }
    let unread_health = if spec.health.is_some() { examine(clouds, &mut fleet).await } else { None };
    let request = clouds.resolve(&spec.request).await;
    note_labels(clouds, &request, &Notes::of(spec, &fleet), &mut fleet, &seen);
    // The apply that launched them may have had other settings than state holds.
    fleet.has_belongings |= fitting.iter().any(|instance| is_outdated(&request, &Node::new(instance, None)));
    fleet.has_belongings |=
        fleet.is_as_imported && fleet.nodes.values().flatten().any(|it| is_outdated(&request, it));
    let unread_belongings = belongings::review(clouds, &request, &mut fleet, &seen).await;
    let unread_targets = targets::review(clouds, &request, &mut fleet).await;
    fleet.note_reservations(&lookups);
    let lookups = fleet.remembering(lookups);
    let unread = lookups.iter().filter_map(|(id, lookup)| match lookup {
        ReservationLookup::Unknown(_, error) => Some(Notice::about(
            &fleet.name,
            format_args!("reservation {id} could not be read"),
            format!("State keeps what it knew of it. {}", error.with_remedy()),
        )),
        _ => None,
    });
    let mut notices: Vec<Notice> =
        unread.chain(misfits).chain(unread_belongings).chain(unread_health).chain(unread_targets).collect();
    if fleet.may_have_strays || fleet.held().next().is_none() {
        let sites = all_sites(clouds, spec, &fleet).await;
        let query = InstanceQuery::FleetName(&fleet.name);
        let namesakes = find_around(clouds, &sites, InstanceQuery::Recent(&query), &mut outages).await?;
        notices.extend(leftovers(&fleet, namesakes.instances));
    }
    notices.extend(outages.notice(&fleet.name));
    Ok((fleet, notices))
}

/// Where the fleet could have launched, then and now. A provider that has no regions any more adds none.
pub(super) async fn all_sites(clouds: &Clouds, spec: &Spec, fleet: &Fleet) -> Vec<Site> {
    let configured =
        clouds.places(&spec.request.locations).await.map(|places| sites_of(&places)).unwrap_or_default();
    configured.into_iter().chain(fleet.sites.iter().cloned()).chain(fleet.node_sites()).unique().collect()
}

async fn reservations(clouds: &Clouds, spec: &Spec, fleet: &Fleet) -> Vec<(String, ReservationLookup)> {
    let in_use = fleet.held().filter_map(|(_, node)| node.reservation_id.as_ref());
    let ids = spec.request.reservation_ids.iter().chain(in_use).unique();
    futures::future::join_all(ids.map(|id| async move {
        let note = fleet.reservations.get(id);
        let lookup = match (note.and_then(|it| it.as_ended(id)), note.and_then(|it| it.site.clone())) {
            (Some(ended), _) => ReservationLookup::Found(Box::new(ended)),
            (None, Some(site)) => clouds.reservation(id, &[site]).await,
            (None, None) => clouds.reservation(id, &all_sites(clouds, spec, fleet).await).await,
        };
        (id.clone(), lookup)
    }))
    .await
}

async fn update_nodes(
    clouds: &Clouds,
    fleet: &mut Fleet,
    seen: &mut HashMap<String, Instance>,
) -> Result<(), FleetError> {
    // Addresses change only when a node stops or starts, so a steady fleet costs no call for each node.
    let settled: HashMap<&String, NodeState> = fleet
        .all_nodes()
        .filter(|node| node.private_ip.is_some() || node.ipv6.is_some())
        .map(|node| (&node.id, node.state))
        .collect();
    let is_held: std::collections::HashSet<&String> = fleet.all_nodes().map(|node| &node.id).collect();
    let changed = seen.values_mut().filter(|instance| {
        is_held.contains(&instance.id)
            && instance.phase.is_alive()
            && settled.get(&instance.id) != Some(&NodeState::of(instance.phase))
    });
    let changed: Vec<_> = changed.collect();
    fill_details(clouds, changed).await.map_err(FleetError::while_doing("read the nodes' addresses"))?;
    let now = clouds.clock.now();
    fleet.vacate(|node| !node.may_be_alive(seen.get(&node.id), now));
    fleet.drop_disowned(seen);
    fleet.update_successors(seen, now);
    let mut resized = Vec::new();
    for node in fleet.nodes.values_mut().flatten() {
        let Some(instance) = seen.get(&node.id) else { continue };
        let is_resized = node.instance_type != instance.instance_type;
        node.follow_swap(instance);
        node.observe(instance);
        resized.extend(is_resized.then(|| node.clone()));
    }
    note_hardware(clouds, fleet, &resized).await
}

/// Puts drifted tags into state, so that the plan shows them. Tags that others added are none of ours.
fn note_labels(
    clouds: &Clouds,
    request: &Request,
    notes: &Notes,
    fleet: &mut Fleet,
    seen: &HashMap<String, Instance>,
) {
    let mut tags = fleet.tags.clone();
    let mut needs_labels = false;
    for (rank, node) in fleet.held() {
        let Some(instance) = seen.get(&node.id) else { continue };
        needs_labels |= instance.name != Some(node_name(&fleet.name, rank));
        if clouds.cloud(instance.site.cloud).is_ok_and(|cloud| cloud.tags_are_fixed(instance.market)) {
            continue;
        }
        needs_labels |= instance.tag(tag::ID) != Some(&fleet.id)
            || instance.tag(tag::NAME) != Some(&fleet.name)
            || instance.tag(tag::OWNED).is_none()
            || !notes.lacking(clouds, instance).is_empty()
            || defined_tags_for(request, node)
                .iter()
                .any(|(key, value)| instance.defined_tag(key) != Some(value));
        for (key, _) in fleet.tags.iter().filter(|(key, value)| instance.tag(key) != Some(value)) {
            match instance.tag(key) {
                Some(drifted) => tags.insert(key.clone(), drifted.to_owned()),
                None => tags.remove(key),
            };
        }
    }
    // After an update that changed the tags of some nodes only, the drift may be just what the configuration says.
    fleet.needs_labels = needs_labels || (fleet.needs_labels && tags != fleet.tags);
    fleet.tags = tags;
}
