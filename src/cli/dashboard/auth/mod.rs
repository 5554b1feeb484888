//! Who may spend money: the holder of the token, or a member who has signed in.

mod id_token;
mod membership;
mod openid;
mod sessions;
mod sign_in;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{SHA256, digest};
use axum::http::{HeaderMap, StatusCode, header};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::Serialize;
use url::Url;

pub use self::membership::Membership;
use self::openid::OpenId;
pub use self::openid::{OpenIdSettings, is_loopback, is_private_channel};
use self::sessions::{Session, Sessions};
pub use self::sign_in::routes;
use super::refusal::Refusal;

const CSRF_HEADER: &str = "x-csrf-token";

pub struct Gate {
    token: Option<String>,
    open_id: Option<OpenId>,
    sessions: Sessions,
    public_url: Url,
}

/// The ways to probe, and who the caller is.
#[derive(Serialize)]
pub struct Access {
    token: bool,
    sign_in: bool,
    user: Option<String>,
    csrf_token: Option<String>,
}

impl Gate {
    pub async fn new(
        token: Option<String>,
        open_id: Option<OpenIdSettings>,
        public_url: Url,
    ) -> anyhow::Result<Self> {
        let open_id = match open_id {
            Some(settings) => Some(OpenId::discover(settings, public_url.join(sign_in::CALLBACK)?).await?),
            None => None,
        };
        Ok(Self { token, open_id, sessions: Sessions::new(&public_url), public_url })
    }

    pub fn is_read_only(&self) -> bool {
        self.token.is_none() && self.open_id.is_none()
    }

    pub fn public_url(&self) -> &Url {
        &self.public_url
    }

    pub fn access(&self, headers: &HeaderMap) -> Access {
        let (user, csrf_token) =
            self.sessions.of(headers).map(|session| (session.user, session.csrf_token)).unzip();
        Access { token: self.token.is_some(), sign_in: self.open_id.is_some(), user, csrf_token }
    }

    /// Who is spending, for the log.
    pub fn admit(&self, headers: &HeaderMap) -> Result<String, Refusal> {
        if self.is_read_only() {
            let text = "This dashboard is read-only. To turn probing on, start it with GPUFLEET_DASHBOARD_TOKEN set, \
                        or with --oidc-issuer.";
            return Err(Refusal::new(StatusCode::FORBIDDEN, text));
        }
        let authorization =
            headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        match (authorization.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")), &self.token) {
            (Some((_, given)), Some(token)) if same_secret(given.trim(), token) => {
                Ok("the token's holder".to_owned())
            }
            (Some(_), Some(_)) => {
                Err(Refusal::new(StatusCode::UNAUTHORIZED, "That is not this dashboard's token."))
            }
            _ => self.own_session(headers).map(|session| session.user),
        }
    }

    /// A browser sends the cookie whichever page asks. Only our own page can read the session's token.
    fn own_session(&self, headers: &HeaderMap) -> Result<Session, Refusal> {
        let Some(session) = self.sessions.of(headers) else {
            let remedy = match (&self.token, &self.open_id) {
                (Some(_), Some(_)) => "Sign in, or give the bearer token",
                (Some(_), None) => "Give the bearer token",
                (None, _) => "Sign in",
            };
            return Err(Refusal::new(StatusCode::UNAUTHORIZED, format!("Probing spends money. {remedy}.")));
        };
        let given = headers.get(CSRF_HEADER).and_then(|value| value.to_str().ok());
        if given.is_some_and(|given| same_secret(given, &session.csrf_token)) {
            return Ok(session);
        }
        let text = "A sign-in works only from the dashboard's own page. Reload it.";
        Err(Refusal::new(StatusCode::FORBIDDEN, text))
    }
}

fn random_secret() -> String {
    BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>())
}

/// Takes the same time whatever they share, their length included.
fn same_secret(given: &str, secret: &str) -> bool {
    let [given, secret] = [given, secret].map(|text| digest(&SHA256, text.as_bytes()));
    verify_slices_are_equal(given.as_ref(), secret.as_ref()).is_ok()
}
