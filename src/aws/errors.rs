//! The one place where AWS's error codes are read.

use std::error::Error;

use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_ec2::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_sts::operation::assume_role::AssumeRoleError;
use itertools::Itertools;
use model::cloud::{CloudError, CloudResult, Fault};

pub(super) fn classify<E: ProvideErrorMetadata + Error + 'static>(
    action: &str,
    error: &SdkError<E>,
) -> CloudError {
    let status = error.raw_response().map(|response| response.status().as_u16());
    match error.code() {
        Some(code) => from_reply(action, code, error.message().unwrap_or_default(), status.unwrap_or(400)),
        None => without_a_code(action, error, status),
    }
}

fn from_reply(action: &str, code: &str, message: &str, status: u16) -> CloudError {
    // The blob is of no use without another call, and fills a screen.
    let message = message.split(" Encoded authorization failure message").next().unwrap_or(message);
    let fault = fault(code, message, status);
    let advised = advice(code, fault).map(|advice| format!("{}. {advice}", message.trim_end_matches('.')));
    let action = lacking(code, message).unwrap_or(action);
    CloudError::new(fault, action, code, advised.as_deref().unwrap_or(message))
}

fn advice(code: &str, fault: Fault) -> Option<&'static str> {
    match code {
        "AuthFailure" | "InvalidClientTokenId" => {
            Some("AWS says this of a wrong key, and of a region that the account has not enabled.")
        }
        "OptInRequired" if fault == Fault::RegionClosed => Some("Enable the region, or leave it out."),
        "PendingVerification" => Some("Wait until AWS has verified the account, or leave the region out."),
        "OperationNotPermitted" => {
            Some("If it has termination protection, turn that off, and run this again.")
        }
        "NetworkInterfaceLimitExceeded" => Some("Delete unused network interfaces, or raise their quota."),
        _ => None,
    }
}

/// The permission that a denial is about, which may be one that the call only implies.
fn lacking<'a>(code: &str, message: &'a str) -> Option<&'a str> {
    match code {
        "AuthFailure.ServiceLinkedRoleCreationNotPermitted" => Some("iam:CreateServiceLinkedRole"),
        "UnauthorizedOperation" => {
            let named = message.split_once("not authorized to perform: ")?.1.split([' ', '.']).next();
            named.filter(|action| action.contains(':'))
        }
        _ => None,
    }
}

fn without_a_code<E: Error + 'static>(action: &str, error: &SdkError<E>, status: Option<u16>) -> CloudError {
    let unsent = matches!(error, SdkError::ConstructionFailure(_));
    let chain = || std::iter::successors(error.source(), |&cause| cause.source());
    let causes = chain().map(ToString::to_string).dedup().join(": ");
    // An outage of STS says nothing about the credentials.
    let assuming = chain().find_map(|cause| cause.downcast_ref::<SdkError<AssumeRoleError>>());
    if let Some(outage) =
        assuming.map(|it| classify("sts:AssumeRole", it)).filter(|it| it.fault.is_transient())
    {
        return outage;
    }
    if chain().any(|cause| cause.is::<CredentialsError>()) || causes.contains("auth scheme") {
        let remedy = "Set AWS_PROFILE or the provider's `aws` block, or sign in again";
        return CloudError::new(Fault::Credentials, action, "", &format!("{remedy}. The SDK says: {causes}"));
    }
    match status {
        None if unsent => CloudError::new(Fault::Mistake, action, "", &causes),
        None => CloudError::new(Fault::Unanswered, action, "", &causes),
        // The body is never quoted: a proxy's page may echo the request.
        Some(status) => {
            let fault = if status == 429 { Fault::Throttled } else { Fault::Unanswered };
            let cause = format!(
                "The reply (HTTP {status}) is cut short, too large, or not from AWS. Check the endpoint and any proxy."
            );
            CloudError::new(fault, action, "", &cause)
        }
    }
}

