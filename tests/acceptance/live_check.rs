//! `scripts/live-check`, with the sandbox in the account's place.

use regex_lite::Regex;
use sandbox::Scenario;
use serde_json::{Value, json};

use crate::harness::oci::{COMPARTMENT, SUBNET, ashburn};
use crate::harness::*;

both_clients!(it_passes_on_aws_and_leaves_nothing, it_passes_on_oci_and_leaves_nothing);

const IN_OHIO: [&str; 3] = ["--region", "us-east-2", "--yes"];
const DISK: &str = "Finding its data disk ... passed";
const TAGS: &str = "Reading its interface's tags ... passed";
const READY: &str = "Reading its GPU check and its health ... passed";
const PLACED: &str = "Reading whether the new node knows its place ... passed";
const NO_DISKS: &str = "Looking for disks that remain ... passed";

struct Account {
    cloud: Cloud,
    workspace: Workspace,
}

impl Account {
    fn new(client: Client) -> Option<Self> {
        let cloud = Cloud::serving(Scenario::builtin());
        for name in ["aws", "oci"] {
            cloud.amend(&block(name, "startup_time = \"0s\"; shutdown_time = \"0s\""));
        }
        let workspace = cloud.workspace(client);
        (have_python("boto3, oci") && have(client.program())).then_some(Self { cloud, workspace })
    }

    fn start(&self, arguments: &[&str]) -> Running {
        let mut command = self.workspace.command(script("live-check"));
        command.args(["--programs", programs(), "--client", self.workspace.client.program()]);
        Running::start(command.args(arguments))
    }

    #[track_caller]
    fn report(&self) -> Value {
        let text = std::fs::read_to_string(self.workspace.path().join("live-check.json")).unwrap();
        let details =
            Regex::new(r"\d{12}|ocid1|arn:|\b(i|ami|vol|subnet|fleet|live-check)-\w|(\d+\.){3}\d|Uocm|/tmp");
        assert_eq!(details.unwrap().find(&text).map(|it| it.as_str()), None, "{text}");
        serde_json::from_str(&text).unwrap()
    }

    #[track_caller]
    fn assert_nothing_costs_money(&self) {
        assert_eq!(self.cloud.live().len(), 0);
        let trials = self.cloud.all("reservations").into_iter().filter(|it| it["created_by_api"] == true);
        assert_eq!(trials.filter(|trial| trial["state"] != "cancelled").count(), 0);
    }
}

fn it_passes_on_aws_and_leaves_nothing(client: Client) {
    let Some(account) = Account::new(client) else { return };
    let run =
        account.start(&IN_OHIO).wait().succeeds().says("us-east-2a available").says("The live check passed");
    let run = run.says(DISK).says(TAGS).says(READY).says(PLACED).says(NO_DISKS).never_says("not checked");
    let (before, _) = run.text.split_once("Launching").unwrap();
    assert!(
        before.contains("at most $1.06 an hour") && before.contains("The probe costs at most $0.06"),
        "{before}"
    );
    assert_eq!(texts(&account.cloud.all("instances"), "instance_type"), ["g4dn.xlarge"; 2]);
    assert_eq!(account.cloud.calls("ec2:CreateCapacityReservation").len(), 3);
    account.assert_nothing_costs_money();
}

fn it_passes_on_oci_and_leaves_nothing(client: Client) {
    let Some(account) = Account::new(client) else { return };
    let region = format!("oci/us-ashburn-1/{COMPARTMENT}");
    account.start(&["--region", &region, "--yes"]).wait().fails().says("Name one with --subnet");
    account
        .start(&["--region", &region, "--subnet", SUBNET, "--yes"])
        .wait()
        .succeeds()
        .says("AD-2 available")
        .says(DISK)
        .says(TAGS)
        .says(READY)
        .says(PLACED)
        .says(NO_DISKS);
    assert_eq!(texts(&account.cloud.all("instances"), "compartment"), [COMPARTMENT; 2]);
    assert!(account.report()["calls"].to_string().contains("LaunchInstance"));
    account.assert_nothing_costs_money();
}

