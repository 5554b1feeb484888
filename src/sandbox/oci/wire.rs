//! OCI's requests and replies as HTTP.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use axum::body::Bytes;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method};
use axum::response::Response;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::refusal::{Answer, Checked, Content, Refusal, Success, usual_status};
use super::routes::{self, Handler};
use crate::calls::Call;
use crate::clock::{self, Millis};
use crate::faults::{Doom, InjectedError};
use crate::gateway::{self, Exchange, Reply};
use crate::world::{Shared, World};

pub struct Request {
    pub method: Method,
    /// The path and query exactly as sent.
    pub target: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub region: String,
    pub operation: &'static str,
    pub handler: Handler,
    /// The resource that the path names.
    pub id: String,
    query: BTreeMap<String, String>,
}

/// Whether a path is one of OCI's. AWS's calls all go to `/`.
pub fn is_meant(path: &str) -> bool {
    path.split('/').take(3).any(|segment| matches!(segment, "20160918" | "20190729" | "v1" | "opc"))
}

pub async fn serve(shared: Arc<Shared>, head: Parts, body: Bytes) -> Response {
    let request = Request::read(head, body);
    let latency = shared.world().oci.settings.latency;
    gateway::handle(shared, request.call(), latency, request).await
}

impl Request {
    fn read(head: Parts, body: Bytes) -> Self {
        let (region, rest) = head.uri.path().trim_start_matches('/').split_once('/').unwrap_or_default();
        let (region, (operation, handler, id)) = match rest.strip_prefix("v2/") {
            Some(item) if region == "opc" => ("", ("GetMetadata", Handler::Metadata, item)),
            _ => (region, routes::find(head.method.as_str(), rest)),
        };
        Self {
            target: head.uri.path_and_query().map(ToString::to_string).unwrap_or_default(),
            region: region.to_ascii_lowercase(),
            id: percent_encoding::percent_decode_str(id).decode_utf8_lossy().into_owned(),
            query: form_urlencoded::parse(head.uri.query().unwrap_or("").as_bytes()).into_owned().collect(),
            method: head.method,
            headers: head.headers,
            operation,
            handler,
            body,
        }
    }

    pub fn action(&self) -> String {
        format!("oci:{}", self.operation)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn query(&self, name: &str) -> Option<&str> {
        self.query.get(name).map(String::as_str)
    }

    /// Whether the query leaves this filter out or gives it this value.
    pub fn wants(&self, name: &str, value: Option<&str>) -> bool {
        self.query(name).is_none_or(|wanted| Some(wanted) == value)
    }

    pub fn wants_state(&self, state: &str) -> bool {
        self.query("lifecycleState").is_none_or(|wanted| wanted.eq_ignore_ascii_case(state))
    }

    pub fn document<T: DeserializeOwned>(&self) -> Checked<T> {
        if !self.header("content-type").is_some_and(|kind| kind.starts_with("application/json")) {
            return Err(Refusal::new(415, "UnsupportedMediaType", "The body must be application/json."));
        }
        serde_json::from_slice(&self.body).map_err(|error| {
            let code = if error.is_data() { "InvalidParameter" } else { "CannotParseRequest" };
            Refusal::new(400, code, error.to_string())
        })
    }

    fn call(&self) -> Call {
        let mut params: serde_json::Map<String, Value> =
            serde_json::from_slice(&self.body).unwrap_or_default();
        params.extend(self.query.iter().map(|(name, value)| (name.clone(), json!(value))));
        let extras = ["opc-retry-token", "if-match"].map(|name| (name, self.header(name)));
        let extras = extras.into_iter().chain([("id", Some(self.id.as_str()).filter(|id| !id.is_empty()))]);
        params.extend(extras.filter_map(|(name, value)| Some((name.to_owned(), json!(value?)))));
        let params = Value::Object(params);
        let text = |pointer| params.pointer(pointer).and_then(Value::as_str).map(str::to_owned);
        let only_asks = matches!(self.operation, "CreateComputeCapacityReport" | "CreateFederationToken");
        Call {
            cloud: "oci",
            action: self.action(),
            region: self.region.clone(),
            zone: text("/availabilityDomain"),
            instance_type: text("/shape").or_else(|| text("/shapeAvailabilities/0/instanceShape")),
            subnet: text("/createVnicDetails/subnetId").or_else(|| text("/subnetId")),
            compartment: text("/compartmentId"),
            writes: self.method != Method::GET && !only_asks,
            params,
        }
    }
}

impl Exchange for Request {
    fn perform(&self, world: &mut World, doom: Option<&Doom>) -> Reply {
        let now = clock::now();
        let answer = world.oci.answer(self, doom, now);
        let settings = &world.oci.settings;
        let is_slow = answer.as_ref().is_err_and(Refusal::is_for_capacity);
        Reply {
            delay: if is_slow { settings.refusal_time } else { 0 },
            ..reply(answer, now + settings.clock_skew)
        }
    }

    fn refuse(&self, error: &InjectedError) -> Reply {
        let status = error.status.unwrap_or_else(|| usual_status(&error.code));
        reply(Err(Refusal::new(status, &error.code, &error.message)), clock::now())
    }
}

fn reply(answer: Answer, now: Millis) -> Reply {
    let (status, outcome, success) = match answer {
        Ok(success) => {
            (if matches!(success.content, Content::Nothing) { 204 } else { 200 }, "ok".into(), success)
        }
        Err(Refusal { status, code, message, cause }) => {
            let mut error = Success::json(json!({ "code": code, "message": message }));
            error.headers.extend(cause.map(|cause| ("x-sandbox-cause", cause.to_owned())));
            (status, code, error)
        }
    };
    let Success { content, headers } = success
        .with("opc-request-id", format!("{:032X}", rand::random::<u128>()))
        .with("date", httpdate::fmt_http_date(UNIX_EPOCH + Duration::from_millis(now.unsigned_abs())));
    let (kind, body) = match content {
        Content::Json(document) => ("application/json", document.to_string()),
        Content::Text(text) => ("text/plain", text),
        Content::Nothing => ("application/json", String::new()),
    };
    let mut map = HeaderMap::new();
    map.insert("content-type", HeaderValue::from_static(kind));
    for (name, value) in headers {
        if let Ok(value) = HeaderValue::try_from(value) {
            map.insert(name, value);
        }
    }
    Reply { status, headers: map, body: body.into_bytes(), outcome, delay: 0 }
}
