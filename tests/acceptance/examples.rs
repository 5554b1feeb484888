//! The examples of whole clusters, applied to the built-in scenario.

use sandbox::Scenario;
use serde_json::json;

use crate::harness::*;

both_clients!(
    the_demo_falls_back,
    ray_takes_its_resources_from_the_fleet,
    ansible_and_slurm_list_the_nodes,
    spot_inference_spreads_and_heals,
    a_scheduled_apply_follows_the_block
);

fn applied(client: Client, example: &str) -> (Cloud, Workspace) {
    let cloud = Cloud::serving(Scenario::builtin());
    cloud.amend(&block("aws", "startup_time = \"0s\"; shutdown_time = \"0s\""));
    let workspace = cloud.workspace(client);
    let text = std::fs::read(format!("{}/examples/{example}/main.tf", env!("CARGO_MANIFEST_DIR"))).unwrap();
    workspace.write("main.tf", text).apply().succeeds();
    (cloud, workspace)
}

fn the_demo_falls_back(client: Client) {
    let (cloud, workspace) = applied(client, "demo");
    assert_eq!(
        cloud.live_values("zone"),
        ["us-east-2b", "us-east-2b", "us-west-2b", "us-west-2b", "us-west-2b", "us-west-2b"]
    );
    assert_eq!(workspace.output("hourly_cost"), 110.08);
}

fn ray_takes_its_resources_from_the_fleet(client: Client) {
    let (cloud, workspace) = applied(client, "ray-cluster");
    let head = cloud.live().into_iter().find(|node| node["tags"]["Name"] == "ray-0").unwrap();
    let command = |role: &str| {
        format!("/opt/ray/bin/ray start {role} --num-gpus=8 --resources='{{\"accelerator_type:H100\":1}}'")
    };
    let worker = format!("--address={}:6379", head["private_ip"].as_str().unwrap());
    assert_eq!(
        workspace.output("ray_start"),
        json!({ "ray-0": command("--head --port=6379"), "ray-1": command(&worker) })
    );
}

fn ansible_and_slurm_list_the_nodes(client: Client) {
    let (cloud, workspace) = applied(client, "ansible-slurm");
    let (inventory, slurm) = (workspace.output("inventory"), workspace.output("slurm_nodes"));
    assert_eq!(slurm.as_str().unwrap().lines().count(), 3);
    for node in cloud.live() {
        let (name, address) = (node["tags"]["Name"].as_str().unwrap(), node["private_ip"].as_str().unwrap());
        assert!(
            inventory
                .as_str()
                .unwrap()
                .contains(&format!("\"{name}\":\n      \"ansible_host\": \"{address}\""))
        );
        let line = format!("NodeName={name} NodeAddr={address} CPUs=48 RealMemory=373555 Gres=gpu:l40s:4\n");
        assert!(slurm.as_str().unwrap().contains(&line), "{slurm}");
    }
}

fn spot_inference_spreads_and_heals(client: Client) {
    let (cloud, workspace) = applied(client, "spot-inference");
    assert_eq!(cloud.live_values("market"), ["spot"; 12]);
    assert!(workspace.output("endpoints").as_object().unwrap().len() > 1);
    assert!(workspace.output("hourly_cost").as_f64().unwrap() <= 8.0);
    cloud.intervene(&cloud.live_values("id")[0], "preempt");
    workspace.apply().succeeds().says("launches 1 node");
    assert_eq!(cloud.live().len(), 12);
}

fn a_scheduled_apply_follows_the_block(client: Client) {
    let (cloud, workspace) = applied(client, "scheduled-block");
    assert_eq!(workspace.output("status"), "waiting");
    for (times, status, nodes) in [("starts_in = \"-1m\"", "ready", 4), ("ends_in = \"1m\"", "expired", 0)] {
        cloud.amend(&ohio(&reservation("cr-0fedcba9876543210", times)));
        workspace.apply().succeeds();
        assert_eq!((workspace.output("status"), cloud.live().len()), (json!(status), nodes));
        assert_eq!(workspace.output("checkpoint_by").as_object().unwrap().len(), nodes.min(1));
    }
}
