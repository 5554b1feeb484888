//! Instance principals: the metadata service, and the exchange of its certificate for a token.

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::json;

use super::identities::Credential;
use super::keys::{Keys, colon_hex, new_token, read_public_key};
use super::names::{MAIN_TENANCY, region_key, short_name};
use super::refusal::{Answer, Content, Refusal, Success};
use super::signature::{Signature, demand};
use super::state::Oci;
use super::wire::Request;
use crate::clock::{MINUTE, Millis};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Federation {
    certificate: String,
    public_key: String,
    #[serde(default)]
    intermediate_certificates: Vec<String>,
}

impl Oci {
    pub(super) fn metadata(&self, request: &Request) -> Answer {
        demand(
            request.header("authorization") == Some("Bearer Oracle"),
            "Authorization is not Bearer Oracle",
        )?;
        let (keys, home) = (Keys::get()?, self.home());
        Ok(Success::new(match request.id.trim_end_matches('/') {
            "instance/region" => Content::Text(short_name(home).into()),
            "instance/canonicalRegionName" => Content::Text(home.into()),
            "instance/regionInfo" => Content::Json(json!({
                "realmKey": "oc1",
                "realmDomainComponent": "oraclecloud.com",
                "regionKey": region_key(home),
                "regionIdentifier": home,
            })),
            "identity/cert.pem" => Content::Text(keys.leaf.pem()),
            "identity/intermediate.pem" => Content::Text(keys.intermediate.pem()),
            "identity/key.pem" => Content::Text(keys.private_pem.clone()),
            _ => return Err(Refusal::new("NotFound", "The sandbox does not have this metadata.")),
        }))
    }

    pub(super) fn federate(&mut self, request: &Request, now: Millis) -> Answer {
        let keys = Keys::get()?;
        let signature = Signature::read(request, now + self.settings.clock_skew)?;
        let names_leaf =
            [("fed-x509", &SHA1_FOR_LEGACY_USE_ONLY), ("fed-x509-sha256", &SHA256)].map(|(kind, hash)| {
                let id =
                    format!("{MAIN_TENANCY}/{kind}/{}", colon_hex(digest(hash, keys.leaf.der()).as_ref()));
                id.eq_ignore_ascii_case(signature.key_id)
            });
        demand(names_leaf.contains(&true), "the keyId does not name the instance's certificate")?;
        signature.verify(&keys.public_der)?;
        demand(self.layouts.contains_key(&request.region), "the region is not subscribed")?;

        let asked: Federation = request.document()?;
        let is_chain = asked.certificate == BASE64_STANDARD.encode(keys.leaf.der())
            && asked.intermediate_certificates.contains(&BASE64_STANDARD.encode(keys.intermediate.der()));
        demand(is_chain, "the certificates are not the instance's, in bare base64")?;
        let public_key =
            read_public_key(&asked.public_key).ok_or_else(|| Refusal::invalid("Invalid publicKey"))?;

        let lifetime = self.settings.token_lifetime.unwrap_or(20 * MINUTE);
        let token = new_token(now, lifetime);
        let credential = Credential {
            public_key: Some(public_key),
            expires: Some(now + lifetime),
            ..Credential::default()
        };
        self.identities.tokens.insert(token.clone(), credential);
        Ok(Success::json(json!({ "token": token })))
    }
}
