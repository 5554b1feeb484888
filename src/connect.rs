//! The one place that knows which clouds there are.

use std::sync::Arc;

use crate::catalog::{Catalog, CloudName};
use crate::clock::Clock;
use crate::cloud::Cloud;
use crate::cloud::aws::{Aws, AwsSettings};
use crate::cloud::oci::{Oci, OciSettings};
use crate::probe::Cache;
use crate::survey::Scout;

/// The clouds that a user named. Another is still used when a location names it.
#[derive(Clone, Default)]
pub struct CloudSettings {
    pub aws: Option<AwsSettings>,
    pub oci: Option<OciSettings>,
}

/// Makes no call, and reads no credentials yet.
pub fn connect(settings: CloudSettings, catalog: Arc<Catalog>) -> Scout {
    let default_clouds = match (&settings.aws, &settings.oci) {
        (_, None) => vec![CloudName::Aws],
        (None, Some(_)) => vec![CloudName::Oci],
        (Some(_), Some(_)) => vec![CloudName::Aws, CloudName::Oci],
    };
    let clouds: Vec<Arc<dyn Cloud>> = vec![
        Arc::new(Aws::new(settings.aws.unwrap_or_default(), Arc::clone(&catalog))),
        Arc::new(Oci::new(settings.oci.unwrap_or_default(), Arc::clone(&catalog))),
    ];
    let mut scout = Scout::new(catalog, Clock::System, clouds, default_clouds);
    scout.probe_cache = Cache::of_user();
    scout.is_sandboxed = std::env::var_os("GPUFLEET_SANDBOX_URL").is_some_and(|url| !url.is_empty());
    scout
}
