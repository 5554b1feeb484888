//! A scripted OCI on loopback, and keys that are made for the test run.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};

use aws_lc_rs::encoding::{AsDer, Pkcs8V1Der};
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use model::catalog::{Catalog, CloudName};
use model::cloud::Site;
use serde_json::{Value, json};

use super::{Oci, OciSettings};

pub const TENANCY: &str = "ocid1.tenancy.oc1..root";
pub const USER: &str = "ocid1.user.oc1..user";
pub const COMPARTMENT: &str = "ocid1.compartment.oc1..team";
pub const FINGERPRINT: &str = "00:11:22:33:44:55:66:77:88:99:aa:bb:cc:dd:ee:ff";
pub const AD1: &str = "Uocm:US-ASHBURN-AD-1";
pub const AD2: &str = "Uocm:US-ASHBURN-AD-2";

pub static KEY: LazyLock<KeyPair> = LazyLock::new(|| KeyPair::generate(KeySize::Rsa2048).unwrap());

pub fn key_der() -> Vec<u8> {
    let der: Pkcs8V1Der<'_> = KEY.as_der().unwrap();
    der.as_ref().to_vec()
}

pub fn pem_of(tag: &str, der: &[u8]) -> String {
    pem::encode(&pem::Pem::new(tag, der)).replace('\r', "")
}

pub fn key_pem() -> String {
    pem_of("PRIVATE KEY", &key_der())
}

#[derive(Clone)]
pub struct Seen {
    pub method: String,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Value,
}

impl Seen {
    /// Such as `GET instances/abc`, without the region and the version.
    pub fn route(&self) -> String {
        format!("{} {}", self.method, self.uri.path().split('/').skip(3).join("/"))
    }

    pub fn query(&self, name: &str) -> Option<String> {
        let pairs = form_urlencoded::parse(self.uri.query().unwrap_or_default().as_bytes());
        pairs.into_owned().collect::<HashMap<_, _>>().remove(name)
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn signature_part(&self, name: &str) -> &str {
        let (_, rest) = self.header("authorization").split_once(&format!("{name}=\"")).unwrap();
        rest.split('"').next().unwrap()
    }

    pub fn is_signed_by(&self, public_key: &[u8]) -> bool {
        let line = |name| match name {
            "(request-target)" => format!("{name}: {} {}", self.method.to_lowercase(), self.uri),
            _ => format!("{name}: {}", self.header(name)),
        };
        let text = self.signature_part("headers").split(' ').map(line).join("\n");
        let signature = BASE64_STANDARD.decode(self.signature_part("signature")).unwrap();
        UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, public_key)
            .verify(text.as_bytes(), &signature)
            .is_ok()
    }
}

pub struct Mock {
    pub address: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Mock {
    pub async fn start(answer: impl FnMut(&Seen) -> Response + Send + 'static) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mock =
            Self { address: format!("http://{}", listener.local_addr().unwrap()), seen: Arc::default() };
        let (seen, answer) = (Arc::clone(&mock.seen), Arc::new(Mutex::new(answer)));
        let handler = move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| async move {
            let body = serde_json::from_slice(&body).unwrap_or_default();
            let request = Seen { method: method.to_string(), uri, headers, body };
            seen.lock().unwrap().push(request.clone());
            answer.lock().unwrap()(&request)
        };
        tokio::spawn(async { axum::serve(listener, axum::Router::new().fallback(handler)).await });
        mock
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    pub fn routes(&self) -> Vec<String> {
        self.seen().iter().map(Seen::route).collect()
    }

    pub fn oci(&self) -> Oci {
        self.oci_with(api_key_settings(), &[])
    }

    pub fn oci_with(&self, settings: OciSettings, variables: &[(&str, &str)]) -> Oci {
        oci_at(&self.address, settings, variables)
    }
}

/// Every service, and the metadata service too, is at `address`.
pub fn oci_at(address: &str, settings: OciSettings, variables: &[(&str, &str)]) -> Oci {
    let (endpoint, metadata) = (format!("{address}/{{region}}"), format!("{address}/opc/v2"));
    let addresses = [("GPUFLEET_OCI_ENDPOINT", endpoint.as_str()), ("OCI_METADATA_BASE_URL", &metadata)];
    Oci::with_environment(settings, Catalog::builtin(), variables.iter().copied().chain(addresses).collect())
}

pub fn api_key_settings() -> OciSettings {
    OciSettings {
        tenancy_ocid: Some(TENANCY.into()),
        user_ocid: Some(USER.into()),
        fingerprint: Some(FINGERPRINT.into()),
        private_key: Some(key_pem()),
        ..OciSettings::default()
    }
}

pub fn site() -> Site {
    Site { cloud: CloudName::Oci, region: "us-ashburn-1".into(), compartment: Some(COMPARTMENT.into()) }
}

pub fn ok(body: Value) -> Response {
    axum::Json(body).into_response()
}

pub fn with_header(name: &'static str, value: &str, response: Response) -> Response {
    ([(name, value.to_owned())], response).into_response()
}

pub fn refuse(status: u16, code: &str, message: &str) -> Response {
    let body = axum::Json(json!({ "code": code, "message": message }));
    (StatusCode::from_u16(status).unwrap(), [("opc-request-id", "request-7")], body).into_response()
}

pub fn not_found() -> Response {
    refuse(404, "NotAuthorizedOrNotFound", "Authorization failed or requested resource not found.")
}
