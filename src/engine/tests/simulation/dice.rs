//! Chance. It is SplitMix64 and not a crate's generator, so that no upgrade changes what a seed means.

pub enum Dice {
    Fair(u64),
    /// Every throw is the highest: each delay is at its longest, and nothing happens by chance.
    Loaded,
}

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self::Fair(seed)
    }

    fn next(&mut self) -> Option<u64> {
        let Self::Fair(state) = self else { return None };
        *state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (*state ^ (*state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        Some(mixed ^ (mixed >> 31))
    }

    /// A stream of its own, so that one call more in a run does not change the rest of the story.
    pub fn fork(&mut self) -> Self {
        self.next().map_or(Self::Loaded, Self::Fair)
    }

    /// Both ends included.
    pub fn between(&mut self, low: u64, high: u64) -> u64 {
        self.next().map_or(high, |throw| low + throw % (high - low + 1))
    }

    pub fn percent(&mut self, chance: u64) -> bool {
        self.between(0, 99) < chance
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.between(0, items.len() as u64 - 1) as usize].clone()
    }
}
