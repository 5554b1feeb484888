//! An error as the API tells it.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use engine::probe::ProbeError;
use model::cloud::CloudError;
use serde_json::json;

#[derive(Clone, Debug)]
pub struct Refusal {
    status: StatusCode,
    text: String,
}

impl Refusal {
    pub fn new(status: StatusCode, text: impl Into<String>) -> Self {
        Self { status, text: text.into() }
    }
}

impl From<ProbeError> for Refusal {
    fn from(error: ProbeError) -> Self {
        let status = match error {
            ProbeError::Cloud(_) => StatusCode::BAD_GATEWAY,
            ProbeError::Mistakes(_) => StatusCode::NOT_FOUND,
            ProbeError::Interrupted => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error.to_string())
    }
}

impl From<CloudError> for Refusal {
    fn from(error: CloudError) -> Self {
        ProbeError::Cloud(error).into()
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let challenge =
            (self.status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (self.status, challenge, Json(json!({ "error": self.text }))).into_response()
    }
}
