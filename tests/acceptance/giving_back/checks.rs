//! Check, then give back.

use super::*;
use crate::harness::oci::SUBNET;

both_clients!(
    a_mistyped_reference_costs_no_node,
    a_mistyped_oci_security_group_costs_no_node,
    an_update_checks_again_at_apply,
    a_denied_check_is_called_unknown,
    no_node_goes_for_a_launch_that_has_no_room,
    a_plan_that_only_launches_accepts_what_its_apply_makes,
    a_location_that_cannot_be_resolved_replaces_nothing,
    a_replacement_is_not_planned_blind,
    a_location_that_holds_no_node_replaces_none,
    the_second_location_in_a_zone_is_asked,
);

const REPLACE: &str = "on_change = \"replace\"";

fn with_references(client: Client) -> Lab {
    let groups = block("security_group \"sg-0000000a\"", "name = \"ssh\"")
        + &block("security_group \"sg-0000000b\"", "name = \"far\"; vpc = \"vpc-0000000b\"");
    let lab = Lab::in_ohio(client, &(room("p5.*", "a", 8) + &groups));
    lab.cloud.amend(&block("aws", "key_pairs = [\"ops\"]; instance_profiles = [\"node\"]"));
    lab
}

fn evict(id: &str) -> String {
    format!("evict = [{id:?}]")
}

fn a_mistyped_reference_costs_no_node(client: Client) {
    let lab = with_references(client);
    lab.fleet(&(h100(2, "") + &location(""))).apply().succeeds();
    let ids = lab.ids();
    for (line, cause) in [
        ("security_group_ids = [\"sg-0000000c\"]", "\"sg-0000000c\" in `security_group_ids` does not exist"),
        ("security_group_ids = [\"sg-0000000b\"]", "belongs to vpc-0000000b"),
        ("key_name = \"opps\"", "\"opps\" in `key_name` does not exist"),
        ("instance_profile = \"nod\"", "\"nod\" in `instance_profile` does not exist"),
    ] {
        for reason in [REPLACE, &evict(&ids[0])] {
            lab.fleet(&(h100(2, reason) + &location(line))).apply().fails().says(cause);
        }
    }
    // The mistake is harmless while nothing is launched, until someone asks for a replacement.
    lab.fleet(&(h100(2, "") + &location("key_name = \"opps\""))).apply().succeeds();
    lab.run(&["apply", "-auto-approve", "-replace=gpu_fleet.train"]).fails().says("\"opps\"");
    lab.run(&["taint", "gpu_fleet.train"]).succeeds();
    lab.apply().fails().says("\"opps\"");
    lab.run(&["untaint", "gpu_fleet.train"]).succeeds();
    assert_eq!((lab.ids(), lab.terminations()), (ids, 0));

    let sound = "security_group_ids = [\"sg-0000000a\"]; key_name = \"ops\"; instance_profile = \"node\"";
    lab.fleet(&(h100(2, REPLACE) + &location(sound))).apply().succeeds().says("1 destroyed");
    lab.assert_state_holds_all(2);
}

fn a_mistyped_oci_security_group_costs_no_node(client: Client) {
    let id = |name: &str| format!("ocid1.networksecuritygroup.oc1.iad.{name}");
    let group = |name: &str, lines| block(&format!("security_group {:?}", id(name)), lines);
    let (lab, place) = on_oci(client);
    let groups = [
        group("ssh", ""),
        group("far", "vcn = \"ocid1.vcn.oc1.iad.far\""),
        group("old", "state = \"TERMINATING\""),
    ];
    lab.cloud.amend(&ashburn("", &groups.concat()));
    lab.fleet(&(h100(2, "") + &place)).apply().succeeds();
    let ids = lab.ids();
    let naming = |name| at_ashburn(&format!("security_group_ids = [{:?}]", id(name)));
    for (name, cause) in [("shh", "does not exist"), ("far", "belongs to"), ("old", "is TERMINATING")] {
        for reason in [REPLACE, &evict(&ids[0])] {
            lab.fleet(&(h100(2, reason) + &naming(name))).apply().fails().says(&id(name)).says(cause);
        }
    }
    assert_eq!(lab.terminations(), 0);
    lab.fleet(&(h100(2, &evict(&ids[0])) + &naming("ssh"))).apply().succeeds();
    lab.assert_state_holds_all(2);
}

