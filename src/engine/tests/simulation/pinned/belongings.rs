//! Addresses that outlast the settings that asked for them.

use super::*;
use crate::spite::Deed;

fn with_addresses() -> Config {
    Config { rdma: true, has_extras: true, ..Config::plain(1) }
}

#[test]
fn replacing_a_tainted_fleet_releases_the_address_of_a_node_that_is_gone() {
    pin(with_addresses(), async |it| {
        it.apply().await?;
        it.config.has_extras = false;
        it.apply().await?;
        it.state.iter_mut().for_each(|state| state.tainted = true);
        Deed::Preempt("i-001".into()).commit(&mut it.world());
        it.pass_time(600 * SECOND).await;
        assert_eq!(it.world().chattels.len(), 1);
        it.apply().await?;
        assert_eq!(it.world().chattels.len(), 0);
        Ok(())
    });
}

#[test]
fn an_address_that_is_not_listed_yet_is_not_forgotten() {
    pin(with_addresses(), async |it| {
        it.world().lag = 100 * SECOND;
        it.apply().await?;
        it.config.has_extras = false;
        it.apply().await?;
        let world = it.world();
        assert!(world.chattels[0].listed_from > world.now());
        Ok(())
    });
}

#[test]
fn the_address_that_a_killed_adoption_gave_is_not_forgotten() {
    pin(with_addresses(), async |it| {
        let id = it.world().add_outsider(&mut Dice::Loaded, EAST_A, true);
        it.config.adopt = vec![id.clone()];
        it.apply_with(&[(after_write(3), Mishap::Kill)]).await?;
        assert!(it.last().killed && it.world().address_of(&id).is_some());
        it.config.has_extras = false;
        it.apply().await
    });
}

#[test]
fn an_address_is_not_forgotten_by_an_update_that_fails_early() {
    pin(with_addresses(), async |it| {
        it.world().lag = 100 * SECOND;
        it.apply().await?;
        Deed::Protect("i-001".into()).commit(&mut it.world());
        (it.config.has_extras, it.config.count) = (false, 0);
        it.apply().await?;
        assert!(it.said("could not terminate"));
        Ok(())
    });
}
