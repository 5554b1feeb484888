//! What is true in the clouds, and the log of what was asked of them. Times are milliseconds.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use itertools::{Itertools, iproduct};
use model::cloud::{Fault, Market, Note, Phase, Tags};
use tokio::time::Instant;

use crate::belongings::Chattel;
use crate::dice::Dice;
use crate::geography::{Kind, Rack, Region, ZONES};
use crate::renewal::{DEFAULT_IMAGE, DiskSwap};

pub const SECOND: u64 = 1000;
pub const NEVER: u64 = u64::MAX / 2;
pub const KEYS: [&str; 2] = ["ops", "dev"];

#[derive(Clone, Debug)]
pub struct Booking {
    pub id: String,
    pub rack: Rack,
    pub size: u32,
    pub is_block: bool,
    pub begins: u64,
    pub ends: u64,
}

/// Everything in a launch request but its token.
#[derive(Clone, Debug, PartialEq)]
pub struct Order {
    pub rack: Rack,
    pub market: Market,
    pub reservation: Option<String>,
    pub at_least: u32,
    pub at_most: u32,
    pub disk_gb: Option<u32>,
    pub key: Option<String>,
    pub is_checked: bool,
    pub has_extras: bool,
    pub on_fabric: bool,
    pub image: String,
    pub predecessor: Option<String>,
    pub name: String,
    pub tags: Tags,
}

impl Order {
    fn plain(rack: Rack) -> Self {
        Self {
            rack,
            market: Market::OnDemand,
            reservation: None,
            at_least: 1,
            at_most: 1,
            disk_gb: None,
            key: None,
            is_checked: false,
            has_extras: false,
            on_fabric: false,
            image: DEFAULT_IMAGE.to_owned(),
            predecessor: None,
            name: String::new(),
            tags: Tags::new(),
        }
    }
}

/// What a machine says of itself, if it has a check.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Boot {
    Sound,
    Broken,
    Silent,
}

#[derive(Clone, Debug)]
pub struct Machine {
    pub boot: Boot,
    /// When its status checks fail.
    pub ailing: Range<u64>,
    pub notes: BTreeMap<Note, String>,
    pub id: String,
    pub order: Order,
    pub token: String,
    /// The run that launched it, or the one that it is a true copy of. None for what is no fleet's of ours.
    pub run: Option<usize>,
    /// The run that put `gpu-fleet:owned` on it after its launch.
    pub marked_in: Option<usize>,
    pub is_protected: bool,
    /// It was there before the fleet, and has a `run` from when a state first held it.
    pub is_outsider: bool,
    pub image: String,
    /// How many root disks it has had.
    pub disks: u32,
    pub swap: Option<DiskSwap>,
    pub registered: u64,
    pub deregistered: u64,
    pub name: String,
    pub tags: Tags,
    pub launched: u64,
    pub runs_from: u64,
    pub stops: u64,
    pub ends: u64,
    /// How long it takes to terminate.
    pub lingers: u64,
    /// How far its listing is behind.
    pub lag: u64,
}

impl Machine {
    pub fn phase_at(&self, time: u64) -> Phase {
        match time {
            _ if time >= self.ends + self.lingers => Phase::Gone,
            _ if time >= self.ends => Phase::Leaving,
            _ if time >= self.stops => Phase::Stopped,
            _ if time >= self.runs_from => Phase::Running,
            _ => Phase::Starting,
        }
    }

    pub fn is_alive_at(&self, time: u64) -> bool {
        (self.launched..self.ends).contains(&time)
    }

    pub fn is_listed_at(&self, time: u64) -> bool {
        (self.launched + self.lag..self.ends + self.lingers + 3600 * SECOND).contains(&time)
    }

    pub fn has_fixed_tags(&self) -> bool {
        (self.order.rack.0, self.order.market) == (Region::North, Market::Spot)
    }

    pub fn tag(&self, key: &str) -> &str {
        self.tags.get(key).map_or("", String::as_str)
    }
}

/// A placement group or compute cluster: the fleet's name, and where it is.
pub type Group = (String, Region, char);

