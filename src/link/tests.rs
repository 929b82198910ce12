//! A session under virtual time, with the test playing the runner.

use serde_json::{Value, json};

use super::{session::*, *};
use crate::protocol::{Accepted, Action, Cursor, RefusalCode};

#[derive(Default)]
struct Wire {
    session: ClientSession,
    now: u64,
    sent: Vec<Value>,
    resent: Vec<Value>,
    updates: Vec<Update>,
    hang_ups: usize,
}

impl Wire {
    fn synced() -> Self {
        let mut wire = Self::default();
        wire.open("a", true);
        wire.notify("synced", json!({ "seq": 7 }));
        wire
    }

    fn drain(&mut self) {
        let read = |frame: &String| serde_json::from_str::<Value>(frame).unwrap();
        for output in self.session.take_outputs() {
            match output {
                SessionOutput::Send(frame) => self.sent.push(read(&frame)),
                SessionOutput::SendOnSideConnection(frames) => {
                    self.resent.extend(frames.iter().map(read))
                }
                SessionOutput::HangUp => self.hang_ups += 1,
                SessionOutput::Update(update) => self.updates.push(update),
            }
        }
    }

    fn open(&mut self, stream: &str, reset: bool) {
        self.session.opened(self.now);
        self.drain();
        let hello = json!({ "runner": {}, "stream": stream, "now": 1e6, "uptime_ms": 500, "role": "control", "reset": reset });
        self.reply("subscribe", hello);
    }

    fn close(&mut self) {
        self.session.closed(OutageKind::Unreachable.because("cut"));
        self.drain();
    }

    fn all(&self, method: &str) -> Vec<&Value> {
        self.sent.iter().filter(|request| request["method"] == method).collect()
    }

    fn last(&self, method: &str) -> &Value {
        self.all(method).last().unwrap()
    }

    fn receive(&mut self, message: Value) {
        self.session.receive(&message.to_string(), self.now);
        self.drain();
    }

    fn reply(&mut self, method: &str, result: Value) {
        self.receive(json!({ "id": self.last(method)["id"], "result": result }));
    }

    fn notify(&mut self, method: &str, params: Value) {
        self.receive(json!({ "method": method, "params": params }));
    }

    fn event(&mut self, seq: u64) {
        self.notify("events", json!({ "events": [{ "seq": seq, "at": 0, "type": "notice" }] }));
    }

    fn second(&mut self) {
        self.now += 1_000;
        self.session.tick(self.now);
        self.drain();
    }

    fn request(&mut self, request: LinkRequest) {
        self.session.request(request, self.now);
        self.drain();
    }

    fn command(&mut self, action: Action) {
        let seen = Some(Cursor { stream: "a".into(), seq: 7 });
        self.request(LinkRequest::Command(OutgoingCommand {
            command_id: "c".into(),
            by: "operator".into(),
            reason: None,
            action,
            seen,
        }));
    }

    fn delivery(&self) -> Option<&Delivery> {
        self.updates.iter().rev().find_map(|update| match update {
            Update::Command { state, .. } => Some(state),
            _ => None,
        })
    }
}

fn halt() -> Action {
    Action::HaltRobot { robot_id: "amr".into() }
}

fn release() -> Action {
    Action::ReleaseRobot { robot_id: "amr".into() }
}