fn fault(code: &str, message: &str, status: u16) -> Fault {
    match code {
        "InsufficientFreeAddressesInSubnet" => Fault::SubnetFull,
        "UnfulfillableCapacity" | "SpotMaxPriceTooLow" | "ReservationCapacityExceeded" => Fault::Capacity,
        _ if code.starts_with("Insufficient") && code.contains("Capacity") => Fault::Capacity,
        _ if code.starts_with("InvalidCapacityReservationState") => Fault::Capacity,
        "VcpuLimitExceeded" | "InstanceLimitExceeded" | "MaxSpotInstanceCountExceeded" => Fault::Quota,
        // Said both of too many searches and of an account with no quota for blocks.
        "CapacityBlockDescribeLimitExceeded" => Fault::Quota,
        "Unsupported" | "UnsupportedException" | "VolumeTypeNotAvailableInZone" => Fault::Unsupported,
        "InvalidInput" if message.starts_with("No default subnet") => Fault::Unsupported,
        // It is the image that needs a subscription, and not the region.
        "OptInRequired" if message.contains("Marketplace") => Fault::Mistake,
        "OptInRequired" | "PendingVerification" | "NetworkInterfaceLimitExceeded" => Fault::RegionClosed,
        "UnauthorizedOperation" | "AccessDenied" | "AccessDeniedException" => Fault::Denied,
        // EC2 also says this in a region that the account has not enabled.
        _ if code.starts_with("AuthFailure") => Fault::Denied,
        "ExpiredToken"
        | "ExpiredTokenException"
        | "RequestExpired"
        | "InvalidSecurity.RequestHasExpired"
        | "InvalidClientTokenId"
        | "SignatureDoesNotMatch"
        | "InvalidSignatureException"
        | "UnrecognizedClientException" => Fault::Credentials,
        "RequestLimitExceeded"
        | "RequestResourceCountExceeded"
        | "ConcurrentTagAccess"
        | "Throttling"
        | "ThrottlingException"
        | "TooManyRequestsException" => Fault::Throttled,
        "IdempotentInstanceTerminated" | "IdempotentParameterMismatch" => Fault::TokenSpent,
        "DependencyViolation" | "InvalidPlacementGroup.InUse" | "InvalidGroup.InUse" => Fault::Settling,
        // What was made seconds ago may be unknown for a moment.
        "InvalidGroup.NotFound" | "InvalidSecurityGroupID.NotFound" | "InvalidPlacementGroup.Unknown" => {
            Fault::Settling
        }
        "InvalidParameterValue" if message.to_ascii_lowercase().contains("instance profile") => {
            Fault::Settling
        }
        "InvalidInstanceID.NotFound"
        | "InvalidCapacityReservationId.NotFound"
        | "ParameterNotFound"
        | "NoSuchEntity"
        | "NoSuchResourceException" => Fault::NotFound,
        _ if status >= 500 => Fault::Unanswered,
        _ => Fault::Mistake,
    }
}

/// Why an accepted instance died. The code and the message's prefix can disagree, so both are read.
pub(super) fn death(code: &str, message: &str) -> CloudError {
    let says = |word: &str| code.contains(word) || message.contains(word);
    let fault = match () {
        () if says("Insufficient") || says("Server.SpotInstanceTermination") => Fault::Capacity,
        () if says("Client.") && !says("Client.UserInitiatedShutdown") => Fault::Mistake,
        () => Fault::FailedToStart,
    };
    let hint =
        if says("Client.InternalError") { " This often means no access to the disk's KMS key." } else { "" };
    let cause = format!("It was terminated while starting. {message}{hint}");
    CloudError::new(fault, "ec2:RunInstances", code, &cause)
}

/// How a dry run says that it found nothing wrong.
pub(super) fn is_go_ahead(error: &CloudError) -> bool {
    error.code == "DryRunOperation"
}

/// None when the request found that what it would make, or remove, is already so.
pub(super) fn unless_done<T>(outcome: CloudResult<T>) -> CloudResult<Option<T>> {
    outcome.map(Some).or_else(|error| match error.code.as_str() {
        code if code.ends_with(".Duplicate") => Ok(None),
        "InvalidPermission.NotFound" => Ok(None),
        // Where there is no IPv6, a rule for it may be called invalid instead of absent.
        "InvalidParameterValue" if error.message.contains("remote-ipv6-range") => Ok(None),
        _ => Err(error),
    })
}

/// None when the request names something that the region does not have.
pub(super) fn unless_absent<T>(outcome: CloudResult<T>) -> CloudResult<Option<T>> {
    outcome.map(Some).or_else(|error| match error.code.as_str() {
        code if error.fault == Fault::NotFound || code.starts_with("InvalidAMIID.") => Ok(None),
        "InvalidGroup.NotFound"
        | "InvalidSecurityGroupID.NotFound"
        | "InvalidPlacementGroup.Unknown"
        | "InvalidCapacityReservationId.Malformed"
        | "InvalidKeyPair.NotFound" => Ok(None),
        _ => Err(error),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_refusal_is_called_capacity() {
        for (code, status, expected) in [
            ("InsufficientInstanceCapacity", 500, Fault::Capacity),
            ("InvalidCapacityReservationState.PendingActivation", 400, Fault::Capacity),
            ("InsufficientFreeAddressesInSubnet", 400, Fault::SubnetFull),
            ("RequestLimitExceeded", 503, Fault::Throttled),
            ("InternalError", 500, Fault::Unanswered),
            ("VcpuLimitExceeded", 400, Fault::Quota),
            ("AuthFailure.ServiceLinkedRoleCreationNotPermitted", 403, Fault::Denied),
            ("ConcurrentTagAccess", 400, Fault::Throttled),
            ("InvalidSecurity.RequestHasExpired", 400, Fault::Credentials),
            ("TagPolicyViolation", 400, Fault::Mistake),
            ("SomethingNew", 400, Fault::Mistake),
        ] {
            assert_eq!(fault(code, "", status), expected, "{code}");
        }
    }

    #[test]
    fn a_death_is_the_requests_fault_only_when_ec2_blames_the_client() {
        assert_eq!(death("Server.InsufficientInstanceCapacity", "").fault, Fault::Capacity);
        assert_eq!(death("Server.InternalError", "Server.InternalError: x").fault, Fault::FailedToStart);
        assert_eq!(death("Server.InternalError", "Client.InternalError: x").fault, Fault::Mistake);
        assert_eq!(death("Client.VolumeLimitExceeded", "").fault, Fault::Mistake);
    }
}
