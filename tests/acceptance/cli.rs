//! The commands that list hardware, offers and fleets, and that sweep a fleet.

use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::harness::oci::{COMPARTMENT, H100, ashburn, at_ashburn, one_node};
use crate::harness::*;

const ON_A_TERMINAL: &str =
    "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";

both_clients!(
    unfinished_fleets_are_listed_and_swept_on_both_clouds,
    sweep_asks_and_looks_again_before_it_terminates,
);

/// No client is run in it.
fn lab(scenario: &str) -> Lab {
    Lab::new(Client::Terraform, scenario)
}

fn command(workspace: &Workspace, line: &str) -> Command {
    let mut command = workspace.command(GPUFLEET);
    command.args(line.split_whitespace());
    command
}

#[track_caller]
fn run(workspace: &Workspace, line: &str) -> Run {
    Running::start(&mut command(workspace, line)).wait()
}

fn column(items: &Value, field: &str) -> Vec<String> {
    texts(items.as_array().unwrap(), field)
}

struct Terminal {
    child: Child,
    screen: Vec<u8>,
}

impl Terminal {
    fn start(workspace: &Workspace, line: &str) -> Self {
        let mut command = workspace.command("python3");
        command.env("TERM", "xterm").args(["-c", ON_A_TERMINAL, GPUFLEET]).args(line.split_whitespace());
        Self {
            child: command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap(),
            screen: Vec::new(),
        }
    }

    fn await_question(mut self) -> Self {
        while !self.screen.ends_with(b"goes ahead.") {
            let mut byte = [0];
            let read = self.child.stdout.as_mut().unwrap().read_exact(&mut byte);
            assert!(read.is_ok(), "it never asked: {}", String::from_utf8_lossy(&self.screen));
            self.screen.extend(byte);
        }
        self
    }

    /// The exit code, and all that was shown.
    fn finish(mut self, typed: &str) -> (i32, String) {
        self.child.stdin.as_mut().unwrap().write_all(typed.as_bytes()).unwrap();
        self.child.stdout.as_mut().unwrap().read_to_end(&mut self.screen).unwrap();
        (self.child.wait().unwrap().code().unwrap(), String::from_utf8(self.screen).unwrap())
    }
}

fn set_owned(cloud: &Cloud, fleet: &str, owned: Value) {
    for node in cloud.live().iter().filter(|node| node["tags"]["gpu-fleet:name"] == fleet) {
        cloud.retag(node["id"].as_str().unwrap(), json!({ "gpu-fleet:owned": owned }));
    }
}

#[test]
fn every_released_flag_is_still_there() {
    let lab = lab("");
    for line in include_str!("../fixtures/flags-v1.txt").lines() {
        let (name, flags) = line.split_once(' ').unwrap_or((line, ""));
        let help = run(&lab, &format!("{name} -h")).succeeds().stdout;
        let options = help.lines().map(str::trim).filter(|line| line.starts_with('-'));
        let listed: Vec<_> = options.flat_map(|line| line.split([' ', ',']).take(3)).collect();
        flags.split_whitespace().for_each(|flag| assert!(listed.contains(&flag), "{name} {flag}"));
    }
}

#[test]
fn types_lists_the_catalog_without_a_cloud() {
    let lab = lab("");
    let names = |line| column(&run(&lab, &format!("types --json {line}")).succeeds().json()["types"], "name");
    assert_eq!(names("H100:8 --cloud aws"), ["p5.48xlarge"]);
    assert_eq!(names("h100 --cloud aws"), ["p5.4xlarge", "p5.48xlarge"]);
    assert_eq!(names("p4* --min-accelerator-memory-gb 80"), ["p4de.24xlarge"]);
    assert_eq!(names("bm.gpu.h100.8"), [H100]);

    let table = run(&lab, "types H100")
        .succeeds()
        .says("aws p5.48xlarge 8 × H100 80 9.0 192 2048 x86_64 yes yes $55.04");
    let widths: Vec<_> = table.stdout.lines().map(|line| line.chars().count()).collect();
    assert!(widths.iter().all(|width| *width == widths[0]), "{}", table.stdout);

    run(&lab, "types H100 --min-vcpus 9999").exits_with(3).says("No type in the catalog matches");
    run(&lab, "types H10O").fails().says("Did you mean H100");
    run(&lab, "types H100:3").fails().says("are 1, 8");
    run(&lab, "types H100:8:4").exits_with(2).says("more than one count");
    run(&lab, "types --catalog-file absent.hcl").fails().says("--catalog-file").says("absent.hcl");
    assert!(lab.cloud.all_calls().is_empty());
}

