//! Exports events in the formats of other systems: AHP actions and motebit's plan events.

mod actions;
pub mod agents;
mod mapper;
pub mod plans;

use std::io::{self, Write};

use crate::{protocol::Json, text::clean_json};

fn write_line(out: &mut dyn Write, value: &impl serde::Serialize) -> io::Result<()> {
    writeln!(out, "{}", clean_json(Json::of(value).text()))
}

#[cfg(test)]
mod mapper_tests;
#[cfg(test)]
mod tests;
