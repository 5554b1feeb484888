//! A held node outranks anything found.

use serde_json::json;

use super::*;

both_clients!(
    instances_without_an_id_are_not_imported,
    a_state_without_an_id_terminates_only_what_it_lists,
    an_id_on_another_name_selects_nothing,
    a_copy_displaces_no_node,
    a_copy_is_left_out_of_an_import,
    of_two_creates_that_want_the_same_nodes_one_fails,
);

/// Fleets `a` and `b` of two nodes each.
fn two_fleets(lab: &Lab, place: &str, count_of_a: u32) {
    let fleet = |name: &str, count| {
        block(
            &format!("resource \"gpu_fleet\" {name:?}"),
            &(h100(count, &format!("name = {name:?}")) + place),
        )
    };
    lab.declare(&(fleet("a", count_of_a) + &fleet("b", 2)));
}

fn retag_all(lab: &Lab, tags: &Value) {
    lab.cloud.live_values("id").iter().for_each(|id| lab.cloud.retag(id, tags.clone()));
}

fn instances_without_an_id_are_not_imported(client: Client) {
    on_both_clouds(client, |lab, place| {
        two_fleets(&lab, place, 2);
        lab.apply().succeeds();
        lab.forget_state();
        for id in [Value::Null, json!("")] {
            retag_all(&lab, &json!({ "gpu-fleet:id": id, "gpu-fleet:spec": null, "gpu-fleet:owned": null }));
            lab.run(&["import", "gpu_fleet.a", "a"]).fails().says("gpu-fleet:id is missing or empty");
        }
        lab.apply().fails().says("remove their gpu-fleet:name tag").never_says("gpufleet sweep");
        assert_eq!((lab.cloud.live().len(), lab.terminations()), (4, 0));
    });
}

/// Gives both fleets `id`, in state and on their nodes.
fn sharing_an_id(client: Client, id: &str) -> (Lab, String) {
    let (lab, place) = on_aws(client);
    two_fleets(&lab, &place, 2);
    lab.apply().succeeds();
    retag_all(&lab, &json!({ "gpu-fleet:id": id }));
    lab.edit_state(|state| {
        (0..2).for_each(|fleet| state["resources"][fleet]["instances"][0]["attributes"]["id"] = json!(id))
    });
    (lab, place)
}

fn assert_destroys_only_a(lab: &Lab) {
    lab.run(&["destroy", "-auto-approve", "-target=gpu_fleet.a"]).succeeds();
    let names: Vec<_> = lab.cloud.live().iter().map(|node| node["tags"]["gpu-fleet:name"].clone()).collect();
    assert_eq!(names, ["b"; 2]);
}

fn a_state_without_an_id_terminates_only_what_it_lists(client: Client) {
    let (lab, _) = sharing_an_id(client, "");
    assert_destroys_only_a(&lab);

    let (lab, place) = sharing_an_id(client, "");
    two_fleets(&lab, &place, 3);
    lab.apply().succeeds();
    assert_eq!((lab.cloud.live().len(), lab.terminations()), (5, 0));
    for name in ["a", "b"] {
        let id = &lab.state_of(name)["id"];
        assert!(
            id.as_str().unwrap().starts_with("fleet-") && lab.node_of(name)["tags"]["gpu-fleet:id"] == *id
        );
    }
    lab.finish();
}

fn an_id_on_another_name_selects_nothing(client: Client) {
    let (lab, _) = sharing_an_id(client, "fleet-shared");
    lab.plan().is_empty_plan();
    retag_all(&lab, &json!({ "gpu-fleet:owned": null }));
    let sweep = ["sweep", "--fleet", "fleet-shared", "--yes"];
    Running::start(lab.command(env!("CARGO_BIN_EXE_gpufleet")).args(sweep))
        .wait()
        .fails()
        .says("several names");
    assert_destroys_only_a(&lab);
}

/// Leaves a fleet of ranks 1 and 2, and returns its nodes.
fn with_a_gap(lab: &Lab, place: &str) -> Vec<String> {
    lab.fleet(&(h100(3, "") + place)).apply().succeeds();
    lab.fleet(&(h100(2, &format!("evict = [{:?}]", lab.ids()[0])) + place)).apply().succeeds();
    lab.ids()
}

fn small_type(place: &str) -> &'static str {
    if place.contains("\"oci\"") { "VM.Standard2.1" } else { "t3.micro" }
}

fn a_copy_displaces_no_node(client: Client) {
    on_both_clouds(client, |lab, place| {
        let ids = with_a_gap(&lab, place);
        let small = lab.cloud.copy(&ids[0], Some(small_type(place)));
        lab.plan().is_empty_plan().says("do not fit").says(&small);

        // One that fits joins, and is the first to go, even after a refresh has put it in state.
        let twin = lab.cloud.copy(&ids[0], None);
        lab.refresh().succeeds();
        lab.apply().succeeds().says(&format!("Terminates: 0 ({twin})"));
        assert_eq!(lab.ids(), ids);

        lab.cloud.intervene(&ids[1], "terminate");
        lab.apply().succeeds();
        assert!(!lab.ids().contains(&small));
        lab.destroy().succeeds().says(&small);
        assert_eq!(lab.cloud.live_values("id"), [small]);
    });
}

fn a_copy_is_left_out_of_an_import(client: Client) {
    let (lab, place) = on_aws(client);
    let ids = with_a_gap(&lab, &place);
    let [small, twin] = [Some("t3.micro"), None].map(|kind| lab.cloud.copy(&ids[0], kind));
    lab.cloud.retag(&small, json!({ "Name": "train-0" }));
    lab.cloud.retag(&twin, json!({ "Name": "scratch" }));
    lab.forget_state();
    lab.run(&["import", "gpu_fleet.train", "train"]).succeeds().says(&small);
    lab.apply().succeeds().says("0 destroyed").says(&format!("({twin})"));
    assert_eq!((lab.ids(), lab.cloud.live().len()), (ids, 3));
}

fn of_two_creates_that_want_the_same_nodes_one_fails(client: Client) {
    // The first is short of a node, so it would undo its launch.
    for count in [2, 3] {
        let lab = Lab::in_ohio(client, &room("p5.*", "a", 2));
        let first = lab.fleet(&h100(count, "placement = \"region\"")).begin_launching();
        let second = lab.cloud.workspace(client);
        second
            .configure(block("resource \"gpu_fleet\" \"train\"", &h100(2, "name = \"train\"")))
            .apply()
            .succeeds();
        lab.cloud.release(true);
        first.wait().fails().says("Another apply of a fleet with this name has claimed");
        assert_eq!((lab.state(), lab.cloud.live().len(), lab.terminations()), (Value::Null, 2, 0));
        second.plan().is_empty_plan();
    }
}
