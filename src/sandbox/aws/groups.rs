//! Security groups and placement groups.

use serde::Serialize;
use serde_json::{Value, json};

use crate::cloud::Tags;

#[derive(Clone, Default, PartialEq, Serialize)]
pub struct Rule {
    pub protocol: String,
    pub from_port: Option<i64>,
    pub to_port: Option<i64>,
    pub cidr: Option<String>,
    pub group: Option<String>,
}

impl Rule {
    pub fn all_traffic(cidr: &str) -> Self {
        Self { protocol: "-1".into(), cidr: Some(cidr.into()), ..Self::default() }
    }

    pub fn describe(&self, account: &str) -> Value {
        let ranges = |is_ipv6: bool, member: &str| -> Value {
            self.cidr
                .iter()
                .filter(|cidr| cidr.contains(':') == is_ipv6)
                .map(|cidr| json!({ member: cidr }))
                .collect()
        };
        json!({
            "ipProtocol": self.protocol,
            "fromPort": self.from_port,
            "toPort": self.to_port,
            "ipRanges": ranges(false, "cidrIp"),
            "ipv6Ranges": ranges(true, "cidrIpv6"),
            "groups": self.group.iter().map(|id| json!({ "groupId": id, "userId": account })).collect::<Value>(),
        })
    }
}

#[derive(Clone, Serialize)]
pub struct SecurityGroup {
    pub name: String,
    pub description: String,
    pub vpc: String,
    pub ingress: Vec<Rule>,
    pub egress: Vec<Rule>,
    pub tags: Tags,
}

impl SecurityGroup {
    pub fn new(name: &str, description: &str, vpc: &str) -> Self {
        let anywhere = Rule::all_traffic("0.0.0.0/0");
        let (name, description, vpc) = (name.into(), description.into(), vpc.into());
        Self { name, description, vpc, ingress: Vec::new(), egress: vec![anywhere], tags: Tags::new() }
    }
}

#[derive(Clone, Default, Serialize)]
pub struct PlacementGroup {
    pub name: String,
    pub strategy: &'static str,
    pub tags: Tags,
    /// Its owner, when that is another account.
    #[serde(skip)]
    pub shared_by: Option<String>,
}
