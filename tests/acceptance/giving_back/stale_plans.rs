//! Apply acts on the world that was planned.

use super::*;

both_clients!(
    a_shrink_stops_when_its_survivors_are_gone,
    a_destroy_names_the_nodes_that_its_plan_did_not,
    a_copy_that_was_untagged_since_the_plan_is_spared,
    an_eviction_that_names_no_node_is_told,
    a_resized_node_is_shown_as_it_is,
);

fn a_shrink_stops_when_its_survivors_are_gone(client: Client) {
    on_both_clouds(client, |lab, place| {
        lab.fleet(&(h100(4, "") + place)).apply().succeeds();
        let ids = lab.ids();
        lab.fleet(&(h100(2, "") + place)).run(&["plan", "-out=saved"]).succeeds();
        ids[..2].iter().for_each(|id| lab.cloud.intervene(id, "terminate"));
        lab.run(&["apply", "saved"]).fails().says("the plan is out of date").says(&ids[0]).says("Plan again");
        lab.apply().succeeds();
        assert_eq!((&lab.ids()[..], lab.terminations()), (&ids[2..], 0));
    });
}

fn a_destroy_names_the_nodes_that_its_plan_did_not(client: Client) {
    let (lab, _) = on_aws(client);
    lab.fleet(&h100(2, "")).apply().succeeds();
    lab.run(&["plan", "-destroy", "-out=saved"]).succeeds();
    let planned_from = lab.state_json();
    lab.fleet(&h100(4, "")).apply().succeeds();
    let ids = lab.ids();
    // As if the state of that apply had not been saved. The client refuses a plan for an older one.
    lab.edit_state(|state| *state = planned_from);
    lab.run(&["apply", "saved"])
        .succeeds()
        .says("2 nodes that the plan did not name")
        .says(&ids[2])
        .says(&ids[3]);
    lab.assert_nothing_is_left();
}

fn a_copy_that_was_untagged_since_the_plan_is_spared(client: Client) {
    let (lab, _) = on_aws(client);
    lab.fleet(&h100(1, "")).apply().succeeds();
    let copy = lab.cloud.copy(&lab.ids()[0], None);
    lab.run(&["plan", "-out=shrink"]).succeeds().says(&copy);
    lab.cloud.retag(&copy, serde_json::json!({ "gpu-fleet:id": null }));
    lab.run(&["apply", "shrink"]).fails().says(&format!("A new plan would keep {copy}"));

    lab.cloud.retag(&copy, serde_json::json!({ "gpu-fleet:id": lab.state()["id"] }));
    lab.run(&["plan", "-destroy", "-out=destroy"]).succeeds().says(&copy);
    lab.cloud.retag(&copy, serde_json::json!({ "gpu-fleet:id": null }));
    lab.run(&["apply", "destroy"]).succeeds();
    assert_eq!(lab.cloud.live_values("id"), [copy]);
}

fn an_eviction_that_names_no_node_is_told(client: Client) {
    let (lab, _) = on_aws(client);
    lab.fleet(&h100(2, "")).apply().succeeds();
    let cut = &lab.ids()[0][..12];
    lab.fleet(&h100(1, &format!("evict = [{cut:?}]"))).plan().says(&format!("It does not hold {cut}."));
}

fn a_resized_node_is_shown_as_it_is(client: Client) {
    let (lab, _) = on_aws(client);
    lab.fleet(&h100(2, "")).apply().succeeds();
    let (ids, prices) = (lab.ids(), lab.node_values("hourly_cost"));
    lab.cloud.resize(&ids[1], "g5.xlarge");
    lab.refresh().succeeds();
    assert_eq!(lab.node_values("instance_type"), ["p5.48xlarge", "g5.xlarge"]);
    assert_eq!(lab.node_values("hourly_cost"), [&prices[0], "1.006"]);
    assert_eq!(lab.state()["hardware"]["g5.xlarge"]["accelerator"], "A10G");

    // It does not fit, but that is no doing of this change.
    lab.fleet(&h100(2, "fallback_accelerators = [{ H200 = 8 }]")).apply().succeeds();
    assert_eq!(lab.ids(), ids);
}
