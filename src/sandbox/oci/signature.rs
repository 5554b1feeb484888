//! Checks a request's signature, as OCI does.

use std::collections::BTreeMap;
use std::time::UNIX_EPOCH;

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::refusal::{Checked, Refusal};
use super::wire::{FEDERATION, Request};
use crate::clock::{MINUTE, Millis};

const MAX_SKEW: Millis = 5 * MINUTE;
const BODY_HEADERS: [&str; 3] = ["content-length", "content-type", "x-content-sha256"];

/// A well-formed, timely signature that covers all that it must. Its key is still to be checked.
pub struct Signature<'a> {
    pub key_id: &'a str,
    signed_text: String,
    bytes: Vec<u8>,
}

pub fn demand(condition: bool, cause: &'static str) -> Checked<()> {
    if condition { Ok(()) } else { Err(Refusal::unauthenticated(cause)) }
}

fn parameters(authorization: &str) -> Option<BTreeMap<&str, &str>> {
    let pairs = authorization.strip_prefix("Signature ")?.split(',').map(|pair| {
        let (name, value) = pair.trim().split_once('=')?;
        Some((name, value.strip_prefix('"')?.strip_suffix('"')?))
    });
    pairs.collect()
}

impl<'a> Signature<'a> {
    pub fn read(request: &'a Request, now: Millis) -> Checked<Self> {
        let malformed = || Refusal::unauthenticated("the Authorization header is absent or malformed");
        let parameters = request.header("authorization").and_then(parameters).ok_or_else(malformed)?;
        let parameter = |name: &str| parameters.get(name).copied().ok_or_else(malformed);
        demand(parameters.get("version").is_none_or(|version| *version == "1"), "the version is not 1")?;
        demand(parameter("algorithm")? == "rsa-sha256", "the algorithm is not rsa-sha256")?;

        let names: Vec<String> = parameter("headers")?.split(' ').map(str::to_ascii_lowercase).collect();
        let date_header = if request.header("x-date").is_some() { "x-date" } else { "date" };
        let mut required = vec![date_header, "(request-target)"];
        if request.operation != FEDERATION {
            required.push("host");
        }
        if matches!(request.method.as_str(), "POST" | "PUT" | "PATCH") {
            required.extend(BODY_HEADERS);
            let hash = BASE64_STANDARD.encode(digest(&SHA256, &request.body));
            demand(
                request.header("x-content-sha256") == Some(&hash),
                "x-content-sha256 is not the body's hash",
            )?;
        }
        let is_signed = |required: &&str| names.iter().any(|name| name == required);
        demand(required.iter().all(is_signed), "a required header is not signed")?;

        let date = request.header(date_header).and_then(|date| httpdate::parse_http_date(date).ok());
        let date =
            date.and_then(|date| Millis::try_from(date.duration_since(UNIX_EPOCH).ok()?.as_millis()).ok());
        demand(
            date.is_some_and(|date| (date - now).abs() <= MAX_SKEW),
            "the date is not within five minutes",
        )?;

        let line = |name: &String| match name.as_str() {
            "(request-target)" => {
                Some(format!("{name}: {} {}", request.method.as_str().to_ascii_lowercase(), request.target))
            }
            _ => Some(format!("{name}: {}", request.header(name)?)),
        };
        let lines = names.iter().map(line).collect::<Option<Vec<_>>>();
        Ok(Self {
            key_id: parameter("keyId")?,
            signed_text: lines
                .ok_or_else(|| Refusal::unauthenticated("a signed header is not sent"))?
                .join("\n"),
            bytes: BASE64_STANDARD.decode(parameter("signature")?).map_err(|_| malformed())?,
        })
    }

    pub fn verify(&self, public_key: &[u8]) -> Checked<()> {
        let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, public_key);
        demand(
            key.verify(self.signed_text.as_bytes(), &self.bytes).is_ok(),
            "the signature does not match the key",
        )
    }
}
