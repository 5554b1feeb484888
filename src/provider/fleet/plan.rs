//! Planned values, which follow from configuration and prior state alone, and the plan's diagnostics.

use arguments::diagnostics::{diagnostic, warn};
use arguments::reader::Reading;
use arguments::selection::HARDWARE_ARGUMENTS;
use engine::fleet::{
    self, Cause, Change, Checks, Fleet, FleetError, Notice, RenewalReason, Renewals, Spec, Steps,
};
use engine::offers::Argument;
use itertools::Itertools;
use model::catalog::Catalog;
use model::cloud::{Fault, LaunchRequirements, LaunchSettings, Market, Unsupported};
use model::text::{ranges, some_of};
use plugin::{Call, Data, Outcome, Plan, State, Value, ValueExt};
use tf_provider::{AttributePath, Diagnostic};

use super::config::{LAUNCH_ARGUMENTS, SECRET_USER_DATA, configured, stored};
use super::renewals::Update;
use super::state::{is_protected, node_ids, read_fleet, set_attributes, set_cluster_attributes};
use crate::settings::Settings;

/// The attributes that depend on which nodes a launch gets.
pub(super) const OUTCOME: [&str; 9] = [
    "node_health",
    "node_topology",
    "ranks_by_topology",
    "status",
    "private_ips",
    "ipv6_addresses",
    "hardware",
    "reservations",
    "hourly_cost",
];

pub async fn plan(call: &Call, settings: &Settings, prior: State, mut config: Value) -> Outcome<Plan> {
    let mut reading = configured(&config).checked(call)?;
    // State lacks it, so it would look like a change. The checks have it in `reading`.
    config.set(SECRET_USER_DATA, Value::Null);
    let tags = &mut reading.value.request.tags;
    *tags = settings.default_tags.clone().into_iter().flatten().chain(std::mem::take(tags)).collect();
    let planner = Planner { call, settings, config, reading };
    if prior.value.is_null() {
        // When it replaces a fleet, the client plans the create with the old fleet's private data, and
        // hands what comes back to the destroy.
        if is_protected(&prior.private) {
            return Err(diagnostic(FleetError::Protected.notice(&planner.reading.value.name)));
        }
        planner.preview_create(None, node_ids(&prior.private)).await?;
        let state = State { value: planner.new_fleet(), private: prior.private };
        return Ok(Plan { state, ..Plan::default() });
    }
    planner.change(prior).await
}

pub(super) struct Planner<'a> {
    pub call: &'a Call,
    pub settings: &'a Settings,
    config: Value,
    /// With unknown arguments unset, and the provider's tags merged in.
    pub reading: Reading<Spec>,
}