#[derive(Clone, Debug)]
pub enum Event {
    /// Logged when it reaches the cloud. `heard` is the reply, if one got back.
    Launch {
        token: String,
        order: Box<Order>,
        sent: u64,
        made: Vec<String>,
        heard: Result<(), Fault>,
    },
    Terminate(Vec<String>),
    Swap(String),
    /// It was terminated or re-imaged while a load balancer used it.
    Undrained(String),
    /// Any other change.
    Write(String),
    Failed(&'static str, Region, Fault),
    CtrlC,
    Killed,
    /// What the user or the client did, for the trace alone.
    Note(String),
}

pub struct World {
    started: Instant,
    /// The most that a listing is behind.
    pub lag: u64,
    /// Whether the replay of a batch is refused once any of it has died, or only once all of it has.
    pub spends_tokens_early: bool,
    pub stock: BTreeMap<Rack, u32>,
    /// From then on, every rack has two more.
    pub relief: u64,
    /// In nodes, for each region and market.
    pub quota: u32,
    pub bookings: Vec<Booking>,
    pub machines: Vec<Machine>,
    pub groups: BTreeSet<Group>,
    pub chattels: Vec<Chattel>,
    /// The key pairs and security groups that exist.
    pub keys: Vec<&'static str>,
    pub log: Vec<(u64, Event)>,
}

impl World {
    /// No lag, no reservation and no stock.
    fn empty() -> Self {
        Self {
            started: Instant::now(),
            lag: 0,
            spends_tokens_early: false,
            stock: BTreeMap::new(),
            relief: NEVER,
            quota: 50,
            bookings: Vec::new(),
            machines: Vec::new(),
            groups: BTreeSet::new(),
            chattels: Vec::new(),
            keys: KEYS.into(),
            log: Vec::new(),
        }
    }

    /// Room for all, and listings that are up to date.
    pub fn roomy() -> Self {
        let mut world = Self { stock: racks().map(|rack| (rack, 50)).collect(), ..Self::empty() };
        world.add_neighbour(&mut Dice::Loaded);
        world
    }

    pub fn random(dice: &mut Dice) -> Self {
        let mut world = Self {
            // Below the five minutes that a new node is given to appear.
            lag: dice.pick(&[0, 0, 2, 2, 2, 8, 8, 8, 8, 100]) * SECOND,
            spends_tokens_early: dice.percent(50),
            quota: dice.pick(&[2, 4, 6, 50, 50, 50]),
            bookings: (0..3).map(|number| random_booking(dice, number)).collect(),
            ..Self::empty()
        };
        world.restock(dice);
        world.add_neighbour(dice);
        world
    }

    pub fn now(&self) -> u64 {
        self.started.elapsed().as_millis() as u64
    }

    pub fn record(&mut self, event: Event) {
        self.log.push((self.now(), event));
    }

    pub fn restock(&mut self, dice: &mut Dice) {
        let most = dice.pick(&[2, 4, 8]);
        self.stock = racks().map(|rack| (rack, dice.between(0, most) as u32)).collect();
        self.relief = if dice.percent(30) { self.now() + dice.between(5, 150) * SECOND } else { NEVER };
    }

    /// A node of another team's unfinished fleet, whose name begins like ours.
    fn add_neighbour(&mut self, dice: &mut Dice) {
        let tags = [("gpu-fleet:name", "train-2"), ("gpu-fleet:id", "fleet-neighbour")];
        let order = Order {
            name: "train-2-0".to_owned(),
            tags: tags.map(|(key, value)| (key.to_owned(), value.to_owned())).into(),
            ..Order::plain(Rack(dice.pick(&Region::OPEN), 'a', Kind::EightH100))
        };
        self.make(dice, &order, "", None);
    }

    /// An instance that the team has run for a while, outside any fleet.
    pub fn add_outsider(&mut self, dice: &mut Dice, rack: Rack, on_fabric: bool) -> String {
        let id = self.make(dice, &Order { on_fabric, ..Order::plain(rack) }, "", None);
        let machine = self.machine_mut(&id);
        (machine.is_outsider, machine.launched, machine.runs_from, machine.lag) = (true, 0, 0, 0);
        machine.id = id.replace("i-", rack.0.cloud().conventions().instance_prefix);
        machine.id.clone()
    }

    pub fn machine(&self, id: &str) -> &Machine {
        self.machines.iter().find(|machine| machine.id == id).unwrap()
    }

    pub fn booking(&self, id: &str) -> &Booking {
        self.bookings.iter().find(|booking| booking.id == id).unwrap()
    }

    /// The user's machines that are alive now.
    pub fn ours(&self) -> impl Iterator<Item = &Machine> {
        let now = self.now();
        self.machines.iter().filter(move |machine| machine.run.is_some() && machine.is_alive_at(now))
    }