#[test]
fn it_reimages_when_given_a_second_image() {
    let Some(account) = Account::new(Client::Tofu) else { return };
    let (ami, image) = ("ami-0000000b", "ocid1.image.oc1.iad.next");
    account.cloud.amend(&ohio(&block(&format!("image {ami:?}"), "root_gb = 100")));
    account
        .cloud
        .amend(&ashburn("", &block(&format!("image {image:?}"), "operating_system = \"Oracle Linux\"")));
    let region = format!("oci/us-ashburn-1/{COMPARTMENT}");
    let in_ashburn = ["--region", &region, "--subnet", SUBNET, "--yes"];
    for (place, image, finding) in
        [(&IN_OHIO[..], ami, "Size: 75 became 100"), (&in_ashburn, image, "kms_key_id: None, kept")]
    {
        let run = account.start(&[place, &["--reimage-to", image]].concat()).wait().succeeds();
        run.says("on the new image ... passed").says(finding).never_says("not checked");
        assert_eq!(account.report()["root_disk_kept"]["id"], false);
    }
    account.assert_nothing_costs_money();
}

#[test]
fn it_rolls_and_times_a_refusal_in_a_report_without_account_details() {
    let Some(account) = Account::new(Client::Terraform) else { return };
    account.cloud.amend(&ohio(&block("capacity \"p5.*\"", "on_demand = 0")));
    let extras = ["--roll", "--scarce-type", "p5.48xlarge"];
    let run = account.start(&[&IN_OHIO[..], &extras].concat()).wait().succeeds().never_says("not checked");
    run.says("it costs $55.04 an hour").says("ran that user data ... passed").says("scarce type ... passed");
    assert_eq!(texts(&account.cloud.all("instances"), "instance_type"), ["g4dn.xlarge"; 3]);
    account.assert_nothing_costs_money();

    let report = account.report();
    let is_refusal = |call: &&Value| call["answer"] == "InsufficientInstanceCapacity";
    let refusal = report["calls"].as_array().unwrap().iter().find(is_refusal).unwrap();
    assert_eq!(fields(refusal, "action count"), json!(["ec2:RunInstances", 3]));
    assert!(refusal["most_seconds"].is_number());
    assert_eq!(fields(&report, "format outcome"), json!([1, "passed"]));
}

#[test]
fn it_tries_adoption_and_the_launch_settings_that_it_is_given() {
    let Some(account) = Account::new(Client::Tofu) else { return };
    let template = block("launch_template \"lt-0000000a\"", &block("version \"1\"", "monitoring = true"));
    account.cloud.amend(&ohio(&(template + &block("target_group \"web\"", "deregistration_delay = \"0s\""))));
    let settings =
        ["--launch-template", "lt-0000000a:1", "--target-group", WEB, "--rdma", "--tag", "Owner=ml"];
    let region = format!("oci/us-ashburn-1/{COMPARTMENT}");
    let in_ashburn = ["--region", &region, "--subnet", SUBNET, "--yes", "--defined-tag", "Ops.Team=ml"];
    for (arguments, used) in [
        ([&IN_OHIO[..], &settings].concat(), "launch_template target_group_arns rdma"),
        ([&in_ashburn[..], &["--kms-key", "ocid1.key.oc1.iad.ours"]].concat(), "kms_key_id defined_tags"),
    ] {
        let run = account.start(&[&arguments[..], &["--adopt"]].concat()).wait().succeeds();
        run.says("adopt it ... passed").says(NO_DISKS);
        assert_eq!(account.report()["setting"]["arguments"], used);
        account.assert_nothing_costs_money();
    }
    assert_eq!(account.cloud.all("instances").len(), 4);
    assert!(account.cloud.all("instances").iter().any(|node| node["tags"]["Owner"] == "ml"));
    assert_eq!(account.cloud.calls("elasticloadbalancing:RegisterTargets").len(), 2);
}

#[test]
fn a_node_whose_adoption_fails_is_terminated_without_its_tags() {
    let Some(account) = Account::new(Client::Tofu) else { return };
    account.cloud.amend(&fault("action = \"ec2:DeleteTags\"; times = 1; effect = \"hold_after\""));
    let check = account.start(&[&IN_OHIO[..], &["--adopt"]].concat());
    account.cloud.await_held();
    account.cloud.amend("aws { deny = [\"ec2:CreateTags\"] }");
    account.cloud.release(true);
    check.wait().fails().says("cannot adopt").says("nothing is left running");
    assert_eq!(account.cloud.all("instances")[0]["tags"]["gpu-fleet:id"], Value::Null);
    account.assert_nothing_costs_money();
}

