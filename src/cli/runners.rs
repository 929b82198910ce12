//! Which runners a command talks to, and in whose name.

use super::Failure;
use crate::{
    home::{Home, Name},
    link::{Address, Links},
};

/// Dials `addresses`, or every local runner if there are none.
pub fn connect(addresses: Vec<Address>) -> Result<Links, Failure> {
    let home = Home::locate()?;
    for address in &addresses {
        if let Address::Local(name) = address {
            require_known(&home, name).map_err(Failure::Unreachable)?;
        }
    }
    Links::start(home, addresses).map_err(|error| Failure::Usage(error.to_string()))
}

pub fn require_known(home: &Home, name: &Name) -> Result<(), String> {
    let known = home.known_runners();
    if known.contains(name) {
        return Ok(());
    }
    let known: Vec<&str> = known.iter().map(Name::as_str).collect();
    Err(match known.as_slice() {
        [] => {
            format!("no runner named `{name}` has run here: start one with `reins attach -- CMD`")
        }
        _ => format!("no runner named `{name}` has run here; these have: {}", known.join(", ")),
    })
}

/// `user@machine`, for the `by` of commands.
pub fn operator() -> String {
    let user = std::env::var("USER").or_else(|_| std::env::var("LOGNAME"));
    let system = rustix::system::uname();
    format!("{}@{}", user.as_deref().unwrap_or("operator"), system.nodename().to_string_lossy())
}
