//! What a plan says about a change before it is made. Changes nothing in any cloud.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use itertools::Itertools;
use model::money::Money;
use model::text::{bullets, counted, printable, ranges, some_of};

use super::adoption::appraise;
use super::namesakes::{Namesakes, namesakes};
use super::preflight::{preflight, unconfirmed};
use super::quote::{
    affordable, caveats, choices, cost, cost_range, extras, idle_reservations, minimum_charge, readiness,
};
use super::{Fleet, FleetError, Node, Notice, Spec};
use crate::offers::{Argument, Assumed, Need, Offer, Problem, Ranking, Request, rank};
use crate::survey::{Clouds, sites_of};

/// What a plan does about something that can never launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Checks {
    #[default]
    Enforce,
    Warn,
    Off,
}

/// A change that launches, adopts or terminates nodes.
#[derive(Clone)]
pub struct Preview<'a> {
    pub spec: &'a Spec,
    /// The survivors, with the ranks to fill missing.
    pub fleet: &'a Fleet,
    pub launches: bool,
    pub terminates: &'a BTreeMap<u32, Node>,
    /// Why the whole fleet is replaced, if it is.
    pub replacement: Option<&'a str>,
    /// The IDs of the nodes that are given back for the launch to take their place.
    pub makes_way: Vec<String>,
    /// The IDs in `adopt` that the fleet does not hold.
    pub adopts: Vec<String>,
    /// The `adopt` that state holds.
    pub adopted_before: &'a [String],
    /// Whether those that make way go before the apply can check anything.
    pub is_last_check: bool,
    /// What the fleet costs now, if it exists.
    pub cost_before: Option<Option<Money>>,
    /// Arguments whose values are not known yet.
    pub unknown: &'a [String],
    /// What the checks take for granted. None when too little is known to check anything.
    pub assumed: Option<Assumed>,
}

#[derive(Debug, Default)]
pub struct Verdict {
    /// What can never work.
    pub errors: Vec<Notice>,
    pub warnings: Vec<Notice>,
}

pub async fn preview(clouds: Option<&Clouds>, change: &Preview<'_>) -> Verdict {
    let Some(known) =
        clouds.filter(|_| !change.adopts.is_empty() && change.assumed.is_some_and(|it| !it.subnets))
    else {
        return preview_rest(clouds, change).await;
    };
    let (mut fleet, mut verdict) = (change.fleet.clone(), Verdict::default());
    // At a standstill the apply fills no rank.
    if !change.launches && fleet.missing().next().is_some() {
        let detail =
            "Its reservations are over or have yet to begin, and until that changes it fills no rank.";
        verdict.warnings.push(Notice::about(&fleet.name, "adopts nothing for now", detail).at("adopt"));
    } else {
        let appraisal = async {
            let places = known.places(&change.spec.request.locations).await;
            let places = places.map_err(FleetError::while_doing("work out the fleet's locations"))?;
            appraise(known, change.spec, &places, &mut fleet, &change.adopts, change.adopted_before).await
        };
        match appraisal.await {
            Ok(appraisal) => verdict.warnings.extend(appraisal.notices(change.spec)),
            Err(error) => {
                return Verdict { errors: vec![error.notice(&change.spec.name).at("adopt")], ..verdict };
            }
        }
    }
    let launches = change.launches && fleet.missing().next().is_some();
    let rest = preview_rest(clouds, &Preview { fleet: &fleet, launches, ..change.clone() }).await;
    verdict.warnings.extend(rest.warnings);
    Verdict { errors: rest.errors, ..verdict }
}

async fn preview_rest(clouds: Option<&Clouds>, change: &Preview<'_>) -> Verdict {
    if !change.launches && change.terminates.is_empty() {
        return Verdict::default();
    }
    let mut report = Report {
        change,
        paragraphs: Vec::new(),
        unchecked: Vec::new(),
        stays_short: false,
        recoverable: 0,
        verdict: Verdict::default(),
    };
    if change.launches {
        if !change.unknown.is_empty() {
            report
                .unchecked
                .push(format!("what depends on {}, which is not known yet", some_of(change.unknown)));
        }
        match (clouds, change.assumed) {
            (Some(clouds), Some(assumed)) => report.launch(clouds, assumed).await,
            (None, _) => report
                .unchecked
                .push("anything, because the provider's configuration is not known yet".to_owned()),
            (Some(_), None) => {}
        }
        if change.is_last_check
            && (clouds.is_none() || change.assumed.is_none() || !change.unknown.is_empty())
        {
            report.refuse(unconfirmed(
                "Part of its configuration, or the provider's, is known only during the apply. Apply what that \
                 depends on first, with -target.",
            ));
        }
    } else {
        report.unfilled();
        report.cost((change.fleet.hourly_cost(), change.fleet.hourly_cost()));
    }
    report.finish()
}

