//! Where a data source looks, and the hardware that it finds there.

use arguments::reader::Reader;
use arguments::selection::{check_models, read_locations, read_selection, site_block};
use engine::offers::{Location, LocationFacts, Request, Selection};
use engine::survey::{Clouds, Place};
use model::catalog::Hardware;
use model::cloud::{CloudResult, Zone};
use plugin::Outcome;
use plugin::schema::BlockBuilder;
use tf_provider::Diagnostic;

/// The `location` block of a data source that looks for one thing.
pub fn search_block() -> BlockBuilder {
    site_block("Where to look. Repeatable. With none, the provider's regions are used.")
}

/// The arguments of a data source that lists what matches a selection.
pub fn read_listing(reader: &Reader<'_>) -> Request {
    let request = Request::for_listing(read_selection(reader), read_locations(reader));
    check_models(reader, &request.selection);
    request
}

pub async fn places(clouds: &Clouds, locations: &[Location]) -> Outcome<Vec<Place>> {
    let places = clouds.places(locations).await;
    places.map_err(|error| Diagnostic::root("Could not work out where to look", error.with_remedy()))
}

/// The place's live types, and its zones if the location names any. A failure leaves it out of reach.
pub async fn hardware_in(clouds: &Clouds, place: &Place, selection: &Selection) -> LocationFacts {
    let mut facts = LocationFacts::new(place.block, place.location.clone(), place.site.clone());
    let look_up = async {
        if !place.location.zones.is_empty() {
            facts.zones = Some(clouds.cloud(place.site.cloud)?.zones(&place.site).await?);
        }
        facts.types = clouds.live_types(&place.site, selection, &[]).await?;
        facts.types_are_live = true;
        CloudResult::Ok(())
    };
    facts.out_of_reach = look_up.await.err();
    facts
}

pub fn matching(clouds: &Clouds, facts: &LocationFacts, selection: &Selection) -> Vec<Hardware> {
    let listed = facts.types.iter().filter(|hardware| selection.lists(&clouds.catalog, hardware));
    listed.map(|hardware| Hardware::clone(hardware)).collect()
}

/// Whether the location's `zones` admit the zone of this name.
pub fn allows_zone(facts: &LocationFacts, name: &str) -> bool {
    let is_allowed =
        |zones: &Vec<Zone>| zones.iter().any(|zone| facts.location.allows_zone(zone) && zone.name == name);
    facts.zones.as_ref().is_none_or(is_allowed)
}
