//! Security groups, key pairs and instance profiles, as a launch names them.

use model::cloud::{CloudResult, Reference, Referent};

use super::errors::unless_absent;
use super::session::call;
use super::{Aws, exactly};

impl Aws {
    pub(super) async fn look_up(
        &self,
        region: &str,
        reference: Reference<'_>,
    ) -> CloudResult<Option<Referent>> {
        let found = match reference {
            Reference::SecurityGroup { id, .. } => self.security_group(region, id).await,
            Reference::KeyPair(name) => self.key_pair(region, name).await,
            Reference::InstanceProfile(name) => self.instance_profile(region, name).await,
        };
        Ok(unless_absent(found)?.flatten())
    }

    async fn security_group(&self, region: &str, id: &str) -> CloudResult<Option<Referent>> {
        let groups = self.describe_security_groups(region, vec![exactly("group-id", [id])]).await?;
        let group = groups.into_iter().find(|group| group.group_id() == Some(id));
        Ok(group.map(|group| Referent { network: group.vpc_id, defect: None }))
    }

    async fn key_pair(&self, region: &str, name: &str) -> CloudResult<Option<Referent>> {
        let request = self.session.ec2(region).await?.describe_key_pairs().key_names(name);
        let reply = call!(self.session, region, "ec2:DescribeKeyPairs", request).await?;
        Ok(reply.key_pairs().first().map(|_| Referent::default()))
    }

    async fn instance_profile(&self, region: &str, name_or_arn: &str) -> CloudResult<Option<Referent>> {
        let name = name_or_arn.rsplit('/').next().unwrap_or(name_or_arn);
        let request = self.session.iam(region).await?.get_instance_profile().instance_profile_name(name);
        let reply = call!(self.session, region, "iam:GetInstanceProfile", request).await?;
        Ok(reply.instance_profile.map(|profile| {
            let defect = match () {
                () if name_or_arn.starts_with("arn:") && profile.arn != name_or_arn => {
                    Some(format!("is not the ARN of this account's profile, {}", profile.arn))
                }
                () => profile.roles.is_empty().then(|| "has no role".to_owned()),
            };
            Referent { network: None, defect }
        }))
    }
}
