//! Parses and prints a site's address.

use std::{fmt, str::FromStr};

use color_eyre::eyre::{OptionExt, Report, Result, bail, eyre};
use percent_encoding::percent_decode_str;
use tokio_tungstenite::tungstenite::http::Uri;

use crate::{
    home::{PASSWORD_VARIABLE, SafeName},
    socket::bare_host,
};

const FORM: &str = "a site is mqtts://USER@HOST[:PORT]/SITE, or mqtt:// without TLS";

#[derive(Clone, Debug, PartialEq)]
pub struct SiteUrl {
    pub is_tls: bool,
    pub user: SafeName,
    /// An IPv6 address has no brackets here.
    pub host: String,
    pub port: u16,
    pub site: SafeName,
    /// The account and name of one runner, if the address is not that of the whole site.
    pub runner: Option<(SafeName, SafeName)>,
}

impl SiteUrl {
    /// `HOST:PORT`, for messages.
    pub fn broker(&self) -> String {
        match self.host.contains(':') {
            true => format!("[{}]:{}", self.host, self.port),
            false => format!("{}:{}", self.host, self.port),
        }
    }

    pub fn is_loopback(&self) -> bool {
        self.host == "localhost"
            || self.host.parse().is_ok_and(|it: std::net::IpAddr| it.is_loopback())
    }
}

impl FromStr for SiteUrl {
    type Err = Report;

    fn from_str(text: &str) -> Result<Self> {
        let (scheme, rest) = text.trim().split_once("://").ok_or_eyre(FORM)?;
        let (is_tls, usual_port) = match scheme {
            "mqtts" => (true, 8883),
            "mqtt" => (false, 1883),
            _ => bail!("{FORM}, not {scheme}://"),
        };
        let (user, rest) =
            rest.rsplit_once('@').ok_or_else(|| eyre!("it names no user: {FORM}"))?;
        if user.contains(':') {
            bail!("an address carries no password: put that in {PASSWORD_VARIABLE} or in a file");
        }
        let (place, path) = rest.split_once('/').unwrap_or((rest, ""));
        let url = format!("{scheme}://{place}").parse::<Uri>().ok();
        let url =
            url.filter(|url| url.host() == Some(place) || url.port_u16().is_some_and(|it| it > 0));
        let url =
            url.ok_or_else(|| eyre!("it needs a host, and a port from 1 to 65535: {FORM}"))?;
        let name = |text, what| SafeName::read(&percent_decode_str(text).decode_utf8_lossy(), what);
        let runner = |text| name(text, "a runner's name");
        let (site, runner) = match Vec::from_iter(path.split_terminator('/'))[..] {
            [] => bail!("it names no site: {FORM}"),
            [site] => (site, None),
            [site, both] => (site, Some((runner(both)?, runner(both)?))),
            [site, account, own] => (site, Some((runner(account)?, runner(own)?))),
            _ => bail!("only a runner's name can follow the site: {FORM}"),
        };
        Ok(Self {
            is_tls,
            user: name(user, "a user's name")?,
            host: bare_host(&url).into(),
            port: url.port_u16().unwrap_or(usual_port),
            site: name(site, "a site's name")?,
            runner,
        })
    }
}

impl fmt::Display for SiteUrl {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.is_tls { "mqtts" } else { "mqtt" };
        write!(out, "{scheme}://{}@{}/{}", self.user, self.broker(), self.site)?;
        self.runner.iter().try_for_each(|(account, name)| write!(out, "/{account}/{name}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_completed_and_a_wrong_one_says_what_is_right() {
        for (text, whole) in [
            (" mqtts://ana@hub/yard/ ", "mqtts://ana@hub:8883/yard"),
            ("mqtt://jos%C3%A9@[::1]/yard/amr", "mqtt://josé@[::1]:1883/yard/amr/amr"),
            ("mqtt://ana@hub:9/yard/amr/dock-2", "mqtt://ana@hub:9/yard/amr/dock-2"),
        ] {
            assert_eq!(text.parse::<SiteUrl>().unwrap().to_string(), whole);
        }
        for (text, advice) in [
            ("mqtt://hub/yard", "no user"),
            ("mqtt://ana:s3cr@t@hub/yard", PASSWORD_VARIABLE),
            ("mqtt://ana@hub", "no site"),
            ("mqtt://ana@hub:0/yard", "port"),
            ("mqtt://ana@/yard", "host"),
            ("mqtt://ana@hub/+", "a site's name"),
            ("mqtt://ana@hub/yard/%23", "a runner's name"),
            ("tcp://ana@hub/yard", "not tcp://"),
        ] {
            let error = text.parse::<SiteUrl>().unwrap_err().to_string();
            assert!(error.contains(advice) && !error.contains("s3cr"), "{text}: {error}");
        }
    }
}
