//! `reins proxy`.

use std::{io::IsTerminal, process::ExitCode};

use super::Failure;
use crate::{home::Home, link::proxy, protocol::rpc::Role};

#[derive(clap::Args)]
pub struct Arguments {
    /// Let the client watch but not command, as the forced command of an ssh key
    #[arg(long)]
    read_only: bool,
}

pub async fn run(Arguments { read_only }: Arguments) -> Result<ExitCode, Failure> {
    if std::io::stdin().is_terminal() {
        let advice =
            "`reins proxy` is started by ssh: run `reins ssh://USER@HOST` on your own machine";
        return Err(Failure::Usage(advice.into()));
    }
    proxy::serve(Home::locate()?, if read_only { Role::Watch } else { Role::Control }).await?;
    Ok(ExitCode::SUCCESS)
}
