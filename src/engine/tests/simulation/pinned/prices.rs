//! Nodes whose price could not be read at their launch.

use super::*;

const PRICES_FAIL: [(Moment, Mishap); 1] = [(FROM_THE_START, Mishap::Outage("prices", Fault::Unanswered))];

fn is_priced(history: &History) -> bool {
    let (_, node) = history.state.as_ref().and_then(|state| state.fleet.held().next()).unwrap();
    node.hourly_cost.is_some()
}

#[test]
fn a_price_that_was_unknown_at_launch_is_read_later() {
    pin(Config::plain(1), async |it| {
        it.apply_with(&PRICES_FAIL).await?;
        assert!(!is_priced(it));
        it.apply().await?;
        assert!(is_priced(it));
        Ok(())
    });
}

#[test]
fn a_stopped_node_of_a_forgotten_reservation_gets_a_price() {
    pin(Config::plain(1), async |it| {
        it.reserve(1, 60 * SECOND);
        it.apply_with(&PRICES_FAIL).await?;
        assert!(!is_priced(it) && it.world().machine("i-001").order.reservation.is_some());
        it.world().machines[1].stops = 30 * SECOND;
        // The cloud forgets a reservation ten minutes after its end.
        it.pass_time(700 * SECOND).await;
        it.apply().await?;
        assert!(is_priced(it));
        Ok(())
    });
}

#[test]
fn a_successor_whose_price_could_not_be_read_gets_one() {
    pin(Config { places: vec![(Region::East, None)], rolls: true, ..Config::plain(1) }, async |it| {
        it.apply().await?;
        it.config.image = Some("newer");
        let no_prices = (FROM_THE_START, Mishap::Outage("prices", Fault::Unanswered));
        it.apply_with(&[no_prices, (after_write(1), Mishap::CtrlC)]).await?;
        assert_eq!(it.state.as_ref().unwrap().fleet.successors[0].1.hourly_cost, None);
        Ok(())
    });
}
