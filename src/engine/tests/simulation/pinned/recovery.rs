//! What becomes of the nodes that a killed create left.

use super::*;

#[test]
fn a_fleet_that_names_only_a_reservation_recovers_no_other_type() {
    pin(Config { kinds: vec![Kind::OneH100], ..Config::plain(1) }, async |it| {
        it.leave_a_stray().await?;
        it.config.kinds.clear();
        it.reserve(1, NEVER);
        it.apply().await?;
        assert!(it.said("gpufleet sweep --fleet"));
        Ok(())
    });
}

#[test]
fn a_node_of_unknown_hardware_is_not_recovered() {
    pin(Config { kinds: vec![Kind::OneH100], ..Config::plain(1) }, async |it| {
        it.leave_a_stray().await?;
        it.config.kinds = vec![Kind::EightH100];
        it.apply_with(&[(FROM_THE_START, Mishap::Outage("types", Fault::Denied))]).await?;
        assert!(it.logged(|event| matches!(event, Event::Failed("types", ..))));
        Ok(())
    });
}

#[test]
fn a_stray_is_looked_for_after_a_create_that_was_cut_short() {
    pin(Config::plain(1), async |it| {
        it.world().lag = 100 * SECOND;
        it.leave_a_stray().await?;
        it.apply_with(&[(after_write(1), Mishap::CtrlC)]).await?;
        assert!(it.held() == ["i-002"] && !it.is_listed("i-001"));
        Ok(())
    });
}

#[test]
fn a_stray_is_looked_for_after_a_create_whose_last_look_failed() {
    pin(Config { min: Some(1), ..Config::plain(2) }, async |it| {
        it.config.places = vec![(Region::East, Some('a'))];
        it.world().stock.insert(EAST_A, 1);
        it.world().lag = 100 * SECOND;
        // No zone has room for two, so the second launch is the one that gives a node.
        it.apply_with(&[(after_write(2), Mishap::Kill)]).await?;
        it.world().stock.insert(EAST_A, 2);
        // The third is refused once the new node runs, and only the last look comes after it.
        it.apply_with(&[(after_write(3), Mishap::Outage("list", Fault::Denied))]).await?;
        assert!(it.said("could not look for duplicates"));
        assert!(it.held() == ["i-002"] && it.alive() == ["i-001", "i-002"]);
        // An apply that launched would look in any case.
        it.config.count = 1;
        Ok(())
    });
}

#[test]
fn an_update_looks_again_for_a_stray_that_was_not_listed_at_first() {
    pin(Config::plain(1), async |it| {
        it.world().lag = 100 * SECOND;
        it.leave_a_stray().await?;
        it.config.count = 0;
        it.apply().await?;
        it.config.count = 1;
        it.apply().await?;
        assert!(it.held() == ["i-002"] && it.said("are still running"));
        Ok(())
    });
}

#[test]
fn a_plan_does_not_advise_sweeping_the_node_that_its_apply_recovers() {
    pin(Config::plain(1), async |it| {
        it.world().lag = 8 * SECOND;
        it.leave_a_stray().await?;
        it.config.count = 0;
        it.apply().await?;
        it.pass_time(8 * SECOND).await;
        it.config.count = 1;
        it.apply().await?;
        assert!(it.said("An interrupted apply left") && it.held() == ["i-001"]);
        assert!(!it.said("gpufleet sweep"));
        it.follow_remedies().await.map(drop)
    });
}

#[test]
fn a_create_that_finds_its_name_taken_keeps_no_node_of_its_own() {
    // The tags of these nodes are fixed, so the killed create's fleet looks finished.
    let (places, markets) = (vec![(Region::North, None)], vec![Market::Spot]);
    pin(Config { places, markets, ..Config::plain(1) }, async |it| {
        it.world().lag = 100 * SECOND;
        it.leave_a_stray().await?;
        it.pass_time(95 * SECOND).await;
        // Listings come to show that fleet while the retry's launch goes unanswered.
        it.apply_with(&[(FROM_THE_START, Mishap::Deafness)]).await?;
        assert!(it.launch_met(Fault::Unanswered) && it.said("already has this name"));
        assert_eq!(it.alive(), ["i-001"]);
        Ok(())
    });
}

#[test]
fn what_was_left_in_another_zone_is_tried_before_a_launch() {
    pin(Config::plain(1), async |it| {
        it.world().lag = 100 * SECOND;
        it.world().stock.extend([(EAST_A, 1), (Rack(Region::East, 'b', Kind::EightH100), 1)]);
        it.leave_a_stray().await?;
        it.apply_with(&[(after_write(2), Mishap::Kill)]).await?;
        it.pass_time(100 * SECOND).await;
        it.world().stock.insert(EAST_A, 3);
        it.config.count = 2;
        it.apply().await?;
        assert!(it.said("1 node was too few"));
        assert_eq!(it.alive(), ["i-001", "i-003"]);
        Ok(())
    });
}
