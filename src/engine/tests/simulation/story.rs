//! One seed: a user edits and applies through bad weather, then the weather clears, then they destroy.
//!
//! Each comment in the simulation that begins with LIMIT bounds the stories where a guarantee ends.

use std::time::Duration;

use itertools::Itertools;
use model::cloud::Market;

use crate::changes::Changes;
use crate::checker::{Verdict, held_ids};
use crate::client::{Command, Habits};
use crate::config::Config;
use crate::dice::Dice;
use crate::geography::Region;
use crate::history::History;
use crate::line::Sabotage;
use crate::spite::Spite;
use crate::weather::{Mishap, Weather};
use crate::world::{SECOND, World};

struct Story<'a> {
    history: &'a mut History,
    spite: Spite,
    changes: Changes,
    was_hasty: bool,
}

/// The world and the configuration that the seed begins with.
pub fn beginning(seed: u64, sabotage: Option<Sabotage>) -> History {
    let mut dice = Dice::new(seed).fork();
    let world = World::random(&mut dice);
    let config = Config::random(&mut dice, &world.bookings);
    History { sabotage, ..History::new(dice, world, config) }
}

pub async fn tell(seed: u64, history: &mut History) -> Verdict {
    let spite = Spite(Dice::new(!seed).fork());
    let mut story = Story {
        history,
        spite,
        changes: Changes::new(Dice::new(seed.rotate_left(32)).fork().fork()),
        was_hasty: false,
    };
    for _ in 0..story.history.dice.between(1, 6) {
        let dice = story.history.dice.fork();
        story.stormy_run(dice).await?;
    }
    story.history.end().await
}

impl Story<'_> {
    async fn stormy_run(&mut self, mut dice: Dice) -> Verdict {
        // LIMIT: a run starts at least a second after the last. Nodes launched within the second in which a
        // create begins are taken for those of an apply that is still running, and are reported and left.
        self.history.pass_time(SECOND).await;
        let mut weather = Weather::random(&mut dice);
        self.spite.worsen(&mut weather);
        weather.other_account &= self.knows_accounts();
        let mut habits = Habits {
            skips_refresh: dice.percent(8),
            delay: Duration::from_secs(dice.pick(&[0, 0, 0, 0, 10, 400])),
            saves_midway: dice.percent(50),
            meanwhile: Vec::new(),
        };
        // LIMIT: `-refresh=false` does without the look for what an interrupted create left.
        let is_foreign = |id: &str| self.history.state.as_ref().is_some_and(|state| state.fleet.id != id);
        habits.skips_refresh &=
            !self.history.world().ours().any(|machine| is_foreign(machine.tag("gpu-fleet:id")));
        // LIMIT: and without the look at how far a re-image has got.
        habits.skips_refresh &=
            self.history.state.iter().flat_map(|state| state.fleet.all_nodes()).all(|node| {
                node.settings_hash.as_deref()
                    == Some(self.history.world().machine(&node.id).tag("gpu-fleet:spec"))
            });
        // LIMIT: while a node or address that no state holds is not listed yet, the only run is one retry of the
        // same configuration.
        let is_hasty = self.has_unlisted_strays() && !self.was_hasty && dice.percent(70);
        self.was_hasty = is_hasty;
        if is_hasty {
            habits.delay = Duration::ZERO;
            // LIMIT: nor is that retry killed, or its credentials lost, if it may launch nodes whose tags are fixed.
            if self.history.config.markets.contains(&Market::Spot)
                && self.history.config.places.iter().any(|it| it.0 == Region::North)
            {
                weather.mishaps.retain(|(_, mishap)| {
                    !matches!(mishap, Mishap::Kill | Mishap::Outage(_, model::cloud::Fault::Credentials))
                });
            }
            return self.history.run(Command::Apply, weather, habits).await;
        }
        let least = if self.has_unlisted_strays() { self.history.world().lag } else { 0 };
        self.history.pass_time(least + dice.pick(&[0, 0, 5, 60, 400, 4000]) * SECOND).await;
        if dice.percent(60) {
            self.history.follow_remedies().await?;
        }
        self.disturb(&mut dice);
        if !self.history.runs.is_empty() {
            self.edit(&mut dice);
        }
        let History { config, world, state, is_unfinished, .. } = &mut *self.history;
        self.changes.edit(config, &mut world.lock().unwrap(), state.as_ref(), *is_unfinished);
        self.spite.meddle(&mut self.history.world.lock().unwrap(), self.history.state.as_ref(), &mut habits);
        weather.other_account &= self.knows_accounts();
        // LIMIT: a destroy is not told of the configuration that an unfinished apply had.
        let destroys = dice.percent(8) && !self.history.is_unfinished;
        self.history.run(if destroys { Command::Destroy } else { Command::Apply }, weather, habits).await
    }

    fn has_unlisted_strays(&self) -> bool {
        let (world, held) = (self.history.world(), held_ids(self.history.state.as_ref()));
        world.ours().any(|machine| !machine.is_listed_at(world.now()) && !held.contains(&machine.id))
            || (self.history.is_unfinished && world.chattels.iter().any(|it| it.listed_from > world.now()))
    }

    /// On a cloud where state knows no account, another one is simply another place to launch.
    fn knows_accounts(&self) -> bool {
        let History { state, config, .. } = &*self.history;
        let reserved = config.reservations.iter().map(|id| self.history.world().booking(id).rack.0);
        let regions = config.places.iter().map(|place| place.0).chain(reserved);
        let mut regions = regions.chain(Region::DEFAULTS.into_iter().filter(|_| config.places.is_empty()));
        state.as_ref().is_some_and(|state| regions.all(|it| state.fleet.accounts.contains_key(&it.cloud())))
    }

    /// What happens to the clouds between runs.
    fn disturb(&self, dice: &mut Dice) {
        let mut world = self.history.world();
        if dice.percent(50) {
            world.restock(dice);
        }
        let (now, severity) = (world.now(), dice.pick(&[0, 0, 0, 25, 70]));
        for id in world.ours().map(|machine| machine.id.clone()).collect_vec() {
            let time = now + dice.pick(&[0, 0, 0, 300, 3000]);
            match dice.percent(severity).then(|| dice.percent(85)) {
                Some(true) => world.doom(&id, time),
                Some(false) => {
                    world.machines.iter_mut().filter(|it| it.id == id).for_each(|it| it.stops = time)
                }
                None => {}
            }
        }
    }

    fn edit(&mut self, dice: &mut Dice) {
        let (before, bookings) = (self.history.config.clone(), self.history.world().bookings.clone());
        for _ in 0..dice.pick(&[0, 1, 1, 2, 3, 5]) {
            self.history.config.edit(dice, &bookings, &held_ids(self.history.state.as_ref()));
        }
        self.spite.edit(&mut self.history.config, self.history.state.as_mut());
        // LIMIT: what an unfinished apply left is looked for only under the name, and in the places, of the
        // next one.
        if self.history.is_unfinished {
            let Config { name, places, placement, rdma, .. } = before;
            self.history.config = Config { name, places, placement, rdma, ..self.history.config.clone() };
        }
    }
}
