//! The reservations that an account holds, and what their idle slots cost.

use futures::future::join_all;
use itertools::Itertools;
use jiff::Timestamp;
use model::catalog::CloudName;
use model::cloud::{CloudError, Market, Reservation, ReservationKind, ReservationState, Site};
use model::money::Money;
use serde::Serialize;

use super::Clouds;

/// The slots of one instance type in one reservation.
#[derive(Clone, Debug, Serialize)]
pub struct HeldReservation {
    pub id: String,
    pub kind: ReservationKind,
    pub state: ReservationState,
    pub cloud: CloudName,
    pub region: String,
    pub zone: String,
    pub instance_type: String,
    pub accelerator: Option<String>,
    pub accelerator_count: Option<f64>,
    pub total_nodes: u32,
    pub free_nodes: u32,
    pub starts_at: Option<Timestamp>,
    pub usable_until: Option<Timestamp>,
    /// What its free slots are billed. None when their price is unknown.
    pub idle_hourly_cost: Option<Money>,
}

#[derive(Default)]
pub struct Holdings {
    pub reservations: Vec<HeldReservation>,
    pub searched: Vec<Site>,
    /// These may hold more.
    pub unlisted: Vec<(Site, CloudError)>,
}

impl Holdings {
    /// None when a price is unknown, or a site could not be listed.
    pub fn idle_hourly_cost(&self) -> Option<Money> {
        self.reservations
            .iter()
            .map(|it| it.idle_hourly_cost)
            .sum::<Option<Money>>()
            .filter(|_| self.unlisted.is_empty())
    }
}

impl Clouds {
    /// Those that are not over. All sites are asked together.
    pub async fn holdings(&self, sites: &[Site]) -> Holdings {
        let looks = sites.iter().map(|site| async move {
            let listed = self.cloud(site.cloud)?.reservations(site).await?.into_iter();
            let listed =
                listed.map(|it| it.as_of(self.clock.now())).filter(|it| !it.state.is_over()).collect_vec();
            let each = listed.iter().flat_map(|it| it.slots.keys().map(move |name| self.held(it, name)));
            Ok::<_, CloudError>(join_all(each.collect_vec()).await)
        });
        let mut holdings = Holdings::default();
        for (site, look) in sites.iter().cloned().zip(join_all(looks.collect_vec()).await) {
            match look {
                Ok(held) => {
                    holdings
                        .reservations
                        .extend(held.into_iter().sorted_by_key(|it| (it.zone.clone(), it.id.clone())));
                    holdings.searched.push(site);
                }
                Err(error) => holdings.unlisted.push((site, error)),
            }
        }
        holdings
    }

    async fn held(&self, reservation: &Reservation, instance_type: &str) -> HeldReservation {
        let Reservation { id, site, zone, kind, state, starts_at, usable_until, .. } = reservation.clone();
        let slots = reservation.slots.get(instance_type).copied().unwrap_or_default();
        let account = async {
            reservation.payer.as_ref()?;
            self.cloud(site.cloud).ok()?.account(Some(&site)).await.ok()
        };
        let (hardware, account) = tokio::join!(self.hardware(&site, instance_type), account);
        let hardware = hardware.ok().flatten();
        let is_others = reservation.payer.as_ref().zip(account).is_some_and(|(payer, own)| *payer != own);
        // A block is paid for in advance, whatever runs in it.
        let is_billed =
            slots.free > 0 && state == ReservationState::Active && kind != ReservationKind::CapacityBlock;
        let price = match &hardware {
            _ if !is_billed || is_others => Some(Money::ZERO),
            Some(hardware) => self.price_in(&site, &zone.name, hardware.clone(), Market::OnDemand).await,
            None => None,
        };
        let idle = |price: Money| {
            Money::dollars(f64::from(price * slots.free) * site.cloud.conventions().idle_share)
        };
        HeldReservation {
            idle_hourly_cost: price.map(idle),
            id,
            kind,
            state,
            cloud: site.cloud,
            region: site.region,
            zone: zone.name,
            instance_type: instance_type.to_owned(),
            accelerator_count: hardware.as_ref().map(|it| it.accelerator_count),
            accelerator: hardware.and_then(|it| it.accelerator),
            total_nodes: slots.total,
            free_nodes: slots.free,
            starts_at,
            usable_until,
        }
    }
}
