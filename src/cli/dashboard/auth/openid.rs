//! OpenID Connect's code flow, with PKCE, `state` and `nonce`.

use std::time::Duration;

use anyhow::{Context, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::hmac;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use model::text::printable;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::RequestBuilder;
use serde_json::Value;
use url::{Host, Url};

use super::id_token::{Expected, verify};
use super::membership::{Membership, entries};
use super::{random_secret, same_secret};

const TIMEOUT: Duration = Duration::from_secs(20);
const USER_INFO: &str = "userinfo_endpoint";
const LARGEST_REPLY: usize = 1 << 20;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub struct OpenIdSettings {
    pub issuer: Url,
    pub client_id: String,
    /// None for a public client.
    pub client_secret: Option<String>,
    pub scopes: Vec<String>,
    pub membership: Membership,
}

pub struct OpenId {
    settings: OpenIdSettings,
    callback: Url,
    /// As the provider spells it.
    issuer: String,
    authorization: Url,
    token: Url,
    keys: Url,
    user_info: Option<Url>,
    sends_secret_in_body: bool,
    /// Derives a sign-in's secrets from its cookie, so that anonymous callers leave nothing in memory.
    key: hmac::Key,
    http: reqwest::Client,
}

pub struct Person {
    pub name: String,
    pub is_member: bool,
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Whether secrets may travel to it.
pub fn is_private_channel(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url))
}

impl OpenId {
    pub async fn discover(settings: OpenIdSettings, callback: Url) -> anyhow::Result<Self> {
        let mut http =
            reqwest::Client::builder().timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none());
        if is_loopback(&settings.issuer) {
            http = http.no_proxy();
        }
        let http = http.user_agent(concat!("gpufleet/", env!("CARGO_PKG_VERSION"))).build()?;
        let base = settings.issuer.as_str().trim_end_matches('/');
        let address = format!("{base}/.well-known/openid-configuration");
        let metadata = fetch(http.get(&address)).await.with_context(|| format!("cannot read {address}"))?;
        let issuer = metadata["issuer"].as_str().unwrap_or_default();
        ensure!(issuer.trim_end_matches('/') == base, "the provider calls itself \"{}\"", printable(issuer));
        let endpoint = |name: &str| {
            let url = metadata[name].as_str().and_then(|url| Url::parse(url).ok());
            url.filter(is_private_channel).with_context(|| format!("the provider has no {name} on https"))
        };
        let offers = |method: &str| {
            entries(&metadata["token_endpoint_auth_methods_supported"]).iter().any(|it| it == method)
        };
        Ok(Self {
            issuer: issuer.to_owned(),
            authorization: endpoint("authorization_endpoint")?,
            token: endpoint("token_endpoint")?,
            keys: endpoint("jwks_uri")?,
            user_info: metadata.get(USER_INFO).map(|_| endpoint(USER_INFO)).transpose()?,
            sends_secret_in_body: offers("client_secret_post") && !offers("client_secret_basic"),
            key: hmac::Key::new(hmac::HMAC_SHA256, random_secret().as_bytes()),
            settings,
            callback,
            http,
        })
    }

    fn derive(&self, purpose: &str, seed: &str) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(hmac::sign(&self.key, format!("{purpose} {seed}").as_bytes()))
    }

    /// Where to send the browser that holds `seed`.
    pub fn begin(&self, seed: &str) -> Url {
        let challenge =
            BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, self.derive("verifier", seed).as_bytes()));
        let mut url = self.authorization.clone();
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", &self.settings.client_id),
            ("redirect_uri", self.callback.as_str()),
            ("scope", &self.settings.scopes.join(" ")),
            ("state", &self.derive("state", seed)),
            ("nonce", &self.derive("nonce", seed)),
            ("code_challenge", &challenge),
            ("code_challenge_method", "S256"),
        ]);
        url
    }

    pub async fn finish(&self, seed: &str, state: &str, code: &str) -> anyhow::Result<Person> {
        ensure!(same_secret(state, &self.derive("state", seed)), "this browser did not begin that sign-in");
        let tokens = self.redeem(seed, code).await.context("cannot redeem the code")?;
        // Read each time, since providers rotate them.
        let keys =
            fetch(self.http.get(self.keys.clone())).await.context("cannot read the provider's keys")?;
        let nonce = self.derive("nonce", seed);
        let expected = Expected { issuer: &self.issuer, client_id: &self.settings.client_id, nonce: &nonce };
        let identity = verify(tokens["id_token"].as_str().unwrap_or_default(), &keys, &expected)
            .context("bad ID token")?;
        let mut profile = Value::Null;
        if let Some((url, token)) = self.user_info.clone().zip(tokens["access_token"].as_str()) {
            profile = fetch(self.http.get(url).bearer_auth(token))
                .await
                .context("cannot read the user's profile")?;
            ensure!(profile["sub"] == identity["sub"], "the profile is of another user");
        }
        let names = ["preferred_username", "email", "sub"]
            .map(|claim| profile[claim].as_str().or(identity[claim].as_str()));
        Ok(Person {
            name: printable(names.into_iter().flatten().next().unwrap_or_default()),
            is_member: [&identity, &profile].iter().any(|claims| self.settings.membership.admits(claims)),
        })
    }

    async fn redeem(&self, seed: &str, code: &str) -> anyhow::Result<Value> {
        let OpenIdSettings { client_id, client_secret, .. } = &self.settings;
        let verifier = self.derive("verifier", seed);
        let mut form = vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", self.callback.as_str()),
            ("code_verifier", &verifier),
        ];
        let mut request = self.http.post(self.token.clone());
        match client_secret {
            Some(secret) if self.sends_secret_in_body => {
                form.extend([("client_id", client_id.as_str()), ("client_secret", secret)])
            }
            // Some providers refuse a client that is named in both the header and the form.
            Some(secret) => {
                let [user, password] = [client_id, secret].map(|text| utf8_percent_encode(text, RESERVED));
                request = request.basic_auth(user, Some(password));
            }
            None => form.push(("client_id", client_id)),
        }
        fetch(request.form(&form)).await
    }
}

async fn fetch(request: RequestBuilder) -> anyhow::Result<Value> {
    let mut reply =
        request.header("accept", "application/json").send().await.map_err(reqwest::Error::without_url)?;
    let mut body = Vec::new();
    while let Some(chunk) = reply.chunk().await? {
        body.extend(chunk);
        ensure!(body.len() <= LARGEST_REPLY, "the reply is larger than 1 MiB");
    }
    let json: Value = serde_json::from_slice(&body).unwrap_or_default();
    let (status, error) = (reply.status(), json["error"].as_str().unwrap_or_default());
    ensure!(status.is_success(), "the provider answered {status} {}", printable(error));
    ensure!(json.is_object(), "the reply is not a JSON object");
    Ok(json)
}