struct Report<'a> {
    change: &'a Preview<'a>,
    paragraphs: Vec<String>,
    unchecked: Vec<String>,
    /// Whether the apply is expected to launch nothing, although ranks are vacant.
    stays_short: bool,
    /// How many nodes an interrupted apply has launched for it.
    recoverable: usize,
    verdict: Verdict,
}

impl Report<'_> {
    /// What goes, and what comes.
    fn opening(&self) -> impl Iterator<Item = String> + use<> {
        let change = self.change;
        let replaced = change.replacement.map(|reason| {
            format!("The fleet is replaced, because {reason}. Its capacity may not be had again.")
        });
        let leaving = some_of(change.terminates.iter().map(|(rank, node)| format!("{rank} ({})", node.id)));
        let leaving = (!leaving.is_empty()).then(|| format!("Terminates: {leaving}."));
        let vacant = change.fleet.missing().collect_vec();
        let filled = (change.launches && !self.stays_short && !vacant.is_empty()).then(|| {
            format!("Fills {} {}.", if vacant.len() == 1 { "rank" } else { "ranks" }, ranges(vacant))
        });
        [replaced, leaving, filled].into_iter().flatten()
    }

    /// Evicted nodes whose ranks stay empty, because the fleet has nowhere to launch.
    fn unfilled(&mut self) {
        let Preview { spec, fleet, terminates, .. } = self.change;
        let ranks = ranges(terminates.keys().copied().filter(|rank| fleet.nodes.contains_key(rank)));
        if ranks.is_empty() {
            return;
        }
        let detail = format!(
            "Not refilled: {ranks}. The fleet's reservations are over or have yet to begin. Name one that is \
             active or add to `markets`, or lower `node_count` or `min_node_count`."
        );
        if fleet.held_count() < spec.min_node_count {
            let error = Notice::about(&spec.name, "an evicted node could not be replaced", &detail);
            self.verdict.errors.push(error.at("evict"));
        }
        self.paragraphs.push(detail);
    }

    async fn launch(&mut self, clouds: &Clouds, assumed: Assumed) {
        let (spec, mut fleet) = (self.change.spec, self.change.fleet.clone());
        let places = match clouds.places(&spec.request.locations).await {
            Ok(places) => places,
            Err(error) if self.change.makes_way.is_empty() => {
                return self.unchecked.push(format!("anything: {error}"));
            }
            Err(error) => return self.refuse(unconfirmed(error)),
        };
        let request = Request { assumed, ..spec.request.clone() };
        let looks_for_name = fleet.held().all(|(_, node)| self.change.adopts.contains(&node.id))
            && !self.change.unknown.iter().any(|it| it == "name");
        let Preview { makes_way, terminates, .. } = self.change;
        let leaving: HashSet<&String> =
            makes_way.iter().chain(terminates.values().map(|it| &it.id)).chain(&self.change.adopts).collect();
        let need = fleet.need(spec.min_node_count);
        let survey = async {
            let lookups = clouds.reservations(&spec.request.reservation_ids, &sites_of(&places)).await;
            clouds.facts(&request, &places, self.change.fleet.remembering(lookups)).await
        };
        let look = futures::future::OptionFuture::from(
            looks_for_name
                .then(|| namesakes(clouds, spec, &places, &mut fleet, |it| leaving.contains(&it.id))),
        );
        let (facts, found) = tokio::join!(survey, look);
        let ranking = rank(&clouds.catalog, &request, &need, &facts);
        let mut found = match found {
            Some(Err(error)) if !makes_way.is_empty() => return self.refuse(unconfirmed(error)),
            Some(Err(error)) => {
                self.unchecked.push(format!("whether the name is in use. {error}"));
                Namesakes::default()
            }
            found => found.and_then(Result::ok).unwrap_or_default(),
        };
        // A tainted or renamed resource is planned as a create, and its nodes are destroyed first.
        let gives_back = !makes_way.is_empty() || matches!(found.conflict, Some(FleetError::NameTaken(_)));
        let closed = std::mem::take(&mut found.closed);
        self.namesakes(found);
        let live = facts.locations.iter().flat_map(|place| &place.types).map(AsRef::as_ref);
        let idle = request.selection.idle_exclusions(clouds.catalog.instance_types().iter().chain(live));
        if !idle.is_empty() {
            let idle = some_of(idle.into_iter().map(|glob| printable(glob)));
            self.paragraphs.push(format!("In `exclude_instance_types`, no known type matches {idle}."));
        }
        self.paragraphs.extend(ranking.caveats.iter().cloned());
        self.unchecked.extend(ranking.unchecked.iter().map(ToString::to_string));
        self.verdict
            .errors
            .extend(ranking.problems.iter().map(|problem| Notice::of_problem(&spec.name, problem)));
        if !ranking.problems.is_empty() {
            return;
        }
        match (ranking.offers.is_empty(), ranking.awaited.is_empty()) {
            (false, _) => {
                self.choices(clouds, &ranking, &ranking.offers, &need);
                self.paragraphs.extend(minimum_charge(clouds, spec, &ranking.offers));
                self.paragraphs.extend(idle_reservations(clouds, spec, &ranking.offers).await);
            }
            (true, false) => self.waiting(clouds, &ranking, &need),
            (true, true) => self.nothing_on_offer(&ranking, &need),
        }
        if gives_back && self.verdict.errors.is_empty() {
            let leaving = terminates.values().collect_vec();
            let preflight = preflight(clouds, spec, &need, &ranking, &closed, &leaving).await;
            self.unchecked.extend(preflight.unchecked);
            preflight.problems.into_iter().for_each(|problem| self.refuse(problem));
        }
    }

    fn refuse(&mut self, problem: Problem) {
        self.verdict.errors.push(Notice::of_problem(&self.change.spec.name, &problem));
    }

    fn namesakes(&mut self, found: Namesakes) {
        let name = &self.change.spec.name;
        match found.conflict {
            // The usual remedies go by fleet ID, which these may share with the nodes that are held.
            Some(conflict) if !self.change.makes_way.is_empty() => {
                let others = match &conflict {
                    FleetError::NameTaken(other) => other.instance_ids(),
                    _ => some_of(found.unsuitable.iter().map(|instance| &instance.id)),
                };
                let detail = format!(
                    "This name is also on {others}, so the launch would be refused once the nodes had gone. All are \
                     kept. Choose another `name`, or if no state holds those, terminate them or remove their \
                     gpu-fleet tags."
                );
                self.verdict.errors.push(Notice { detail, ..conflict.notice(name) });
            }
            Some(FleetError::NameTaken(other)) => {
                let detail = format!(
                    "{other} has this name, and the apply will not launch beside it.\n\nIf this resource is tainted, \
                     this plan destroys those nodes, and `terraform untaint` keeps them.\n\nIf you renamed the resource, \
                     this plan destroys those nodes. To keep them, add:\n\n  moved {{\n    from = gpu_fleet.<old label>\n    \
                     to   = gpu_fleet.<new label>\n  }}\n\nIf no state holds them, import them:\n\n{}",
                    other.import_block()
                );
                let warning = Notice::about(name, "a fleet with this name is running", detail);
                self.verdict.warnings.push(warning.at("name"));
            }
            Some(conflict) => self.verdict.warnings.push(conflict.notice(name)),
            None if found.recoverable.is_empty() => {}
            None => {
                self.recoverable = found.recoverable.len();
                let ids = some_of(found.recoverable.iter().map(|(instance, _)| &instance.id));
                self.paragraphs.push(format!(
                    "Recovers what an interrupted apply launched: {ids}. It terminates any surplus, and all of them if the \
                     fleet cannot be made up beside them. If this resource \
                     is tainted, this plan destroys them instead, and `terraform untaint` keeps them."
                ));
            }
        }
    }

    fn nothing_on_offer(&mut self, ranking: &Ranking, need: &Need) {
        let spec = self.change.spec;
        let reasons = match ranking.explanations().as_slice() {
            [] => {
                "`reservation_ids` names no reservation that can be used, and `markets` offers nothing else."
                    .to_owned()
            }
            reasons => bullets(reasons),
        };
        // Holding `min_node_count` already, or waiting for a reservation to be named, is no mistake.
        let may_go_without = need.at_least == 0 && (!need.held.is_empty() || ranking.rejected.is_empty());
        let price_may_come = ranking.unread_prices().is_some_and(|error| error.fault.is_transient());
        if ranking.is_partial()
            || price_may_come
            || ranking.rejected.iter().any(|rejection| rejection.reason.may_pass())
        {
            self.paragraphs.push(format!("No offer could be confirmed. The apply checks again.\n{reasons}"));
        } else if may_go_without {
            self.stays_short = true;
            self.paragraphs.push(format!("Nothing is on offer, so the fleet stays short:\n{reasons}"));
        } else {
            let summary = format!("nothing can supply {}", counted(need.at_least.max(1), "node"));
            let argument = ranking.culprit().unwrap_or(Argument::named("reservation_ids"));
            self.verdict
                .errors
                .push(Notice { argument: Some(argument), ..Notice::about(&spec.name, summary, reasons) });
        }
    }

    fn waiting(&mut self, clouds: &Clouds, ranking: &Ranking, need: &Need) {
        let spec = self.change.spec;
        let begins = ranking
            .begins()
            .map_or_else(|| "has yet to begin".to_owned(), |start| format!("begins at {start}"));
        let left = ranking
            .begins()
            .map(|start| Duration::try_from(clouds.clock.now().duration_until(start)).unwrap_or_default());
        if !spec.wait_for_capacity.is_zero() && left.is_none_or(|left| left <= spec.wait_for_capacity) {
            self.paragraphs.push(format!("Its reservation {begins}, and the apply waits for it."));
            self.choices(clouds, ranking, &ranking.awaited, need);
        } else if need.at_least == 0 {
            self.stays_short = true;
            self.paragraphs.push(format!(
                "Its reservation {begins}. Until then the fleet is `waiting`, and launches nothing."
            ));
        } else {
            let detail = format!(
                "It {begins}, and until then the fleet uses no other market. Apply after that, set \
                 `wait_for_capacity` to reach it, or set `min_node_count = 0` to wait across applies."
            );
            let error = Notice::about(&spec.name, "its reservation has not begun", detail);
            self.verdict.errors.push(error.at("reservation_ids"));
        }
    }

    fn choices(&mut self, clouds: &Clouds, ranking: &Ranking, offers: &[Offer], need: &Need) {
        let Some(mut lines) = choices(offers) else { return };
        if let (false, ruled_out @ [_, ..]) = (ranking.offers.is_empty(), ranking.explanations().as_slice()) {
            lines.push(format!("Ruled out:\n{}", bullets(ruled_out)));
        }
        self.paragraphs.push(lines.join("\n"));
        let affordable = affordable(self.change.spec, offers, need);
        if affordable < need.wanted {
            self.paragraphs
                .push(format!("`max_hourly_cost` allows only {affordable} of these {}.", need.wanted));
        }
        self.cost(cost_range(self.change.spec, offers, need));
        self.paragraphs.extend(extras(clouds, self.change.spec, offers));
        self.paragraphs.extend(readiness(self.change.spec));
        let frees = !self.change.terminates.is_empty() || !self.change.makes_way.is_empty();
        self.paragraphs.extend(caveats(clouds, self.change.spec, offers, need, frees));
    }

    fn cost(&mut self, range: (Option<Money>, Option<Money>)) {
        self.paragraphs.push(format!("The fleet's cost: {}.", cost(range, self.change.cost_before)));
    }

    fn finish(mut self) -> Verdict {
        let change = self.change;
        let vacant = change.fleet.missing().count();
        let recovered = self.recoverable.min(vacant);
        let recovers = (recovered > 0).then(|| format!("recovers {}", counted(recovered, "node")));
        let rest = counted(vacant - recovered, "node");
        let launches = match change.unknown.iter().any(|name| name == "node_count") {
            true => Some("launches nodes".to_owned()),
            false if recovers.is_some() && recovered == vacant => None,
            false if self.stays_short => Some(format!("stays {rest} short")),
            false => Some(format!("launches {rest}")),
        };
        let launches = launches.filter(|_| change.launches);
        let terminates = (!change.terminates.is_empty())
            .then(|| format!("terminates {}", counted(change.terminates.len(), "node")));
        self.paragraphs.splice(..0, self.opening());
        if !self.unchecked.is_empty() {
            let unchecked = format!("Could not check:\n{}", bullets(&self.unchecked));
            for error in &mut self.verdict.errors {
                error.detail = format!("{}\n\n{unchecked}", error.detail);
            }
            self.paragraphs.push(unchecked);
        }
        let summary = [terminates, recovers, launches].into_iter().flatten().join(" and ");
        if self.verdict.errors.is_empty() || !change.terminates.is_empty() {
            self.verdict.warnings.push(Notice::about(&change.spec.name, summary, self.paragraphs.join("\n")));
        }
        self.verdict
    }
}