#[test]
fn offers_ranks_both_clouds_and_tells_its_verdict_by_exit_code() {
    let scenario = reservation("cr-0123456789abcdef0", "count = 2")
        + "default_vpc = false\nquota \"P\" { on_demand = 1152 }";
    let lab = lab(&(ohio(&scenario) + &ashburn("", &room(H100, "AD-1", 1))));
    // The reservation's two nodes count against the quota of six.
    run(&lab, "offers H100:8 --nodes 4")
        .succeeds()
        .says("1 aws us-east-2a p5.48xlarge 8 × H100 on_demand $55.04 $6.88 live 4 within quota");
    lab.assert_called_only("aws");
    for flags in ["--region us-ashburn-1 --profile absent", "--region oci/iad", "--oci-profile DEFAULT"] {
        lab.cloud.forget_calls();
        run(&lab, &format!("offers H100:8 {flags}")).succeeds().says(H100);
        lab.assert_called_only("oci");
    }
    let first = |flags| {
        let line = format!("offers H100:8 --json --region us-ashburn-1,us-east-2 {flags}");
        let offer = run(&lab, &line).succeeds().json()["offers"][0].clone();
        json!([offer["cloud"], offer["market"]])
    };
    assert_eq!(first(""), json!(["oci", "on_demand"]));
    assert_eq!(first("--order price"), json!(["aws", "on_demand"]));
    assert_eq!(first("--market spot --market on-demand --placement anywhere"), json!(["aws", "spot"]));
    assert_eq!(first("--reservation cr-0123456789abcdef0 --interconnect rdma"), json!(["aws", "reserved"]));

    run(&lab, "offers H100:8 --nodes 5").exits_with(3).says("room for 4 of 5 nodes");
    run(&lab, "offers H100:8 --nodes 7").exits_with(3).says("L-417A185B");
    run(&lab, "offers p5.48xlarge --nodes 5 --min-nodes 4").succeeds();
    run(&lab, "offers H100:8 --max-hourly-cost 50").exits_with(3).says("at least $55.04/h");
    run(&lab, "offers H10O:8").fails().says("Did you mean H100");
    run(&lab, "offers H100:8 --market reserved").exits_with(2).says("needs a --reservation");
    for wrong in ["", "H100:8 --nodes 0", "H100:8 --max-hourly-cost NaN", "H100:8 --region us-ashbrun-1"] {
        run(&lab, &format!("offers {wrong}")).exits_with(2);
    }
    run(&lab, "offers H100:8 --exclude-instance-type p5").exits_with(2).says("write \"p5.*\"");
    run(&lab, "probe BM.GPU.H100.8 --inspect").fails().says("The catalog has BM.GPU.H100.8 on oci");
    run(&lab, "fleets --region iad").succeeds().says("only the compartment ocid1.tenancy");
    lab.cloud.amend("aws { deny = [\"ec2:DescribeSpotPriceHistory\"] }");
    run(&lab, "offers H100:8 --market spot --max-hourly-cost $30")
        .exits_with(4)
        .says("$55.04/h at the catalog's on-demand price");
    lab.cloud.amend("aws { deny = [\"ec2:DescribeCapacityReservations\"] }");
    let unknown = run(&lab, "offers --reservation cr-0123456789abcdef0 --json").exits_with(4).json();
    assert_eq!(unknown["feasible"], Value::Null);
    assert_eq!(lab.cloud.writes(), [] as [Value; 0]);
}

