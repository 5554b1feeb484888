//! The search for Capacity Blocks on sale.

use aws_sdk_ec2::types::{CapacityBlockOffering, UsageClassType};
use aws_smithy_types::DateTime;
use jiff::Timestamp;
use model::cloud::{BlockOffering, BlockSearch, CloudError, CloudResult, Fault};
use model::money::Money;

use super::reservations::termination_lead;
use super::session::list;
use super::{Aws, signed, timestamp, unsigned};

const ACTION: &str = "ec2:DescribeCapacityBlockOfferings";

impl Aws {
    pub(super) async fn describe_block_offerings(
        &self,
        region: &str,
        instance_type: &str,
        search: &BlockSearch,
    ) -> CloudResult<Vec<BlockOffering>> {
        // After ten searches EC2 allows one every seven seconds, so none is spent on a sure refusal.
        if self.is_never_sold_in_blocks(instance_type) {
            return Ok(Vec::new());
        }
        let time = |time: Timestamp| DateTime::from_secs(time.as_second());
        let request = (self.session.ec2(region).await?.describe_capacity_block_offerings())
            .instance_type(instance_type)
            .instance_count(signed(search.node_count))
            .capacity_duration_hours(signed(search.days * 24))
            .set_start_date_range(search.starts_after.map(time))
            .set_end_date_range(search.ends_before.map(time));
        let listed = list!(self.session, region, ACTION, request, capacity_block_offerings);
        let incomplete =
            || CloudError::new(Fault::Unanswered, ACTION, "", "An offering in the reply is incomplete.");
        listed.await?.iter().map(|offering| read(region, offering).ok_or_else(incomplete)).collect()
    }

    fn is_never_sold_in_blocks(&self, instance_type: &str) -> bool {
        let details = self.known.type_details.lock();
        let classes = details.get(instance_type).and_then(|details| details.supported_usage_classes.as_ref());
        classes.is_some_and(|classes| !classes.contains(&UsageClassType::CapacityBlock))
    }
}

fn read(region: &str, offering: &CapacityBlockOffering) -> Option<BlockOffering> {
    let instance_type = offering.instance_type.clone()?;
    let (starts_at, ends_at) = (timestamp(offering.start_date()?)?, timestamp(offering.end_date()?)?);
    let fee = offering.upfront_fee().filter(|_| offering.currency_code().is_none_or(|code| code == "USD"));
    Some(BlockOffering {
        id: offering.capacity_block_offering_id.clone()?,
        region: region.to_owned(),
        zone: offering.availability_zone.clone()?,
        node_count: unsigned(offering.instance_count()),
        starts_at,
        ends_at,
        usable_until: ends_at.checked_sub(termination_lead(&instance_type)).ok()?,
        duration_hours: starts_at.duration_until(ends_at).as_secs_f64() / 3600.0,
        upfront_cost: fee.and_then(|fee| fee.parse().ok()).map(Money::dollars),
        instance_type,
    })
}