#[test]
fn it_says_what_it_may_not_look_at() {
    let Some(account) = Account::new(Client::Tofu) else { return };
    account.cloud.amend("aws { deny = [\"ec2:DescribeVolumes\"] }");
    account.start(&IN_OHIO).wait().succeeds().says("remain ... not checked:").says("ec2:DescribeVolumes");
}

#[test]
fn it_goes_on_without_the_console() {
    let Some(account) = Account::new(Client::Tofu) else { return };
    account.cloud.amend("aws { deny = [\"ec2:GetConsoleOutput\"] }");
    account.start(&IN_OHIO).wait().succeeds().says("health ... not checked: Its console could not be read");
}

#[test]
fn a_node_that_fails_its_check_is_not_replaced() {
    let Some(account) = Account::new(Client::Tofu) else { return };
    account.cloud.amend("node { boot = \"failed\" }");
    account.start(&IN_OHIO).wait().fails().says("Rank 0 is failed").says("nothing is left running");
    assert_eq!(account.cloud.all("instances").len(), 1);
    account.assert_nothing_costs_money();
}

#[test]
fn it_spends_nothing_unasked() {
    let Some(account) = Account::new(Client::Tofu) else { return };
    account.start(&IN_OHIO[..2]).wait().exits_with(3).says("an hour").says("Add --yes");
    account
        .start(&["--region", "us-east-2", "--subnet", "${file(\"x\")}"])
        .wait()
        .exits_with(2)
        .says("--subnet");
    for wrong in [["--kms-key", "banana"], ["--target-group", WEB]] {
        account
            .start(&[&IN_OHIO[..], &wrong].concat())
            .wait()
            .fails()
            .says("plan` exited")
            .never_says("an hour,");
    }
    account.cloud.amend(&ohio(&block("quota \"G\"", "on_demand = 4")));
    let small = [&IN_OHIO[..], &["--instance-type", "g4dn.xlarge"]].concat();
    account.start(&small).wait().fails().says("quota for 2 nodes").says("L-DB2E81BA");
    assert_eq!(account.cloud.writes().len(), 0);
}

#[test]
fn it_cleans_up_after_a_failure() {
    let Some(account) = Account::new(Client::Tofu) else { return };
    account
        .cloud
        .amend(&fault("action = \"ec2:RunInstances\"; skip = 1; error = \"InsufficientInstanceCapacity\""));
    account
        .start(&IN_OHIO)
        .wait()
        .fails()
        .says("InsufficientInstanceCapacity")
        .says("nothing is left running");
    assert_eq!(account.report()["outcome"], "failed");
    assert_eq!(account.cloud.all("instances").len(), 1);
    account.assert_nothing_costs_money();
}

#[test]
fn it_cleans_up_however_often_it_is_interrupted() {
    let Some(account) = Account::new(Client::Terraform) else { return };
    for action in ["RunInstances", "TerminateInstances"] {
        account
            .cloud
            .amend(&fault(&format!("action = \"ec2:{action}\"; times = 1; effect = \"hold_after\"")));
    }
    let check = account.start(&IN_OHIO);
    for _held_call in 0..2 {
        account.cloud.await_held();
        [Signal::INT, Signal::TERM, Signal::HUP].into_iter().for_each(|signal| check.signal(signal));
        account.cloud.release(true);
    }
    check.wait().exits_with(130).says("Nothing is left running").never_says("Scaling");
    assert_eq!(account.cloud.all("instances").len(), 1);
    account.assert_nothing_costs_money();
}

#[test]
fn what_it_cannot_clean_up_comes_with_a_command_that_does() {
    let Some(account) = Account::new(Client::Tofu) else { return };
    account.cloud.amend("aws { deny = [\"ec2:TerminateInstances\"] }");
    let run = account
        .start(&IN_OHIO)
        .wait()
        .fails()
        .says("NODES MAY STILL BE RUNNING")
        .never_says("nothing is left");
    assert_eq!(account.cloud.live().len(), 2);

    account.cloud.amend("aws { deny = [] }");
    let printed = run.stdout.lines().find(|line| line.starts_with("  env ")).unwrap();
    let mut shell = account.workspace.command("sh");
    Running::start(shell.args(["-c", &format!("{printed} -auto-approve")])).wait().succeeds();
    account.assert_nothing_costs_money();
}
