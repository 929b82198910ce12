//! Who an operator is, what they may do, and the locks that they hold.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Method, lenient};

const VERIFIED: &str = "verified";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Control,
    Stop,
    #[default]
    #[serde(other)]
    Watch,
}

impl Role {
    /// The role that may do most comes first.
    pub const ALL: [Self; 3] = [Self::Control, Self::Stop, Self::Watch];

    pub fn name(self) -> &'static str {
        match self {
            Self::Control => "control",
            Self::Stop => "stop",
            Self::Watch => "watch",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|role| role.name() == name)
    }

    pub fn allows(self, method: Method) -> bool {
        match (self, method) {
            (Self::Control, _) => true,
            // A steer is a stop, but it also tells the agent what to do next.
            (Self::Watch, _) | (Self::Stop, Method::SteerMission | Method::SteerRobot) => false,
            (Self::Stop, _) => method.is_stop() || method == Method::UnlockRobot,
        }
    }

    pub fn includes(self, other: Self) -> bool {
        self as u8 <= other as u8
    }
}

/// What a runner knows of a client from its token, or from a broker's ACL.
#[derive(Clone, Debug, PartialEq)]
pub struct Access {
    pub role: Role,
    /// The verified name. It replaces whatever name the client claims.
    pub operator: Option<String>,
}

impl From<Role> for Access {
    fn from(role: Role) -> Self {
        Self { role, operator: None }
    }
}

/// True if `text` has the word `verified`, even with letters from another script that look alike.
pub fn resembles_verification(text: &str) -> bool {
    let letters = Vec::from_iter(text.to_lowercase().chars());
    letters.windows(VERIFIED.len()).any(|word| {
        let pairs = || word.iter().zip(VERIFIED.chars());
        pairs().all(|(letter, real)| *letter == real || !letter.is_ascii())
            && pairs().any(|(letter, real)| *letter == real)
    })
}

/// An operator's name as people read it. A claimed name cannot be spelt to pass for a verified one.
pub fn signature(by: &str, verified: bool) -> Cow<'_, str> {
    if verified {
        format!("{by} ({VERIFIED})").into()
    } else if resembles_verification(by) {
        format!("(claimed) {by}").into()
    } else {
        by.into()
    }
}

/// How the alert for an override begins, by which a client tells it from other alerts.
pub const OVERRIDE_ALERT: &str = "LOCK OVERRIDDEN";

/// One operator's lock on a halt. The robot cannot be released while it has any.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Lockout {
    #[serde(deserialize_with = "lenient::text")]
    pub by: String,
    /// A token of the operator's own, or a broker's ACL, vouched for the name.
    #[serde(deserialize_with = "lenient::flag", skip_serializing_if = "lenient::is_false")]
    pub verified: bool,
    #[serde(deserialize_with = "lenient::maybe_text")]
    pub reason: Option<String>,
}

impl Lockout {
    /// Someone who only claims a name does not own the lock of the person who has proved it.
    pub fn belongs_to(&self, by: &str, verified: bool) -> bool {
        self.by == by && (verified || !self.verified)
    }

    pub fn signature(&self) -> Cow<'_, str> {
        signature(&self.by, self.verified)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claimed_name_cannot_pass_for_a_verified_one() {
        assert_eq!(signature("ana", true), "ana (verified)");
        for plain in ["ana@field-2", "night shift", "José"] {
            assert_eq!(signature(plain, false), plain);
        }
        for forged in ["ana (verified)", "ana (VERIFIED)", "ana (v\u{435}rified)"] {
            assert_eq!(signature(forged, false), format!("(claimed) {forged}"));
        }
    }
}