fn an_update_checks_again_at_apply(client: Client) {
    let lab = with_references(client);
    let place = location("key_name = \"ops\"; instance_profile = \"node\"");
    lab.fleet(&(h100(2, "") + &place)).apply().succeeds();
    let before = lab.state();
    lab.fleet(&(h100(2, &evict(&lab.ids()[0])) + &place));
    // The client plans again before it applies, so that is left without checks.
    lab.env("GPUFLEET_PLAN_CHECKS", "off");
    for (change, cause) in [
        ("key_pairs = []", "\"ops\" in `key_name` does not exist"),
        ("key_pairs = [\"ops\"]; deny = [\"iam:PassRole\"]", "A dry run of it failed"),
    ] {
        lab.run(&["plan", "-out=saved"]).succeeds();
        lab.cloud.amend(&block("aws", change));
        lab.run(&["apply", "saved"]).fails().says(cause);
        assert_eq!((&lab.state(), lab.terminations()), (&before, 0));
    }
}

fn no_node_goes_for_a_launch_that_has_no_room(client: Client) {
    let full = reservation("cr-0000000a", "count = 3; used = 2");
    let lab =
        Lab::in_ohio(client, &(room("p5.*", "a", 8) + &full + &reservation("cr-0000000b", "count = 2")));
    lab.fleet(&h100(2, "")).apply().succeeds();
    let evicting = evict(&lab.ids()[0]);
    let arm = location(&format!("image_id = {ARM_IMAGE:?}"));
    lab.fleet(&(h100(2, &format!("min_node_count = 1; {evicting}")) + &arm)).apply().fails().says("arm64");
    let moving = format!("{REPLACE}; disk_gb = 300; reservation_ids = [\"cr-0000000a\"]");
    lab.fleet(&h100(2, &moving)).apply().fails().says("would then have room for 1 node");
    assert_eq!(lab.terminations(), 0);

    // Its own slots come back.
    let reserved = "reservation_ids = [\"cr-0000000b\"]";
    for size in [300, 400] {
        lab.fleet(&h100(2, &format!("{REPLACE}; disk_gb = {size}; {reserved}"))).apply().succeeds();
    }
    lab.cloud.amend(&ohio(&reservation("cr-0000000b", "state = \"cancelled\"")));
    lab.env("GPUFLEET_PLAN_CHECKS", "warn");
    lab.fleet(&h100(2, &format!("disk_gb = 400; {reserved}; {}", evict(&lab.ids()[0])))).apply().fails();
    lab.assert_state_holds_all(2);
}

fn a_denied_check_is_called_unknown(client: Client) {
    let lab = with_references(client);
    let place = location("key_name = \"ops\"");
    lab.fleet(&(h100(1, "") + &place)).apply().succeeds();
    lab.cloud.amend("aws { deny = [\"ec2:DescribeKeyPairs\"] }");
    lab.fleet(&(h100(1, &evict(&lab.ids()[0])) + &place))
        .apply()
        .succeeds()
        .says("whether \"ops\" in `key_name` exists: denied")
        .never_says("does not exist");
    lab.assert_state_holds_all(1);
}

fn a_plan_that_only_launches_accepts_what_its_apply_makes(client: Client) {
    let lab = with_references(client);
    for (count, name) in [(1, "first"), (2, "second")] {
        let place = location(&format!("key_name = {name:?}; instance_profile = {name:?}"));
        lab.fleet(&(h100(count, "") + &place)).run(&["plan", "-out=saved"]).succeeds();
        lab.cloud.amend(&block("aws", &format!("key_pairs = [{name:?}]; instance_profiles = [{name:?}]")));
        lab.run(&["apply", "saved"]).succeeds();
    }
    lab.assert_state_holds_all(2);
}

