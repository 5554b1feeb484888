//! Renewing the nodes of a running fleet.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::harness::images::*;
use crate::harness::*;

both_clients!(
    a_full_capacity_block_is_reimaged_in_place,
    oci_nodes_are_reimaged_with_or_without_a_work_request,
    the_inference_example_rolls_behind_its_target_group,
    a_bad_image_stops_at_the_first_batch,
    a_zone_with_no_room_leaves_every_old_node_running,
    terminate_first_follows_only_a_limit,
    a_swap_that_the_cloud_refuses_takes_the_next_method,
    a_swap_that_fails_stops_the_rollout,
    a_killed_rollout_is_finished_or_given_up,
    an_eviction_follows_the_rollout_and_is_never_reimaged,
    target_groups_follow_the_fleet,
    an_image_that_is_not_known_yet_may_renew_every_node,
    terminate_first_gives_back_only_what_the_cap_can_replace,
    a_node_that_its_target_group_refuses_stops_the_rollout,
    mistakes_fail_the_plan,
);

const BLOCK: &str = "cr-0000000000000b10c";

fn in_block(count: u32, lines: &str) -> (String, String) {
    let scenario = reservation(BLOCK, &format!("type = \"capacity-block\"; zone = \"a\"; count = {count}"));
    (scenario, format!("reservation_ids = [{BLOCK:?}]; {lines}"))
}

fn renewals(lab: &Lab) -> Value {
    lab.plan_json()["resource_changes"][0]["change"]["after"]["node_renewals"].clone()
}

fn assert_all_have(lab: &Lab, on: On, count: usize, image: &str) {
    lab.assert_state_holds_all(count);
    assert_eq!(lab.cloud.live_values("image"), vec![on.image(image); count]);
    assert_eq!(lab.node_values("image_id"), vec![on.image(image); count]);
    assert_eq!(lab.node_values("outdated"), vec!["false"; count]);
    assert_eq!(lab.state()["status"], "ready");
}

/// U2, before the rollout is asked for.
fn a_full_capacity_block_is_reimaged_in_place(client: Client) {
    let (scenario, lines) = in_block(4, &rolling("reimage", 2));
    let lab = On::Aws.lab(client, 0, "", &scenario);
    lab.fleet(&On::Aws.fleet(4, OLD, &lines, "")).apply().succeeds();
    let (ids, addresses) = (lab.ids(), lab.node_values("private_ip"));
    let unrolled = lines.replace("\"roll\"", "\"new_nodes\"");
    lab.fleet(&On::Aws.fleet(4, NEW, &unrolled, ""))
        .plan()
        .says("leaves 4 running nodes with the old settings")
        .says("on_change = \"roll\"");
    let full = lines.replace("reimage", "launch_first");
    lab.fleet(&On::Aws.fleet(4, NEW, &full, ""))
        .plan()
        .fails()
        .says("no room for a successor")
        .says("add to `methods` \"reimage\"");
    lab.fleet(&On::Aws.fleet(4, NEW, &lines, ""));
    let planned = renewals(&lab);
    assert_eq!(
        planned["1"],
        json!({ "id": ids[1], "reason": "outdated", "methods": ["reimage"], "batch": 2, "successor_id": null })
    );
    assert_eq!(["0", "1", "2", "3"].map(|rank| planned[rank]["batch"].clone()), [1, 2, 2, 3]);
    let after = &lab.plan_json()["resource_changes"][0]["change"]["after"];
    assert_eq!(fields(&after["nodes"]["1"], "id private_ip image_id"), json!([ids[1], addresses[1], null]));
    assert_eq!(after["private_ips"], json!(addresses));
    lab.cloud.forget_calls();
    lab.apply()
        .succeeds()
        .says("renews 4 nodes")
        .says(&format!("batch 1: 0 ({}, outdated) by reimage", ids[0]))
        .says("root disk is lost");
    assert_all_have(&lab, On::Aws, 4, NEW);
    assert_eq!((lab.ids(), lab.node_values("private_ip")), (ids, addresses));
    let actions = texts(&lab.cloud.writes(), "action").into_iter().sorted().dedup().collect_vec();
    assert_eq!(actions, ["ec2:CreateReplaceRootVolumeTask", "ec2:CreateTags"]);
    lab.finish();
}

