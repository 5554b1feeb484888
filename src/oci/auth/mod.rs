//! Finds out who the caller is, and what to sign with.

mod config_file;
mod key;
mod principal;
mod signer;
mod sources;
#[cfg(test)]
mod tests;
mod token;

use jiff::{SignedDuration, Timestamp};
use model::cloud::CloudResult;

use self::signer::Signer;
use self::sources::{AUTH, FINGERPRINT, REGION, Setting, Sources, TENANCY, TOKEN_FILE, USER};
use self::token::Token;
use super::errors::bad_credentials;
use super::http::Http;
use super::regions::Regions;
use super::settings::{Environment, OciSettings};

const RENEWAL_MARGIN: SignedDuration = SignedDuration::from_secs(60);
const NO_WORKLOAD_IDENTITY: &str = "OKE workload identity is not supported. In a pod, set auth to \
                                    instance_principal to sign as its worker node, or mount an API key.";

pub struct Credentials {
    pub signer: Signer,
    pub tenancy: String,
    /// As the environment, the profile or the host gives it.
    pub region: Option<String>,
    /// Whether loading again may give newer ones.
    pub is_renewable: bool,
    /// What to tell the user when OCI refuses them.
    pub advice: String,
    expires_at: Option<Timestamp>,
}

impl Credentials {
    pub fn is_due_for_renewal(&self) -> bool {
        self.expires_at.is_some_and(|end| end.duration_since(Timestamp::now()) < RENEWAL_MARGIN)
    }
}

#[derive(Clone, Copy)]
enum Method {
    ApiKey,
    Session,
    InstancePrincipal,
    ResourcePrincipal,
}

pub async fn load(
    settings: &OciSettings,
    environment: &Environment,
    regions: &Regions,
    http: &Http,
) -> CloudResult<Credentials> {
    let sources = Sources::without_file(settings, environment);
    let principal = match chosen_method(&sources).map_err(bad_credentials)? {
        Some(Method::InstancePrincipal) => principal::instance(environment, regions, http).await?,
        Some(Method::ResourcePrincipal) => principal::resource(environment).map_err(bad_credentials)?,
        method => return of_user(sources, method).map_err(bad_credentials),
    };
    Ok(Credentials { region: region(&sources).or(principal.region), ..principal })
}

/// Takes the CLI's spellings, such as `api_key`, and those of Oracle's provider, such as `ApiKey`.
fn chosen_method(sources: &Sources<'_>) -> Result<Option<Method>, String> {
    let Some(found) = sources.word(&AUTH) else { return Ok(None) };
    match found.value.to_ascii_lowercase().replace(['_', '-'], "").as_str() {
        "apikey" => Ok(Some(Method::ApiKey)),
        "securitytoken" => Ok(Some(Method::Session)),
        "instanceprincipal" => Ok(Some(Method::InstancePrincipal)),
        "resourceprincipal" => Ok(Some(Method::ResourcePrincipal)),
        "okeworkloadidentity" => Err(format!("{} is {}. {NO_WORKLOAD_IDENTITY}", found.origin, found.value)),
        "instanceobouser" | "workloadidentityfederation" => Err(format!(
            "{} is {}, which is not supported. Set auth in the oci block to api_key or security_token.",
            found.origin, found.value
        )),
        _ => Err(format!(
            "{} must be api_key, security_token, instance_principal or resource_principal.",
            found.origin
        )),
    }
}

fn of_user(sources: Sources<'_>, method: Option<Method>) -> Result<Credentials, String> {
    let sources = sources.with_file()?;
    match method {
        Some(Method::Session) => session(&sources),
        None if sources.prefers_session() => session(&sources),
        _ => api_key(&sources),
    }
}

fn api_key(sources: &Sources<'_>) -> Result<Credentials, String> {
    let (tenancy, user) = (ocid(sources, &TENANCY)?, ocid(sources, &USER)?);
    let written = sources.word(&FINGERPRINT).ok_or_else(|| sources.missing(&FINGERPRINT))?;
    let fingerprint = (hex::decode(written.value.replace(':', "")).ok())
        .filter(|bytes| bytes.len() == 16)
        .map(|bytes| key::hex_pairs(&bytes))
        .ok_or_else(|| {
            format!("{} must be 16 pairs of hex digits, as the console shows it.", written.origin)
        })?;
    let key = sources.private_key()?;
    let advice = match key::fingerprint(&key) {
        Some(actual) if actual != fingerprint => {
            format!("{} does not match the private key, whose fingerprint is {actual}.", written.origin)
        }
        _ => format!("Check that {user} has the API key {fingerprint}, and that the region is subscribed."),
    };
    let signer = Signer::new(format!("{tenancy}/{user}/{fingerprint}"), key);
    Ok(Credentials {
        signer,
        tenancy,
        region: region(sources),
        is_renewable: false,
        advice,
        expires_at: None,
    })
}

fn session(sources: &Sources<'_>) -> Result<Credentials, String> {
    let profile = sources.profile_name();
    let log_in = format!("`oci session authenticate --profile-name {profile}`");
    let (text, origin) =
        sources.read(&TOKEN_FILE).map_err(|cause| format!("{cause} Log in with {log_in}."))?;
    let token =
        Token::parse(&text).ok_or_else(|| format!("{origin} holds no token. Log in with {log_in}."))?;
    let tenancy = token.tenancy().map_or_else(|| ocid(sources, &TENANCY), Ok)?;
    let state = match token.expires_at() {
        Some(end) if end <= Timestamp::now() => format!("The session expired at {end}."),
        _ => "The session may have expired.".to_owned(),
    };
    let advice =
        format!("{state} Run `oci session refresh --profile {profile}`, or log in again with {log_in}.");
    Ok(token.credentials(sources.private_key()?, tenancy, region(sources), advice))
}

fn region(sources: &Sources<'_>) -> Option<String> {
    sources.word(&REGION).map(|found| found.value.to_owned())
}

fn ocid(sources: &Sources<'_>, setting: &Setting) -> Result<String, String> {
    let found = sources.word(setting).ok_or_else(|| sources.missing(setting))?;
    if super::is_ocid(found.value) {
        Ok(found.value.to_owned())
    } else {
        Err(format!("{} must be an OCID, which starts with \"ocid1.\" and has no spaces.", found.origin))
    }
}
