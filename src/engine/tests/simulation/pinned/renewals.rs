//! Rollouts that an earlier apply left half done.

use gpufleet_engine::fleet::{Method, Readiness, Rollout};

use super::*;
use crate::renewal::BAD_IMAGE;

fn rolling(method: Method) -> Config {
    let (places, rollout) = (vec![(Region::East, None)], Some(Rollout { batch: 1, methods: vec![method] }));
    Config { places, rollout, rolls: true, readiness: Some(0), ..Config::plain(1) }
}

#[test]
fn a_successor_that_was_stopped_does_not_hold_up_the_rollout() {
    pin(rolling(Method::LaunchFirst), async |it| {
        it.apply().await?;
        it.config.image = Some("newer");
        it.apply_with(&[(after_write(1), Mishap::Kill)]).await?;
        it.world().machine_mut("i-002").stops = 0;
        it.apply().await?;
        assert_eq!(it.alive(), ["i-003"]);
        Ok(())
    });
}

#[test]
fn a_node_whose_disk_is_being_swapped_is_not_called_ready() {
    pin(rolling(Method::Reimage), async |it| {
        it.apply().await?;
        it.config.image = Some(BAD_IMAGE);
        it.apply_with(&[(after_write(2), Mishap::Kill)]).await?;
        assert!(it.logged(|event| matches!(event, Event::Swap(_))));
        it.config.rolls = false;
        it.apply().await?;
        let (_, node) = it.state.as_ref().unwrap().fleet.held().next().unwrap();
        assert!(matches!(node.health.readiness, Some(Readiness::Silent(_))));
        Ok(())
    });
}

#[test]
fn a_failure_that_a_killed_apply_noted_reaches_state() {
    pin(rolling(Method::Reimage), async |it| {
        it.apply().await?;
        it.config.image = Some(BAD_IMAGE);
        it.apply_with(&[(after_write(3), Mishap::Kill)]).await?;
        assert!(it.last().killed);
        it.config.rolls = false;
        it.apply().await?;
        assert!(it.state.as_ref().unwrap().fleet.held().all(|(_, node)| node.health.has_failed()));
        Ok(())
    });
}
