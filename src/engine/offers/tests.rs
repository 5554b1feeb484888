use std::sync::Arc;

use model::catalog::{Catalog, CloudName};
use model::cloud::{CloudError, Fault, Market, Quota, QuotaUse, Site, Zone};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const ZONES: [&str; 2] = ["a", "b"];

/// A region with every catalog type in two zones, and these on-demand prices.
fn region(name: &str, prices: &[(&str, f64)]) -> LocationFacts {
    let site = Site { cloud: CloudName::Aws, region: name.to_owned(), compartment: None };
    let mut facts = LocationFacts::new(None, Location::of(&site), site);
    let catalog = Catalog::builtin();
    let types = catalog.instance_types().iter().filter(|hardware| hardware.cloud == CloudName::Aws);
    facts.types = types.cloned().map(Arc::new).collect();
    facts.types_are_live = true;
    facts.zones = Some(ZONES.map(|zone| Zone { name: format!("{name}{zone}"), alias: None }).to_vec());
    for (name, hourly) in prices {
        facts.prices.insert(
            ((*name).to_owned(), Market::OnDemand, None),
            Price { hourly: (*hourly).into(), source: PriceSource::Live },
        );
    }
    facts
}

fn request(alternatives: &[(&str, f64)]) -> Request {
    let alternatives = alternatives.iter().map(|(key, count)| [((*key).to_owned(), *count)].into()).collect();
    Request {
        selection: Selection { alternatives, ..Selection::default() },
        markets: vec![Market::OnDemand],
        ..Request::default()
    }
}

fn ranking(request: &Request, nodes: u32, facts: &Facts) -> Ranking {
    rank(&Catalog::builtin(), request, &Need { wanted: nodes, at_least: nodes, held: Vec::new() }, facts)
}

fn order(request: &Request, facts: &Facts) -> Vec<String> {
    ranking(request, 1, facts)
        .offers
        .iter()
        .map(|offer| format!("{} {}", offer.hardware.name, offer.zone.name))
        .collect()
}

fn facts(locations: Vec<LocationFacts>) -> Facts {
    Facts { locations, ..Facts::default() }
}

#[test]
fn alternatives_outrank_location_and_price_and_unknown_prices_go_last() {
    let prices = |h100| [("p5.48xlarge", h100), ("p5en.48xlarge", 70.0)];
    let facts = facts(vec![region("x", &prices(60.0)), region("y", &prices(50.0))]);
    let mut request = request(&[("H200", 8.0), ("H100", 8.0)]);
    let firsts = |request: &Request| order(request, &facts).into_iter().step_by(2).collect::<Vec<_>>();
    let expected = [
        "p5en.48xlarge xa",
        "p5en.48xlarge ya",
        "p5.48xlarge xa",
        "p5.48xlarge ya",
        "p5e.48xlarge xa",
        "p5e.48xlarge ya",
    ];
    assert_eq!(firsts(&request), expected);
    request.order = Order::Price;
    assert_eq!(firsts(&request)[2..4], ["p5.48xlarge ya", "p5.48xlarge xa"]);
    request.max_hourly_cost = Some(1000.0.into());
    assert_eq!(firsts(&request).len(), 4);
}

#[test]
fn a_doubted_offer_goes_last_and_is_not_dropped() {
    let (request, mut facts) = (request(&[("H100", 8.0)]), facts(vec![region("x", &[("p5.48xlarge", 1.0)])]));
    facts.doubted.insert(ranking(&request, 1, &facts).offers[0].key());
    assert_eq!(order(&request, &facts), ["p5.48xlarge xb", "p5.48xlarge xa"]);
}

#[test]
fn a_misspelt_first_choice_never_selects_the_fallback() {
    let problems = |alternatives| ranking(&request(alternatives), 1, &facts(vec![region("x", &[])])).problems;
    assert!(problems(&[("H1000", 8.0), ("A100", 8.0)])[0].detail.contains("Did you mean H100"));
    assert!(problems(&[("H100", 4.0), ("A100", 8.0)])[0].detail.contains("are 1, 8."));
}

#[test]
fn a_region_out_of_reach_proves_nothing_absent() {
    let mut unreachable = region("y", &[]);
    unreachable.out_of_reach = Some(CloudError::new(Fault::Unanswered, "ec2:DescribeInstanceTypes", "", ""));
    (unreachable.types, unreachable.types_are_live) = (Vec::new(), false);
    let ranking = ranking(&request(&[("Z9", 8.0)]), 1, &facts(vec![region("x", &[]), unreachable]));
    assert!(ranking.problems.is_empty() && ranking.is_partial());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn an_offer_stays_exactly_when_quota_and_cap_allow_the_fleet(
        nodes in 1..6u32, price in 1..60u32, cap in prop::option::of(1..300u32), limit in 0..1200u32,
    ) {
        let mut place = region("x", &[("p5.48xlarge", price.into())]);
        for zone in ZONES {
            let quota = Quota { code: "L-1".into(), name: "P".into(), zone: None, unit: "vCPUs", per_node: 192.0 };
            let usage = QuotaUse { limit: limit.into(), used: Some(limit.into()) };
            place.quotas.insert(("p5.48xlarge".into(), Market::OnDemand, format!("x{zone}")), (quota, Some(usage)));
        }
        // Both zones draw on one quota, so spreading over them adds nothing.
        let request = Request { max_hourly_cost: cap.map(|cap| f64::from(cap).into()), placement: Placement::Anywhere, ..request(&[("H100", 8.0)]) };
        let ranking = ranking(&request, nodes, &facts(vec![place]));
        let can_work = nodes * 192 <= limit && cap.is_none_or(|cap| nodes * price <= cap);
        prop_assert_eq!((ranking.offers.len(), ranking.rejected.len()), if can_work { (2, 0) } else { (0, 2) });
    }
}
