//! Situations in which other tools lose, double or give back nodes.

use serde_json::json;

use crate::harness::oci::{H100, ashburn, at_ashburn};
use crate::harness::*;

both_clients!(
    create_before_destroy_leaves_the_nodes_running,
    a_second_state_with_the_same_name_launches_nothing,
    fleets_created_together_under_one_name_never_terminate_each_other,
    credentials_for_another_account_change_nothing,
    the_sandbox_cannot_empty_a_real_state,
    unfinished_nodes_of_another_configuration_are_left_for_the_user,
    a_create_finds_nodes_that_its_first_look_missed,
    a_launch_that_is_never_answered_stops_the_search,
    a_failed_undo_leaves_the_nodes_for_the_next_apply,
    an_interrupted_create_with_enough_nodes_is_not_tainted,
    a_killed_scale_up_is_named_by_the_next_plan,
    no_secret_reaches_a_trace_log,
);

fn roomy(client: Client) -> Lab {
    Lab::in_ohio(client, "capacity \"p*\" { on_demand = 8 }")
}

fn kill_while_launching(lab: &Lab) -> Vec<String> {
    let apply = lab.begin_launching();
    apply.kill();
    apply.wait();
    lab.cloud.release(false);
    lab.cloud.live_values("id")
}

fn create_before_destroy_leaves_the_nodes_running(client: Client) {
    let lab = roomy(client);
    let arguments = "on_change = \"replace\"; lifecycle { create_before_destroy = true }";
    lab.fleet(&h100(2, arguments)).apply().succeeds();
    let ids = lab.ids();
    lab.fleet(&h100(2, &format!("{arguments}; disk_gb = 300")))
        .apply()
        .fails()
        .says("the replacement needs a new name");
    assert_eq!(lab.ids(), ids);
    assert_eq!(lab.state_json()["resources"][0]["instances"].as_array().unwrap().len(), 1);
    lab.assert_state_holds_all(2);
}

fn a_second_state_with_the_same_name_launches_nothing(client: Client) {
    let lab = roomy(client);
    let rdma = |count| {
        block("resource \"gpu_fleet\" \"train\"", &h100(count, "name = \"train\"; interconnect = \"rdma\""))
    };
    let second = lab.cloud.workspace(client);
    second.configure(rdma(0)).apply().succeeds();
    lab.declare(&rdma(2)).apply().succeeds();
    lab.cloud.forget_calls();

    second.configure(rdma(2)).apply().fails().says("id = \"aws/us-east-2/train\"");
    second.destroy().succeeds();
    second.apply().fails().says("already has this name");
    assert_eq!(lab.cloud.launch_zones().len(), 0);
    lab.assert_state_holds_all(2);
    lab.finish();
}

fn fleets_created_together_under_one_name_never_terminate_each_other(client: Client) {
    let lab = roomy(client);
    lab.fleet(&h100(2, "count = 2")).apply().fails().says("already has this name");
    lab.assert_state_holds_all(2);
    lab.destroy().succeeds();

    // From two states, both first looks can come before either launch.
    let (cloud, second) = (&lab.cloud, lab.cloud.workspace(client));
    let fleet = block("resource \"gpu_fleet\" \"train\"", &h100(2, "name = \"train\""));
    let held = || cloud.all_calls().iter().filter(|call| call["held"] == true).count();
    cloud.forget_calls();
    cloud.amend(&fault("action = \"ec2:RunInstances\"; effect = \"hold_before\""));
    cloud.amend(&fault("action = \"ec2:CreateTags\"; times = 2; effect = \"hold_before\""));
    let applies = [&lab.workspace, &second].map(|it| it.configure(&fleet).spawn(&["apply", "-auto-approve"]));
    wait_until("both are launching", || held() == 2);
    cloud.release(true);
    wait_until("both have looked again", || held() == 2);
    cloud.release(true);
    for apply in applies {
        apply.wait().succeeds();
    }
    assert_eq!((cloud.live().len(), cloud.calls("ec2:TerminateInstances").len()), (4, 0));
}

