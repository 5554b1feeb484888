//! Verifies an ID token, as OpenID Connect Core 3.1.3.7 asks.

use anyhow::{Context, bail, ensure};
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED, RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents, UnparsedPublicKey,
};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use itertools::Itertools;
use jiff::Timestamp;
use serde_json::Value;

use super::membership::entries;

const CLOCK_SKEW_SECONDS: f64 = 60.0;
const UNCOMPRESSED_POINT: u8 = 4;

pub struct Expected<'a> {
    pub issuer: &'a str,
    pub client_id: &'a str,
    pub nonce: &'a str,
    pub now: Timestamp,
}

/// The token's claims. `keys` is the provider's JSON Web Key Set.
pub fn verify(token: &str, keys: &Value, expected: &Expected<'_>) -> anyhow::Result<Value> {
    let (signed, signature) = token.rsplit_once('.').context("it is not a signed token")?;
    let json = |part: &str| serde_json::from_slice::<Value>(&decode(part)?).ok();
    let parts = signed.split('.').map(json).collect_tuple();
    let (Some((Some(header), Some(claims))), Some(signature)) = (parts, decode(signature)) else {
        bail!("it is not a signed token");
    };
    let check = match header["alg"].as_str() {
        Some("RS256") => rs256,
        Some("ES256") => es256,
        _ => bail!("it is signed with neither RS256 nor ES256; choose one of those at the provider"),
    };
    let mut candidates =
        entries(&keys["keys"]).iter().filter(|key| header["kid"].is_null() || key["kid"] == header["kid"]);
    ensure!(
        candidates.any(|key| check(key, signed.as_bytes(), &signature).is_some()),
        "no key of the provider signed it"
    );

    let audiences = entries(&claims["aud"]);
    let is_for_us = audiences.iter().any(|audience| audience == expected.client_id)
        && (claims["azp"] == expected.client_id || (claims["azp"].is_null() && audiences.len() == 1));
    let now = expected.now.as_second() as f64;
    ensure!(claims["iss"] == expected.issuer, "it is from another issuer");
    ensure!(is_for_us, "it is for another client");
    ensure!(claims["nonce"] == expected.nonce, "it is for another sign-in");
    ensure!(
        claims["exp"].as_f64().is_some_and(|end| now < end + CLOCK_SKEW_SECONDS),
        "it has expired; check the clock"
    );
    ensure!(
        claims["nbf"].as_f64().is_none_or(|start| start < now + CLOCK_SKEW_SECONDS),
        "it is not valid yet; check the clock"
    );
    ensure!(claims["iat"].is_number(), "it does not say when it was issued");
    ensure!(claims["sub"].is_string(), "it names nobody");
    Ok(claims)
}

fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64_URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).ok()
}

fn rs256(key: &Value, message: &[u8], signature: &[u8]) -> Option<()> {
    let number = |name: &str| {
        Some(decode(key[name].as_str()?)?.into_iter().skip_while(|byte| *byte == 0).collect_vec())
    };
    RsaPublicKeyComponents { n: number("n")?, e: number("e")? }
        .verify(&RSA_PKCS1_2048_8192_SHA256, message, signature)
        .ok()
}

fn es256(key: &Value, message: &[u8], signature: &[u8]) -> Option<()> {
    let point = [vec![UNCOMPRESSED_POINT], decode(key["x"].as_str()?)?, decode(key["y"].as_str()?)?].concat();
    UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, point).verify(message, signature).ok()
}

#[cfg(test)]
mod tests {
    use aws_lc_rs::rand::SystemRandom;
    use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
    use serde_json::json;

    use super::*;

    #[test]
    fn each_check_refuses_its_own_fault() {
        let encode = |bytes: &[u8]| BASE64_URL_SAFE_NO_PAD.encode(bytes);
        let [ours, theirs] =
            [(); 2].map(|()| EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap());
        let point = ours.public_key().as_ref();
        let keys = json!({ "keys": [{ "x": encode(&point[1..33]), "y": encode(&point[33..]) }] });
        let expected =
            Expected { issuer: "i", client_id: "c", nonce: "n", now: Timestamp::from_second(1000).unwrap() };
        let outcome = |key: &EcdsaKeyPair, algorithm: &str, claim: &str, value: Value| {
            let mut claims =
                json!({ "iss": "i", "aud": "c", "nonce": "n", "iat": 1, "exp": 2000, "sub": "s" });
            claims[claim] = value;
            let signed = [json!({ "alg": algorithm }), claims]
                .map(|part| encode(part.to_string().as_bytes()))
                .join(".");
            let signature = encode(key.sign(&SystemRandom::new(), signed.as_bytes()).unwrap().as_ref());
            verify(&format!("{signed}.{signature}"), &keys, &expected)
                .map_or_else(|error| error.to_string(), |_| "ok".into())
        };
        for (key, algorithm, claim, value, wanted) in [
            (&ours, "ES256", "aud", json!(["c"]), "ok"),
            (&theirs, "ES256", "aud", json!("c"), "no key"),
            (&ours, "RS256", "aud", json!("c"), "no key"),
            (&ours, "none", "aud", json!("c"), "neither"),
            (&ours, "ES256", "aud", json!("d"), "another client"),
            (&ours, "ES256", "aud", json!(["c", "d"]), "another client"),
            (&ours, "ES256", "iss", json!("j"), "another issuer"),
            (&ours, "ES256", "nonce", Value::Null, "another sign-in"),
            (&ours, "ES256", "exp", json!(900), "expired"),
            (&ours, "ES256", "iat", json!(null), "when it was issued"),
            (&ours, "ES256", "nbf", json!(1100), "not valid yet"),
        ] {
            assert!(outcome(key, algorithm, claim, value).contains(wanted), "{claim}: {wanted}");
        }
    }
}
