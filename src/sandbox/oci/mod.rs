//! The sandbox's OCI: who is calling, whether they may, and which operation answers.

mod capacity;
mod clusters;
mod configure;
mod holdings;
mod identities;
mod images;
mod instances;
mod interventions;
mod keys;
mod launch;
mod layout;
mod lookups;
mod networks;
mod paging;
mod principals;
mod refusal;
mod reservations;
mod routes;
mod shapes;
mod signature;
mod tags;
mod view;
mod wire;

use std::collections::BTreeMap;

use wildmatch::WildMatch;

use super::block::any_matches;
use super::clock::Millis;
use super::faults::Doom;
use holdings::Holdings;
use identities::Identities;
pub use keys::ClientFiles;
use layout::{Layout, Zone};
use refusal::{Answer, Checked, Refusal};
use routes::Handler;
use shapes::Shapes;
use wire::Request;
pub use wire::{is_meant, serve};

const MAIN_TENANCY: &str = "ocid1.tenancy.oc1..sandbox";
const MAIN_USER: &str = "ocid1.user.oc1..sandbox";
const DEFAULT_HOME: &str = "us-ashburn-1";

#[derive(Clone, Default)]
struct Settings {
    latency: Millis,
    refusal_time: Millis,
    startup_time: Millis,
    shutdown_time: Millis,
    listing_lag: Millis,
    clock_skew: Millis,
    token_lifetime: Option<Millis>,
    page_size: u64,
    empty_pages: bool,
    throttle_after: u64,
    throttle_time: Option<Millis>,
    report_counts: bool,
    report_in: Option<&'static str>,
    freeze_preemptible_tags: bool,
    compartments: Option<Vec<String>>,
    allow: Option<Vec<WildMatch>>,
    deny: Vec<WildMatch>,
}

#[derive(Clone)]
pub struct Oci {
    settings: Settings,
    shapes: Shapes,
    identities: Identities,
    layouts: BTreeMap<String, Layout>,
    home: Option<String>,
    /// By tenancy and region.
    holdings: BTreeMap<(String, String), Holdings>,
}

/// One authorized call, with all that it may read and change.
struct Api<'a> {
    request: &'a Request,
    doom: Option<&'a Doom>,
    now: Millis,
    tenancy: &'a str,
    home: &'a str,
    settings: &'a Settings,
    shapes: &'a Shapes,
    layouts: &'a BTreeMap<String, Layout>,
    layout: &'a Layout,
    own: &'a mut Holdings,
}

impl Default for Oci {
    fn default() -> Self {
        Self {
            settings: Settings::default(),
            shapes: shapes::builtin(),
            identities: Identities::default(),
            layouts: BTreeMap::new(),
            home: None,
            holdings: BTreeMap::new(),
        }
    }
}

impl Oci {
    /// Every tenancy has a home region. One that the scenario did not ask for has no GPUs.
    pub fn ensure_home(&mut self) {
        if self.home.is_none() {
            self.home = Some(DEFAULT_HOME.into());
            self.layouts.insert(DEFAULT_HOME.into(), Layout::undeclared(DEFAULT_HOME));
        }
    }

    pub fn home(&self) -> &str {
        self.home.as_deref().unwrap_or(DEFAULT_HOME)
    }

    pub fn skip_ids_of(&mut self, later: &Self) {
        for (key, later) in &later.holdings {
            self.holdings.entry(key.clone()).or_default().last_serial = later.last_serial;
        }
    }

    fn advance(&mut self, now: Millis) {
        self.holdings.values_mut().for_each(|own| own.advance(now, &self.settings));
    }

    fn answer(&mut self, request: &Request, doom: Option<&Doom>, now: Millis) -> Answer {
        let operation = match request.handler {
            Handler::Metadata => return self.metadata(request),
            Handler::Federation => return self.federate(request, now),
            Handler::Unknown => {
                let message = "The sandbox does not have this route. Its paths start with the region.";
                return Err(Refusal::new(404, "NotFound", message));
            }
            Handler::Signed(operation) => operation,
        };
        let tenancy = self.identities.authenticate(request, now, self.settings.clock_skew)?;
        let layout = self.layouts.get(&request.region).filter(|layout| layout.subscription == "READY");
        let layout = layout.ok_or_else(|| Refusal::unauthenticated("the region is not subscribed"))?;
        let is_in = |patterns: &Vec<WildMatch>| {
            any_matches(patterns, &request.action()) || any_matches(patterns, request.operation)
        };
        if is_in(&self.settings.deny)
            || is_in(&layout.deny)
            || !self.settings.allow.as_ref().is_none_or(is_in)
        {
            return Err(Refusal::not_found());
        }
        let own = self.holdings.entry((tenancy.clone(), request.region.clone())).or_default();
        own.advance(now, &self.settings);
        operation(&mut Api {
            request,
            doom,
            now,
            tenancy: &tenancy,
            home: self.home.as_deref().unwrap_or(DEFAULT_HOME),
            settings: &self.settings,
            shapes: &self.shapes,
            layouts: &self.layouts,
            layout,
            own,
        })
    }
}

impl<'a> Api<'a> {
    fn check_compartment(&self, id: &str) -> Checked<()> {
        let is_child = match &self.settings.compartments {
            Some(known) => known.iter().any(|known| known == id),
            None => id.starts_with("ocid1.compartment."),
        };
        if is_child || id == self.tenancy { Ok(()) } else { Err(Refusal::not_found()) }
    }

    /// The compartment that the query must name.
    fn compartment(&self) -> Checked<&'a str> {
        let id = self.request.query("compartmentId").ok_or_else(|| Refusal::missing("compartmentId"))?;
        self.check_compartment(id).map(|()| id)
    }

    /// Only this tenancy's own name for a domain counts.
    fn zone(&self, name: &str) -> Checked<&'a Zone> {
        let is_named = |zone: &&Zone| self.zone_name(zone.number).eq_ignore_ascii_case(name);
        let unknown = || Refusal::invalid(format!("Invalid availabilityDomain: {name}"));
        self.layout.zones.iter().find(is_named).ok_or_else(unknown)
    }

    fn zone_filter(&self) -> Checked<Option<u8>> {
        self.request.query("availabilityDomain").map(|name| Ok(self.zone(name)?.number)).transpose()
    }

    fn zone_name(&self, number: u8) -> String {
        layout::zone_name(self.tenancy, &self.layout.region, number)
    }

    /// What the scenario declares belongs to the main tenancy.
    fn is_main(&self) -> bool {
        self.tenancy == MAIN_TENANCY
    }

    fn ocid(&self, kind: &str, tail: &str) -> String {
        layout::ocid(kind, &self.layout.region, tail)
    }
}
