//! The proxy, in front of a made-up server whose tools are `look`, `brake`, `plan` and `drive`.

use serde_json::json;

use super::*;
use crate::control::admission::{HoldReason, RequestId};
use crate::control::source::{StopRequest, StopScope};
use crate::{control::admission::CallPurpose, protocol::AgentEvent};

struct Catalog;

impl ToolCatalog for Catalog {
    fn describe(&self, tool: &str, _: &Value) -> CallInfo {
        let kind = match tool {
            "look" => ToolKind::Reads,
            "brake" => ToolKind::Stops,
            _ => ToolKind::Acts,
        };
        let starts_mission = tool == "plan";
        let direct_robot = (!starts_mission).then(|| "amr".into());
        CallInfo {
            kind,
            robots: vec!["amr".into()],
            direct_robot,
            purpose: if starts_mission { CallPurpose::StartsMission } else { CallPurpose::Direct },
        }
    }

    fn has_robot(&self, _: &str) -> bool {
        true
    }
}

/// The proxy, and everything that it has put out.
struct ProxyRig {
    proxy: McpProxy,
    to_server: Vec<Value>,
    to_agent: Vec<Value>,
    requests: Vec<AdmissionRequest>,
    ended: Vec<String>,
    timeline: Vec<AgentEvent>,
    internal: Vec<(u64, Option<String>)>,
}

impl ProxyRig {
    fn starting() -> Self {
        let proxy = McpProxy::new(Arc::new(Catalog), "secret");
        let (to_server, to_agent, requests, ended, timeline, internal) = Default::default();
        Self { proxy, to_server, to_agent, requests, ended, timeline, internal }
    }

    fn ready() -> Self {
        let mut rig = Self::starting();
        rig.with(|proxy| proxy.set_server_starting(false));
        rig
    }

    fn with(&mut self, input: impl FnOnce(&mut McpProxy)) {
        input(&mut self.proxy);
        let read = |line: Bytes| serde_json::from_slice(&line).unwrap();
        while let Some(output) = self.proxy.next_output() {
            match output {
                ProxyOutput::ToServer(line) => self.to_server.push(read(line)),
                ProxyOutput::ToAgent(line) => self.to_agent.push(read(line)),
                ProxyOutput::Event(SourceEvent::Admission(request)) => self.requests.push(request),
                ProxyOutput::Event(SourceEvent::CallEnded { call_id, .. }) => {
                    self.ended.push(call_id)
                }
                ProxyOutput::Event(SourceEvent::Event(Body::Agent(it))) => self.timeline.push(it),
                ProxyOutput::InternalResult { request, result } => {
                    self.internal.push((request, result.is_error.then_some(result.text)))
                }
                _ => {}
            }
        }
    }

    fn agent(&mut self, message: Value) {
        self.with(|proxy| proxy.agent_line(message.to_string().into(), 0));
    }

    fn server(&mut self, message: Value) {
        self.with(|proxy| proxy.server_line(message.to_string().into()));
    }

    fn call(&mut self, id: usize, tool: &str) {
        let params = json!({ "name": tool, "arguments": { "speed": 0.3 } });
        self.agent(json!({ "id": id, "method": "tools/call", "params": params }));
    }

    fn cancel(&mut self, id: usize) {
        self.agent(json!({ "method": "notifications/cancelled", "params": { "requestId": id } }));
    }

    fn call_id(&self, request: usize) -> String {
        let RequestId::AgentCall { call_id } = self.requests[request].id() else {
            panic!("a step")
        };
        call_id
    }

    fn decide(&mut self, request: usize, verdict: Verdict) {
        let call_id = self.call_id(request);
        self.with(|proxy| proxy.verdict(&call_id, verdict));
    }

    /// The ids of the requests that have reached the server, in order.
    fn forwarded(&self) -> Vec<u64> {
        self.to_server.iter().filter_map(|message| message["id"].as_u64()).collect()
    }

    fn error_for(&self, id: usize) -> &str {
        let answer = self.to_agent.iter().find(|answer| answer["id"] == id).unwrap();
        assert_eq!(answer["result"]["isError"], true);
        answer["result"]["content"][0]["text"].as_str().unwrap()
    }
}