    /// Those that still take up room.
    pub fn occupying(&self, matches: impl Fn(&Order) -> bool) -> u32 {
        let now = self.now();
        let present = self.machines.iter().filter(|machine| machine.phase_at(now) != Phase::Gone);
        present.filter(|machine| matches(&machine.order)).count() as u32
    }

    pub fn quota_used(&self, region: Region, market: Market) -> u32 {
        self.occupying(|order| (order.rack.0, order.market) == (region, market))
    }

    pub fn free_slots(&self, booking: &Booking) -> u32 {
        booking.size.saturating_sub(self.occupying(|order| order.reservation.as_ref() == Some(&booking.id)))
    }

    /// The machines that the order gets, which on a repeat of its token are those that it got before.
    pub fn launch(
        &mut self,
        dice: &mut Dice,
        order: &Order,
        token: &str,
        run: usize,
    ) -> Result<Vec<String>, Fault> {
        let now = self.now();
        // A token holds in one zone only.
        let is_repeat = |machine: &&Machine| {
            machine.token == token
                && (machine.order.rack.0, machine.order.rack.1) == (order.rack.0, order.rack.1)
        };
        let earlier = self.machines.iter().filter(is_repeat).collect_vec();
        if !earlier.is_empty() {
            let dead = earlier.iter().filter(|machine| !machine.is_alive_at(now)).count();
            let is_spent = dead == earlier.len() || (dead > 0 && self.spends_tokens_early);
            return if is_spent {
                Err(Fault::TokenSpent)
            } else {
                Ok(earlier.iter().map(|it| it.id.clone()).collect())
            };
        }
        let room = self.room_for(order)?;
        if room < order.at_least {
            return Err(Fault::Capacity);
        }
        Ok((0..room.min(order.at_most)).map(|_| self.make(dice, order, token, Some(run))).collect())
    }

    pub fn lacks_key(&self, order: &Order) -> bool {
        order.key.as_deref().is_some_and(|key| !self.keys.contains(&key))
    }

    /// "Launch more like this", with the tags that it has now. It is listed at once.
    pub fn copy(&mut self, dice: &mut Dice, id: &str, is_true_copy: bool) -> String {
        let original = self.machine(id).clone();
        let Rack(region, zone, _) = original.order.rack;
        let mut order = Order {
            name: original.name,
            tags: original.tags,
            image: original.image,
            predecessor: None,
            ..original.order
        };
        if !is_true_copy {
            let rack = Rack(region, zone, Kind::Plain);
            order = Order { rack, market: Market::OnDemand, reservation: None, on_fabric: false, ..order };
        }
        let copy = self.make(dice, &order, "", original.run.filter(|_| is_true_copy));
        self.machines.last_mut().unwrap().lag = 0;
        copy
    }

    fn room_for(&self, order: &Order) -> Result<u32, Fault> {
        let now = self.now();
        if self.lacks_key(order) {
            return Err(Fault::Mistake);
        }
        if order.on_fabric
            && !self.groups.contains(&(order.tags["gpu-fleet:name"].clone(), order.rack.0, order.rack.1))
        {
            return Err(Fault::Mistake);
        }
        if let Some(booking) = order.reservation.as_ref().map(|id| self.booking(id)) {
            let is_active = (booking.begins..booking.ends).contains(&now);
            return if booking.rack == order.rack {
                Ok(if is_active { self.free_slots(booking) } else { 0 })
            } else {
                Err(Fault::Mistake)
            };
        }
        let allowed = self.quota.saturating_sub(self.quota_used(order.rack.0, order.market));
        if allowed < order.at_least {
            return Err(Fault::Quota);
        }
        let stock = self.stock[&order.rack] + if now >= self.relief { 2 } else { 0 };
        let taken = self.occupying(|other| other.rack == order.rack && other.reservation.is_none());
        Ok(stock.saturating_sub(taken).min(allowed))
    }

