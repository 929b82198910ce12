//! The tool calls that reins makes for itself: over MCP, or else through the hook.

use serde_json::{Value, json};

use super::{
    Mode,
    stopping::Following,
    supervisor::{Output, Peer, Supervisor},
    tools,
};
use crate::{control::source::SourceEvent, protocol::rpc};

const NO_DISPATCHER: &str = "this host has no MCP, so reins can start a mission only once its agent \
                             has run one on the present connection to the robots: ask the agent for any mission first";

/// What a hook has kept of its agent's latest mission, to call tools with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dispatcher {
    Usable,
    Disconnected,
}

#[derive(Debug)]
pub enum InternalCall {
    ListRobots,
    Run { mission_id: String },
    EndFollowing { gathering: u64, following: Following },
}

impl Supervisor {
    pub(super) fn send_internal_call(
        &mut self,
        internal_call: InternalCall,
        tool: &str,
        args: Value,
    ) {
        let request = self.next_request();
        self.internal_calls.insert(request, internal_call);
        if self.mode == Mode::Mcp {
            let id = format!("{}-{request}", self.secret);
            let line = rpc::request(id, "tools/call", &json!({ "name": tool, "arguments": args }));
            return self.outputs.push(Output::Line(Peer::Server, line.into()));
        }
        // A host that has let its robots go takes no mission, but may still have to stop following.
        let able = self.hooks.iter_mut().filter(|(_, hook)| match tool {
            tools::RUN_MISSION => hook.dispatcher == Some(Dispatcher::Usable),
            _ => hook.dispatcher.is_some(),
        });
        let Some((&hook_id, hook)) = able.last() else {
            return self.internal_call_done(request, Some(NO_DISPATCHER.into()));
        };
        hook.internal_calls.push(request);
        let order = json!({ "type": "errand", "request": request, "tool": tool, "args": args });
        self.outputs.push(Output::Line(Peer::Hook(hook_id), order.to_string().into()));
    }

    pub(super) fn review_dispatchers(&mut self) {
        if self.mode == Mode::HookOnly {
            let able = self.hooks.values().any(|hook| hook.dispatcher == Some(Dispatcher::Usable));
            self.report(SourceEvent::CannotRun((!able).then_some(NO_DISPATCHER)));
        }
    }

    /// The errand that a JSON-RPC id stands for, if it is not the agent's.
    pub(super) fn own_request(&self, id: &Value) -> Option<u64> {
        id.as_str()?.strip_prefix(&self.secret)?.strip_prefix('-')?.parse().ok()
    }

    pub(super) fn internal_call_done(&mut self, request: u64, error: Option<String>) {
        match self.internal_calls.remove(&request) {
            Some(InternalCall::ListRobots) => {
                self.robots_asked = true;
                error.inspect(|error| {
                    self.alert(format!("AgenticROS could not list its robots: {error}"))
                });
            }
            Some(InternalCall::Run { mission_id })
                if self.missions.get(&mission_id).is_some_and(|tracked| tracked.hook.is_none()) =>
            {
                let cause =
                    error.unwrap_or_else(|| "it ran where the hook could not see it".into());
                self.lose_mission(mission_id, format!("AgenticROS did not start it: {cause}"));
            }
            Some(InternalCall::EndFollowing { gathering, following }) => {
                self.following_ended(gathering, following, error)
            }
            Some(InternalCall::Run { .. }) | None => {}
        }
    }
}
