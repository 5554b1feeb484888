//! The few calls of STS, IAM, SSM, Service Quotas and Pricing.

use serde_json::{Value, json};

use super::images;
use super::instance_types::{FAMILIES, InstanceType};
use super::layout::{Layout, POOLS, Pool};
use super::query::{Answer, Checked, Params, Refusal, is_account, require, stable_id};
use super::state::Aws;
use super::wire::Request;
use crate::clock::{self, Millis};

const PRICING_REGIONS: [&str; 3] = ["us-east-1", "eu-central-1", "ap-south-1"];
/// The price list has several products for one type. Each is an operating system, a capacity status and a price factor.
const PRODUCTS: [(&str, &str, f64); 3] =
    [("Linux", "AllocatedCapacityReservation", 0.0), ("Linux", "Used", 1.0), ("Windows", "Used", 1.5)];

fn member<'a>(document: &'a Value, name: &str) -> Checked<&'a str> {
    document[name].as_str().ok_or_else(|| Refusal::new("ValidationException", format!("{name} is required.")))
}

impl Aws {
    pub(super) fn answer_other_service(
        &mut self,
        request: &Request,
        layout: &Layout,
        account: &str,
        now: Millis,
    ) -> Answer {
        let document = request.document.as_ref().unwrap_or(&Value::Null);
        match request.action().as_str() {
            "sts:GetCallerIdentity" => Ok(json!({
                "Account": account,
                "Arn": format!("arn:aws:iam::{account}:user/sandbox"),
                "UserId": "AIDASANDBOX",
            })),
            "sts:AssumeRole" => self.assume_role(&request.params, now),
            "iam:GetInstanceProfile" => self.get_instance_profile(&request.params, account),
            "ssm:GetParameter" => self.parameter(member(document, "Name")?, layout, account),
            "servicequotas:GetServiceQuota" => quota(document, |family, pool| layout.quota(family, pool)),
            "servicequotas:GetAWSDefaultServiceQuota" => {
                quota(document, |family, _| if family == "Standard" { 5 } else { 0 })
            }
            "pricing:GetProducts" if PRICING_REGIONS.contains(&layout.name.as_str()) => {
                self.products(document)
            }
            action => {
                let message = format!("The sandbox does not have {action} in {}.", layout.name);
                Err(Refusal::new("UnknownOperationException", message))
            }
        }
    }

    /// Every role exists. Its keys belong to the account in its ARN.
    fn assume_role(&mut self, params: &Params, now: Millis) -> Answer {
        let (arn, session) = (params.required("RoleArn")?, params.required("RoleSessionName")?);
        let role = arn.strip_prefix("arn:aws:iam::").and_then(|rest| rest.split_once(":role/"));
        let role = role.filter(|(account, _)| is_account(account));
        let (account, role) =
            role.ok_or_else(|| Refusal::new("ValidationError", format!("{arn} is invalid")))?;
        let seconds = params.number("DurationSeconds", 900, 43200)?.unwrap_or(3600);
        let key = format!("SANDBOXROLE{account}");
        self.accounts.insert(key.clone(), account.into());
        Ok(json!({
            "Credentials": {
                "AccessKeyId": key,
                "SecretAccessKey": "sandbox-role-secret",
                "SessionToken": "sandbox-role-token",
                "Expiration": clock::format(now + seconds as Millis * 1000),
            },
            "AssumedRoleUser": {
                "Arn": format!("arn:aws:sts::{account}:assumed-role/{role}/{session}"),
                "AssumedRoleId": format!("AROASANDBOX:{session}"),
            },
        }))
    }

    fn parameter(&self, name: &str, layout: &Layout, account: &str) -> Answer {
        let own = self.holdings.get(&(account.to_owned(), layout.name.clone()));
        let image = (own.and_then(|own| own.parameters.get(name)).cloned())
            .or_else(|| images::named_by(&layout.name, name).filter(|_| layout.default_images))
            .ok_or_else(|| Refusal::new("ParameterNotFound", format!("Parameter {name} not found.")))?;
        Ok(
            json!({ "Parameter": { "Name": name, "Type": "String", "Value": image, "Version": 1, "DataType": "text" } }),
        )
    }