#[test]
fn the_request_carries_the_real_call_and_only_an_admit_forwards_it() {
    let mut rig = ProxyRig::ready();
    rig.call(1, "drive");
    let AdmissionRequest { tool, arguments, robots, .. } = &rig.requests[0];
    assert_eq!((&**tool, arguments.text(), &*robots[0]), ("drive", r#"{"speed":0.3}"#, "amr"));
    rig.decide(0, Verdict::Hold(HoldReason::Debit));
    assert!(rig.to_server.is_empty());
    rig.decide(0, Verdict::Admit(None));
    rig.decide(0, Verdict::Admit(None));
    assert_eq!(rig.forwarded(), [1]);

    rig.server(json!({ "id": 1, "result": {} }));
    assert_eq!((rig.to_agent.len(), &rig.ended), (1, &vec![rig.call_id(0)]));
}

#[test]
fn a_refused_call_is_a_tool_error_and_never_reaches_the_server() {
    let mut rig = ProxyRig::ready();
    rig.call(1, "drive");
    rig.decide(0, Verdict::Refuse("amr is halted".into()));
    assert_eq!((rig.error_for(1), rig.to_server.len()), ("amr is halted", 0));
    assert_eq!(Vec::from_iter(rig.timeline.iter().map(|event| event.refused)), [true, true]);
}

#[test]
fn pings_reads_cancellations_and_responses_pass_a_held_call() {
    for mut rig in [ProxyRig::starting(), ProxyRig::ready()] {
        rig.call(1, "look");
        rig.call(2, "drive");
        rig.agent(json!({ "id": 3, "method": "ping" }));
        rig.call(4, "look");
        rig.cancel(1);
        rig.agent(json!({ "id": 5, "result": {} }));
        assert_eq!((rig.forwarded(), rig.to_server.len()), (vec![1, 3, 4, 5], 5));

        rig.with(|proxy| proxy.set_server_starting(false));
        rig.decide(0, Verdict::Admit(None));
        assert_eq!(rig.forwarded(), [1, 3, 4, 5, 2]);
    }
}

#[test]
fn an_admitted_call_passes_one_that_is_still_held() {
    let mut rig = ProxyRig::ready();
    rig.call(1, "drive");
    rig.call(2, "drive");
    rig.decide(1, Verdict::Admit(None));
    assert_eq!(rig.forwarded(), [2]);
}

#[test]
fn a_stop_passes_at_once_and_no_earlier_held_call_can_undo_it() {
    let mut rig = ProxyRig::ready();
    rig.call(1, "drive");
    rig.call(2, "brake");
    assert_eq!(rig.forwarded(), [2]);
    assert!(rig.error_for(1).contains("you sent a stop"));
    rig.decide(0, Verdict::Admit(None));
    assert_eq!((rig.forwarded(), &rig.ended), (vec![2], &vec![rig.call_id(0)]));
}

#[test]
fn a_held_call_that_the_agent_cancels_is_withdrawn_and_never_forwarded() {
    let mut rig = ProxyRig::ready();
    rig.call(1, "drive");
    rig.cancel(1);
    assert_eq!(rig.ended, [rig.call_id(0)]);
    rig.decide(0, Verdict::Admit(None));
    assert!(rig.forwarded().is_empty() && rig.to_agent.is_empty() && rig.proxy.calls.is_empty());

    let mut rig = ProxyRig::starting();
    rig.call(1, "drive");
    rig.cancel(1);
    rig.with(|proxy| proxy.set_server_starting(false));
    assert!(rig.requests.is_empty() && rig.forwarded().is_empty());
}

#[test]
fn held_calls_are_bounded_and_a_stop_still_passes() {
    let mut rig = ProxyRig::ready();
    (0..=MAX_CALLS).for_each(|id| rig.call(id, "drive"));
    assert_eq!((rig.requests.len(), rig.proxy.calls.len()), (MAX_CALLS, MAX_CALLS));
    assert!(rig.error_for(MAX_CALLS).contains("unfinished"));

    (0..MAX_CALLS).for_each(|request| rig.decide(request, Verdict::Admit(None)));
    rig.call(9_999, "brake");
    assert_eq!((rig.forwarded().last(), rig.proxy.calls.len()), (Some(&9_999), MAX_CALLS));
}

#[test]
fn the_bytes_of_held_calls_are_bounded() {
    let (mut rig, line) = (ProxyRig::ready(), Bytes::from(vec![b' '; MAX_LINE_BYTES / 2]));
    for id in 0..3 {
        let request = Some((id.into(), line.clone()));
        rig.with(|proxy| drop(proxy.open_call("drive".into(), json!({}), request)));
    }
    assert!(rig.requests.len() == 2 && rig.error_for(2).contains("too much"));
}

#[test]
fn a_line_that_could_hide_a_call_is_refused() {
    let mut rig = ProxyRig::ready();
    rig.agent(json!([{ "id": 1, "method": "tools/call", "params": { "name": "drive" } }]));
    rig.agent(json!({ "method": "tools/call", "params": { "name": "drive" } }));
    assert!(rig.to_server.is_empty());
    assert_eq!(rig.to_agent.iter().filter(|answer| answer["error"].is_object()).count(), 2);
}

#[test]
fn a_halt_answers_a_running_call_once() {
    let mut rig = ProxyRig::ready();
    rig.call(1, "drive");
    rig.decide(0, Verdict::Admit(None));
    rig.with(|proxy| proxy.interrupt(&StopRequest::new(vec!["arm".into()], StopScope::Halt)));
    assert!(rig.to_agent.is_empty());
    rig.with(|proxy| proxy.interrupt(&StopRequest::new(vec!["amr".into()], StopScope::Halt)));
    rig.server(json!({ "id": 1, "result": {} }));
    assert!(rig.error_for(1).contains("halted amr"));
    assert_eq!((rig.to_agent.len(), rig.ended.len()), (1, 1));
}

#[test]
fn the_round_of_a_cancelled_call_lasts_as_long_as_its_mission() {
    let mut rig = ProxyRig::ready();
    rig.call(1, "plan");
    rig.decide(0, Verdict::Admit(None));
    rig.cancel(1);
    rig.with(|proxy| proxy.tick(MISSION_START_TIMEOUT_MS - 1));
    let call_id = rig.call_id(0);
    rig.with(|proxy| proxy.mission_started(&call_id, "mn_1"));
    rig.with(|proxy| proxy.tick(60_000));
    assert!(rig.ended.is_empty());
    rig.with(|proxy| proxy.mission_ended("mn_1"));
    rig.with(|proxy| proxy.tick(60_000));
    assert_eq!(rig.ended, [call_id]);
}

#[test]
fn an_internal_call_is_hidden_from_the_agent() {
    let mut rig = ProxyRig::ready();
    rig.with(|proxy| proxy.send_internal_call(7, "drive", json!({})));
    rig.server(json!({ "id": rig.to_server[0]["id"], "error": { "message": "no such tool" } }));
    assert_eq!(rig.internal, [(7, Some("no such tool".into()))]);
    assert!(rig.to_agent.is_empty() && rig.timeline.is_empty() && rig.requests.is_empty());
}

#[test]
fn a_line_that_a_server_could_read_otherwise_is_refused() {
    let call = r#"{"id":1,"method":"tools/call","params":{"name":"brake","arguments":{"x":NaN}}}"#;
    let hidden = format!("{{\"method\":\"ping\",\"a\":\r{}\r}}", call.replace("NaN", "1"));
    for line in [call.into(), hidden, "not JSON".into()] {
        let mut rig = ProxyRig::ready();
        rig.with(|proxy| proxy.agent_line(line.into(), 0));
        assert!(rig.to_server.is_empty());
        assert_eq!(rig.to_agent[0]["error"]["code"], rpc::INVALID_REQUEST);
    }
}

#[test]
fn reins_speaks_the_agent_s_version_of_mcp() {
    let mut rig = ProxyRig::ready();
    let key = "io.modelcontextprotocol/protocolVersion";
    let params = json!({ "name": "drive", "_meta": { key: "2026-07-28" } });
    rig.agent(json!({ "id": 1, "method": "server/discover", "params": params }));
    assert!(!rig.proxy.is_session_open());
    rig.agent(json!({ "id": 2, "method": "tools/call", "params": params }));
    rig.decide(0, Verdict::Refuse("no".into()));
    assert_eq!(rig.to_agent[0]["result"]["resultType"], "complete");
    rig.with(|proxy| proxy.send_internal_call(7, "brake", json!({})));
    assert_eq!(rig.to_server[1]["params"]["_meta"][key], "2026-07-28");
}

#[test]
fn an_answer_ends_its_call_even_after_a_print_or_if_it_is_unreadable() {
    for (answer, is_error) in [
        (r#"moving...{"jsonrpc":"2.0","id":1,"result":{"range":Infinity}}"#, false),
        (r#"{"jsonrpc":"2.0","id":1,"result":{oops}}"#, true),
    ] {
        let mut rig = ProxyRig::ready();
        rig.call(1, "look");
        rig.proxy.server_line(answer.into());
        let mut outputs = std::iter::from_fn(|| rig.proxy.next_output());
        let closed = outputs.find_map(|output| match output {
            ProxyOutput::CallClosed { is_error, .. } => Some(is_error),
            _ => None,
        });
        assert_eq!(closed, Some(is_error));
    }
}