fn credentials_for_another_account_change_nothing(client: Client) {
    let lab = roomy(client);
    lab.cloud.amend(&block("aws", "account \"222222222222\" { access_keys = [\"OTHER\"] }"));
    lab.fleet(&h100(2, "")).apply().succeeds();
    lab.fleet(&h100(3, "")).run(&["plan", "-out=grow"]).succeeds();
    let ids = lab.ids();
    lab.env("AWS_ACCESS_KEY_ID", "OTHER");
    for command in [
        &["apply", "grow"][..],
        &["apply", "-auto-approve"],
        &["destroy", "-auto-approve"],
        &["destroy", "-auto-approve", "-refresh=false"],
    ] {
        lab.run(command)
            .fails()
            .says("in aws account sandbox-123456789012, and these credentials are for sandbox-222222222222");
        assert_eq!(lab.ids()[..2], ids);
    }
    lab.assert_state_holds_all(2);
}

fn the_sandbox_cannot_empty_a_real_state(client: Client) {
    let role = block("assume_role", "role_arn = \"arn:aws:iam::222222222222:role/r\"");
    let real = roomy(client).with_provider(&block("aws", &role));
    real.env("GPUFLEET_SANDBOX_URL", "");
    real.fleet(&h100(2, "")).apply().succeeds();
    let ids = real.ids();
    let sandbox = Cloud::start(&ohio(""));
    sandbox.attach(&real);
    real.destroy().fails().says("account 222222222222, and these credentials are for sandbox-222222222222");
    assert_eq!(real.ids(), ids);
}

fn unfinished_nodes_of_another_configuration_are_left_for_the_user(client: Client) {
    let lab = roomy(client);
    let orphans = kill_while_launching(lab.fleet(&h100(2, "")));
    let id = lab.cloud.live()[0]["tags"]["gpu-fleet:id"].as_str().unwrap().to_owned();
    for other in [
        h100(2, "disk_gb = 300"),
        h100(2, "markets = [\"spot\"]"),
        "node_count = 2\naccelerators = { A100 = 8 }".to_owned(),
    ] {
        lab.fleet(&other).apply().fails().says(&format!("gpufleet sweep --fleet {id} --region us-east-2"));
        assert_eq!(lab.cloud.live_values("id"), orphans);
    }
    // A smaller fleet recovers what it needs, and terminates the rest.
    lab.fleet(&h100(1, ""))
        .apply()
        .succeeds()
        .says("Recovers what an interrupted apply launched")
        .says("recovers 1 node")
        .never_says("launches")
        .says("terminated 1 surplus node");
    assert!(orphans.contains(&lab.ids()[0]));
    lab.assert_state_holds_all(1);
}

fn a_create_finds_nodes_that_its_first_look_missed(client: Client) {
    let lab = roomy(client);
    lab.cloud.amend("aws { listing_lag = \"4s\" }");
    kill_while_launching(lab.fleet(&h100(2, "")));
    // Within the same second, they would be taken for those of an apply that is still running.
    let killed = jiff::Timestamp::now().as_second();
    wait_until("the next second", || jiff::Timestamp::now().as_second() > killed);
    lab.apply().succeeds();
    lab.assert_state_holds_all(2);
}

fn a_launch_that_is_never_answered_stops_the_search(client: Client) {
    let lab = roomy(client);
    lab.cloud.amend(&fault("action = \"ec2:RunInstances\"; effect = \"html\""));
    lab.fleet(&h100(2, "")).apply().fails().says("gave no clear answer").never_says("no capacity");
    let calls = lab.cloud.calls("ec2:RunInstances");
    assert!(calls.len() > 1 && calls.iter().all(|call| call["params"] == calls[0]["params"]));
}

fn a_failed_undo_leaves_the_nodes_for_the_next_apply(client: Client) {
    let lab = Lab::in_ohio(client, &room("p5.*", "a", 2));
    lab.cloud.amend("aws { deny = [\"ec2:TerminateInstances\"] }");
    let run =
        lab.fleet(&h100(3, "placement = \"region\"")).apply().fails().says("needs ec2:TerminateInstances");
    let ids = lab.cloud.live_values("id");
    run.says("are still running").says(&ids.join(", "));
    assert_eq!((lab.state(), ids.len()), (json!(null), 2));

    lab.cloud.amend("aws { deny = [] }");
    lab.fleet(&h100(2, "")).apply().succeeds();
    assert_eq!(lab.cloud.live_values("id"), ids);
    lab.assert_state_holds_all(2);
}

