//! OCI's request signature.

use std::time::SystemTime;

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::KeyPair;
use aws_lc_rs::signature::RSA_PKCS1_SHA256;
use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use model::cloud::CloudResult;
use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Method, Request};
use serde_json::Value;
use url::{Position, Url};

use crate::errors::bad_credentials;

const TARGET: &str = "(request-target)";

pub struct Signer {
    /// Secret when it holds a token.
    key_id: String,
    key: KeyPair,
    signs_host: bool,
}

impl Signer {
    pub fn new(key_id: String, key: KeyPair) -> Self {
        Self { key_id, key, signs_host: true }
    }

    /// Oracle's SDKs leave the host out when they trade a certificate for a token.
    pub fn without_host(self) -> Self {
        Self { signs_host: false, ..self }
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.key_id == other.key_id
    }

    /// A request that is signed as of now.
    pub fn request(&self, method: Method, url: Url, body: Option<&Value>) -> CloudResult<Request> {
        let body = body.map(Value::to_string);
        let target = &url[Position::BeforePath..Position::AfterQuery];
        let mut signed = vec![
            ("date", httpdate::fmt_http_date(SystemTime::now())),
            (TARGET, format!("{} {target}", method.as_str().to_ascii_lowercase())),
        ];
        if self.signs_host {
            signed.push(("host", url[Position::BeforeHost..Position::AfterPort].to_owned()));
        }
        if let Some(body) = &body {
            signed.extend([
                ("content-length", body.len().to_string()),
                ("content-type", "application/json".to_owned()),
                ("x-content-sha256", BASE64_STANDARD.encode(digest(&SHA256, body.as_bytes()))),
            ]);
        }
        let mut authorization = header_value(&self.authorization(&signed)?)?;
        authorization.set_sensitive(true);

        let mut request = Request::new(method, url);
        for (name, value) in signed.iter().filter(|(name, _)| *name != TARGET) {
            request.headers_mut().insert(*name, header_value(value)?);
        }
        request.headers_mut().insert(AUTHORIZATION, authorization);
        *request.body_mut() = body.map(Into::into);
        Ok(request)
    }

    fn authorization(&self, signed: &[(&str, String)]) -> CloudResult<String> {
        let text = signed.iter().map(|(name, value)| format!("{name}: {value}")).join("\n");
        let mut signature = vec![0; self.key.public_modulus_len()];
        (self.key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), text.as_bytes(), &mut signature))
            .map_err(|_| bad_credentials("The private key cannot sign."))?;
        Ok(format!(
            r#"Signature version="1",keyId="{}",algorithm="rsa-sha256",headers="{}",signature="{}""#,
            self.key_id,
            signed.iter().map(|(name, _)| name).join(" "),
            BASE64_STANDARD.encode(signature),
        ))
    }
}

fn header_value(text: &str) -> CloudResult<HeaderValue> {
    HeaderValue::from_str(text).map_err(|_| bad_credentials("The credentials hold a control character."))
}
