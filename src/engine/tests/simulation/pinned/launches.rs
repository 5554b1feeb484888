//! Launches and terminations whose outcome is in doubt.

use super::*;
use crate::renewal::BAD_IMAGE;

#[test]
fn a_create_does_not_succeed_with_a_node_that_it_terminated() {
    let places = vec![(Region::North, None)];
    pin(Config { min: Some(1), kinds: vec![Kind::EightH200], places, ..Config::plain(2) }, async |it| {
        it.world().stock.insert(Rack(Region::North, 'a', Kind::EightH200), 1);
        // It gets one node, is refused the second, and gives the first back to try the next zone.
        it.apply_with(&[
            (before_write(3), Mishap::LostReply("terminate")),
            (after_write(3), Mishap::Outage("list", Fault::Unanswered)),
        ])
        .await?;
        assert!(it.logged(|event| matches!(event, Event::Terminate(ids) if *ids == ["i-001"])));
        assert!(it.logged(|event| matches!(event, Event::Failed("terminate", ..))));
        Ok(())
    });
}

#[test]
fn the_rest_of_a_batch_with_a_spent_token_is_not_launched_again() {
    pin(Config { cap: Some(35), ..Config::plain(3) }, async |it| {
        it.world().lag = 8 * SECOND;
        it.world().spends_tokens_early = true;
        it.apply_with(&[
            (before_write(1), Mishap::LostReply("launch")),
            (after_write(1), Mishap::Death("i-001")),
        ])
        .await?;
        assert!(it.launch_met(Fault::TokenSpent));
        Ok(())
    });
}

#[test]
fn a_throttled_reservation_is_not_taken_for_full() {
    pin(Config::plain(2), async |it| {
        it.reserve(2, NEVER);
        it.apply_with(&[(FROM_THE_START, Mishap::Outage("launch", Fault::Throttled))]).await?;
        assert!(it.launch_met(Fault::Throttled));
        Ok(())
    });
}

#[test]
fn a_throttled_create_keeps_the_node_that_it_recovered() {
    pin(Config { places: vec![(Region::North, None)], ..Config::plain(2) }, async |it| {
        it.leave_a_stray().await?;
        it.apply_with(&[(FROM_THE_START, Mishap::Outage("launch", Fault::Throttled))]).await?;
        assert!(it.said("recovered 1 node") && it.launch_met(Fault::Throttled));
        assert_eq!(it.alive(), ["i-001"]);
        Ok(())
    });
}

#[test]
fn a_survivor_that_listings_lacked_is_not_taken_for_a_new_node() {
    pin(Config::plain(0), async |it| {
        it.world().lag = 100 * SECOND;
        it.apply().await?;
        it.config.count = 1;
        it.apply_with(&[(after_write(1), Mishap::CtrlC)]).await?;
        it.pass_time(93 * SECOND).await;
        assert!(it.held() == ["i-001"] && !it.is_listed("i-001"));
        // Listings come to show it while the next launch goes unanswered.
        it.config.count = 2;
        it.apply_with(&[(FROM_THE_START, Mishap::Deafness)]).await?;
        assert!(it.launch_met(Fault::Unanswered) && it.is_listed("i-001"));
        Ok(())
    });
}

#[test]
fn an_eviction_is_checked_when_the_launch_is_for_another_rank() {
    pin(Config { places: vec![(Region::East, None)], ..Config::plain(2) }, async |it| {
        it.apply().await?;
        let now = it.world().now();
        it.world().doom("i-002", now);
        it.pass_time(600 * SECOND).await;
        it.config =
            Config { count: 1, evict: vec!["i-001".to_owned()], key: Some("typo"), ..it.config.clone() };
        it.apply().await?;
        assert!(it.said("none is given back"));
        assert_eq!(it.alive(), ["i-001"]);
        Ok(())
    });
}

#[test]
fn no_node_is_replaced_beside_a_launch_that_is_in_doubt() {
    let (places, image) = (vec![(Region::East, None)], Some(BAD_IMAGE));
    pin(Config { places, image, readiness: Some(1), min: Some(1), ..Config::plain(1) }, async |it| {
        it.leave_a_stray().await?;
        (it.config.count, it.world().lag) = (2, 100 * SECOND);
        it.apply_with(&[(FROM_THE_START, Mishap::Deafness)]).await?;
        assert!(it.said("no clear answer") && it.said("failed `readiness`"));
        assert_eq!(it.alive(), ["i-001", "i-002"]);
        Ok(())
    });
}

#[test]
fn a_call_that_hangs_during_the_check_does_not_double_the_timeout() {
    let (places, timeout_seconds) = (vec![(Region::North, None)], Some(100));
    pin(Config { places, timeout_seconds, readiness: Some(0), ..Config::plain(0) }, async |it| {
        it.apply().await?;
        it.config.count = 2;
        it.apply_with(&[
            (after_write(1), Mishap::Outage("launch", Fault::Credentials)),
            (after_write(2), Mishap::Hang("list")),
        ])
        .await?;
        assert!(it.said("did not wait for 1 node"));
        Ok(())
    });
}
