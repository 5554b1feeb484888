//! Key pairs and instance profiles: which exist, for a launch and for a lookup alike.

use std::collections::BTreeSet;

use serde_json::json;

use super::listing::Listing;
use super::query::{Answer, Checked, Params, Refusal, require, stable_id};
use super::state::{Aws, Ec2};
use crate::clock;

/// Without a list in the scenario, every name exists.
fn exists(name: &str, known: Option<&Vec<String>>) -> bool {
    known.is_none_or(|known| known.iter().any(|it| it == name))
}

fn is_profile_name(name: &str) -> bool {
    (1..=128).contains(&name.len())
        && name.chars().all(|it| it.is_ascii_alphanumeric() || "_+=,.@-".contains(it))
}

impl Ec2<'_> {
    fn key_pairs(&self) -> Option<&Vec<String>> {
        self.layout.key_pairs.as_ref().or(self.settings.key_pairs.as_ref())
    }

    pub fn check_key_pair(&self, name: &str) -> Checked<()> {
        let message = format!("The key pair '{name}' does not exist");
        require(exists(name, self.key_pairs()), "InvalidKeyPair.NotFound", message)
    }

    pub fn describe_key_pairs(&self) -> Answer {
        let listing = Listing::read(self, "KeyName", 5..=1000, "key-name")?;
        listing.check_ids(|name| self.check_key_pair(name))?;
        let filters = self.params.structures("Filter");
        let names: BTreeSet<&str> = match (listing.ids(), self.key_pairs()) {
            ([], None) => filters.iter().flat_map(|filter| filter.list("Value")).collect(),
            ([], Some(known)) => known.iter().map(String::as_str).collect(),
            (named, _) => named.iter().map(String::as_str).collect(),
        };
        let items = names.into_iter().filter(|_| listing.accepts_tags(&Default::default())).map(|name| {
            let id = stable_id("key", (&self.own.account, &self.own.region, name));
            json!({ "keyName": name, "keyPairId": id, "keyType": "ed25519", "tagSet": [] })
        });
        Ok(listing.all("keySet", items))
    }

    pub fn instance_profile(&self) -> Checked<Option<String>> {
        self.params.exclusive("IamInstanceProfile.Name", "IamInstanceProfile.Arn")?;
        let invalid = |value: &str, member: &str| {
            let parameter = format!("iamInstanceProfile.{}", member.to_ascii_lowercase());
            Refusal::invalid(format!(
                "Value ({value}) for parameter {parameter} is invalid. Invalid IAM Instance Profile {member}"
            ))
        };
        let name = match self.params.get("IamInstanceProfile.Arn") {
            Some(arn) if arn.starts_with("arn:") && arn.contains(":instance-profile/") => {
                arn.rsplit('/').next()
            }
            Some(arn) => return Err(invalid(arn, "ARN")),
            None => self.params.get("IamInstanceProfile.Name"),
        };
        match name {
            Some(name)
                if !is_profile_name(name) || !exists(name, self.settings.instance_profiles.as_ref()) =>
            {
                Err(invalid(name, "name"))
            }
            _ => Ok(name.map(str::to_owned)),
        }
    }
}

impl Aws {
    pub(super) fn get_instance_profile(&self, params: &Params, account: &str) -> Answer {
        let name = params.get("InstanceProfileName").unwrap_or_default();
        let message = "The specified value for instanceProfileName is invalid. \
                       It must contain only alphanumeric characters and/or the following: +=,.@_-";
        require(is_profile_name(name), "ValidationError", message)?;
        let message = format!("Instance Profile {name} cannot be found.");
        require(exists(name, self.settings.instance_profiles.as_ref()), "NoSuchEntity", message)?;
        let id = |prefix| stable_id(prefix, (account, name)).to_ascii_uppercase().replace('-', "");
        Ok(json!({ "InstanceProfile": {
            "Path": "/",
            "InstanceProfileName": name,
            "InstanceProfileId": id("AIPA"),
            "Arn": format!("arn:aws:iam::{account}:instance-profile/{name}"),
            "CreateDate": clock::format(0),
            "Roles": { "member": {
                "Path": "/",
                "RoleName": name,
                "RoleId": id("AROA"),
                "Arn": format!("arn:aws:iam::{account}:role/{name}"),
                "CreateDate": clock::format(0),
            } },
        } }))
    }
}
