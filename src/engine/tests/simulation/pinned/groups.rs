//! The groups that RDMA fleets make.

use super::*;
use crate::spite::Deed;

/// Tries one zone in the east, and then one in the west.
fn on_fabric(count: u32) -> Config {
    let places = vec![(Region::East, Some('a')), (Region::West, Some('a'))];
    Config { rdma: true, places, ..Config::plain(count) }
}

fn regions_with_groups(history: &History) -> Vec<Region> {
    history.world().groups.iter().map(|(_, region, _)| *region).collect()
}

#[test]
fn a_failed_create_removes_its_group_although_listings_lag() {
    let places = vec![(Region::North, Some('b'))];
    pin(Config { places, ..on_fabric(2) }, async |it| {
        it.world().lag = 8 * SECOND;
        it.world().stock.insert(Rack(Region::North, 'b', Kind::EightH100), 1);
        it.apply().await?;
        assert!(!it.last().succeeded() && it.logged(|event| matches!(event, Event::Terminate(_))));
        assert_eq!(regions_with_groups(it), []);
        Ok(())
    });
}

#[test]
fn a_create_removes_the_group_that_a_killed_one_made_elsewhere() {
    pin(on_fabric(1), async |it| {
        it.world().stock.insert(EAST_A, 0);
        it.apply_with(&[(after_write(3), Mishap::Kill)]).await?;
        assert_eq!(regions_with_groups(it), [Region::East, Region::West]);
        it.world().stock.insert(EAST_A, 1);
        it.apply().await?;
        assert_eq!(regions_with_groups(it), [Region::East]);
        Ok(())
    });
}

#[test]
fn an_update_does_not_forget_a_region_that_still_has_a_group() {
    pin(on_fabric(1), async |it| {
        let removals_fail = [(FROM_THE_START, Mishap::Outage("remove fabric", Fault::Unanswered))];
        it.world().stock.insert(EAST_A, 0);
        it.apply_with(&removals_fail).await?;
        it.config.places.remove(0);
        it.apply_with(&removals_fail).await?;
        assert_eq!(regions_with_groups(it), [Region::East, Region::West]);
        it.run(Command::Destroy, Weather::default(), Habits::default()).await?;
        assert_eq!(regions_with_groups(it), []);
        Ok(())
    });
}

#[test]
fn a_group_that_is_kept_for_a_stray_is_mentioned() {
    pin(on_fabric(1), async |it| {
        it.world().lag = 8 * SECOND;
        it.leave_a_stray().await?;
        it.config.count = 0;
        it.apply().await?;
        assert!(it.held().is_empty() && it.said("RDMA groups"));
        assert_eq!(regions_with_groups(it), [Region::East]);
        Ok(())
    });
}

#[test]
fn a_group_that_a_copy_of_a_node_keeps_in_use_is_reported() {
    pin(Config { rdma: true, ..Config::plain(1) }, async |it| {
        it.apply().await?;
        (it.config.count, it.config.places) = (0, vec![(Region::West, None)]);
        let meanwhile = vec![Deed::Copy { of: "i-001".into(), is_true_copy: true }];
        it.run(Command::Apply, Weather::default(), Habits { meanwhile, ..Habits::default() }).await?;
        assert!(it.said("unused RDMA groups remain"));
        Ok(())
    });
}
