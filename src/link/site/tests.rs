use serde_json::{Value, json};

use super::*;
use crate::link::{Delivery, OutgoingCommand};

const OWN_HALT: &str = "operator/lead/control/all/halt";
const RELEASE: &str = "operator/deputy/control/all/release";

struct Rig {
    session: SiteSession,
    now: u64,
}

impl Rig {
    fn new() -> Self {
        let (site, detail) = ("yard".into(), SyncDetail::Console);
        let client = SiteClient { site, detail, operator: String::new(), read_only: false };
        let session = SiteSession::new("mqtt://lead@hub/yard".parse().unwrap(), client);
        let mut rig = Self { session, now: 100_000 };
        rig.join(&[]);
        rig
    }

    /// A client whose halt `h1` the broker has taken, in place of the released `h0`.
    fn halting() -> Self {
        let mut rig = Self::new();
        rig.hear(RELEASE, release("h0")).hear(OWN_HALT, halt("h0"));
        let (command_id, action) = ("h1".into(), Action::HaltFleet { list: false });
        let command =
            OutgoingCommand { command_id, by: "lead".into(), reason: None, action, seen: None };
        rig.session.request(&"yard".into(), LinkRequest::Command(command), rig.now);
        assert_eq!(rig.published_halts(), 1);
        rig.hear(OWN_HALT, halt("h1"));
        rig
    }

    fn hear(&mut self, topic: &str, payload: Value) -> &mut Self {
        self.session.receive(&publish(format!("reins/v1/yard/{topic}"), &payload), self.now);
        self
    }

    fn join(&mut self, retained: &[(&str, Value)]) -> &mut Self {
        let echo = "operator/lead/control/echo/client";
        self.session.opened(self.now);
        self.hear(echo, json!("role"));
        for (topic, payload) in retained {
            self.hear(topic, payload.clone());
        }
        self.hear(echo, json!(LISTED))
    }

    fn published_halts(&mut self) -> usize {
        let packets = self.session.take_packets().into_iter();
        packets
            .filter(|it| matches!(it, Packet::Publish(it) if it.topic.ends_with(OWN_HALT)))
            .count()
    }

    /// Whether a summary with these clocks counts as the runner's own word on the present.
    fn believes(&mut self, wall_ms: u64, uptime_ms: u64) -> bool {
        let introduction = json!({"runner": {}, "stream": "s", "role": "watch", "reset": false,
            "now": wall_ms, "uptime_ms": uptime_ms});
        let summary = json!({"introduction": introduction, "connection": "c", "seq": uptime_ms, "events": []});
        let updates = self.hear("runner/dock/dock/summary", summary).session.take_updates();
        updates.iter().any(|(_, it)| matches!(it, Update::Summary(it) if it.heartbeat.is_some()))
    }
}

fn halt(id: &str) -> Value {
    json!({"from": "client", "command_id": id, "by": "lead"})
}

fn release(id: &str) -> Value {
    json!({"command_ids": [id]})
}

#[test]
fn a_client_that_rejoins_sends_its_halt_again_only_if_the_broker_has_lost_it() {
    let cases = [
        (vec![], 1),
        (vec![(RELEASE, release("h0")), (OWN_HALT, halt("h0"))], 1),
        (vec![(OWN_HALT, halt("h1"))], 0),
        (vec![(RELEASE, release("h1")), (OWN_HALT, halt("h1"))], 0),
        (vec![(RELEASE, release("h1")), (OWN_HALT, halt("h2"))], 0),
        (vec![(OWN_HALT, halt("h2"))], 0),
        (vec![(RELEASE, release("h2")), (OWN_HALT, halt("h2"))], 0),
    ];
    for (retained, expected) in cases {
        assert_eq!(Rig::halting().join(&retained).published_halts(), expected, "{retained:?}");
    }
}

#[test]
fn the_release_of_a_later_halt_by_the_same_operator_ends_this_one() {
    let mut rig = Rig::halting();
    rig.hear(OWN_HALT, halt("h2")).hear(RELEASE, release("h2"));
    let ended = Update::Command { command_id: "h1".into(), state: Delivery::Unknown };
    assert!(rig.session.take_updates().contains(&("yard".into(), ended)));
    assert_eq!(rig.join(&[]).published_halts(), 0);
}

#[test]
fn a_runner_that_has_slept_is_believed_and_a_late_message_is_not() {
    let mut rig = Rig::new();
    assert!(rig.believes(1_000_000, 1_000));
    rig.now += 62_000;
    assert!(!rig.believes(1_001_000, 2_000));
    assert!(rig.believes(1_062_000, 3_000));
}

#[test]
fn runners_past_the_limit_show_as_one_link_that_is_down() {
    let mut rig = Rig::new();
    for number in 0..MAX_RUNNERS + 2 {
        let SiteSession { members, outlet, .. } = &mut rig.session;
        members.add(&format!("yard/{number}").into(), String::new(), String::new(), outlet, 0);
    }
    let updates = rig.session.take_updates();
    let down = updates
        .iter()
        .filter(|(name, it)| &**name == "yard/(others)" && matches!(it, Update::Down(_)));
    assert_eq!(down.count(), 1);
}