fn oci_nodes_are_reimaged_with_or_without_a_work_request(client: Client) {
    for answer in [true, false] {
        let lab =
            On::Oci.lab(client, 2, &format!("swap_gives_work_request = {answer}; swap_time = \"1s\""), "");
        let lines = rolling("reimage", 1) + "; node_environment = true";
        lab.fleet(&On::Oci.fleet(2, OLD, &lines, "")).apply().succeeds();
        let ids = lab.ids();
        lab.fleet(&On::Oci.fleet(2, NEW, &lines, "")).apply().succeeds();
        assert_all_have(&lab, On::Oci, 2, NEW);
        assert_eq!(lab.ids(), ids);
        lab.finish();
    }
}

fn web(lab: &Lab) -> Value {
    lab.cloud.all("target_groups").remove(0)
}

fn targets(lab: &Lab) -> Vec<String> {
    texts(web(lab)["targets"].as_array().unwrap(), "id").into_iter().sorted().collect()
}

fn the_inference_example_rolls_behind_its_target_group(client: Client) {
    let group =
        block("target_group \"web\"", "health_check_time = \"500ms\"; deregistration_delay = \"500ms\"");
    let lab = On::Aws.lab(client, 0, "", &(room("g6.*", "a", 6) + &group));
    lab.example("rolling-update", &["main.tf"]).env("TF_VAR_target_group_arn", WEB);
    lab.env("TF_VAR_image_id", On::Aws.image(OLD)).apply().succeeds();
    wait_until("all serve", || texts(web(&lab)["targets"].as_array().unwrap(), "state") == ["healthy"; 4]);
    let old = lab.ids();
    lab.cloud.forget_history();
    lab.env("TF_VAR_image_id", On::Aws.image(NEW))
        .apply()
        .succeeds()
        .says("pays for 2 more nodes")
        .reads_as(client, "example-rolling-update");
    assert_all_have(&lab, On::Aws, 4, NEW);
    assert!(lab.ids().iter().all(|id| !old.contains(id)));
    assert_eq!(targets(&lab), lab.cloud.live_values("id"));
    assert_eq!(fields(&web(&lab), "fewest_healthy disruptions"), json!([4, []]));
    lab.finish();
    assert_eq!(web(&lab)["disruptions"], json!([]));
}

fn a_bad_image_stops_at_the_first_batch(client: Client) {
    for (on, method) in
        [(On::Aws, "reimage"), (On::Oci, "reimage"), (On::Oci, "launch_first"), (On::Aws, "terminate_first")]
    {
        let (lab, lines) = (on.lab(client, 4, "", ""), rolling(method, 2));
        lab.fleet(&on.fleet(3, OLD, &lines, "")).apply().succeeds();
        let ids = lab.ids();
        lab.fleet(&on.fleet(3, BAD, &lines, ""));
        for _ in 0..2 {
            lab.apply().fails().says("its rollout has stopped");
            lab.assert_state_holds_all(3);
            assert_eq!(lab.ids()[1..], ids[1..]);
            let harmed = usize::from(method != "launch_first");
            assert_eq!(
                lab.cloud.live_values("image").iter().filter(|it| it.ends_with(BAD)).count(),
                harmed,
                "{method}"
            );
        }
        assert_eq!(lab.node_values("outdated")[0], (method != "terminate_first").to_string());
        lab.fleet(&on.fleet(3, OLD, &lines, "")).apply().succeeds();
        assert_all_have(&lab, on, 3, OLD);
        assert_eq!(lab.ids()[1..], ids[1..]);
        assert!(
            !json!(lab.cloud.live().iter().map(|it| fields(it, "tags metadata")).collect_vec())
                .to_string()
                .contains("failed")
        );
        lab.finish();
    }
}

