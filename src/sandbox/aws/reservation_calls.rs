//! The calls that list, make and cancel capacity reservations, and that list Capacity Blocks on sale.

use serde_json::{Value, json};

use super::layout::Pool;
use super::listing::Listing;
use super::query::{Answer, COMBINATION, Checked, Refusal, require, stable_id, unknown_id, validate};
use super::reservations::Reservation;
use super::state::Ec2;
use super::tags::{self, tag_set};
use crate::clock::{self, DAY, HOUR, MINUTE};
use crate::cloud::Tags;

const FILTERS: &str = "instance-type owner-id instance-platform availability-zone tenancy state start-date \
    end-date end-date-type instance-match-criteria placement-group-arn";
const BLOCK_END_OF_DAY: i64 = 11 * HOUR + 30 * MINUTE;
const BLOCK_SHARE_OF_LIST_PRICE: f64 = 0.6;
const BLOCK_PRICE_WITHOUT_LIST_PRICE: f64 = 40.0;

static NO_TAGS: Tags = Tags::new();

impl Ec2<'_> {
    pub fn reservation(&self, id: &str) -> Checked<&Reservation> {
        let known = self.own.reservations.get(id).filter(|it| !it.is_forgotten);
        known.ok_or_else(|| unknown_id("InvalidCapacityReservationId", "cr", id))
    }

    /// The tags of a shared reservation are its owner's secret.
    fn visible_tags<'r>(&self, reservation: &'r Reservation) -> &'r Tags {
        if reservation.owner == self.own.account { &reservation.tags } else { &NO_TAGS }
    }

    fn describe_reservation(&self, id: &str, it: &Reservation) -> Value {
        let state = it.state(self.now);
        let arn = |resource: String| format!("arn:aws:ec2:{}:{}:{resource}", self.own.region, it.owner);
        // A block shows no instances until it begins.
        let total = if it.is_block() && self.now < it.start { 0 } else { it.count };
        json!({
            "capacityReservationId": id,
            "capacityReservationArn": arn(format!("capacity-reservation/{id}")),
            "ownerId": it.owner,
            "instanceType": it.instance_type,
            "instancePlatform": it.platform,
            "availabilityZone": it.zone,
            "availabilityZoneId": self.layout.zone_id(&it.zone),
            "tenancy": it.tenancy,
            "totalInstanceCount": total,
            "availableInstanceCount": if state == "active" { self.own.free_slots(id, it) } else { 0 },
            "state": state,
            "createDate": clock::format(it.start.min(self.now)),
            "startDate": clock::format(it.start),
            "endDate": it.end.map(clock::format),
            "endDateType": if it.end.is_some() { "limited" } else { "unlimited" },
            "instanceMatchCriteria": it.matching,
            "placementGroupArn": it.placement_group.as_ref().map(|name| arn(format!("placement-group/{name}"))),
            "reservationType": it.is_block().then_some("capacity-block"),
            "interruptible": (it.kind == "interruptible").then_some(true),
            "tagSet": tag_set(self.visible_tags(it)),
        })
    }

    pub fn describe_reservations(&self) -> Answer {
        let listing = Listing::read(self, "CapacityReservationId", 1..=1000, FILTERS)?;
        listing.check_ids(|id| self.reservation(id))?;
        let wanted = self
            .own
            .reservations
            .iter()
            .filter(|(id, it)| !it.is_forgotten && listing.wants(id, self.visible_tags(it)));
        Ok(listing
            .page("capacityReservationSet", wanted.map(|(id, it)| (id, self.describe_reservation(id, it)))))
    }

    pub fn create_reservation(&mut self) -> Answer {
        let token = self.params.client_token()?.map(|token| ("reservation".to_owned(), token));
        if let Some(id) = self.replay(token.as_ref())?.and_then(|receipt| receipt.ids.first()) {
            return Ok(
                json!({ "capacityReservation": self.describe_reservation(id, self.reservation(id)?) }),
            );
        }
        let mut reservation = self.requested_reservation()?;
        let id = self.own.new_id("cr");
        reservation.pending_until = self.now + self.settings.reservation_pending_time;
        let mut item = self.describe_reservation(&id, &reservation);
        if self.doom.is_some() {
            reservation.fixed_state = Some("failed");
            item["state"] = json!("pending");
        }
        self.own.reservations.insert(id.clone(), reservation);
        self.remember(token, vec![id]);
        Ok(json!({ "capacityReservation": item }))
    }

    fn requested_reservation(&self) -> Checked<Reservation> {
        let params = self.params;
        let kind = self.instance_type(params.required("InstanceType")?)?;
        let zone = self.layout.requested_zone(params, "AvailabilityZone")?;
        let zone = zone.ok_or_else(|| Refusal::missing("AvailabilityZone or AvailabilityZoneId"))?;
        validate(!params.has("StartDate"), "The sandbox does not sell future-dated reservations.")?;
        let end = params.time("EndDate")?;
        let is_limited = params.choice("EndDateType", &["limited", "unlimited"])? == Some("limited");
        require(
            is_limited == end.is_some(),
            COMBINATION,
            "EndDate goes with the EndDateType limited, and only with it.",
        )?;
        validate(end.is_none_or(|end| end > self.now), "EndDate must be in the future.")?;
        let placement_group = params.get("PlacementGroupArn").and_then(|arn| arn.rsplit('/').next());
        if let Some(name) = placement_group {
            let is_cluster = self.placement_group(name)?.1.strategy == "cluster";
            validate(is_cluster, "Only a cluster placement group can hold a Capacity Reservation.")?;
        }
        let reservation = Reservation {
            count: params.required_number("InstanceCount", 1, 1000)?,
            platform: params.required("InstancePlatform")?.into(),
            matching: params.choice("InstanceMatchCriteria", &["open", "targeted"])?.unwrap_or("open"),
            tenancy: params.choice("Tenancy", &["default", "dedicated"])?.unwrap_or("default"),
            tags: tags::for_new(params, "capacity-reservation")?,
            placement_group: placement_group.map(str::to_owned),
            end,
            is_from_pool: true,
            ..Reservation::new(kind, zone.name.clone(), &self.own.account, self.now)
        };
        self.check_offered(&kind.name, zone)?;
        self.room_in_pool(kind, &zone.name, Pool::OnDemand, reservation.count, "InstanceLimitExceeded")?;
        Ok(reservation)
    }

    pub fn cancel_reservation(&mut self) -> Answer {
        let id = self.params.required("CapacityReservationId")?;
        let reservation = self.reservation(id)?;
        require(
            reservation.owner == self.own.account,
            "UnauthorizedOperation",
            "Only its owner can cancel a reservation.",
        )?;
        validate(!reservation.is_block(), "Capacity Blocks cannot be cancelled.")?;
        let state = reservation.state(self.now);
        let message = format!("Capacity Reservation {id} cannot be cancelled while it is {state}.");
        require(matches!(state, "active" | "scheduled" | "assessing"), "IncorrectState", message)?;
        self.own.reservations.entry(id.into()).and_modify(|it| it.fixed_state = Some("cancelled"));
        Ok(json!({ "return": true }))
    }

    /// Each zone with enough `capacity_block` capacity sells blocks that start on the next two days.
    pub fn describe_block_offerings(&self) -> Answer {
        let params = self.params;
        let hours = params.required_number("CapacityDurationHours", 24, 182 * 24)?;
        let step = if hours <= 14 * 24 { 24 } else { 7 * 24 };
        validate(hours.is_multiple_of(step), "The duration must be whole days up to 14, then whole weeks.")?;
        let kind = self.instance_type(params.required("InstanceType")?)?;
        validate(
            kind.is_sold_as("capacity-block"),
            format!("'{}' is not supported for Capacity Blocks.", kind.name),
        )?;
        let count = params.required_number("InstanceCount", 1, 64)?;
        let earliest = params.time("StartDateRange")?.unwrap_or(self.now).max(self.now + 30 * MINUTE);
        let latest_end = params.time("EndDateRange")?.unwrap_or(i64::MAX);
        let first_start = earliest + (BLOCK_END_OF_DAY - earliest).rem_euclid(DAY);
        let length = hours as i64 * HOUR;
        let starts = [first_start, first_start + DAY].into_iter();
        let starts = starts.filter(|start| *start <= self.now + 56 * DAY && start + length <= latest_end);
        let zones = self
            .layout
            .zones
            .iter()
            .filter(|zone| self.layout.block_capacity(&kind.name, &zone.name) >= count);
        let hourly = self
            .layout
            .list_price(kind)
            .map_or(BLOCK_PRICE_WITHOUT_LIST_PRICE, |price| price * BLOCK_SHARE_OF_LIST_PRICE);
        let offerings = itertools::iproduct!(starts, zones).take(6).enumerate().map(|(index, (start, zone))| {
            let item = json!({
                "capacityBlockOfferingId": stable_id("cbo", (&kind.name, &zone.name, start, hours, count)),
                "instanceType": kind.name,
                "availabilityZone": zone.name,
                "instanceCount": count,
                "startDate": clock::format(start),
                "endDate": clock::format(start + length),
                "capacityBlockDurationHours": hours,
                "upfrontFee": format!("{:.4}", hourly * (hours * count) as f64),
                "currencyCode": "USD",
                "tenancy": "default",
            });
            (index.to_string(), item)
        });
        Ok(Listing::read(self, "", 1..=1000, "")?.page("capacityBlockOfferingSet", offerings))
    }
}
