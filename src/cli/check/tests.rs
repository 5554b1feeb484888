//! Pricing and wording. The acceptance tests read the plans that the clients make.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value as Json, json};

use super::*;

fn node(id: &str, market: &str, hourly_cost: Option<f64>) -> Json {
    json!({
        "id": id, "cloud": "aws", "region": "us-east-2", "zone": "us-east-2a", "instance_type": "p5.48xlarge",
        "market": market, "state": "running", "hourly_cost": hourly_cost,
    })
}

fn plan_of(change: &Json) -> String {
    let fleet = json!({ "address": "gpu_fleet.a", "mode": "managed", "type": "gpu_fleet", "change": change });
    let provider = json!({
        "full_name": "terraform.local/gpufleet/gpu",
        "expressions": { "aws": { "regions": { "constant_value": ["us-east-2"] } } },
    });
    json!({
        "format_version": "1.2", "planned_values": {}, "resource_changes": [fleet],
        "configuration": { "provider_config": { "gpu": provider } },
    })
    .to_string()
}

/// Adds one node to those `running`.
fn growth(mut after: Json, mut unknown: Json, running: &[Json]) -> Json {
    let nodes: Json =
        running.iter().enumerate().map(|(rank, node)| (rank.to_string(), node.clone())).collect();
    after["nodes"] = nodes.clone();
    unknown["nodes"] = json!({ running.len().to_string(): true });
    json!({ "actions": ["update"], "before": { "nodes": nodes }, "after": after, "after_unknown": unknown })
}

fn report(change: &Json, cap: f64) -> Report {
    let rules = Rules { max_hourly_cost: Some(cap.into()), deny_node_loss: false };
    check(plan_of(change).as_bytes(), &Catalog::builtin(), &rules).unwrap()
}

fn cost(after: Json, running: &[Json]) -> String {
    report(&growth(after, json!({}), running), 0.0).hourly_cost_after.to_string()
}

#[test]
fn a_range_spans_the_types_and_markets_in_question() {
    assert_eq!(cost(json!({ "accelerators": { "H100": 8 } }), &[]), "$55.04");
    assert_eq!(cost(json!({ "instance_types": ["G5.xlarge", "p5.48xlarge"] }), &[]), "$1.006 to $55.04");
    assert_eq!(cost(json!({ "accelerators": { "H100": 8 }, "markets": ["spot"] }), &[]), "$0.00 to $55.04");
    let both =
        json!([{ "cloud": "aws", "region": "us-east-2" }, { "cloud": "oci", "region": "us-ashburn-1" }]);
    let arguments = json!({ "instance_types": ["p5.48xlarge", "BM.GPU.H100.8"], "location": both });
    assert_eq!(cost(arguments, &[]), "$55.04 to $80.00");
}

#[test]
fn new_nodes_cost_what_their_neighbours_do() {
    let any_h100 = json!({ "instance_types": ["p5.*"] });
    assert_eq!(cost(any_h100.clone(), &[node("i-0", "on_demand", Some(70.0))]), "$140.00");
    assert_eq!(cost(any_h100, &[node("i-0", "spot", Some(20.0))]), "$75.04");
}

#[test]
fn an_unknown_price_passes_no_cap_unless_the_fleet_has_its_own() {
    let h100 = json!({ "H100": 8 });
    for (mut after, unknown) in [
        (json!({ "accelerators": { "H200": 8 } }), json!({})),
        (json!({ "accelerators": h100, "fallback_accelerators": [{ "Z900": 8 }] }), json!({})),
        (json!({ "instance_types": ["g5.xlarge", "z9.*"] }), json!({})),
        (json!({ "accelerators": h100, "reservation_ids": ["cr-0123456789abcdef0"] }), json!({})),
        (json!({ "accelerators": h100 }), json!({ "markets": true })),
        (json!({ "accelerators": h100, "location": [{ "cloud": "aws", "region": "eu-west-1" }] }), json!({})),
        (json!({ "instance_types": ["g5.xlarge", null] }), json!({ "instance_types": [false, true] })),
    ] {
        let open = report(&growth(after.clone(), unknown.clone(), &[]), 1e9);
        assert!(!open.passed && open.markdown().contains("#### Unknown costs"), "{after}");
        after["max_hourly_cost"] = json!(90);
        let bounded = growth(after, unknown, &[]);
        assert_eq!([90.0, 89.0].map(|cap| report(&bounded, cap).passed), [true, false], "{bounded}");
    }
}

#[test]
fn a_fleets_own_cap_does_not_lower_what_runs() {
    let capped = json!({ "accelerators": { "H100": 8 }, "max_hourly_cost": 10 });
    assert_eq!(cost(capped.clone(), &[node("i-0", "on_demand", Some(70.0))]), "$70.00");
    assert_eq!(cost(capped, &[node("i-0", "on_demand", None)]), "unknown (at least $55.04)");
}

#[test]
fn what_is_not_understood_is_refused_and_not_quoted() {
    let good = plan_of(&growth(json!({}), json!({}), &[node("i-0", "spot", None)]));
    for (from, to) in [("update", "hunter2"), ("spot", "hunter2"), ("1.2", "2.0"), ("[{", "[\"hunter2\",{")] {
        let error =
            check(good.replace(from, to).as_bytes(), &Catalog::builtin(), &Rules::default()).unwrap_err();
        assert!(!error.to_string().contains("hunter2"), "{error}");
    }
}

#[test]
fn the_largest_fleet_is_not_too_large() {
    let mut full = node("i-0", "spot", Some(1.0));
    (0..20).for_each(|extra| full[extra.to_string()] = json!("text"));
    let mut change = growth(json!({}), json!({}), &vec![full; engine::fleet::MOST_NODES as usize - 1]);
    let marks: Json = (0..engine::fleet::MOST_NODES).map(|rank| (rank.to_string(), json!({}))).collect();
    for tree in ["before_sensitive", "after_sensitive"] {
        change[tree] = json!({ "nodes": marks });
    }
    assert_eq!(report(&change, 0.0).fleets[0].nodes_after, Some(engine::fleet::MOST_NODES as usize));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn foreign_text_stays_inside_its_cell(text in "[ -~\n\u{1b}]{0,12}") {
        let markdown = markdown::code(&model::text::printable(&text));
        let inner = match markdown.strip_prefix("<code>") {
            Some(rest) => rest.strip_suffix("</code>").filter(|inner| !inner.contains(['*', '[', '_', '\\'])),
            None => markdown.strip_prefix('`').and_then(|rest| rest.strip_suffix('`')),
        };
        prop_assert!(inner.is_some_and(|inner| !inner.contains(['`', '|', '<', '\n', '\u{1b}'])), "{markdown}");
    }
}
