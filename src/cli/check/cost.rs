//! An hourly cost of which only bounds may be known.

use std::fmt;
use std::iter::Sum;
use std::ops::Add;

use model::text::{dollars, rounded_dollars};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Cost {
    #[serde(rename = "min")]
    pub low: f64,
    /// None when nothing bounds it.
    #[serde(rename = "max")]
    pub high: Option<f64>,
}

impl Cost {
    pub const FREE: Self = Self { low: 0.0, high: Some(0.0) };
    pub const UNKNOWN: Self = Self { low: 0.0, high: None };

    pub fn of(price: Option<f64>) -> Self {
        price.map_or(Self::UNKNOWN, |price| Self { low: price, high: Some(price) })
    }

    /// The narrowest range that holds both.
    pub fn or(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.zip(other.high).map(|(a, b)| a.max(b)) }
    }

    pub fn times(self, count: usize) -> Self {
        let scale = |amount: f64| rounded_dollars(amount * count as f64);
        if count == 0 { Self::FREE } else { Self { low: scale(self.low), high: self.high.map(scale) } }
    }

    pub fn at_most(self, bound: f64) -> Self {
        Self { low: self.low.min(bound), high: Some(self.high.map_or(bound, |high| high.min(bound))) }
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            low: rounded_dollars(self.low + other.low),
            high: self.high.zip(other.high).map(|(a, b)| rounded_dollars(a + b)),
        }
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::FREE, Add::add)
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let low = dollars(self.low);
        match self.high.map(dollars) {
            None if self.low > 0.0 => write!(formatter, "unknown (at least {low})"),
            None => formatter.write_str("unknown"),
            Some(high) if high == low => formatter.write_str(&low),
            Some(high) => write!(formatter, "{low} to {high}"),
        }
    }
}
