//! What an operation answers: a document with headers, or an error.

use serde_json::Value;

pub type Checked<T> = Result<T, Refusal>;
pub type Answer = Checked<Success>;

pub enum Content {
    Json(Value),
    Text(String),
    Nothing,
}

pub struct Success {
    pub content: Content,
    pub headers: Vec<(&'static str, String)>,
}

impl Success {
    pub fn new(content: Content) -> Self {
        Self { content, headers: Vec::new() }
    }

    pub fn json(document: Value) -> Self {
        Self::new(Content::Json(document))
    }

    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }
}

pub struct Refusal {
    pub status: u16,
    pub code: String,
    pub message: String,
    /// What OCI keeps to itself. It goes in a header of the sandbox's own.
    pub cause: Option<&'static str>,
}

const NO_CAPACITY: &str = "Out of host capacity.";

impl Refusal {
    pub fn new(code: &str, message: impl Into<String>) -> Self {
        Self { status: usual_status(code), code: code.into(), message: message.into(), cause: None }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new("InvalidParameter", message)
    }

    pub fn missing(name: &str) -> Self {
        Self::new("MissingParameter", format!("Missing {name}"))
    }

    pub fn not_found() -> Self {
        Self::new("NotAuthorizedOrNotFound", "Authorization failed or requested resource not found.")
    }

    pub fn related(id: &str) -> Self {
        let message = format!("The related resource {id} was not found or is not authorized.");
        Self::new("RelatedResourceNotAuthorizedOrNotFound", message)
    }

    pub fn unauthenticated(cause: &'static str) -> Self {
        let message =
            "The required information to complete authentication was not provided or was incorrect.";
        Self { cause: Some(cause), ..Self::new("NotAuthenticated", message) }
    }

    pub fn no_capacity() -> Self {
        Self::new("InternalError", NO_CAPACITY)
    }

    pub fn is_for_capacity(&self) -> bool {
        self.message == NO_CAPACITY
    }
}

/// Refuses with `InvalidParameter` unless the condition holds.
pub fn require(condition: bool, message: impl Into<String>) -> Checked<()> {
    if condition { Ok(()) } else { Err(Refusal::invalid(message)) }
}

/// The status that goes with a code.
fn usual_status(code: &str) -> u16 {
    match code {
        "NotAuthenticated" => 401,
        "NotAllowed" | "NotAuthorized" => 403,
        "NotAuthorizedOrNotFound" | "NotFound" => 404,
        "Conflict" | "IncorrectState" | "ExternalServerIncorrectState" | "LockConflict" => 409,
        "InvalidatedRetryToken" | "NotAuthorizedOrResourceAlreadyExists" | "ResourceLocked" => 409,
        "NoEtagMatch" => 412,
        "TooManyRequests" => 429,
        "InternalError" | "InternalServerError" => 500,
        "MethodNotImplemented" => 501,
        "ServiceUnavailable" => 503,
        _ => 400,
    }
}
