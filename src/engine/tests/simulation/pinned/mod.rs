//! Histories that once broke a rule, written as their steps so that they outlast changes to the generator.
//!
//! Each begins in a roomy world, where nothing happens by chance and the fleet's machines are `i-001` onwards.
//! It asserts that it reaches the situation that it names, and then ends as a generated one does.

mod belongings;
mod groups;
mod launches;
mod prices;
mod recovery;
mod renewals;
mod stale;

use std::thread;

use model::cloud::{Fault, Market};

use crate::checker::{Verdict, held_ids};
use crate::client::{Command, Habits, Run};
use crate::config::Config;
use crate::dice::Dice;
use crate::geography::{Kind, Rack, Region};
use crate::history::History;
use crate::weather::{Mishap, Moment, Weather};
use crate::world::{Booking, Event, NEVER, SECOND, World};
use crate::{STACK_BYTES, play};

/// Where a plain fleet lands first.
const EAST_A: Rack = Rack(Region::East, 'a', Kind::EightH100);

const FROM_THE_START: Moment = Moment { of_writes: false, number: 1, after: false };

/// The writes of a run are its launches, terminations, changes of tags, and calls that make or remove groups.
fn before_write(number: u64) -> Moment {
    Moment { of_writes: true, number, after: false }
}

fn after_write(number: u64) -> Moment {
    Moment { after: true, ..before_write(number) }
}

fn pin(config: Config, steps: impl AsyncFnOnce(&mut History) -> Verdict + Send + 'static) {
    let check = move || {
        let begin = || History::new(Dice::Loaded, World::roomy(), config);
        let (verdict, history) = play(begin, async |history| {
            steps(history).await?;
            history.end().await
        });
        println!("{}", history.trace());
        verdict
    };
    assert_eq!(thread::Builder::new().stack_size(STACK_BYTES).spawn(check).unwrap().join().unwrap(), Ok(()));
}

/// The steps, and what can be asked after them.
impl History {
    /// Books `size` slots in [`EAST_A`], which the fleet is to use before on-demand nodes.
    fn reserve(&mut self, size: u32, ends: u64) {
        let booking = Booking { id: "cr-0".to_owned(), rack: EAST_A, size, is_block: false, begins: 0, ends };
        self.config.reservations = vec![booking.id.clone()];
        self.config.markets = vec![Market::Reserved, Market::OnDemand];
        self.world().bookings.push(booking);
    }

    async fn apply(&mut self) -> Verdict {
        self.apply_with(&[]).await
    }

    /// A second after the last run, as in a generated story.
    async fn apply_with(&mut self, mishaps: &[(Moment, Mishap)]) -> Verdict {
        self.pass_time(SECOND).await;
        let weather = Weather { mishaps: mishaps.to_vec(), ..Weather::default() };
        self.run(Command::Apply, weather, Habits::default()).await
    }

    /// An apply that is killed once its first launch has taken effect.
    async fn leave_a_stray(&mut self) -> Verdict {
        let launch = if self.config.rdma { 2 } else { 1 };
        self.apply_with(&[(after_write(launch), Mishap::Kill)]).await?;
        assert!(self.last().killed && self.held().is_empty());
        assert_eq!(self.alive(), ["i-001"]);
        Ok(())
    }

    fn last(&self) -> &Run {
        self.runs.last().unwrap()
    }

    fn said(&self, words: &str) -> bool {
        self.last().messages().any(|message| message.contains(words))
    }

    /// Whether the last run logged such an event.
    fn logged(&self, matches: impl Fn(&Event) -> bool) -> bool {
        self.world().log[self.last().begins_at..].iter().any(|(_, event)| matches(event))
    }

    fn launch_met(&self, fault: Fault) -> bool {
        self.logged(|event| matches!(event, Event::Launch { heard, .. } if *heard == Err(fault)))
    }

    fn held(&self) -> Vec<String> {
        held_ids(self.state.as_ref())
    }

    fn alive(&self) -> Vec<String> {
        self.world().ours().map(|machine| machine.id.clone()).collect()
    }

    fn is_listed(&self, id: &str) -> bool {
        let world = self.world();
        world.machine(id).is_listed_at(world.now())
    }
}
