//! Hardware that is listed and not launched.

use model::catalog::{Catalog, Hardware};
use model::cloud::Market;

use super::mistakes::mistakes_in_maps;
use super::{Location, Problem, Request, Selection};

impl Request {
    /// Counts are exact, as they are for a fleet on demand.
    pub fn for_listing(selection: Selection, locations: Vec<Location>) -> Self {
        Self { selection, locations, markets: vec![Market::OnDemand], ..Self::default() }
    }
}

impl Selection {
    /// Whether the type belongs in a list. With nothing named, that is a list of types with accelerators.
    pub fn lists(&self, catalog: &Catalog, hardware: &Hardware) -> bool {
        (!self.is_open() || hardware.accelerator.is_some()) && self.judge(catalog, hardware, false).is_ok()
    }
}

/// The catalog's types that match, on the clouds of the request's locations if it has any.
pub fn listed_types<'a>(catalog: &'a Catalog, request: &Request) -> Result<Vec<&'a Hardware>, Vec<Problem>> {
    let problems = mistakes_in_maps(catalog, request, &[], true);
    if !problems.is_empty() {
        return Err(problems);
    }
    let is_placed = |hardware: &Hardware| {
        request.locations.is_empty()
            || request.locations.iter().any(|location| location.cloud == hardware.cloud)
    };
    let types = catalog.instance_types().iter();
    Ok(types.filter(|hardware| is_placed(hardware) && request.selection.lists(catalog, hardware)).collect())
}
