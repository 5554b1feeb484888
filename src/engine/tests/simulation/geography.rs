//! The regions, types and prices that every seed shares.

use model::catalog::CloudName;
use model::cloud::{Market, Site, Zone};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Region {
    East,
    West,
    /// The one on the cloud that launches one node a call.
    North,
    /// The account may never use it.
    Shut,
}

pub const ZONES: [char; 2] = ['a', 'b'];

impl Region {
    pub const OPEN: [Self; 3] = [Self::East, Self::West, Self::North];
    pub const DEFAULTS: [Self; 2] = [Self::East, Self::West];

    pub fn name(self) -> &'static str {
        ["east", "west", "north", "shut"][self as usize]
    }

    pub fn called(name: &str) -> Self {
        Self::OPEN.into_iter().find(|region| region.name() == name).unwrap_or(Self::Shut)
    }

    pub fn cloud(self) -> CloudName {
        if self == Self::North { CloudName::Oci } else { CloudName::Aws }
    }

    /// In seconds.
    pub fn minimum_charge(self) -> u64 {
        if self == Self::North { 150 } else { 60 }
    }

    pub fn site(self) -> Site {
        Site { cloud: self.cloud(), region: self.name().to_owned(), compartment: None }
    }

    pub fn zone(self, letter: char) -> Zone {
        Zone { name: format!("{}-{letter}", self.name()), alias: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    OneH100,
    EightH100,
    EightH200,
    /// No GPU. Only ever a copy that someone made by hand.
    Plain,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::OneH100, Self::EightH100, Self::EightH200];

    pub fn name(self, cloud: CloudName) -> &'static str {
        let names = match cloud {
            CloudName::Aws => ["h1.small", "h1.large", "h2.large", "t.micro"],
            CloudName::Oci => ["VM.H1.1", "VM.H1.8", "VM.H2.8", "VM.Plain"],
        };
        names[self as usize]
    }

    pub fn called(cloud: CloudName, name: &str) -> Self {
        Self::ALL.into_iter().chain([Self::Plain]).find(|kind| kind.name(cloud) == name).unwrap()
    }

    pub fn model(self) -> &'static str {
        if self == Self::EightH200 { "H200" } else { "H100" }
    }

    pub fn gpus(self) -> u32 {
        if self == Self::OneH100 { 1 } else { 8 }
    }
}

/// One type in one zone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rack(pub Region, pub char, pub Kind);

pub const HIGHEST_PRICE: u32 = 14;

impl Rack {
    /// Dollars an hour, outside a Capacity Block.
    pub fn price(self, market: Market) -> u32 {
        let on_demand = [4, 10, 12, 2][self.2 as usize] + self.0 as u32 % 3;
        if market == Market::Spot { on_demand / 2 - u32::from(self.1 == 'b') } else { on_demand }
    }
}