impl Planner<'_> {
    pub fn is_known(&self, name: &str) -> bool {
        self.config.get(name).is_wholly_known()
    }

    fn tags_all(&self) -> Value {
        let is_known = self.is_known("tags") && self.settings.default_tags.is_some();
        if is_known { Value::of(&self.reading.value.request.tags) } else { Value::Unknown }
    }

    fn new_fleet(&self) -> Value {
        let mut value = self.config.clone();
        OUTCOME.iter().chain(&["id"]).for_each(|name| value.set(name, Value::Unknown));
        let ranks = (0..self.reading.value.node_count).map(|rank| (rank.to_string(), Value::Unknown));
        let nodes = Value::Value(Data::Map(ranks.collect()));
        value.set("nodes", if self.is_known("node_count") { nodes } else { Value::Unknown });
        value.set("tags_all", self.tags_all());
        ["node_renewals", "node_successors"]
            .iter()
            .for_each(|name| value.set(name, Value::of(&Renewals::new())));
        value
    }

    async fn change(&self, prior: State) -> Outcome<Plan> {
        let (fleet, mut before) = (read_fleet(&prior)?, stored(&prior.value));
        self.keep_off_on_demand(&prior.value)?;
        // What is unknown is taken to stay as it is, so that it never replaces or terminates anything.
        let mut presumed = self.config.clone();
        let pending = self.pending_arguments();
        pending.iter().for_each(|name| presumed.set(name, prior.value.get(name).clone()));
        let mut after = stored(&presumed);
        let moves = before.request.locations != after.request.locations;
        self.resolve(&mut before).await;
        let unresolved = self.resolve(&mut after).await;
        let catalog = self.settings.catalog.clone().unwrap_or_else(Catalog::builtin);
        let (value, requires_replace) = match fleet::plan(&catalog, &before, &after, &fleet) {
            Change::Replace { .. } if before.deletion_protection => {
                return Err(diagnostic(FleetError::Protected.notice(&before.name)));
            }
            Change::Replace { .. } if moves && let Some((_, error)) = unresolved => return Err(error),
            Change::InPlace { .. } if moves && let Some((Fault::Mistake, error)) = unresolved => {
                return Err(error);
            }
            // A node in a location that is not recognised only seems outdated.
            Change::InPlace { renewals, .. }
                if renewals.values().any(|it| it.reason == RenewalReason::Outdated)
                    && let Some((_, error)) = unresolved =>
            {
                return Err(error);
            }
            Change::Replace { cause, reason } => {
                let ids = fleet.all_nodes().map(|node| node.id.clone()).collect();
                self.preview_create(Some((&reason, &fleet)), ids).await?;
                (self.new_fleet(), changed_paths(cause, &prior.value, &presumed))
            }
            Change::InPlace { steps, fleet: survivors, renewals } => {
                self.check_tags(&fleet)?;
                self.warn_of_pending(&pending, &fleet);
                if let Some(clouds) = self.settings.clouds_for_checks() {
                    let mut notices = Vec::from_iter(fleet::over_cap(&after, &survivors));
                    notices.extend(fleet::ailments(&after, &fleet, &steps, &renewals));
                    notices.extend(fleet::idle_evictions(&before, &after, &fleet));
                    if !steps.launches && self.is_known("location") {
                        notices.extend(fleet::unusable_reservations(clouds, &after, &fleet).await);
                    }
                    warn(self.call, notices);
                }
                self.preview_update(&before, &after, &fleet, &steps, &survivors).await?;
                self.check_target_groups(Some(&before)).await?;
                let (fleet, survivors, renewals, pending) = (&fleet, &*survivors, &renewals, &pending);
                let update = Update {
                    prior: &prior.value,
                    before: &before,
                    after: &after,
                    fleet,
                    survivors,
                    renewals,
                    pending,
                };
                self.preview_renewals(&update).await?;
                let mut value = self.updated_fleet(&prior.value, &before, &after, &steps, survivors);
                update.show(&mut value);
                (value, Vec::new())
            }
        };
        if let Some(clouds) = self.settings.clouds_for_checks() {
            warn(self.call, fleet::ending_blocks(clouds, &after, &fleet).await);
        }
        Ok(Plan { state: State { value, private: prior.private }, requires_replace })
    }

    /// Spells each region as its cloud does, so that it compares equal to a node's. Returns why one could not be.
    async fn resolve(&self, spec: &mut Spec) -> Option<(Fault, Diagnostic)> {
        let mut failure = None;
        for (block, location) in spec.request.locations.iter_mut().enumerate() {
            let (fault, cause) = match self.settings.known_clouds.as_ref() {
                None => (Fault::Unanswered, "The provider's configuration is not known yet. Apply what it depends on first, with -target.".to_owned()),
                Some(clouds) => match clouds.places(std::slice::from_ref(location)).await {
                    Ok(places) => {
                        places.into_iter().for_each(|place| location.region = place.site.region);
                        continue;
                    }
                    Err(error) => (error.fault, error.with_remedy()),
                },
            };
            let notice =
                Notice::about(&spec.name, "a location cannot be resolved, so its nodes are kept", cause);
            let path = AttributePath::new("location").index(block as i64);
            failure = failure.or(Some((fault, Diagnostic::new(notice.summary, notice.detail, path))));
        }
        failure
    }

    /// The top-level arguments that cannot be judged yet.
    fn pending_arguments(&self) -> Vec<String> {
        let Value::Value(Data::Map(arguments)) = &self.config else { return Vec::new() };
        let needs_catalog =
            |name: &str| self.settings.catalog.is_none() && HARDWARE_ARGUMENTS.contains(&name);
        let pending =
            arguments.iter().filter(|(name, value)| !value.is_wholly_known() || needs_catalog(name));
        pending.map(|(name, _)| name.clone()).collect()
    }

    fn keep_off_on_demand(&self, prior: &Value) -> Outcome<()> {
        if prior.get("reservation_ids").is_null()
            || ["reservation_ids", "markets"].iter().any(|name| !self.config.get(name).is_null())
        {
            return Ok(());
        }
        let detail = "Without `reservation_ids`, new nodes would be launched on demand, at full price. If that is \
                      intended, set `markets = [\"on_demand\"]`. To launch nothing, set `reservation_ids = []`.";
        let notice = Notice::about(&self.reading.value.name, "say which markets it may use now", detail);
        Err(diagnostic(Notice { argument: Some(Argument::named("markets")), ..notice }))
    }

    /// New tags go onto running nodes, so their clouds' rules apply although nothing is launched.
    fn check_tags(&self, fleet: &Fleet) -> Outcome<()> {
        let request = &self.reading.value.request;
        let is_changed =
            request.tags != fleet.tags || request.notes_origin || request.settings.boot_argument().is_some();
        let Some(clouds) = self.settings.known_clouds.as_ref().filter(|_| is_changed) else { return Ok(()) };
        let settings = &LaunchSettings { boot: request.settings.boot.clone(), ..LaunchSettings::default() };
        let (tags, fleet_name, market) = (&request.tags, &fleet.name, Market::OnDemand);
        for hardware in fleet.hardware.values() {
            let wanted = LaunchRequirements {
                fleet_name,
                hardware,
                market,
                settings,
                tags,
                notes_origin: request.notes_origin,
                has_subnets: true,
                image: None,
            };
            let refusal = clouds.cloud(hardware.cloud).ok().and_then(|cloud| cloud.why_unsupported(&wanted));
            if let Some(Unsupported { argument: "tags", text }) = refusal {
                return Err(Diagnostic::new("Invalid `tags`", text, AttributePath::new("tags")));
            }
        }
        Ok(())
    }

    fn warn_of_pending(&self, pending: &[String], fleet: &Fleet) {
        let among = |names: &[&str]| {
            let named = pending.iter().filter(|name| names.contains(&name.as_str()));
            named.map(|name| format!("`{name}`")).collect_vec()
        };
        let mut decisive = among(&HARDWARE_ARGUMENTS);
        decisive.extend(among(&["name", "interconnect", "placement", "location", "on_change"]));
        if self.reading.value.on_change == fleet::OnChange::Replace {
            decisive.extend(among(&LAUNCH_ARGUMENTS));
        }
        let mut paragraphs = Vec::new();
        if !decisive.is_empty() {
            paragraphs.push(format!(
                "{} will be known only during the apply, so this plan keeps the nodes. If the value turns out to need a \
                 replacement, the client stops with \"inconsistent final plan\" and the nodes intact. Plan again then.",
                some_of(decisive)
            ));
        }
        let counts = among(&["node_count", "evict"]);
        if !counts.is_empty() {
            let at_risk = fleet.held().map(|(rank, node)| format!("{rank} ({})", node.id)).collect_vec();
            paragraphs.push(format!(
                "{} will be known only during the apply, which may then terminate any of these nodes: {}. To see which \
                 beforehand, apply what it depends on first, with -target.",
                some_of(counts),
                some_of(at_risk.iter().rev())
            ));
        }
        if !paragraphs.is_empty() && fleet.held().next().is_some() {
            let detail = paragraphs.join("\n\n");
            warn(self.call, [Notice::about(&fleet.name, "some arguments are not known yet", detail)]);
        }
    }

    fn updated_fleet(
        &self,
        prior: &Value,
        before: &Spec,
        after: &Spec,
        steps: &Steps,
        survivors: &Fleet,
    ) -> Value {
        let mut value = self.config.clone();
        ["nodes", "node_renewals"].iter().for_each(|name| value.set(name, prior.get(name).clone()));
        set_attributes(&mut value, survivors, &after.request);
        set_cluster_attributes(&mut value, survivors);
        value.set("tags_all", self.tags_all());
        if !survivors.has_id() {
            value.set("id", Value::Unknown);
        }
        let ranks_are_known = self.is_known("node_count") && self.is_known("evict");
        let terms_are_known = self.is_known("reservation_ids") && self.is_known("markets");
        let may_launch = steps.launches || !ranks_are_known || (!terms_are_known && !steps.vacant.is_empty());
        let settings_are_known =
            LAUNCH_ARGUMENTS.iter().chain(&["location", "interconnect"]).all(|name| self.is_known(name));
        let clouds = self.settings.known_clouds.as_ref();
        let unaddressed =
            clouds.map(|it| fleet::unaddressed(it, &after.request, survivors)).unwrap_or_default();
        let mut nodes = value.remove("nodes");
        if let Value::Value(Data::Map(nodes)) = &mut nodes {
            for node in nodes.values_mut() {
                if unaddressed.iter().any(|id| *node.get("id") == Value::of(id)) {
                    node.set("public_ip", Value::Unknown);
                }
                match node.get("id").is_null() {
                    true if may_launch => *node = Value::Unknown,
                    false if !settings_are_known => node.set("outdated", Value::Unknown),
                    _ => {}
                }
            }
        }
        value.set("nodes", if ranks_are_known { nodes } else { Value::Unknown });
        let has_other_reservations =
            !terms_are_known || before.request.reservation_ids != after.request.reservation_ids;
        let unknown: &[&str] = match () {
            () if may_launch => &OUTCOME,
            () if has_other_reservations => &["status", "reservations"],
            // Something must differ, or the client would not call for the update that restores the labels.
            () if survivors.needs_labels
                || survivors.needs_belongings
                || !survivors.unregistered.is_empty() =>
            {
                &["status"]
            }
            () => &[],
        };
        unknown.iter().for_each(|name| value.set(name, Value::Unknown));
        let pending =
            survivors.held().filter(|(_, node)| node.health.is_pending()).map(|(rank, _)| rank).collect_vec();
        // An apply reads the nodes' health afresh.
        let is_examined = !self.config.get("health").is_null() && value.to_json() != prior.to_json();
        if !pending.is_empty() || is_examined || !self.is_known("readiness") {
            ["status", "node_health"].iter().for_each(|name| value.set(name, Value::Unknown));
        }
        if !pending.is_empty() && self.settings.checks != Checks::Off {
            let detail = format!(
                "An earlier apply ended before it had heard from {}. This one waits, and replaces none of them.",
                ranges(pending)
            );
            self.call.warn(diagnostic(Notice::about(&survivors.name, "waits for its nodes' checks", detail)));
        }
        if survivors.needs_labels && self.settings.checks != Checks::Off {
            let detail =
                "A node's name or place, or one of its tags, is not as it should be. The apply sets them.";
            self.call.warn(diagnostic(Notice::about(&survivors.name, "restores names and tags", detail)));
        }
        let tell = |summary: &str, detail| {
            self.call.warn(diagnostic(Notice::about(&survivors.name, summary, detail)))
        };
        if !unaddressed.is_empty() {
            tell(
                "gives an Elastic IP to each node that lacks its own",
                format!("Those are {}.", some_of(&unaddressed)),
            );
        }
        if !survivors.unregistered.is_empty() {
            tell(
                "registers nodes in their target groups",
                format!("These are ready, and missing from one: {}.", some_of(&survivors.unregistered)),
            );
        }
        if !survivors.idle_belongings.is_empty() {
            let idle = some_of(&survivors.idle_belongings);
            tell(
                "removes what lost nodes left behind",
                format!(
                    "The apply removes these for good, unless a new node takes one as its address: {idle}."
                ),
            );
        }
        value
    }
}

/// The client ignores a path whose value did not change, and marks the others "forces replacement".
fn changed_paths(cause: Cause, prior: &Value, config: &Value) -> Vec<AttributePath> {
    let candidates: Vec<&'static str> = match cause {
        Cause::Name => vec!["name"],
        Cause::Interconnect => vec!["interconnect"],
        Cause::Fit => HARDWARE_ARGUMENTS.into_iter().chain(["placement", "location"]).collect(),
        Cause::LaunchSettings => LAUNCH_ARGUMENTS.into_iter().chain(["location"]).collect(),
    };
    let is_changed = |name: &&str| prior.get(name).to_json() != config.get(name).to_json();
    candidates.into_iter().filter(is_changed).map(AttributePath::new).collect()
}
