//! An hourly cost of which only bounds may be known.

use std::fmt;
use std::iter::Sum;
use std::ops::Add;

use model::money::Money;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Cost {
    #[serde(rename = "min")]
    pub low: Money,
    /// None when nothing bounds it.
    #[serde(rename = "max")]
    pub high: Option<Money>,
}

impl Cost {
    pub const FREE: Self = Self { low: Money::ZERO, high: Some(Money::ZERO) };
    pub const UNKNOWN: Self = Self { low: Money::ZERO, high: None };

    pub fn of(price: Option<Money>) -> Self {
        price.map_or(Self::UNKNOWN, |price| Self { low: price, high: Some(price) })
    }

    /// The narrowest range that holds both.
    pub fn or(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.zip(other.high).map(|(a, b)| a.max(b)) }
    }

    pub fn times(self, count: usize) -> Self {
        let scale = |amount: Money| amount * u32::try_from(count).unwrap_or(u32::MAX);
        if count == 0 { Self::FREE } else { Self { low: scale(self.low), high: self.high.map(scale) } }
    }

    pub fn at_most(self, bound: Money) -> Self {
        Self { low: self.low.min(bound), high: Some(self.high.map_or(bound, |high| high.min(bound))) }
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { low: self.low + other.low, high: self.high.zip(other.high).map(|(a, b)| a + b) }
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::FREE, Add::add)
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let low = self.low.to_string();
        match self.high.map(|high| high.to_string()) {
            None if self.low > Money::ZERO => write!(formatter, "unknown (at least {low})"),
            None => formatter.write_str("unknown"),
            Some(high) if high == low => formatter.write_str(&low),
            Some(high) => write!(formatter, "{low} to {high}"),
        }
    }
}