fn a_zone_with_no_room_leaves_every_old_node_running(client: Client) {
    for on in On::BOTH {
        let (lab, lines) = (on.lab(client, 2, "", ""), rolling("launch_first terminate_first", 1));
        lab.fleet(&on.fleet(2, OLD, &lines, "")).apply().succeeds();
        let ids = lab.ids();
        let run = lab.fleet(&on.fleet(2, NEW, &lines, "")).apply().fails();
        run.says("No method can renew rank 0")
            .says("add to `methods` \"reimage\"")
            .says("Running as before: 0-1");
        assert_eq!(lab.ids(), ids);
        lab.assert_state_holds_all(2);
    }
}

fn terminate_first_follows_only_a_limit(client: Client) {
    let lines = rolling("launch_first terminate_first", 1);
    let (scenario, reserved) = in_block(2, &lines);
    for lines in [reserved, lines + "; max_hourly_cost = 120"] {
        let lab = On::Aws.lab(client, 4, "", &scenario);
        lab.fleet(&On::Aws.fleet(2, OLD, &lines, "")).apply().succeeds();
        lab.cloud.forget_calls();
        lab.fleet(&On::Aws.fleet(2, NEW, &lines, "")).apply().succeeds().says("may not be had again");
        assert_all_have(&lab, On::Aws, 2, NEW);
        let actions = texts(&lab.cloud.writes(), "action").into_iter().filter(|it| it.ends_with("Instances"));
        assert_eq!(actions.dedup().collect_vec(), ["ec2:TerminateInstances", "ec2:RunInstances"].repeat(2));
    }
}

/// The vendors' pages disagree on each of these.
fn a_swap_that_the_cloud_refuses_takes_the_next_method(client: Client) {
    let spot = "markets = [\"spot\"]";
    for (on, settings, lines, keeps_id) in [
        (On::Aws, "swap_to_smaller_image = \"refused\"", "disk_gb = 500", false),
        (On::Aws, "swap_to_smaller_image = \"works\"", "disk_gb = 500", true),
        (On::Aws, "swap_on_spot = false", spot, false),
        (On::Aws, "swap_on_spot = true", spot, true),
        (On::Oci, "swap_on_metal = false", "", false),
    ] {
        let body = if on == On::Aws {
            block("capacity \"p5.*\"", "zones = [\"a\"]; spot = 2")
        } else {
            String::new()
        };
        let (lab, lines) =
            (on.lab(client, 2, settings, &body), format!("{}; {lines}", rolling("reimage launch_first", 1)));
        lab.fleet(&on.fleet(1, OLD, &lines, "")).apply().succeeds();
        let ids = lab.ids();
        lab.fleet(&on.fleet(1, NEW, &lines, "")).apply().succeeds();
        assert_all_have(&lab, on, 1, NEW);
        assert_eq!(lab.ids() == ids, keeps_id, "{settings}");
    }
    let (scenario, lines) = in_block(1, &rolling("reimage", 1));
    let lab = On::Aws.lab(client, 0, "swap_in_capacity_block = false", &scenario);
    lab.fleet(&On::Aws.fleet(1, OLD, &lines, "")).apply().succeeds();
    lab.fleet(&On::Aws.fleet(1, NEW, &lines, "")).apply().fails().says("terminate_first");
    lab.fleet(&On::Aws.fleet(1, OLD, &lines, "")).apply().succeeds();
    assert_all_have(&lab, On::Aws, 1, OLD);
}

fn a_swap_that_fails_stops_the_rollout(client: Client) {
    for (outcome, words) in
        [("failed", "has its old disk back"), ("failed-detached", "may have no root disk")]
    {
        let (lab, lines) = (On::Aws.lab(client, 2, "", ""), rolling("reimage", 1));
        lab.fleet(&On::Aws.fleet(2, OLD, &lines, "")).apply().succeeds();
        lab.cloud.amend(&block("node", &format!("times = 1; swap = {outcome:?}")));
        lab.fleet(&On::Aws.fleet(2, NEW, &lines, "")).apply().fails().says(words);
        assert_eq!(lab.cloud.live_values("image"), vec![On::Aws.image(OLD); 2]);
        assert_eq!(lab.state()["status"], if outcome == "failed" { "ready" } else { "degraded" });
        // The console still says that the old image is ready.
        let run = lab.fleet(&On::Aws.fleet(2, OLD, &lines, "")).apply();
        assert_eq!(
            [run.code == 0, lab.state()["status"] == "ready"],
            [outcome == "failed"; 2],
            "{}",
            run.text
        );
    }
}

