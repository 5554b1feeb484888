//! `gpu_capacity_block_offerings`: Capacity Blocks on sale.

use arguments::diagnostics::refuse;
use arguments::reader::Reader;
use arguments::selection::{location_block, with_selection};
use async_trait::async_trait;
use engine::offers::{Facts, LocationFacts, Request, mistakes, unknown_hardware};
use engine::survey::Clouds;
use futures::future::join_all;
use itertools::Itertools;
use jiff::Timestamp;
use model::cloud::{BlockOffering, BlockSearch, CloudError, Fault, MOST_BLOCK_NODES, block_days};
use model::duration::parse_duration;
use model::money::Money;
use model::text::{bullets, counted, printable, some_of};
use plugin::schema::{BlockBuilder, block, boolean, list, number, object, string};
use plugin::{Call, Outcome, Value, ValueExt};
use serde_json::json;
use tf_provider::{AttributePath, Diagnostic};

use super::Source;
use super::places::{allows_zone, hardware_in, matching, places, read_listing};
use crate::settings::Settings;

pub struct BlockOfferings;

#[async_trait]
impl Source for BlockOfferings {
    type Arguments = (Request, BlockSearch);

    fn block(&self) -> BlockBuilder {
        let texts = ["id", "region", "zone", "instance_type", "starts_at", "ends_at", "usable_until"];
        let figures = ["node_count", "duration_hours", "upfront_cost"].map(|name| (name, number()));
        let offering = texts.map(|name| (name, string())).into_iter().chain(figures);
        let source = block(
            "AWS Capacity Blocks on sale. Free and read-only: nothing in this provider buys one. It makes one search \
             for each region and matching type; after ten in a region, EC2 allows one every seven seconds. A \
             location's `subnet_ids` and `image_id` play no part.",
        )
        .optional("node_count", number(), "From 1 to 64. Defaults to 1.")
        .required("duration", string(), "Whole days up to 14, then whole weeks up to 182 days, such as `48h` or `21d`.")
        .optional("starts_after", string(), "The earliest start, in RFC 3339. Blocks start at most eight weeks ahead.")
        .optional("ends_before", string(), "The latest end, in RFC 3339.")
        .computed(
            "offerings",
            list(object(offering)),
            "The earliest first, and then the cheapest. `upfront_cost` is in USD for the whole block, and \
             `duration_hours` may differ from what was asked. Null, and not empty, when none was found and a search \
             failed.",
        )
        .computed("available", boolean(), "Whether a block is on sale. Null when none was found and a search failed.")
        .computed("unchecked", list(string()), "The searches that failed, each with its cause.")
        .computed("summary", string(), "The outcome, fit for an `error_message`.");
        with_selection(source, location_block())
    }

    fn arguments(&self, reader: &Reader<'_>) -> Self::Arguments {
        let request = read_listing(reader);
        if !reader.has("accelerators") && !reader.has("instance_types") {
            let remedy = "Set `accelerators`, such as { H100 = 8 }, or `instance_types`.";
            reader.error("accelerators", format!("Nothing says what the nodes are. {remedy}"));
        }
        let search = BlockSearch {
            node_count: reader.whole("node_count", 1..=MOST_BLOCK_NODES).unwrap_or(1),
            days: reader.checked("duration", |text: String| block_days(parse_duration(&text)?)).unwrap_or(1),
            starts_after: reader.checked("starts_after", time),
            ends_before: reader.checked("ends_before", time),
        };
        if search.starts_after.zip(search.ends_before).is_some_and(|(start, end)| end <= start) {
            reader.error("ends_before", "It is not later than `starts_after`. Leave room for the block.");
        }
        (request, search)
    }

