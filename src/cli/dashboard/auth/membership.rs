//! Who may probe, judged by the claims of an OpenID provider.

use serde_json::Value;

/// One match is enough.
#[derive(Clone, Debug, Default)]
pub struct Membership {
    pub organisations: Vec<String>,
    pub groups: Vec<String>,
    pub email_domains: Vec<String>,
}

impl Membership {
    /// `claims` come from one source, so that an address is never verified by another's flag.
    pub fn admits(&self, claims: &Value) -> bool {
        let is_group = |group: &Value| self.groups.iter().any(|allowed| group == allowed);
        entries(&claims["orgs"]).iter().any(|organisation| self.is_organisation(organisation))
            || entries(&claims["groups"]).iter().any(is_group)
            || self.has_verified_address(claims)
    }

    /// Hugging Face lists objects. Their `name` is free text that anyone can copy, so it never counts.
    fn is_organisation(&self, entry: &Value) -> bool {
        let is_barred = entry["pendingSSO"] == true
            || entry["missingMFA"] == true
            || !entries(&entry["securityRestrictions"]).is_empty();
        let name = entry.as_str().or(entry["preferred_username"].as_str());
        let is_called = |allowed: &String| match allowed.strip_prefix("id:") {
            Some(id) => entry["sub"] == id,
            None => name.is_some_and(|name| name.eq_ignore_ascii_case(allowed)),
        };
        !is_barred && self.organisations.iter().any(is_called)
    }

    fn has_verified_address(&self, claims: &Value) -> bool {
        // Some providers send the flag as a string.
        let is_verified = claims["email_verified"] == true || claims["email_verified"] == "true";
        let domain = claims["email"].as_str().and_then(|address| Some(address.rsplit_once('@')?.1));
        let mut allowed = self.email_domains.iter().map(|allowed| allowed.trim_start_matches('@'));
        is_verified && domain.is_some_and(|domain| allowed.any(|it| it.eq_ignore_ascii_case(domain)))
    }
}

/// A claim with one entry may come without the list.
pub(super) fn entries(claim: &Value) -> &[Value] {
    match claim {
        Value::Array(entries) => entries,
        Value::Null => &[],
        single => std::slice::from_ref(single),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_an_exact_and_proven_match_admits() {
        let membership = Membership {
            organisations: vec!["acme".into(), "id:42".into()],
            groups: vec!["gpu".into()],
            email_domains: vec!["example.com".into()],
        };
        for member in [
            json!({ "orgs": [{ "preferred_username": "Acme", "securityRestrictions": [] }] }),
            json!({ "orgs": [{ "sub": "42" }] }),
            json!({ "orgs": ["other", "acme"] }),
            json!({ "groups": "gpu" }),
            json!({ "email": "a@Example.com", "email_verified": true }),
        ] {
            assert!(membership.admits(&member), "{member}");
        }
        for outsider in [
            json!({ "preferred_username": "acme", "groups": ["acme", "gpu-2"] }),
            json!({ "orgs": [{ "name": "acme", "preferred_username": "42" }] }),
            json!({ "orgs": [{ "preferred_username": "acme", "pendingSSO": true }] }),
            json!({ "orgs": [{ "preferred_username": "acme", "securityRestrictions": ["mfa"] }] }),
            json!({ "email": "a@example.com" }),
            json!({ "email": "a@example.com", "email_verified": "false" }),
            json!({ "email": "a@notexample.com", "email_verified": true }),
            json!({ "email": "a@example.com@example.org", "email_verified": true }),
        ] {
            assert!(!membership.admits(&outsider), "{outsider}");
        }
    }
}