    fn make(&mut self, dice: &mut Dice, order: &Order, token: &str, run: Option<usize>) -> String {
        let (now, id) = (self.now(), format!("i-{:03}", self.machines.len()));
        let block = order.reservation.as_ref().map(|id| self.booking(id)).filter(|booking| booking.is_block);
        self.machines.push(Machine {
            boot: Boot::Sound,
            ailing: NEVER..NEVER,
            notes: order.predecessor.iter().map(|id| (Note::Predecessor, id.clone())).collect(),
            is_outsider: false,
            image: order.image.clone(),
            disks: 1,
            swap: None,
            registered: NEVER,
            deregistered: NEVER,
            id: id.clone(),
            order: order.clone(),
            token: token.to_owned(),
            run,
            marked_in: None,
            is_protected: false,
            name: order.name.clone(),
            tags: order.tags.clone(),
            launched: now,
            // LIMIT: a listing catches up in less time than a node takes to start.
            runs_from: now + self.lag + dice.between(500, 4000),
            stops: NEVER,
            ends: block.map_or(NEVER, |block| block.ends),
            lingers: dice.between(200, 6000),
            lag: dice.between(0, self.lag),
        });
        if order.has_extras && order.rack.0 == Region::North && !token.is_empty() {
            self.add_chattel(&order.tags["gpu-fleet:name"], Region::North, Some(id.clone()));
        }
        id
    }

    /// Has it start to terminate at `time`, unless it does so earlier.
    pub fn doom(&mut self, id: &str, time: u64) {
        for machine in self.machines.iter_mut().filter(|machine| machine.id == id) {
            machine.ends = machine.ends.min(time);
        }
    }

    pub fn is_in_use(&self, (name, region, zone): &Group) -> bool {
        let is_member = |order: &Order| {
            order.on_fabric
                && (order.rack.0, order.rack.1) == (*region, *zone)
                && order.tags.get("gpu-fleet:name") == Some(name)
        };
        self.occupying(is_member) > 0
    }

    pub fn trace(&self) -> String {
        let line = |(time, event): &(u64, Event)| {
            let text = match event {
                Event::Launch { token, order, made, heard, .. } => {
                    let Order { rack, market, at_least, at_most, .. } = &**order;
                    let (market, id) = (
                        order.reservation.clone().unwrap_or(market.to_string()),
                        &order.tags["gpu-fleet:id"],
                    );
                    format!(
                        "    launch {at_least}..{at_most} {rack:?} {market} {id} token {token}: {made:?}, heard {heard:?}"
                    )
                }
                Event::Terminate(ids) => format!("    terminate {ids:?}"),
                Event::Swap(id) => format!("    swap the disk of {id}"),
                Event::Undrained(id) => format!("    {id} drops requests"),
                Event::Write(what) => format!("    {what}"),
                Event::Failed(call, region, fault) => format!("    {call} in {region:?} fails: {fault:?}"),
                Event::CtrlC => "  Ctrl-C".to_owned(),
                Event::Killed => "  the client is killed".to_owned(),
                Event::Note(text) => text.replace('\n', " "),
            };
            format!("{time:>9} {text}")
        };
        let machines = self.machines.iter().skip(1).map(|it| {
            let end = if it.ends == NEVER { "never".to_owned() } else { it.ends.to_string() };
            format!("{}: listed from {}, runs from {}, ends {end}", it.id, it.launched + it.lag, it.runs_from)
        });
        let bookings = self.bookings.iter().map(|booking| format!("{booking:?}"));
        let setting = format!("Times are in ms. Listings lag up to {}. Quota {}.", self.lag, self.quota);
        [setting].into_iter().chain(bookings).chain(self.log.iter().map(line)).chain(machines).join("\n")
    }
}

fn racks() -> impl Iterator<Item = Rack> {
    iproduct!(Region::OPEN, ZONES, Kind::ALL).map(|(region, zone, kind)| Rack(region, zone, kind))
}

fn random_booking(dice: &mut Dice, number: u32) -> Booking {
    let region = dice.pick(&[Region::East, Region::East, Region::West, Region::North]);
    let is_oci = region == Region::North;
    let begins = if !is_oci && dice.percent(35) { dice.between(10, 900) * SECOND } else { 0 };
    Booking {
        id: if is_oci { format!("ocid1.capacityreservation.{number}") } else { format!("cr-{number}") },
        rack: Rack(
            region,
            dice.pick(&ZONES),
            dice.pick(&[Kind::EightH100, Kind::EightH100, Kind::EightH200]),
        ),
        size: dice.between(1, 5) as u32,
        is_block: !is_oci && dice.percent(50),
        begins,
        ends: if dice.percent(50) { begins + dice.between(20, 2000) * SECOND } else { NEVER },
    }
}
