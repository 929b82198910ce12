//! Parses and prints a runner's address: a name, a WebSocket URL, an ssh URL or a site's URL.

use std::{fmt, str::FromStr};

use color_eyre::eyre::{Report, Result, bail, eyre};
use tokio_tungstenite::tungstenite::http::Uri;

use crate::{home::SafeName, site::SiteUrl, socket::bare_host};

const FORMS: &str = "a runner is a name, ws://HOST:PORT, wss://HOST:PORT, ssh://[USER@]HOST[:PORT][/NAME] or mqtts://USER@HOST[:PORT]/SITE";

#[derive(Clone, Debug, PartialEq)]
pub enum Address {
    /// A runner from the configuration file or, if none has this name, one on this machine.
    Named(SafeName),
    Url(Uri),
    /// A runner on another machine. Without a name, it means every runner on that machine.
    Ssh(Login, Option<SafeName>),
    /// Every runner of a site, or one of them.
    Site(SiteUrl),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Login {
    pub user: Option<String>,
    /// The host as `ssh` takes it: an alias from its configuration, or an address without brackets.
    pub host: String,
    pub port: Option<u16>,
}

impl Address {
    /// The short name under which the link to this address is shown.
    pub fn label(&self) -> String {
        match self {
            Self::Named(name) => name.to_string(),
            Self::Url(url) => url.authority().map(ToString::to_string).unwrap_or_default(),
            Self::Site(url) => url.site.to_string(),
            Self::Ssh(login, None) => login.host.clone(),
            Self::Ssh(login, Some(name)) => format!("{}/{name}", login.host),
        }
    }

    /// The name to show instead when another link already has the same short label.
    pub fn long_label(&self) -> String {
        match self {
            Self::Named(name) => format!("local/{name}"),
            _ => self.to_string(),
        }
    }
}

impl FromStr for Address {
    type Err = Report;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        let Some((scheme, _)) = text.split_once("://") else {
            return match text {
                _ if text.contains(":/") => {
                    Err(eyre!("{FORMS}; it needs two slashes after the colon"))
                }
                _ if text.contains('@') => Err(eyre!("{FORMS}; did you mean ssh://{text}?")),
                _ if text.contains(':') => Err(eyre!("{FORMS}; did you mean ws://{text}?")),
                _ => text.parse().map(Self::Named),
            };
        };
        if ["mqtt", "mqtts"].contains(&scheme) {
            return text.parse().map(Self::Site);
        }
        if !["ws", "wss", "ssh"].contains(&scheme) {
            bail!("{FORMS}, not {scheme}://");
        }
        let url: Uri = text.parse().map_err(|error| eyre!("{error}: {FORMS}"))?;
        let authority = url.authority().map_or("", |authority| authority.as_str());
        let (user, place) = match authority.rsplit_once('@') {
            Some((user, place)) => (Some(user), place),
            None => (None, authority),
        };
        let host = url.host().unwrap_or_default();
        if host.is_empty() || (place != host && url.port_u16().is_none_or(|port| port == 0)) {
            bail!("it needs a host, and a port from 1 to 65535: {FORMS}");
        }
        if scheme == "ssh" {
            return ssh_address(&url, user);
        }
        if user.is_some() || url.query().is_some() {
            bail!("a URL carries no credentials or query: put the token in REINS_TOKEN");
        }
        Ok(Self::Url(url))
    }
}

fn ssh_address(url: &Uri, user: Option<&str>) -> Result<Address> {
    if user.is_some_and(|user| user.contains(':')) || url.query().is_some() {
        bail!("an ssh address carries no password or query: ssh does the login");
    }
    // ssh pastes the user and host into shell commands such as ProxyCommand, so both must be plain.
    let is_plain = |word: &str| {
        word.starts_with(|first| first != '-')
            && word.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.:@".contains(letter))
    };
    let host = bare_host(url);
    if !is_plain(host) || !user.is_none_or(is_plain) {
        bail!(
            "an ssh user or host has only letters, digits, `-`, `_` and `.`, \
                    and does not start with `-`"
        );
    }
    let name = Some(url.path().trim_matches('/')).filter(|name| !name.is_empty());
    let login = Login { user: user.map(String::from), host: host.into(), port: url.port_u16() };
    Ok(Address::Ssh(login, name.map(str::parse).transpose()?))
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(name) => name.fmt(out),
            Self::Url(url) => url.fmt(out),
            Self::Site(url) => url.fmt(out),
            Self::Ssh(login, None) => login.fmt(out),
            Self::Ssh(login, Some(name)) => write!(out, "{login}/{name}"),
        }
    }
}

impl fmt::Display for Login {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("ssh://")?;
        self.user.iter().try_for_each(|user| write!(out, "{user}@"))?;
        match self.host.contains(':') {
            true => write!(out, "[{}]", self.host)?,
            false => out.write_str(&self.host)?,
        }
        self.port.iter().try_for_each(|port| write!(out, ":{port}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_address_says_what_is_right() {
        for (text, advice) in [
            ("localhost:9000", "did you mean ws://localhost:9000?"),
            ("pi@rover", "did you mean ssh://pi@rover?"),
            ("mqtts:/lead@hub/yard", "two slashes"),
            ("http://localhost:9000", "not http://"),
            ("ws://localhost:99999", "port"),
            ("wss://secret@localhost:1", "REINS_TOKEN"),
            ("ssh://pi:raspberry@rover", "no password"),
            ("ssh://rover:dock", "port"),
            ("ssh://-oProxyCommand=x", "does not start with `-`"),
            ("ssh://$(id)@rover", "only letters"),
            ("ssh://rover/a/b", "a runner's name"),
        ] {
            let error = text.parse::<Address>().unwrap_err().to_string();
            assert!(error.contains(advice), "{text}: {error}");
        }
    }

    #[test]
    fn an_address_has_a_short_label_and_is_written_as_it_was_read() {
        for (text, label) in [
            ("ws://[::1]:9/", "[::1]:9"),
            ("wss://rover.example/", "rover.example"),
            ("ssh://rover", "rover"),
            ("ssh://pi@[::1]:2222/dock", "::1/dock"),
        ] {
            let address: Address = text.parse().unwrap();
            assert_eq!((address.label(), address.to_string()), (label.into(), text.into()));
        }
    }
}
