//! `reins proxy`: the remote end of an `ssh://` connection, which relays to local runners.

use std::io::IsTerminal;

use super::Failure;
use crate::{home::Home, link::proxy, protocol::rpc::Role};

#[derive(clap::Args)]
pub struct Arguments {
    /// Let the client watch but not send commands. Use this in an ssh key's forced command
    #[arg(long)]
    read_only: bool,
}

pub async fn run(Arguments { read_only }: Arguments) -> Result<(), Failure> {
    if std::io::stdin().is_terminal() {
        let advice =
            "`reins proxy` is started by ssh: run `reins ssh://USER@HOST` on your own machine";
        return Err(Failure::Usage(advice.into()));
    }
    Ok(proxy::serve(Home::locate()?, if read_only { Role::Watch } else { Role::Control }).await?)
}
