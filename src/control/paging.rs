//! Decides what is worth calling a person for, and whether a console is connected.

use serde::Serialize;

use super::{Control, ControlEffect};
use crate::{
    clock::Now,
    protocol::{Body, Level, Millis, limits},
};

/// An alert, as the policy's `on_alert` program reads it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Page {
    pub runner: String,
    pub at: Millis,
    pub robot_id: Option<String>,
    pub mission_id: Option<String>,
    pub message: String,
    /// The whole alert in one line. Slack and Mattermost show the field that has this name.
    pub text: String,
}

impl Control {
    pub(super) fn page(
        &mut self,
        robot_id: Option<&str>,
        mission_id: Option<&str>,
        message: String,
    ) {
        let (runner, robot_id) = (self.identity.name.clone(), robot_id.filter(|id| !id.is_empty()));
        let about = robot_id.or(mission_id).map(|id| format!("{id}: ")).unwrap_or_default();
        let text = format!("{runner}: {about}{message}");
        let (robot_id, mission_id) = (robot_id.map(String::from), mission_id.map(String::from));
        let page = Page { runner, at: self.now.wall_ms, robot_id, mission_id, message, text };
        self.effects.push(ControlEffect::Page(page));
    }

    pub(super) fn page_for_event(&mut self, body: &Body) {
        match body {
            Body::Notice(notice) if notice.level == Level::Alert => {
                self.page(notice.robot_id.as_deref(), body.mission_id(), notice.message.clone())
            }
            Body::MissionLost(lost) if !self.shutting_down => self.page(
                None,
                body.mission_id(),
                format!("lost, outcome unknown: {}", lost.reason),
            ),
            _ => {}
        }
    }

    /// A console that may send commands has just been heard from.
    pub fn console_heard(&mut self, now: Now) {
        self.console_heard_mono_ms = Some(now.mono_ms);
    }

    /// From this time no console counts as connected, unless one is heard from again.
    pub(super) fn console_gone_mono_ms(&self) -> u64 {
        self.console_heard_mono_ms.map_or(0, |at| at + limits::STALE_AFTER_MS)
    }

    /// When the policy's time without a console ran out, if it has.
    pub(super) fn unattended_since_mono_ms(&self) -> Option<u64> {
        let heard = self.console_heard_mono_ms.unwrap_or(self.identity.started_mono_ms);
        let since = heard + self.enforced.policy.console_silence_ms()?;
        (since <= self.now.mono_ms).then_some(since)
    }
}