fn unfinished_fleets_are_listed_and_swept_on_both_clouds(client: Client) {
    let lab = Lab::new(client, &(ohio(&room("p5.*", "a", 4)) + &ashburn("", &room(H100, "AD-1", 2))));
    run(&lab, "fleets").succeeds().says("No fleet is running in aws us-east-2.");
    let eight = "accelerators = { H100 = 8 }";
    let in_compartment = at_ashburn(&format!("compartment_id = {COMPARTMENT:?}"));
    let others = one_node("kept", eight) + &one_node("oracle", &format!("{eight}; {in_compartment}"));
    lab.fleet_and(&h100(2, "interconnect = \"rdma\""), &others).apply().succeeds();
    for name in ["train", "oracle"] {
        set_owned(&lab.cloud, name, Value::Null);
    }
    lab.cloud.amend("aws { shutdown_time = \"300ms\" }");
    lab.cloud.forget_calls();

    let everywhere = format!("fleets --region us-east-2 --region us-ashburn-1 --compartment {COMPARTMENT}");
    let listing = run(&lab, &format!("{everywhere} --json")).succeeds().json();
    assert_eq!(column(&listing["fleets"], "name"), ["kept", "oracle", "train"]);
    assert_eq!(listing["hourly_cost"], 245.12);
    let (ids, sweeps) = (column(&listing["fleets"], "id"), column(&listing["fleets"], "sweep_command"));
    run(&lab, &everywhere)
        .succeeds()
        .says("1 p5.48xlarge us-east-2a on_demand $55.04/h running")
        .says("2 p5.48xlarge us-east-2a on_demand $110.08/h unfinished")
        .says(&sweeps[1..].join(" "));
    let sweep =
        |index: usize, flags| run(&lab, &format!("{} {flags}", sweeps[index].replace("gpufleet ", "")));

    sweep(2, "").fails().says("no terminal").says("--yes");
    run(&lab, &format!("sweep --yes --fleet {}", ids[0])).fails().says("is finished");
    run(&lab, "sweep --yes --fleet fleet-0").fails().says("no node in aws us-east-2 has");
    run(&lab, "sweep --yes --fleet *").exits_with(2);
    lab.cloud.amend("aws {\nregion \"us-west-2\" { deny = [\"ec2:DescribeInstances\"] }\n}");
    sweep(2, "--yes --region us-west-2").fails().says("cannot tell whether");
    let partial =
        run(&lab, "fleets --json --region us-east-2,us-west-2").exits_with(4).says("may hold more").json();
    assert_eq!(json!([partial["hourly_cost"], partial["unlisted"][0]["region"]]), json!([null, "us-west-2"]));
    run(&lab, "fleets --region us-west-2").fails().says("ec2:DescribeInstances").never_says("No fleet");
    assert_eq!(lab.cloud.writes(), [] as [Value; 0]);

    sweep(1, "--yes").succeeds().says("terminated 1 node");
    // A sweep that fails after terminating is finished by the next.
    lab.cloud
        .amend(&fault("action = \"ec2:DeleteSecurityGroup\"; times = 1; error = \"UnauthorizedOperation\""));
    sweep(2, "--yes").fails().says("ec2:DeleteSecurityGroup");
    assert_eq!(sweep(2, "--yes --json").succeeds().json()["terminated"], json!([]));
    let mut states = texts(&lab.cloud.all("instances"), "state");
    states.sort();
    assert_eq!(states, ["running", "terminated", "terminated", "terminated"]);
    assert_eq!(lab.node_of("kept")["state"], "running");
    assert!(lab.cloud.all("security_groups").is_empty() && lab.cloud.all("placement_groups").is_empty());
}

fn sweep_asks_and_looks_again_before_it_terminates(client: Client) {
    if !have_python("pty") {
        return;
    }
    let lab = Lab::in_ohio(client, &room("p5.*", "a", 2));
    lab.fleet(&h100(2, "")).apply().succeeds();
    set_owned(&lab.cloud, "train", Value::Null);
    let (id, second) = (lab.state()["id"].clone(), lab.ids().remove(1));
    let ask = || Terminal::start(&lab, &format!("sweep --fleet {}", id.as_str().unwrap())).await_question();
    let ends = |(code, screen): (i32, String), expected, words: &str| {
        assert!(code == expected && screen.contains(words), "{code}: {screen}");
    };
    ends(ask().finish("\n"), 3, &format!("{second} (train-1)"));

    let asking = ask();
    set_owned(&lab.cloud, "train", json!("true"));
    ends(asking.finish("yes\n"), 1, "is finished");
    set_owned(&lab.cloud, "train", Value::Null);

    lab.cloud.retag(&second, json!({ "gpu-fleet:id": null }));
    let asking = ask();
    lab.cloud.retag(&second, json!({ "gpu-fleet:id": id }));
    ends(asking.finish("yes\n"), 1, "has just gained nodes");

    let notes = json!({ "gpu-fleet:adopted": "1", "gpu-fleet:replaces": lab.ids()[0] });
    lab.cloud.retag(&second, notes);
    let sweep = format!("sweep --yes --fleet {}", id.as_str().unwrap());
    run(&lab, &sweep).fails().says(&format!("adopted {second}")).says("Nothing was terminated");
    run(&lab, "fleets").succeeds().says("1+1 p5.48xlarge us-east-2a on_demand $110.08/h");
    let listed = &run(&lab, "fleets --json").json()["fleets"][0]["nodes"][1];
    assert_eq!(fields(listed, "adopted replaces"), json!([true, lab.ids()[0]]));
    lab.cloud.retag(&second, json!({ "gpu-fleet:adopted": null, "gpu-fleet:replaces": null }));
    assert_eq!(lab.cloud.live().len(), 2);

    // EC2's XML cannot carry ESC, but it can the one-character form of ESC [.
    let name = "<b>\u{9b}2J\u{202e}x";
    lab.ids().iter().for_each(|node| lab.cloud.retag(node, json!({ "gpu-fleet:name": name, "Name": name })));
    assert_is_harmless(&run(&lab, "fleets").succeeds().says("<b> 2J x").stdout);
    let listing = run(&lab, "fleets --json").succeeds();
    assert_is_harmless(&listing.stdout);
    assert_eq!(listing.json()["fleets"][0]["name"], name);
    let (code, screen) = ask().finish("Yes\n");
    assert_is_harmless(&screen.replace('\r', ""));
    ends((code, screen), 0, "terminated 2 nodes");
    assert!(lab.cloud.live().is_empty());
}

