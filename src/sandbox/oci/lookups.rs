//! Domains, regions and shapes.

use serde_json::json;

use super::Api;
use super::layout::{region_key, scramble};
use super::refusal::{Answer, Refusal, Success};

impl Api<'_> {
    pub fn list_zones(&mut self) -> Answer {
        self.compartment()?;
        // OCI promises no order, so each answer has another.
        self.own.zone_listings += 1;
        let zones = &self.layout.zones;
        let turned = zones.iter().cycle().skip(self.own.zone_listings % zones.len().max(1)).take(zones.len());
        let described = turned.map(|zone| {
            let name = self.zone_name(zone.number);
            let id = format!("ocid1.availabilitydomain.oc1..{}", scramble(&name, 32));
            json!({ "name": name, "id": id, "compartmentId": self.tenancy })
        });
        Ok(Success::json(described.collect()))
    }

    pub fn list_regions(&self) -> Answer {
        if self.request.id != self.tenancy {
            return Err(Refusal::not_found());
        }
        let regions = self.layouts.values().filter(|layout| layout.subscription != "NONE").map(|layout| {
            json!({
                "regionKey": region_key(&layout.region),
                "regionName": layout.region,
                "status": layout.subscription,
                "isHomeRegion": layout.region == self.home,
            })
        });
        Ok(Success::json(regions.collect()))
    }

    pub fn list_shapes(&self) -> Answer {
        self.compartment()?;
        let only = self.zone_filter()?;
        let image = self.request.query("imageId").map(|id| self.image(id)).transpose()?;
        let zones = self.layout.zones.iter().filter(|zone| only.is_none_or(|only| only == zone.number));
        let shapes = zones
            .flat_map(|zone| self.shapes.values().filter(move |shape| self.layout.offers(zone, &shape.name)))
            .filter(|shape| self.request.wants("shape", Some(&shape.name)))
            .filter(|shape| image.is_none_or(|image| image.fits(shape)));
        self.page_of(shapes, |shape| shape.describe())
    }
}