    async fn answer(&self, call: &Call, settings: &Settings, arguments: Self::Arguments) -> Outcome<Value> {
        let ((request, search), clouds) = (arguments, settings.clouds()?);
        let mut places = places(clouds, &request.locations).await?;
        places.retain(|place| place.site.cloud.conventions().sells_blocks);
        if places.is_empty() {
            let detail = "Only AWS sells Capacity Blocks. Add a `location` block with `cloud = \"aws\"`.";
            return Err(Diagnostic::new("No AWS region to search", detail, AttributePath::new("location")));
        }
        let locations =
            join_all(places.iter().map(|place| hardware_in(clouds, place, &request.selection))).await;
        let facts = Facts { locations, ..Facts::default() };
        refuse(call, mistakes(&clouds.catalog, &request, &facts))?;
        let may_match = |it: &LocationFacts| {
            it.out_of_reach.is_some() || !matching(clouds, it, &request.selection).is_empty()
        };
        let has_match = facts.locations.iter().any(may_match);
        refuse(call, unknown_hardware(&clouds.catalog, &request.selection, &facts, has_match))?;

        let searches = facts.locations.iter().map(|facts| search_in(clouds, facts, &request, &search));
        let (found, failed): (Vec<_>, Vec<_>) = join_all(searches.collect_vec()).await.into_iter().unzip();
        let unchecked = failed.concat();
        let mut offerings =
            found.into_iter().flatten().unique_by(|offering| offering.id.clone()).collect_vec();
        offerings.sort_by_key(|offering| (offering.starts_at, offering.upfront_cost.unwrap_or(Money::MAX)));
        let regions = some_of(places.iter().map(|place| &place.site.region).unique());
        let summary = summary(&offerings, &unchecked, &search, &regions);
        if !unchecked.is_empty() {
            call.warn(Diagnostic::root("A search for Capacity Blocks failed", summary.clone()));
        }
        let is_known = !offerings.is_empty() || unchecked.is_empty();
        Ok(Value::of(&json!({
            "available": is_known.then_some(!offerings.is_empty()),
            "offerings": is_known.then_some(offerings),
            "unchecked": unchecked,
            "summary": summary,
        })))
    }
}

fn time(text: String) -> Result<Timestamp, String> {
    let refusal = |_| format!("\"{}\" is not a time such as \"2030-01-31T12:00:00Z\".", printable(&text));
    text.trim().parse().map_err(refusal)
}

/// The offerings, and the searches that failed.
async fn search_in(
    clouds: &Clouds,
    facts: &LocationFacts,
    request: &Request,
    search: &BlockSearch,
) -> (Vec<BlockOffering>, Vec<String>) {
    let (site, mut offerings) = (&facts.site, Vec::new());
    let mut unchecked =
        facts.out_of_reach.iter().map(|error| format!("{site}: {}", error.with_remedy())).collect_vec();
    for name in matching(clouds, facts, &request.selection).into_iter().map(|it| it.name).sorted() {
        match async { clouds.cloud(site.cloud)?.block_offerings(site, &name, search).await }.await {
            Ok(found) => offerings.extend(found.into_iter().filter(|it| allows_zone(facts, &it.zone))),
            // The next type would meet the same, and use up what is left of the rate limit.
            Err(error) if matches!(error.fault, Fault::Denied | Fault::Throttled | Fault::Quota) => {
                unchecked.push(format!("{site}: {}", with_remedy(&error)));
                break;
            }
            Err(error) => unchecked.push(format!("{} in {site}: {}", printable(&name), error.with_remedy())),
        }
    }
    (offerings, unchecked)
}

fn with_remedy(error: &CloudError) -> String {
    match error.fault {
        Fault::Quota => format!(
            "{}. Either it searched too often, or the account has no quota for Capacity Blocks.",
            error.to_string().trim_end_matches('.')
        ),
        _ => error.with_remedy(),
    }
}

fn summary(offerings: &[BlockOffering], unchecked: &[String], search: &BlockSearch, regions: &str) -> String {
    let wanted = format!("of {} for {}", counted(search.node_count, "node"), counted(search.days, "day"));
    let verdict = match offerings.first() {
        Some(first) => format!(
            "{} {wanted} on sale. The earliest is {} in {} from {}, {}.",
            counted(offerings.len(), "block"),
            printable(&first.instance_type),
            printable(&first.zone),
            first.starts_at,
            first.upfront_cost.map_or_else(|| "price unknown".to_owned(), |cost| cost.to_string()),
        ),
        None if unchecked.is_empty() => format!("No block {wanted} is on sale in {regions}."),
        None => format!("Whether a block {wanted} is on sale is unknown."),
    };
    if unchecked.is_empty() {
        verdict
    } else {
        format!("{verdict}\nCould not search:\n{}", bullets(unchecked))
    }
}
