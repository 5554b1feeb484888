//! Service limits and compartment quotas.

use model::cloud::{CloudResult, Fault, Market, Quota, QuotaUse, Site};
use serde::Deserialize;

use super::Oci;
use super::client::Call;
use super::errors::unless;
use super::regions::Service;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Availability {
    /// In the compartment that was asked about.
    used: Option<f64>,
    /// May be negative.
    available: Option<f64>,
    effective_quota_value: Option<f64>,
}

impl Availability {
    fn total(&self) -> Option<f64> {
        Some(self.used? + self.available?)
    }
}

impl Oci {
    pub(super) fn gpu_limit(&self, site: &Site, domain: &str, shape: &str, market: Market) -> Option<Quota> {
        // A reservation was counted against the limits when it was made.
        if market == Market::Reserved {
            return None;
        }
        let shape = self.listed_shape(site, domain, shape)?;
        let per_node = shape.gpus.filter(|gpus| *gpus > 0.0)?;
        let counts_gpus =
            |name: &String| !["reserv", "core", "memory"].iter().any(|word| name.contains(word));
        let code = shape.quota_names?.into_iter().find(counts_gpus)?;
        Some(Quota {
            name: "Compute service limit".to_owned(),
            code,
            zone: Some(domain.to_owned()),
            unit: "GPUs",
            per_node,
        })
    }

    pub(super) async fn limit_use(&self, site: &Site, quota: &Quota) -> CloudResult<Option<QuotaUse>> {
        let compartment = self.client.compartment(site).await?;
        let Some(here) = self.availability(site, &compartment, quota).await? else { return Ok(None) };
        let (Some(available), Some(total)) = (here.available, here.total()) else { return Ok(None) };
        let tenancy = self.client.credentials().await?.tenancy.clone();
        // What other compartments hold is missing from `total`, yet it is part of the limit and may be freed.
        let whole = match here.effective_quota_value {
            None if compartment != tenancy => {
                self.availability(site, &tenancy, quota).await.ok().flatten().and_then(|root| root.total())
            }
            set_by_policy => set_by_policy,
        };
        let limit = whole.unwrap_or(total).max(total).max(0.0);
        Ok(Some(QuotaUse { limit, used: Some(limit - available) }))
    }

    async fn availability(
        &self,
        site: &Site,
        compartment: &str,
        quota: &Quota,
    ) -> CloudResult<Option<Availability>> {
        let path = ["services", "compute", "limits", &quota.code, "resourceAvailability"];
        let regional = Call::new("GetResourceAvailability", &site.region, &path)
            .service(Service::Limits)
            .query("compartmentId", compartment);
        let read = async |call| unless(Fault::NotFound, self.client.read(&call).await);
        let Some(domain) = &quota.zone else { return read(regional).await };
        match read(regional.clone().query("availabilityDomain", domain)).await {
            // A limit of the whole region refuses to be asked about a domain.
            Err(error) if error.fault == Fault::Mistake => read(regional).await,
            outcome => outcome,
        }
    }
}
