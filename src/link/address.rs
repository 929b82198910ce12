//! Where a runner is, as a person writes it.

use std::{fmt, str::FromStr};

use tokio_tungstenite::tungstenite::http::Uri;

use crate::home::Name;

#[derive(Clone, Debug, PartialEq)]
pub enum Address {
    Local(Name),
    Url(Uri),
}

impl Address {
    /// What the link is called, before and after the runner has said its own name.
    pub fn label(&self) -> String {
        match self {
            Self::Local(name) => name.to_string(),
            Self::Url(url) => url.authority().map(ToString::to_string).unwrap_or_default(),
        }
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const FORMS: &str = "a runner is a name or ws://HOST:PORT";
        let Some((scheme, _)) = text.split_once("://") else {
            return match text.contains(':') {
                true => Err(format!("{FORMS}; did you mean ws://{text}?")),
                false => text.parse().map(Self::Local),
            };
        };
        if scheme != "ws" {
            return Err(format!("{FORMS}, not {scheme}://"));
        }
        let url: Uri = text.parse().map_err(|error| format!("{error}: {FORMS}"))?;
        let (Some(authority), Some(host)) = (url.authority(), url.host()) else {
            return Err(format!("it has no host: {FORMS}"));
        };
        if authority.as_str().contains('@') || url.query().is_some() {
            return Err(
                "a URL carries no credentials or query: put the token in REINS_TOKEN".into()
            );
        }
        if host.is_empty() || (authority.as_str() != host && url.port_u16().is_none()) {
            return Err(format!("it needs a host, and a port from 1 to 65535: {FORMS}"));
        }
        Ok(Self::Url(url))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(name) => name.fmt(out),
            Self::Url(url) => url.fmt(out),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_address_says_what_is_right() {
        let error = |text: &str| text.parse::<Address>().unwrap_err();
        assert!(error("localhost:9000").ends_with("did you mean ws://localhost:9000?"));
        assert!(error("http://localhost:9000").contains("not http://"));
        assert!(error("ws://localhost:99999").contains("port"));
        assert!(error("ws://secret@localhost:1").contains("REINS_TOKEN"));
        assert_eq!("ws://[::1]:9".parse::<Address>().unwrap().label(), "[::1]:9");
    }
}