fn a_killed_rollout_is_finished_or_given_up(client: Client) {
    for (image, words) in [(NEW, "Finishes the swap"), (OLD, "terminates successors that have no rank")] {
        let (lab, lines) =
            (On::Aws.lab(client, 4, "", ""), rolling("launch_first", 1) + "; node_environment = true");
        lab.fleet(&On::Aws.fleet(2, OLD, &lines, "")).apply().succeeds();
        let ids = lab.ids();
        let apply = lab.fleet(&On::Aws.fleet(2, NEW, &lines, "")).begin_launching();
        apply.kill();
        apply.wait();
        lab.cloud.release(false);
        let successor = lab.cloud.live_values("id").into_iter().find(|id| !ids.contains(id)).unwrap();
        lab.refresh().succeeds();
        assert_eq!((lab.ids(), &lab.state()["node_successors"]), (ids, &json!({ "0": [successor] })));
        lab.fleet(&On::Aws.fleet(2, image, &lines, "")).apply().succeeds().says(words).says(&successor);
        assert_all_have(&lab, On::Aws, 2, image);
        assert_eq!(lab.ids()[0] == successor, image == NEW);
        let head = lab.node_values("private_ip").remove(0);
        let places = lab
            .cloud
            .live()
            .iter()
            .map(|it| it["tags"]["gpu-fleet:place"].to_string())
            .sorted()
            .collect_vec();
        assert_eq!(places, [format!("\"1 0 0 2 {head}\""), format!("\"1 1 1 2 {head}\"")]);
        lab.finish();
    }
}

fn an_eviction_follows_the_rollout_and_is_never_reimaged(client: Client) {
    let (lab, lines) =
        (On::Aws.lab(client, 3, "", ""), "rollout { methods = [\"reimage\", \"launch_first\"] }");
    lab.fleet(&On::Aws.fleet(2, OLD, lines, "")).apply().succeeds();
    let ids = lab.ids();
    lab.fleet(&On::Aws.fleet(2, OLD, &format!("{lines}; evict = [{:?}]", ids[1]), ""));
    assert_eq!(fields(&renewals(&lab)["1"], "reason methods"), json!(["evicted", ["launch_first"]]));
    lab.cloud.forget_calls();
    lab.apply().succeeds();
    assert_eq!(texts(&lab.cloud.writes(), "action"), ["ec2:RunInstances", "ec2:TerminateInstances"]);
    assert_eq!([lab.ids()[0] == ids[0], lab.ids()[1] == ids[1]], [true, false]);
    lab.finish();
}

fn target_groups_follow_the_fleet(client: Client) {
    let lab = On::Aws.lab(client, 4, "", &block("target_group \"web\"", "deregistration_delay = \"500ms\""));
    let there = format!("target_group_arns = [{WEB:?}]");
    lab.cloud.amend(&block("node", "skip = 2; times = 1; boot = \"failed\""));
    lab.fleet(&On::Aws.fleet(3, OLD, "readiness {}", &there)).apply().succeeds();
    assert_eq!(targets(&lab), lab.ids().into_iter().take(2).sorted().collect_vec());
    lab.fleet(&On::Aws.fleet(1, OLD, "readiness {}", &there)).apply().succeeds();
    assert_eq!((targets(&lab), &web(&lab)["disruptions"]), (lab.ids(), &json!([])));
    lab.fleet(&On::Aws.fleet(1, OLD, "readiness {}", "")).apply().succeeds();
    wait_until("it has drained", || targets(&lab).is_empty());
    lab.cloud.amend(&fault("action = \"elasticloadbalancing:RegisterTargets\"; error = \"AccessDenied\""));
    lab.fleet(&On::Aws.fleet(1, OLD, "readiness {}", &there))
        .apply()
        .fails()
        .says("register nodes in target group");
    lab.cloud.clear_faults();
    lab.apply().succeeds().says("registers nodes in their target groups");
    assert_eq!(targets(&lab), lab.ids());
    lab.finish();
}