    fn products(&self, document: &Value) -> Answer {
        let invalid = "InvalidParameterException";
        require(
            member(document, "ServiceCode")? == "AmazonEC2",
            invalid,
            "The sandbox prices only AmazonEC2.",
        )?;
        let size = document["MaxResults"].as_u64().unwrap_or(100);
        require((1..=100).contains(&size), invalid, "MaxResults must be from 1 to 100.")?;
        let size = size.min(self.settings.page_size.unwrap_or(size)) as usize;
        let offset = document["NextToken"].as_str().map_or(Ok(0), str::parse::<u32>);
        let offset = offset
            .map_err(|_| Refusal::new("InvalidNextTokenException", "The token is not valid."))?
            as usize;
        let filters = document["Filters"].as_array().into_iter().flatten().map(ProductFilter::read);
        let filters = filters.collect::<Checked<Vec<_>>>()?;
        let named = filters.iter().filter(|filter| filter.field.eq_ignore_ascii_case("regionCode"));
        let named =
            named.flat_map(|filter| filter.value.split(',')).filter(|name| !self.layouts.contains_key(*name));
        let undeclared: Vec<Layout> = named.filter_map(Layout::undeclared).collect();
        let layouts = self.layouts.values().chain(&undeclared);
        let products = itertools::iproduct!(layouts, self.types.values(), PRODUCTS);
        let matching = products.filter_map(|(layout, kind, (system, status, factor))| {
            let attributes = [
                ("servicecode", "AmazonEC2"),
                ("instanceType", &kind.name),
                ("regionCode", &layout.name),
                ("operatingSystem", system),
                ("capacitystatus", status),
                ("tenancy", "Shared"),
                ("preInstalledSw", "NA"),
                ("marketoption", "OnDemand"),
                ("licenseModel", "No License required"),
            ];
            let is_wanted =
                filters.iter().all(|filter| filter.accepts(&attributes)) && layout.offers(&kind.name);
            Some((kind, attributes, layout.list_price(kind).filter(|_| is_wanted)? * factor))
        });
        let mut rest = matching.skip(offset);
        let page: Vec<String> = rest
            .by_ref()
            .take(size)
            .map(|(kind, attributes, price)| product(kind, &attributes, price))
            .collect();
        let mut reply = json!({ "FormatVersion": "aws_v1", "PriceList": page });
        if rest.next().is_some() {
            reply["NextToken"] = json!((offset + size).to_string());
        }
        Ok(reply)
    }
}

struct ProductFilter<'a> {
    kind: &'a str,
    field: &'a str,
    value: &'a str,
}

impl<'a> ProductFilter<'a> {
    fn read(filter: &'a Value) -> Checked<Self> {
        let kind = member(filter, "Type")?;
        let is_known = ["TERM_MATCH", "EQUALS", "CONTAINS", "ANY_OF", "NONE_OF"].contains(&kind);
        require(is_known, "InvalidParameterException", format!("{kind} is not a filter type."))?;
        Ok(Self { kind, field: member(filter, "Field")?, value: member(filter, "Value")? })
    }

    fn accepts(&self, attributes: &[(&str, &str)]) -> bool {
        let Some((_, actual)) = attributes.iter().find(|(name, _)| name.eq_ignore_ascii_case(self.field))
        else {
            return self.field == "productFamily" && self.value.starts_with("Compute Instance");
        };
        let is_listed = || self.value.split(',').any(|value| value.trim().eq_ignore_ascii_case(actual));
        match self.kind {
            "ANY_OF" => is_listed(),
            "NONE_OF" => !is_listed(),
            "CONTAINS" => actual.contains(self.value),
            _ => actual.eq_ignore_ascii_case(self.value),
        }
    }
}

fn product(kind: &InstanceType, attributes: &[(&str, &str)], price: f64) -> String {
    let sku = stable_id("SKU", attributes).to_ascii_uppercase().replace('-', "");
    let mut attributes: Value = attributes.iter().copied().collect();
    attributes["vcpu"] = json!(kind.vcpus.to_string());
    attributes["memory"] = json!(format!("{} GiB", kind.memory_mib / 1024));
    let term = format!("{sku}.JRTCKXETXF");
    let rate = json!({ "unit": "Hrs", "beginRange": "0", "endRange": "Inf", "pricePerUnit": { "USD": format!("{price:.10}") } });
    let offer = json!({ "sku": sku, "priceDimensions": { format!("{term}.6YS6EN2CT7"): rate } });
    let product = json!({ "sku": sku, "productFamily": "Compute Instance", "attributes": attributes });
    json!({ "serviceCode": "AmazonEC2", "product": product, "terms": { "OnDemand": { term: offer } } })
        .to_string()
}

fn quota(document: &Value, value: impl Fn(&'static str, Pool) -> u64) -> Answer {
    let (service, code) = (member(document, "ServiceCode")?, member(document, "QuotaCode")?);
    let mut quotas = FAMILIES.iter().flat_map(|family| {
        family.codes.iter().zip(POOLS).map(|(code, (_, pool))| (*code, family.name, pool))
    });
    let (_, family, pool) = quotas
        .find(|(known, ..)| service == "ec2" && *known == code)
        .ok_or_else(|| Refusal::new("NoSuchResourceException", "The specified quota does not exist."))?;
    let name = match pool {
        Pool::OnDemand => format!("Running On-Demand {family} instances"),
        Pool::Spot => format!("All {family} Spot Instance Requests"),
    };
    Ok(json!({ "Quota": {
        "ServiceCode": service,
        "QuotaCode": code,
        "QuotaName": name,
        "Value": value(family, pool) as f64,
        "Unit": "None",
        "Adjustable": true,
        "GlobalQuota": false,
    } }))
}
