//! Why a call to a cloud failed, in terms that say what to do next.

use std::fmt;

use crate::text::printable;

pub type CloudResult<T> = Result<T, CloudError>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The zone or reservation has no room.
    Capacity,
    /// The account's limit is reached.
    Quota,
    /// This type or market cannot be had in this zone.
    Unsupported,
    /// The subnet has no free addresses.
    SubnetFull,
    /// The launch was accepted, and the node died for a reason that may not hold elsewhere.
    FailedToStart,
    /// The caller lacks a permission.
    Denied,
    /// The account cannot use this region.
    RegionClosed,
    /// Credentials are missing, wrong or expired.
    Credentials,
    /// Too many requests. This one took no effect.
    Throttled,
    /// No usable reply came. The request may or may not have taken effect.
    Unanswered,
    /// Something that the request names is still being made or released. It took no effect.
    Settling,
    /// The cloud does not know the thing, at least not yet.
    NotFound,
    /// The token belongs to a launch whose instances are gone.
    TokenSpent,
    /// The request is wrong, and would be wrong anywhere.
    Mistake,
}

impl Fault {
    /// Whether the same request may succeed in a moment.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::Throttled | Self::Unanswered | Self::Settling)
    }

    fn label(self) -> &'static str {
        match self {
            Self::Capacity => "no capacity",
            Self::Quota => "quota",
            Self::Unsupported => "not offered",
            Self::SubnetFull => "subnet full",
            Self::FailedToStart => "failed to start",
            Self::Denied => "denied",
            Self::RegionClosed => "region not usable",
            Self::Credentials => "no valid credentials",
            Self::Throttled => "throttled",
            Self::Unanswered => "no answer",
            Self::Settling => "not ready",
            Self::NotFound => "not found",
            Self::TokenSpent => "already terminated",
            Self::Mistake => "refused",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CloudError {
    pub fault: Fault,
    /// What was attempted, as a policy would name it, such as `ec2:RunInstances`.
    pub action: String,
    /// The cloud's error code. Empty when the error is not the cloud's.
    pub code: String,
    pub message: String,
}

impl CloudError {
    pub fn new(fault: Fault, action: &str, code: &str, message: &str) -> Self {
        Self { fault, action: action.to_owned(), code: printable(code), message: printable(message) }
    }

    /// Without the cloud's message.
    pub fn brief(&self) -> String {
        let source = [self.action.as_str(), self.code.as_str()].join(" ");
        format!("{} ({})", self.fault.label(), source.trim())
    }

    /// With what to do about it, where that follows from the fault alone.
    pub fn with_remedy(&self) -> String {
        let remedy = match self.fault {
            Fault::Denied => format!("The caller needs {} there", self.action),
            Fault::SubnetFull => "Add a subnet with free addresses".to_owned(),
            _ => return self.to_string(),
        };
        format!("{}. {remedy}.", self.to_string().trim_end_matches('.'))
    }
}

impl fmt::Display for CloudError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.brief(), self.message)
    }
}

impl std::error::Error for CloudError {}