fn a_location_that_cannot_be_resolved_replaces_nothing(client: Client) {
    let (lab, _) = on_oci(client);
    let iad = |lines: &str| {
        block("location", &format!("cloud = \"oci\"; region = \"iad\"; subnet_ids = [{SUBNET:?}]; {lines}"))
    };
    lab.fleet(&(h100(2, REPLACE) + &iad(""))).apply().succeeds();
    lab.fleet(&(h100(2, REPLACE) + &iad("") + &iad("compartment_id = \"Training\"")));
    for checks in ["enforce", "off"] {
        lab.env("GPUFLEET_PLAN_CHECKS", checks)
            .apply()
            .fails()
            .says("Training")
            .never_says("must be replaced");
    }
    assert_eq!(lab.terminations(), 0);
}

fn a_replacement_is_not_planned_blind(client: Client) {
    let lab = with_references(client);
    lab.fleet(&(h100(2, REPLACE) + &location(""))).apply().succeeds();
    let changed = h100(2, &format!("{REPLACE}; disk_gb = 300"));
    let later = block("resource \"terraform_data\" \"key\"", "input = \"opps\"");
    lab.fleet_and(&(changed.clone() + &location("key_name = terraform_data.key.output")), &later)
        .apply()
        .fails()
        .says("-target");

    lab.fleet_and(&(changed.clone() + "user_data = terraform_data.key.output\n" + &location("")), &later)
        .apply()
        .fails()
        .says("-target");

    // A copy that the destroy would leave has the name, so the create would be refused.
    let copy = lab.cloud.copy(&lab.ids()[0], Some("t3.micro"));
    lab.fleet(&(changed + &location(""))).apply().fails().says(&format!("This name is also on {copy}"));
    lab.cloud.intervene(&copy, "terminate");

    lab.cloud.amend(&fault("action = \"ec2:DescribeSubnets\"; effect = \"html\""));
    lab.apply().fails().says("is not known to work");
    assert_eq!(lab.terminations(), 0);
}

fn a_location_that_holds_no_node_replaces_none(client: Client) {
    let (lab, place) = on_aws(client);
    lab.fleet(&(h100(2, "") + &place)).apply().succeeds();
    lab.fleet(&(h100(2, "disk_gb = 300") + &place)).apply().succeeds();
    assert_eq!(lab.node_values("outdated"), ["true"; 2]);
    let west = block("location", "cloud = \"aws\"; region = \"us-west-2\"; key_name = \"west\"");
    let arguments = h100(2, &format!("disk_gb = 300; {REPLACE}")) + &place;
    for more in [west, location("key_name = \"other\""), String::new()] {
        lab.fleet(&(arguments.clone() + &more)).apply().succeeds().says("0 destroyed");
    }
    assert_eq!(lab.terminations(), 0);
}

fn the_second_location_in_a_zone_is_asked(client: Client) {
    let subnet = |id: &str, addresses: u32| {
        block(&format!("subnet {id:?}"), &format!("zone = \"a\"; addresses = {addresses}"))
    };
    let denial = fault(
        "action = \"ec2:RunInstances\"; subnet = \"subnet-0000000a\"; error = \"UnauthorizedOperation\"",
    );
    for (addresses, obstacle) in [(0, ""), (9, denial.as_str())] {
        let (lab, _) = on_aws(client);
        lab.cloud.amend(
            &(ohio(&(subnet("subnet-0000000a", addresses) + &subnet("subnet-0000000b", 9))) + obstacle),
        );
        let places =
            location("subnet_ids = [\"subnet-0000000a\"]") + &location("subnet_ids = [\"subnet-0000000b\"]");
        lab.fleet(&(h100(2, "") + &places)).apply().succeeds();
        assert_eq!(lab.cloud.live_values("subnet"), ["subnet-0000000b"; 2]);
    }

    let (lab, _) = on_oci(client);
    let (first, second) = ("ocid1.compartment.oc1..first", "ocid1.compartment.oc1..second");
    lab.cloud.amend(&fault(&format!(
        "action = \"oci:LaunchInstance\"; compartment = {first:?}; error = \"NotAuthorizedOrNotFound\"; status = 404"
    )));
    let places = [first, second].map(|id| at_ashburn(&format!("compartment_id = {id:?}")));
    lab.fleet(&(h100(2, "") + &places.concat())).apply().succeeds();
    assert_eq!(lab.cloud.live_values("compartment"), [second; 2]);
}
