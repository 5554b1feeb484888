//! How OCI names tenancies, regions, domains and resources.

use aws_lc_rs::digest::{SHA256, digest};

pub const MAIN_TENANCY: &str = "ocid1.tenancy.oc1..sandbox";
pub const MAIN_USER: &str = "ocid1.user.oc1..sandbox";
pub const WORK_REQUEST: &str = "coreservicesworkrequest";

pub fn default_subnet(region: &str) -> String {
    ocid("subnet", region, "default")
}

/// OCI's two oldest regions go by their codes in OCIDs and in instances.
pub fn short_name(region: &str) -> &str {
    match region {
        "us-ashburn-1" => "iad",
        "us-phoenix-1" => "phx",
        other => other,
    }
}

pub fn region_key(region: &str) -> String {
    let city = region.split('-').nth(1).unwrap_or(region);
    let code = match city {
        "ashburn" => "iad",
        "phoenix" => "phx",
        "chicago" => "ord",
        "sanjose" => "sjc",
        "london" => "lhr",
        "tokyo" => "nrt",
        "osaka" => "kix",
        "mumbai" => "bom",
        "saopaulo" => "gru",
        "toronto" => "yyz",
        other => other.get(..3).unwrap_or(other),
    };
    code.to_ascii_uppercase()
}

pub fn ocid(kind: &str, region: &str, tail: &str) -> String {
    format!("ocid1.{kind}.oc1.{}.{tail}", short_name(region))
}

/// Letters that look random and are the same in every run.
pub fn scramble(seed: &str, length: usize) -> String {
    digest(&SHA256, seed.as_bytes())
        .as_ref()
        .iter()
        .take(length)
        .map(|byte| char::from(b'a' + byte % 26))
        .collect()
}

pub fn zone_name(tenancy: &str, region: &str, number: u8) -> String {
    let prefix = if tenancy == MAIN_TENANCY { "Uocm".into() } else { scramble(tenancy, 4) };
    let place = match region {
        "us-phoenix-1" => "PHX".into(),
        "us-ashburn-1" => "US-ASHBURN".into(),
        other => other.to_ascii_uppercase(),
    };
    format!("{prefix}:{place}-AD-{number}")
}
