//! AWS as the control routes see it. Listing lag and permissions do not apply here.

use serde::Serialize;
use serde_json::{Value, json};

use super::holdings::Holdings;
use super::instances::{Instance, Market};
use super::reservations::Reservation;
use super::state::Aws;
use crate::clock::{self, Millis};
use crate::cloud::Snapshot;

impl Aws {
    pub fn show(&mut self, snapshot: &mut Snapshot, now: Millis) {
        self.advance(now);
        for own in self.holdings.values() {
            let mut instances: Vec<&Instance> = own.instances.values().collect();
            instances.sort_by_key(|instance| instance.serial);
            snapshot.instances.extend(instances.into_iter().map(|instance| show_instance(own, instance)));
            let reservations = own.reservations.iter().filter(|(_, reservation)| !reservation.is_forgotten);
            snapshot.reservations.extend(reservations.map(|(id, it)| show_reservation(own, id, it, now)));
            let groups = own.security_groups.iter().filter(|(_, group)| group.name != "default");
            snapshot.security_groups.extend(groups.map(|(id, group)| located(own, id, group)));
            snapshot
                .placement_groups
                .extend(own.placement_groups.iter().map(|(id, group)| located(own, id, group)));
        }
    }
}

fn located(own: &Holdings, id: &str, fields: impl Serialize) -> Value {
    let mut item = json!(fields);
    for (name, value) in [("id", id), ("cloud", "aws"), ("account", &own.account), ("region", &own.region)] {
        item[name] = json!(value);
    }
    item
}

fn show_instance(own: &Holdings, instance: &Instance) -> Value {
    let batch = &instance.batch;
    let market = match instance.market {
        Market::OnDemand if instance.reservation_id.is_none() => "on-demand",
        Market::OnDemand | Market::Interruptible => "reserved",
        Market::CapacityBlock => "capacity-block",
        Market::Spot => "spot",
    };
    let mut item = located(own, &instance.id, &batch.settings);
    let facts = [
        ("zone", json!(batch.zone)),
        ("instance_type", json!(batch.instance_type)),
        ("market", json!(market)),
        ("reservation_id", json!(instance.reservation_id)),
        ("state", json!(instance.state.name())),
        ("state_reason", json!(instance.state_reason())),
        ("protected", json!(instance.is_protected)),
        ("launched_at", json!(clock::format(batch.launched_at))),
        ("tags", json!(instance.tags)),
        ("subnet", json!(batch.subnet)),
        ("vpc", json!(batch.vpc)),
        ("security_groups", json!(batch.security_groups())),
        ("interfaces", json!(batch.interfaces)),
        ("placement_group", json!(batch.placement_group)),
        ("private_ip", json!(instance.private_ip())),
        ("public_ip", json!(instance.public_ip())),
    ];
    for (name, value) in facts {
        item[name] = value;
    }
    item
}

fn show_reservation(own: &Holdings, id: &str, reservation: &Reservation, now: Millis) -> Value {
    let fields = json!({
        "type": reservation.kind,
        "zone": reservation.zone,
        "instance_type": reservation.instance_type,
        "state": reservation.state(now),
        "count": reservation.count,
        "available": own.free_slots(id, reservation),
        "match": reservation.matching,
        "starts_at": clock::format(reservation.start),
        "ends_at": reservation.end.map(clock::format),
        "created_by_api": reservation.is_from_pool,
        "tags": reservation.tags,
    });
    located(own, id, fields)
}
