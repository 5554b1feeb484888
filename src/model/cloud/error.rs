//! Why a call to a cloud failed, in terms that say what to do next.

use crate::text::printable;

pub type CloudResult<T> = Result<T, CloudError>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Fault {
    /// The zone or reservation has no room.
    #[strum(to_string = "no capacity")]
    Capacity,
    /// The account's limit is reached.
    Quota,
    /// This type or market cannot be had in this zone.
    #[strum(to_string = "not offered")]
    Unsupported,
    /// The subnet has no free addresses.
    #[strum(to_string = "subnet full")]
    SubnetFull,
    /// The launch was accepted, and the node died for a reason that may not hold elsewhere.
    #[strum(to_string = "failed to start")]
    FailedToStart,
    /// The caller lacks a permission.
    Denied,
    /// The account cannot use this region.
    #[strum(to_string = "region not usable")]
    RegionClosed,
    /// Credentials are missing, wrong or expired.
    #[strum(to_string = "no valid credentials")]
    Credentials,
    /// Too many requests. This one took no effect.
    Throttled,
    /// No usable reply came. The request may or may not have taken effect.
    #[strum(to_string = "no answer")]
    Unanswered,
    /// Something that the request names is still being made or released. It took no effect.
    #[strum(to_string = "not ready")]
    Settling,
    /// The cloud does not know the thing, at least not yet.
    #[strum(to_string = "not found")]
    NotFound,
    /// The token belongs to a launch whose instances are gone.
    #[strum(to_string = "already terminated")]
    TokenSpent,
    /// The request is wrong, and would be wrong anywhere.
    #[strum(to_string = "refused")]
    Mistake,
}

impl Fault {
    /// Whether the same request may succeed in a moment.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::Throttled | Self::Unanswered | Self::Settling)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {message}", self.brief())]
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
        format!("{} ({})", self.fault, source.trim())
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
