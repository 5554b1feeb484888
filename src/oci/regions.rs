//! Regions, realms and the addresses of their services.

use model::cloud::CloudResult;
use serde::Deserialize;
use url::Url;

use super::errors::mistake;
use super::files::read_text;
use super::settings::{Environment, OciSettings, given};

const ENDPOINT_VARIABLE: &str = "GPUFLEET_OCI_ENDPOINT";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Service {
    /// Compute, networking and work requests.
    #[default]
    Core,
    Identity,
    Limits,
    Auth,
}

/// In the form of `OCI_REGION_METADATA` and `~/.oci/regions-config.json`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Region {
    region_identifier: String,
    region_key: String,
    realm_domain_component: String,
}

pub struct Regions {
    known: Vec<Region>,
    default_domain: Option<String>,
    endpoint: Option<String>,
}

impl Regions {
    pub fn load(settings: &OciSettings, environment: &Environment) -> Self {
        let built_in = include_str!("regions.txt").lines().filter_map(|line| {
            let [name, key, realm] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
            Some(Region {
                region_identifier: name.to_owned(),
                region_key: key.to_owned(),
                realm_domain_component: realm_domain(realm)?,
            })
        });
        // Like Oracle's SDKs, pass over a description that cannot be read.
        let from_variable =
            environment.get("OCI_REGION_METADATA").and_then(|text| serde_json::from_str(text).ok());
        let from_file: Vec<Region> = read_text(&environment.expand("~/.oci/regions-config.json"))
            .ok()
            .and_then(|text| serde_json::from_str(&text).ok())
            .unwrap_or_default();
        Self {
            known: built_in.chain(from_file).chain(from_variable).collect(),
            default_domain: environment.get("OCI_DEFAULT_REALM").map(|domain| domain.trim().to_owned()),
            endpoint: given(&settings.endpoint).or(environment.get(ENDPOINT_VARIABLE)).map(str::to_owned),
        }
    }

    fn find(&self, name: &str) -> Option<&Region> {
        self.known.iter().find(|region| {
            region.region_identifier.eq_ignore_ascii_case(name)
                || region.region_key.eq_ignore_ascii_case(name)
        })
    }

    /// The full name of a region, known or not, that is safe in a host name.
    pub fn canonical(&self, written: &str) -> CloudResult<String> {
        let written = written.trim();
        let name =
            self.find(written).map_or(written, |region| &region.region_identifier).to_ascii_lowercase();
        let is_word = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric());
        if name.len() <= 63 && name.contains('-') && name.split('-').all(is_word) {
            Ok(name)
        } else {
            Err(mistake(
                "region",
                &format!("{written:?} is not an OCI region. Write one like \"us-ashburn-1\"."),
            ))
        }
    }

    /// Whether an OCID says that its resource is in a region other than `region`.
    pub fn is_elsewhere(&self, ocid: &str, region: &str) -> bool {
        ocid.split('.').nth(3).and_then(|part| self.canonical(part).ok()).is_some_and(|home| home != region)
    }

    /// The address that a service's paths are appended to.
    pub fn base(&self, service: Service, region: &str, tenancy: &str) -> CloudResult<Url> {
        let region = self.canonical(region)?;
        let domain = (self.find(&region).map(|known| known.realm_domain_component.clone()))
            .or_else(|| self.default_domain.clone())
            .or_else(|| realm_domain(tenancy.split('.').nth(2)?))
            .unwrap_or_else(|| "oraclecloud.com".to_owned());
        let (host, version) = match service {
            Service::Core => (format!("iaas.{region}.{domain}"), "20160918"),
            Service::Identity => (format!("identity.{region}.oci.{domain}"), "20160918"),
            Service::Limits => (format!("limits.{region}.oci.{domain}"), "20190729"),
            Service::Auth => (format!("auth.{region}.{domain}"), "v1"),
        };
        let Some(endpoint) = &self.endpoint else {
            return plain_url(&format!("https://{host}/{version}")).ok_or_else(|| {
                mistake(
                    "region",
                    &format!("{domain:?} is not a realm's domain, such as \"oraclecloud.com\"."),
                )
            });
        };
        let root = endpoint.trim().trim_end_matches('/').replace("{region}", &region);
        plain_url(&format!("{root}/{version}")).filter(|_| root.contains("://")).ok_or_else(|| {
            let remedy = "must be an http or https URL with no user, query or fragment, such as \
                          \"http://127.0.0.1:4566/{region}\".";
            mistake("endpoint", &format!("The oci block's endpoint, or {ENDPOINT_VARIABLE}, {remedy}"))
        })
    }
}

