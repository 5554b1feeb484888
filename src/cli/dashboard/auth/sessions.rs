//! Who is signed in. It is kept in memory, so a restart signs everyone out.

use std::collections::HashMap;
use std::time::Duration;

use axum::http::{HeaderMap, header};
use cookie::{Cookie, SameSite};
use model::clock::Moment;
use parking_lot::{Mutex, MutexGuard};
use url::Url;

use super::random_secret;

const LIFETIME: Duration = Duration::from_hours(8);
const SESSION_COOKIE: &str = "session";

#[derive(Clone)]
pub struct Session {
    pub user: String,
    pub csrf_token: String,
    began: Moment,
}

pub struct Sessions {
    by_id: Mutex<HashMap<String, Session>>,
    cookie_prefix: String,
    is_https: bool,
}

impl Sessions {
    pub fn new(public_url: &Url) -> Self {
        let is_https = public_url.scheme() == "https";
        // `__Host-` keeps sibling domains from setting it. The port tells dashboards on one host apart.
        let port = public_url.port_or_known_default().unwrap_or_default();
        let cookie_prefix = format!("{}gpufleet-{port}-", if is_https { "__Host-" } else { "" });
        Self { by_id: Mutex::default(), cookie_prefix, is_https }
    }

    fn live(&self) -> MutexGuard<'_, HashMap<String, Session>> {
        let mut sessions = self.by_id.lock();
        sessions.retain(|_, session| session.began.age() < LIFETIME);
        sessions
    }

    /// Returns the `Set-Cookie` value.
    pub fn begin(&self, user: String) -> String {
        let id = random_secret();
        self.live().insert(id.clone(), Session { user, csrf_token: random_secret(), began: Moment::now() });
        self.set_cookie(SESSION_COOKIE, &id, LIFETIME)
    }

    pub fn of(&self, headers: &HeaderMap) -> Option<Session> {
        self.live().get(&self.cookie(headers, SESSION_COOKIE)?).cloned()
    }

    /// Returns the `Set-Cookie` value.
    pub fn end(&self, headers: &HeaderMap) -> String {
        self.live().remove(&self.cookie(headers, SESSION_COOKIE).unwrap_or_default());
        self.set_cookie(SESSION_COOKIE, "", Duration::ZERO)
    }

    pub fn cookie(&self, headers: &HeaderMap, name: &str) -> Option<String> {
        let name = format!("{}{name}", self.cookie_prefix);
        let lines =
            headers.get_all(header::COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
        let mut cookies = lines.flat_map(Cookie::split_parse).flatten();
        cookies.find(|cookie| cookie.name() == name).map(|cookie| cookie.value().to_owned())
    }

    pub fn set_cookie(&self, name: &str, value: &str, lifetime: Duration) -> String {
        Cookie::build((format!("{}{name}", self.cookie_prefix), value))
            .path("/")
            .http_only(true)
            .secure(self.is_https)
            .same_site(SameSite::Lax)
            .max_age(lifetime.try_into().unwrap_or_default())
            .to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_session_lasts_until_it_is_ended_or_expires() {
        let sessions = Sessions::new(&Url::parse("https://gpus.example.com").unwrap());
        let [first, second] = ["a", "b"].map(|user| {
            let cookie = sessions.begin(user.to_owned());
            assert!(
                cookie.starts_with("__Host-") && cookie.contains("; HttpOnly; SameSite=Lax; Secure"),
                "{cookie}"
            );
            HeaderMap::from_iter([(
                header::COOKIE,
                format!("other=é; {cookie}").into_bytes().try_into().unwrap(),
            )])
        });
        sessions.end(&first);
        assert!(sessions.of(&first).is_none());
        assert_eq!(sessions.of(&second).unwrap().user, "b");
        tokio::time::advance(LIFETIME).await;
        assert!(sessions.of(&second).is_none());
    }
}