fn an_interrupted_create_with_enough_nodes_is_not_tainted(client: Client) {
    let lab = roomy(client);
    lab.cloud.amend("aws { startup_time = \"1h\" }");
    let apply = lab.fleet(&h100(2, "")).begin_launching();
    apply.interrupt();
    lab.cloud.release(true);
    apply.wait().says("They are all in state");
    assert_eq!(lab.node_values("state"), ["starting"; 2]);
    assert_eq!(lab.state_json()["resources"][0]["instances"][0]["status"], json!(null));
    assert!(lab.cloud.live().iter().all(|node| node["tags"]["gpu-fleet:owned"] == "1"));
    lab.finish();
}

fn a_killed_scale_up_is_named_by_the_next_plan(client: Client) {
    let lab = roomy(client);
    lab.fleet(&h100(1, "")).apply().succeeds();
    let all = kill_while_launching(lab.fleet(&h100(3, "")));
    let first = lab.ids();
    let run = lab.fleet(&h100(1, "")).apply().succeeds().says("terminates 2 nodes");
    all.iter().filter(|id| !first.contains(id)).fold(run, |run, id| run.says(&format!("({id})")));
    assert_eq!(lab.ids(), first);
    lab.assert_state_holds_all(1);
}

fn no_secret_reaches_a_trace_log(client: Client) {
    let oci = ashburn("", &room(H100, "AD-1", 1));
    let lab = Lab::new(client, &(ohio(&room("p5.*", "b", 1)) + &oci));
    let config =
        lab.cloud.environment().into_iter().find(|(name, _)| name == "OCI_CLI_CONFIG_FILE").unwrap().1;
    let key = std::fs::read_to_string(std::path::Path::new(&config).with_file_name("key.pem")).unwrap();
    let aws = "access_key = \"AKID\"; secret_key = \"hunter2-key\"; token = \"hunter2-token\"";
    let role = block(
        "assume_role",
        "role_arn = \"arn:aws:iam::123456789012:role/r\"; external_id = \"hunter2-external\"",
    );
    let lab = lab.with_provider(
        &(block("aws", &format!("{aws}; {role}"))
            + &block("oci", "private_key = file(\"key.pem\"); private_key_password = \"hunter2-phrase\"")),
    );
    let ashburn = at_ashburn("");
    lab.write("key.pem", &key).env("TF_LOG", "trace");
    lab.cloud.amend(&fault("writes = true; times = 1; effect = \"html\""));
    let run = lab
        .fleet(&h100(
            2,
            &format!("placement = \"anywhere\"; user_data = \"hunter2-data\"; {}{ashburn}", location("")),
        ))
        .apply()
        .succeeds();
    assert_eq!(lab.node_values("cloud"), ["aws", "oci"]);
    assert!(run.stderr.contains("called AWS"), "the provider's log is missing");
    // The second is how user data starts in base64.
    for secret in ["hunter2", "aHVudGVyMi1kYXRh", "Signature=", "signature=", key.lines().nth(3).unwrap()] {
        assert!(!run.stderr.contains(secret) && !run.stdout.contains(secret), "{secret}");
    }
}

/// One client is enough here, and these take the longest.
#[test]
fn bad_replies_end_in_a_clear_error_and_change_nothing() {
    Client::Tofu.test(|client| {
        let places = [
            (ohio(&room("p5.*", "a", 1)), location("")),
            (ashburn("", &room(H100, "AD-1", 1)), at_ashburn("")),
        ];
        std::thread::scope(|scope| {
            for ((scenario, place), effect) in
                itertools::iproduct!(&places, ["truncate", "html", "oversize", "hang"])
            {
                scope.spawn(move || {
                    let lab = Lab::new(client, scenario);
                    lab.fleet(&h100(1, place)).apply().succeeds();
                    let before = lab.state();
                    lab.cloud.amend(&fault(&format!("action = \"*Instances\"; effect = \"{effect}\"")));
                    lab.apply()
                        .fails()
                        .says("Could not list instances")
                        .says("no answer")
                        .never_says("<html");
                    assert_eq!(lab.state(), before);
                });
            }
        });
    });
}
