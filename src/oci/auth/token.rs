//! Security tokens, which sessions and principals sign with.

use aws_lc_rs::rsa::KeyPair;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use serde_json::Value;

use super::Credentials;
use super::signer::Signer;

pub struct Token {
    text: String,
    /// Unverified, and null when the token is not a JWT. OCI is the judge of the token.
    claims: Value,
}

impl Token {
    /// None when the text cannot be a token.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let text = text.strip_prefix("ST$").unwrap_or(text);
        if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(&byte)) {
            return None;
        }
        let claims = (text.split('.').nth(1))
            .and_then(|payload| BASE64_URL_SAFE_NO_PAD.decode(payload.trim_end_matches('=')).ok())
            .and_then(|json| serde_json::from_slice(&json).ok());
        Some(Self { text: text.to_owned(), claims: claims.unwrap_or_default() })
    }

    pub fn expires_at(&self) -> Option<Timestamp> {
        Timestamp::from_second(self.claims.get("exp")?.as_i64()?).ok()
    }

    pub fn tenancy(&self) -> Option<String> {
        ["res_tenant", "tenant"]
            .into_iter()
            .find_map(|claim| self.claims.get(claim)?.as_str())
            .map(str::to_owned)
    }

    pub fn credentials(
        &self,
        key: KeyPair,
        tenancy: String,
        region: Option<String>,
        advice: String,
    ) -> Credentials {
        let signer = Signer::new(format!("ST${}", self.text), key);
        Credentials { signer, tenancy, region, is_renewable: true, advice, expires_at: self.expires_at() }
    }
}
