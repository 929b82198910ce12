//! `reins [RUNNER…]`.

use std::process::ExitCode;

use super::{Failure, runners};
use crate::link::Address;

#[derive(clap::Args)]
pub struct Arguments {
    /// A name or ws://HOST:PORT [default: every local runner, also those that start later]
    #[arg(value_name = "RUNNER")]
    runners: Vec<Address>,
}

pub async fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    let mut links = runners::connect(arguments.runners)?;
    loop {
        println!("{:?}", links.next().await);
    }
}
