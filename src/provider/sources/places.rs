//! Where a data source looks, and the hardware that it finds there.

use std::sync::Arc;

use engine::offers::{Location, LocationFacts, Selection};
use engine::survey::{Clouds, Place};
use model::catalog::Hardware;
use model::cloud::{CloudResult, Zone};
use plugin::Outcome;
use plugin::schema::{BlockBuilder, block, string};
use tf_provider::Diagnostic;

/// The `location` block of a data source that looks for one thing.
pub fn search_block() -> BlockBuilder {
    block("Where to look. Repeatable. With none, the provider's regions are used.")
        .required("cloud", string(), "`aws` or `oci`.")
        .required("region", string(), "Such as `us-east-2` or `us-ashburn-1`.")
        .optional("compartment_id", string(), "On OCI, the compartment. By default, the provider's.")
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

pub fn matching<'a>(
    clouds: &Clouds,
    facts: &'a LocationFacts,
    selection: &Selection,
) -> Vec<&'a Arc<Hardware>> {
    facts.types.iter().filter(|hardware| selection.lists(&clouds.catalog, hardware)).collect()
}

/// Whether the location's `zones` admit the zone of this name.
pub fn allows_zone(facts: &LocationFacts, name: &str) -> bool {
    let is_allowed =
        |zones: &Vec<Zone>| zones.iter().any(|zone| facts.location.allows_zone(zone) && zone.name == name);
    facts.zones.as_ref().is_none_or(is_allowed)
}