#[track_caller]
fn assert_is_harmless(text: &str) {
    assert!(
        !text.contains(|letter: char| (letter.is_control() && letter != '\n') || letter == '\u{202e}'),
        "{text:?}"
    );
}

#[test]
fn foreign_text_stays_text() {
    let name = r"p9.<b>\u009b2J\u202e";
    let new_type =
        block(&format!("instance_type \"{name}\""), "accelerator = \"Z900\"; accelerator_count = 8");
    let lab = lab(&format!("aws {{\n{new_type}region \"us-east-2\" {{}}\n}}"));
    for flags in ["", "--json"] {
        assert_is_harmless(&run(&lab, &format!("offers Z900:8 {flags}")).succeeds().says("p9.<b>").stdout);
    }
    lab.cloud.amend(&fault(r#"action = "ec2:Describe*"; error = "Odd"; message = "<i>a\u009b2Jb\nc</i>""#));
    for line in ["offers H100:8", "offers H100:8 --json", "fleets", "sweep --fleet a --yes"] {
        let run = run(&lab, line).says("<i>a 2Jb c</i>");
        assert_is_harmless(&(run.stdout + &run.stderr));
    }
    lab.cloud
        .amend(&fault(r#"cloud = "oci"; error = "InvalidParameter"; status = 400; message = "a\u001b[2Jb""#));
    assert_is_harmless(&run(&lab, "fleets --region us-ashburn-1").fails().says("a [2Jb").stderr);
}

#[test]
fn colour_needs_a_terminal_and_respects_no_color() {
    if !have_python("pty") {
        return;
    }
    let lab = lab(&ohio(""));
    let is_coloured = || Terminal::start(&lab, "offers H100:8").finish("").1.contains('\u{1b}');
    assert!(is_coloured());
    assert_is_harmless(&run(&lab, "offers H100:8").succeeds().stdout);
    lab.env("NO_COLOR", "1");
    assert!(!is_coloured());
}

#[test]
fn a_closed_pipe_changes_neither_the_exit_code_nor_what_is_said() {
    let lab = lab(&ohio("quota \"P\" { on_demand = 0 }"));
    for (line, code) in
        [("types", 0), ("types --json", 0), ("fleets", 0), ("completions zsh", 0), ("offers H100:8", 3)]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = command(&lab, line).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(code), Vec::new()), "{line}");
    }
}

#[test]
fn each_command_has_examples_and_completions() {
    let lab = lab("");
    for name in ["types", "offers", "fleets", "sweep", "watch"] {
        run(&lab, &format!("{name} --help")).succeeds().says("Examples: gpufleet").says("Exit code");
    }
    lab.write("completions.bash", run(&lab, "completions bash").succeeds().stdout);
    let complete = "source completions.bash; COMP_WORDS=(gpufleet offers --max); COMP_CWORD=2; \
                    _gpufleet gpufleet --max offers; echo $COMPREPLY";
    Running::start(lab.command("bash").args(["-c", complete])).wait().succeeds().says("--max-hourly-cost");
}
