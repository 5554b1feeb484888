//! Bringing a running fleet into another state.

use serde_json::json;

use crate::harness::*;

both_clients!(
    a_matching_configuration_keeps_every_node,
    outdated_nodes_survive_an_import_with_on_change_replace,
    a_generated_configuration_keeps_every_node,
    a_configuration_that_lacks_what_its_nodes_have_is_warned_of,
    one_of_two_namesakes_is_imported_by_its_id,
    what_cannot_be_imported_is_explained,
);

fn forget_state(lab: &Lab) {
    std::fs::remove_file(lab.path().join("terraform.tfstate")).unwrap();
    lab.cloud.forget_calls();
}

fn a_matching_configuration_keeps_every_node(client: Client) {
    let lab = Lab::in_ohio(client, &reservation("cr-0000000a", "type = \"capacity-block\"; count = 4"))
        .with_provider("default_tags = { team = \"ml\" }");
    let settings = "reservation_ids = [\"cr-0000000a\"]; interconnect = \"rdma\"; user_data = \"x\"; on_change = \"replace\"; tags = { a = \"b\" }";
    lab.fleet(&h100(4, settings)).apply().succeeds();
    // A gap in the ranks survives too.
    lab.fleet(&h100(3, &format!("{settings}; evict = [\"{}\"]", lab.ids()[1]))).apply().succeeds();
    lab.fleet(&h100(3, settings)).apply().succeeds();
    let before = lab.state();
    for id in ["train", "aws/us-east-2/train"] {
        forget_state(&lab);
        lab.run(&["import", "gpu_fleet.train", id]).succeeds();
        lab.apply().succeeds().says("0 destroyed");
        assert_eq!(lab.state(), before);
        assert_eq!(lab.cloud.writes().len(), 0);
        lab.plan().is_empty_plan();
    }
    lab.finish();
}

fn outdated_nodes_survive_an_import_with_on_change_replace(client: Client) {
    let lab = Lab::in_ohio(client, &room("p5.*", "a", 2));
    let replacing = |text: &str| h100(2, &format!("on_change = \"replace\"; user_data = {text:?}"));
    lab.fleet(&h100(2, "")).apply().succeeds();
    let ids = lab.ids();
    forget_state(&lab);
    lab.fleet_and(&replacing("new"), &block("import", "to = gpu_fleet.train; id = \"train\""));
    lab.apply().succeeds().says("0 destroyed");
    assert_eq!(lab.ids(), ids);
    assert_eq!(lab.state()["nodes"]["0"]["outdated"], true);
    lab.plan().is_empty_plan();
    lab.fleet(&replacing("newer")).plan().says("must be replaced");
}

fn a_generated_configuration_keeps_every_node(client: Client) {
    let spot = block("capacity \"p5.*\"", "zones = [\"b\"]; spot = 1");
    let scenario = block(
        "aws",
        &(block("region \"us-east-2\"", &spot) + &block("region \"us-west-2\"", &room("p5.*", "a", 2))),
    );
    let lab = Lab::new(client, &scenario).with_provider("aws { regions = [\"us-east-2\", \"us-west-2\"] }");
    lab.fleet(&h100(
        3,
        "placement = \"anywhere\"; markets = [\"spot\", \"on_demand\"]; tags = { a = \"b\" }",
    ))
    .apply()
    .succeeds();
    let before = lab.state();
    forget_state(&lab);

    let deny = |actions: &str| lab.cloud.amend(&ohio(&format!("deny = [{actions}]")));
    deny("\"ec2:DescribeInstances\"");
    for id in ["train", "aws/us-west-2/train"] {
        lab.declare(&block("import", &format!("to = gpu_fleet.train; id = {id:?}")));
        lab.run(&["plan", "-generate-config-out=part.tf"])
            .says("may have more nodes")
            .says("aws us-east-2: denied");
        std::fs::remove_file(lab.path().join("part.tf")).unwrap();
    }
    deny("");
    lab.run(&["plan", "-generate-config-out=generated.tf"])
        .succeeds()
        .says("1 to import, 0 to add, 0 to change, 0 to destroy");
    lab.apply().succeeds();
    let kept = |state: &serde_json::Value| {
        json!([state["id"], state["nodes"], state["hardware"], state["hourly_cost"], state["tags_all"]])
    };
    assert_eq!(kept(&lab.state()), kept(&before));
    assert_eq!(lab.cloud.writes().len(), 0);
    lab.plan().is_empty_plan();
}

fn a_configuration_that_lacks_what_its_nodes_have_is_warned_of(client: Client) {
    let lab = Lab::in_ohio(client, &room("p5.*", "a", 1));
    lab.fleet(&h100(1, "user_data = \"#!/bin/sh\"")).apply().succeeds();
    forget_state(&lab);
    lab.declare(&block("import", "to = gpu_fleet.train; id = \"train\""));
    lab.run(&["plan", "-generate-config-out=generated.tf"]).succeeds().says("differs from what was imported");
}

fn one_of_two_namesakes_is_imported_by_its_id(client: Client) {
    let lab = Lab::in_ohio(client, &room("p5.*", "a", 3));
    lab.fleet(&h100(3, "")).apply().succeeds();
    let (before, ids) = (lab.state(), lab.ids());
    lab.cloud.retag(&ids[2], json!({ "gpu-fleet:id": "fleet-0000000000000002" }));
    forget_state(&lab);

    let exact = format!("aws/us-east-2/{}", before["id"].as_str().unwrap());
    lab.fleet(&h100(2, "")).run(&["import", "gpu_fleet.train", "train"]).fails().says(&exact);
    let listing = Running::start(lab.command(GPUFLEET).args(["fleets", "--region", "us-east-2", "--json"]));
    assert_eq!(listing.wait().succeeds().json()["fleets"][1]["import_id"], exact);
    lab.run(&["import", "gpu_fleet.train", &exact]).succeeds();
    lab.apply().succeeds();
    assert_eq!(lab.ids(), ids[..2]);
    lab.destroy().succeeds();
    assert_eq!(lab.cloud.live_values("id"), ids[2..]);
}

fn what_cannot_be_imported_is_explained(client: Client) {
    let lab = Lab::in_ohio(client, "");
    let import = |id| lab.fleet(&h100(1, "")).run(&["import", "gpu_fleet.train", id]).fails();
    import("us-east-2/train").says("Write NAME, aws/REGION/NAME or oci/REGION/COMPARTMENT/NAME");
    import("tr*").says("is not a name");
    import("train").says("No running node in aws us-east-2 has that name");
    lab.cloud.amend("aws { deny = [\"ec2:DescribeInstances\"] }");
    import("train").says("needs ec2:DescribeInstances").never_says("was not found");
}
