//! The kinds of number in a policy file. Each checks its range as it is read, so that the parser
//! can give the line of a wrong one.

use serde::{Deserialize, Serialize};

use crate::protocol::rounded;

macro_rules! number {
    ($name:ident, $is_valid:expr, $expected:literal) => {
        #[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(try_from = "toml::Value")]
        pub struct $name(f64);

        impl TryFrom<toml::Value> for $name {
            type Error = &'static str;

            fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
                let number = value.as_float().or(value.as_integer().map(|it| it as f64));
                number.filter($is_valid).map(Self).ok_or(concat!("give ", $expected))
            }
        }

        impl From<$name> for f64 {
            fn from(number: $name) -> Self {
                number.0
            }
        }
    };
}

number!(Finite, |it| it.is_finite(), "a number, without quotes or a unit");
number!(Positive, |it| it.is_finite() && *it > 0.0, "a number above 0, without quotes or a unit");
number!(Percent, |it| (1.0..=100.0).contains(it), "a percentage from 1 to 100, such as 20");
number!(Seconds, |it| (0.1..=604_800.0).contains(it), "a number of seconds from 0.1 to 604800");
number!(
    Count,
    |it| it.fract() == 0.0 && (1.0..=100_000.0).contains(it),
    "a whole number from 1 to 100000"
);

impl Seconds {
    pub fn ms(self) -> u64 {
        (self.0 * 1e3).round() as u64
    }
}

impl From<Count> for usize {
    fn from(count: Count) -> Self {
        count.0 as usize
    }
}

/// Formats a measure for a message, to three decimals unless that would hide it.
pub fn shown(measure: f64) -> String {
    match rounded(measure) {
        short if short.abs() >= 1e9 || short == 0.0 && measure != 0.0 => format!("{measure:.1e}"),
        short => short.to_string(),
    }
}