/// Whether `name` is the name or short code of a region that is built in or that the environment describes.
pub fn is_region(name: &str) -> bool {
    Regions::load(&OciSettings::default(), &Environment::of_process()).find(name).is_some()
}

pub fn plain_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && url.password().is_none()
            && url.query().is_none()
            && url.fragment().is_none()
    })
}

fn realm_domain(realm: &str) -> Option<String> {
    Some(match realm.strip_prefix("oc")?.parse::<u16>().ok()? {
        1 => "oraclecloud.com".to_owned(),
        2 | 3 => "oraclegovcloud.com".to_owned(),
        4 => "oraclegovcloud.uk".to_owned(),
        19 => "oraclecloud.eu".to_owned(),
        number @ (8..=10 | 14 | 15 | 20 | 21 | 23 | 24 | 26 | 29 | 35 | 42 | 51 | 52) => {
            format!("oraclecloud{number}.com")
        }
        // A guessed domain could belong to anyone.
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn regions(variables: &[(&str, &str)]) -> Regions {
        Regions::load(&OciSettings::default(), &variables.iter().copied().collect())
    }

    fn base(regions: &Regions, service: Service, region: &str) -> String {
        regions.base(service, region, "ocid1.tenancy.oc1..a").unwrap().into()
    }

    #[test]
    fn addresses_follow_the_realm() {
        let plain = regions(&[]);
        assert_eq!(plain.known.len(), include_str!("regions.txt").lines().count() - 1);
        for (service, region, address) in [
            (Service::Core, " IAD ", "https://iaas.us-ashburn-1.oraclecloud.com/20160918"),
            (Service::Identity, "ltn", "https://identity.uk-gov-london-1.oci.oraclegovcloud.uk/20160918"),
            (Service::Limits, "eu-madrid-2", "https://limits.eu-madrid-2.oci.oraclecloud.eu/20190729"),
            (Service::Auth, "ap-chennai-1", "https://auth.ap-chennai-1.oraclecloud.com/v1"),
        ] {
            assert_eq!(base(&plain, service, region), address);
        }
        let sovereign = plain.base(Service::Core, "eu-new-1", "ocid1.tenancy.oc19..a").unwrap();
        assert_eq!(sovereign.host_str(), Some("iaas.eu-new-1.oraclecloud.eu"));
    }

    #[test]
    fn the_environment_describes_new_regions() {
        let metadata = r#"{"realmKey":"OC99","realmDomainComponent":"realm.test","regionKey":"XYZ",
            "regionIdentifier":"xx-new-1"}"#;
        let told = regions(&[("OCI_REGION_METADATA", metadata), ("OCI_DEFAULT_REALM", "other.test")]);
        assert_eq!(base(&told, Service::Core, "xyz"), "https://iaas.xx-new-1.realm.test/20160918");
        assert_eq!(base(&told, Service::Core, "xx-new-2"), "https://iaas.xx-new-2.other.test/20160918");
    }

    #[test]
    fn an_endpoint_serves_every_service() {
        let local = regions(&[(ENDPOINT_VARIABLE, "http://127.0.0.1:1/{region}/")]);
        assert_eq!(base(&local, Service::Limits, "phx"), "http://127.0.0.1:1/us-phoenix-1/20190729");
        for bad in
            ["localhost:1", "ftp://localhost", "http://a:hunter2@localhost", "http://localhost?a", "http://"]
        {
            let error = regions(&[(ENDPOINT_VARIABLE, bad)]).base(Service::Core, "iad", "").unwrap_err();
            assert!(error.message.contains(ENDPOINT_VARIABLE) && !error.message.contains("hunter2"));
        }
    }

    #[test]
    fn a_region_cannot_change_the_host() {
        for bad in ["", "zzz", "us-ashburn-1.other.test/", "a-b@c", "us ashburn-1", "-", "us-é-1"] {
            assert!(regions(&[]).canonical(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn an_ocid_may_name_its_region() {
        let elsewhere =
            |part| regions(&[]).is_elsewhere(&format!("ocid1.subnet.oc1.{part}.a"), "us-ashburn-1");
        assert_eq!(["phx", "eu-frankfurt-1"].map(elsewhere), [true; 2]);
        assert_eq!(["iad", "us-ashburn-1", "", "zzz"].map(elsewhere), [false; 4]);
    }
}
