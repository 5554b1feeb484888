//! The API keys and tokens that the sandbox accepts, and the tenancy of each.

use std::collections::BTreeMap;

use super::keys::{Keys, fingerprint, read_public_key};
use super::names::{MAIN_TENANCY, MAIN_USER};
use super::refusal::{Checked, Refusal};
use super::signature::{Signature, demand};
use super::wire::Request;
use crate::block::{Block, Parsed, set};
use crate::clock::Millis;

/// What a scenario calls the token in the sandbox's own config.
const OWN_TOKEN: &str = "default";

#[derive(Clone)]
pub struct Credential {
    pub tenancy: String,
    /// `None` is the sandbox's own key.
    pub public_key: Option<Vec<u8>>,
    pub expires: Option<Millis>,
}

#[derive(Clone)]
pub struct Identities {
    /// With the user of each.
    api_keys: Vec<(String, Credential)>,
    pub tokens: BTreeMap<String, Credential>,
}

impl Default for Credential {
    fn default() -> Self {
        Self { tenancy: MAIN_TENANCY.into(), public_key: None, expires: None }
    }
}

impl Default for Identities {
    fn default() -> Self {
        Self {
            api_keys: vec![(MAIN_USER.into(), Credential::default())],
            tokens: [(OWN_TOKEN.into(), Credential::default())].into(),
        }
    }
}

impl Credential {
    fn amend(&mut self, block: &Block, now: Millis) -> Parsed<()> {
        set(&mut self.tenancy, block.text("tenancy")?);
        if !self.tenancy.starts_with("ocid1.tenancy.") {
            return Err(block.error_at("tenancy", "must start with \"ocid1.tenancy.\""));
        }
        if let Some(text) = block.text("public_key")? {
            let unreadable = || block.error_at("public_key", "must be an RSA public key, as PEM or base64");
            self.public_key = Some(read_public_key(&text).ok_or_else(unreadable)?);
        }
        set(&mut self.expires, block.time("expires_in", now)?);
        Ok(())
    }

    fn key<'a>(&'a self, keys: &'a Keys) -> &'a [u8] {
        self.public_key.as_ref().unwrap_or(&keys.public_der)
    }
}

impl Identities {
    pub fn amend(&mut self, oci: &Block, now: Millis) -> Parsed<()> {
        for block in oci.blocks("api_key") {
            block.allow(1, "tenancy public_key", "")?;
            if !block.label().starts_with("ocid1.user.") {
                return Err(block.error("an API key's label is its user, which starts with \"ocid1.user.\""));
            }
            let mut credential = Credential::default();
            credential.amend(block, now)?;
            self.api_keys.push((block.label().into(), credential));
        }
        for block in oci.blocks("session_token") {
            block.allow(1, "tenancy public_key expires_in", "")?;
            self.tokens.entry(block.label().into()).or_default().amend(block, now)?;
        }
        Ok(())
    }

    /// The tenancy that signed the request.
    pub fn authenticate(&self, request: &Request, now: Millis, skew: Millis) -> Checked<String> {
        let keys = Keys::get()?;
        let signature = Signature::read(request, now + skew)?;
        let credential = match signature.key_id.strip_prefix("ST$") {
            Some(OWN_TOKEN) => None,
            Some(token) => self.tokens.get(if token == keys.token { OWN_TOKEN } else { token }),
            None => self.api_keys.iter().find_map(|(user, credential)| {
                let id = format!("{}/{user}/{}", credential.tenancy, fingerprint(credential.key(keys)));
                (id == signature.key_id).then_some(credential)
            }),
        };
        let credential =
            credential.ok_or_else(|| Refusal::unauthenticated("no key or token has this keyId"))?;
        demand(credential.expires.is_none_or(|expires| now < expires), "the token has expired")?;
        signature.verify(credential.key(keys))?;
        Ok(credential.tenancy.clone())
    }
}
