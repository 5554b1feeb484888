//! The five rules by which nothing is given back by mistake, one module each.

mod blindness;
mod bounds;
mod checks;
mod stale_plans;
mod strays;

use serde_json::Value;

use crate::harness::oci::{H100, ashburn, at_ashburn, in_ashburn};
use crate::harness::*;

/// A lab with room for eight nodes in one zone, and the `location` block for it.
fn on_aws(client: Client) -> (Lab, String) {
    (Lab::in_ohio(client, &room("p5.*", "a", 8)), location(""))
}

fn on_oci(client: Client) -> (Lab, String) {
    (in_ashburn(client, "", &room(H100, "AD-1", 8)), at_ashburn(""))
}

fn on_both_clouds(client: Client, test: impl Fn(Lab, &str)) {
    for (lab, place) in [on_aws(client), on_oci(client)] {
        test(lab, &place);
    }
}

impl Lab {
    fn terminations(&self) -> usize {
        self.cloud.calls("ec2:TerminateInstances").len() + self.cloud.calls("oci:TerminateInstance").len()
    }

    fn forget_state(&self) {
        std::fs::remove_file(self.path().join("terraform.tfstate")).unwrap();
    }

    fn edit_state(&self, edit: impl FnOnce(&mut Value)) {
        let mut state = self.state_json();
        edit(&mut state);
        self.write("terraform.tfstate", state.to_string());
    }
}
