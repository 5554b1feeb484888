//! What state holds is no longer, or not surely, what the cloud has.

use std::time::Duration;

use super::*;
use crate::spite::Deed;

#[test]
fn a_scale_down_spares_a_node_that_a_new_plan_would_only_repair() {
    pin(Config { repairs: true, ..Config::plain(2) }, async |it| {
        it.apply().await?;
        it.pass_time(1000 * SECOND).await;
        for id in it.held() {
            Deed::Ail { id, since: 900, lasting: 3000 }.commit(&mut it.world());
        }
        it.config.count = 1;
        let meanwhile = vec![Deed::Preempt("i-001".into()), Deed::Heal("i-002".into())];
        let habits = Habits { meanwhile, delay: Duration::from_mins(1), ..Habits::default() };
        it.run(Command::Apply, Weather::default(), habits).await?;
        assert!(it.said("it has lost i-001"));
        assert_eq!(it.alive(), ["i-002"]);
        Ok(())
    });
}

#[test]
fn a_reservation_is_not_over_because_an_unverified_account_lacks_it() {
    pin(Config::plain(1), async |it| {
        it.reserve(1, NEVER);
        it.apply().await?;
        it.config.count = 0;
        it.apply().await?;
        let mishaps = vec![(FROM_THE_START, Mishap::Outage("account", Fault::Unanswered))];
        it.run(
            Command::Apply,
            Weather { mishaps, other_account: true, ..Weather::default() },
            Habits::default(),
        )
        .await?;
        assert!(it.said("reservation cr-0 could not be read"));
        assert!(!it.state.as_ref().unwrap().fleet.reservations["cr-0"].state.is_over());
        Ok(())
    });
}

#[test]
fn a_change_of_tags_that_reached_only_new_nodes_is_finished() {
    pin(Config { team: Some("vision"), ..Config::plain(1) }, async |it| {
        it.apply().await?;
        (it.config.team, it.config.count) = (Some("speech"), 2);
        it.apply_with(&[(FROM_THE_START, Mishap::Outage("label", Fault::Denied))]).await?;
        it.apply().await?;
        assert_eq!(it.world().machine("i-001").tag("team"), "speech");
        Ok(())
    });
}