#[test]
fn a_stop_waits_for_the_link_goes_first_and_is_resent_until_answered() {
    let mut wire = Wire::default();
    wire.command(halt());
    wire.open("a", true);
    assert_eq!(wire.sent[0]["method"], "robot/halt");
    wire.second();
    wire.second();
    assert_eq!(wire.resent, [wire.sent[0].clone(), wire.sent[0].clone()]);
    wire.session.receive_side_reply(r#"{"id":"c","result":{"changed":true}}"#);
    wire.second();
    assert_eq!(
        (wire.delivery(), wire.resent.len()),
        (Some(&Delivery::Answered(Ok(Accepted::changed(true)))), 2)
    );
}

#[test]
fn an_abandoned_stop_is_unknown_and_not_resent() {
    let mut wire = Wire::synced();
    wire.command(halt());
    wire.request(LinkRequest::Abandon { command_id: "c".into() });
    wire.second();
    assert_eq!((wire.delivery(), wire.resent.len()), (Some(&Delivery::Unknown), 0));
}

#[test]
fn a_start_command_expires_on_the_runners_uptime_and_is_never_queued() {
    let mut wire = Wire::synced();
    wire.second();
    wire.command(release());
    assert_eq!(wire.last("robot/release")["params"]["expires_at_uptime_ms"], 500 + 1_000 + 5_000);
    wire.second();
    wire.second();
    wire.command(release());
    assert_eq!(wire.delivery(), Some(&Delivery::NotSent), "the runner is stale");
    wire.close();
    wire.open("a", false);
    assert_eq!(wire.all("robot/release").len(), 1);
}

#[test]
fn a_start_command_whose_link_dropped_is_unknown_until_history_has_it() {
    let logged = json!({ "seq": 8, "at": 0, "type": "command_logged", "command_id": "c", "refused": "stale" });
    for (stream, events, code) in [
        ("a", json!([logged]), Some(RefusalCode::Stale)),
        ("a", json!([]), None),
        ("b", json!([]), Some(RefusalCode::Expired)),
    ] {
        let mut wire = Wire::synced();
        wire.command(release());
        wire.close();
        wire.open(stream, true);
        wire.notify("synced", json!({ "seq": 8 }));
        wire.second();
        wire.reply("history", json!({ "events": events }));
        match wire.delivery().unwrap() {
            Delivery::Answered(Err(refusal)) => assert_eq!(Some(refusal.code), code),
            other => assert_eq!((other, code), (&Delivery::Unknown, None)),
        }
    }
}

#[test]
fn the_cursor_moves_only_at_synced() {
    let mut wire = Wire::synced();
    wire.event(8);
    wire.close();
    wire.open("b", true);
    wire.event(20);
    wire.close();
    wire.open("b", true);
    assert_eq!(wire.last("subscribe")["params"]["since"], json!({ "stream": "a", "seq": 8 }));
    assert_eq!(
        wire.updates.iter().filter(|update| matches!(update, Update::Synced { .. })).count(),
        1
    );
}

#[test]
fn ten_silent_seconds_end_the_connection_but_a_trickle_of_bytes_does_not() {
    let mut wire = Wire::synced();
    for _ in 0..15 {
        wire.session.heard(wire.now);
        wire.second();
    }
    assert_eq!(wire.hang_ups, 0);
    (0..9).for_each(|_| wire.second());
    assert_eq!(wire.hang_ups, 1);
}

#[test]
fn a_client_that_falls_behind_says_so_and_then_subscribes_afresh() {
    let mut wire = Wire::synced();
    for _ in 0..11 {
        wire.second();
        wire.reply("ping", json!({ "now": 1e6, "uptime_ms": 500, "seq": 99 }));
    }
    assert!(matches!(
        wire.updates.last(),
        Some(Update::Heartbeat(Heartbeat { behind_ms: 10_000, .. }))
    ));
    wire.second();
    assert_eq!(
        (wire.all("subscribe").len(), &wire.last("subscribe")["params"]),
        (2, &json!({"abridge": true}))
    );
}

#[test]
fn history_comes_one_page_at_a_time_and_garbage_is_survived() {
    let mut wire = Wire::synced();
    wire.request(LinkRequest::LoadPast { pages: 5 });
    wire.session.receive("not json", 0);
    wire.drain();
    assert!(matches!(wire.updates.last(), Some(Update::Garbled { .. })));
    assert_eq!(wire.all("history").len(), 1);
    wire.reply("history", json!({ "events": [], "next": "p2" }));
    assert_eq!(wire.last("history")["params"]["cursor"], "p2");
    wire.reply("history", json!({ "events": [] }));
    assert_eq!(
        (wire.all("history").len(), wire.updates.last()),
        (2, Some(&Update::Past { events: Vec::new(), more: false }))
    );
}

#[test]
fn the_present_is_loaded_again_after_a_live_message_that_cannot_be_read() {
    let mut wire = Wire::synced();
    wire.session.receive(r#"{"method":"events","params":{"events":[{"seq":8,"x":nil}]}}"#, 0);
    for seq in 9..=17 {
        wire.now += 1_000;
        wire.event(seq);
        wire.session.tick(wire.now);
        wire.drain();
    }
    assert_eq!(wire.all("subscribe").len(), 2);
    assert_eq!(wire.last("subscribe")["params"]["since"], Value::Null);
}