fn an_image_that_is_not_known_yet_may_renew_every_node(client: Client) {
    let (lab, lines) = (On::Aws.lab(client, 2, "", ""), rolling("reimage", 1));
    let old = On::Aws.fleet(2, OLD, &lines, "");
    lab.fleet(&old).apply().succeeds();
    let built = format!("resource \"terraform_data\" \"image\" {{ input = {:?} }}", On::Aws.image(NEW));
    lab.fleet_and(&old.replace(&format!("{:?}", On::Aws.image(OLD)), "terraform_data.image.output"), &built);
    lab.apply().succeeds().says("may then renew every node, by reimage");
    assert_all_have(&lab, On::Aws, 2, NEW);
    lab.finish();
}

fn terminate_first_gives_back_only_what_the_cap_can_replace(client: Client) {
    let lab = On::Aws.lab(client, 4, "", &block("capacity \"p5.*\"", "zones = [\"a\"]; spot = 3"));
    let lines = |market: &str| {
        format!("{}; max_hourly_cost = 140; markets = [{market:?}]", rolling("terminate_first", 2))
    };
    lab.fleet(&On::Aws.fleet(3, OLD, &lines("spot"), "")).apply().succeeds();
    lab.fleet(&On::Aws.fleet(3, NEW, &lines("on_demand"), ""));
    lab.apply()
        .fails()
        .says("allows only 2 of these 3 new nodes")
        .says("would not allow as many new nodes as go");
    lab.assert_state_holds_all(3);
}

fn a_node_that_its_target_group_refuses_stops_the_rollout(client: Client) {
    for method in ["launch_first", "reimage"] {
        let lab = On::Aws.lab(client, 3, "", &block("target_group \"web\"", ""));
        lab.cloud.amend(&block("node", &format!("image = {:?}; healthy = false", On::Aws.image(NEW))));
        let (lines, there) = (rolling(method, 1), format!("target_group_arns = [{WEB:?}]"));
        lab.fleet(&On::Aws.fleet(2, OLD, &lines, &there)).apply().succeeds();
        let ids = lab.ids();
        lab.fleet(&On::Aws.fleet(2, NEW, &lines, &there)).apply().fails().says("is not healthy in");
        lab.assert_state_holds_all(2);
        assert_eq!(
            targets(&lab),
            ids.iter().skip(usize::from(method == "reimage")).cloned().sorted().collect_vec()
        );
        let unrolled = lab.fleet(&On::Aws.fleet(2, OLD, "readiness {}", &there)).plan();
        assert_eq!(unrolled.text.contains("whose re-image was not finished"), method == "reimage");
    }
}

fn mistakes_fail_the_plan(client: Client) {
    let lab = On::Aws.lab(client, 2, "", "");
    let lines = rolling("reimage", 1);
    lab.fleet(&On::Aws.fleet(1, OLD, &lines, "")).apply().succeeds();
    let group = |arn: &str| format!("target_group_arns = [{arn:?}]");
    for (image, lines, there, words) in [
        (OLD, rolling("in_place", 1), String::new(), "launch_first"),
        (OLD, rolling("reimage", 0), String::new(), "`batch`"),
        (OLD, lines.clone(), group("web"), "not the ARN of a target group"),
        (OLD, lines.clone(), group(&WEB.replace("us-east-2", "us-west-2")), "is not in us-east-2"),
        (OLD, lines.clone(), group(WEB), "cannot join a target group"),
        ("0000000000000ffff", lines.clone(), String::new(), "Correct `image_id`"),
        (
            NEW,
            rolling("reimage terminate_first", 1) + "; disk_gb = 900",
            String::new(),
            "follows another method only",
        ),
        (NEW, lines.clone() + "; disk_gb = 900", String::new(), "differ in more than `image_id`"),
    ] {
        lab.fleet(&On::Aws.fleet(1, image, &lines, &there)).plan().fails().says(words);
    }
}
