//! Keeps the catalog up to date with the server's list of tools, and points ros-mcp at the relay.

use std::sync::Arc;

use rmcp::model::Tool;
use serde_json::json;

use super::{Catalog, InternalRequest, Supervisor, ros_mcp};
use crate::{
    control::source::SourceEvent,
    draft::hint,
    protocol::{RunnerState, RunnerUpdated},
    sources::attach::proxy::McpResult,
};

const MAX_TOOLS: usize = 4_096;
const RETRY_AFTER_MS: u64 = 2_000;
const MAX_PAGES: usize = 256;
/// A server that has these is AgenticROS, whose missions only its hook can stop.
const AGENTICROS_TOOLS: [&str; 2] = ["run_mission", "ros2_list_capabilities"];
pub const WITHOUT_HOOK: &str = "this is AgenticROS, and reins's hook is not in it. Run it on this machine \
    under Node.js 20.6 or later, with `--name agenticros` and without --robots, --tools or a URL";

#[derive(Default)]
pub struct Listing {
    /// The tools of the pages read so far, and how many those are, while a listing is under way.
    pages: Option<(Vec<Tool>, usize)>,
    /// Another listing must follow the one that is under way.
    is_stale: bool,
    /// The catalog is of the session that is open now.
    pub is_loaded: bool,
    /// The listing was asked for only to learn when the server has finished what it was doing.
    pub awaits_idle: bool,
    retry_at_ms: Option<u64>,
    last_alert: Option<String>,
}

impl Listing {
    pub fn is_under_way(&self) -> bool {
        self.pages.is_some()
    }
}

impl Supervisor {
    /// Acting calls wait until the server has answered. If its tools have changed, all calls do.
    pub(super) fn list_tools(&mut self, have_changed: bool) {
        if !self.proxy.is_session_open() {
            return;
        }
        if have_changed {
            // ros-mcp's tools never change, so it has restarted and forgotten the relay.
            self.listing.is_loaded &= !self.catalog.is_ros_mcp;
            self.proxy.set_catalog(Arc::new(Catalog::new(self.setup.clone(), Vec::new())));
        }
        self.listing.is_stale = self.listing.is_under_way();
        if !self.listing.is_stale {
            self.listing.pages = Some((Vec::new(), 0));
            self.ask_for_page(json!({}));
        }
    }

    pub(super) fn retry_listing(&mut self) {
        if self.listing.retry_at_ms.take_if(|at_ms| *at_ms <= self.now_ms).is_some() {
            self.list_tools(false);
        }
    }

    fn ask_for_page(&mut self, params: serde_json::Value) {
        let request = self.remember(InternalRequest::ListTools);
        self.proxy.send_internal_request(request, "tools/list", params);
    }

    pub(super) fn page_arrived(&mut self, result: McpResult) {
        let Some((mut tools, pages)) = self.listing.pages.take() else { return };
        if self.listing.is_stale {
            return self.list_tools(false);
        }
        self.listing.awaits_idle = false;
        // A tool that cannot be read stays unknown, and so counts as acting.
        let listed = result.whole["tools"].as_array().into_iter().flatten();
        tools.extend(listed.filter_map(|tool| serde_json::from_value(tool.clone()).ok()));
        let has_room = tools.len() < MAX_TOOLS && pages < MAX_PAGES;
        if let Some(cursor) = result.whole["nextCursor"].as_str().filter(|_| has_room) {
            self.listing.pages = Some((tools, pages + 1));
            return self.ask_for_page(json!({ "cursor": cursor }));
        }
        if result.is_error {
            return self.listing_failed(&result.text);
        }
        tools.truncate(MAX_TOOLS);
        self.catalog = Arc::new(Catalog::new(self.setup.clone(), tools));
        if AGENTICROS_TOOLS.iter().all(|tool| self.catalog.tools.contains_key(*tool)) {
            self.set_fault(Some(WITHOUT_HOOK.into()));
        }
        match self.ros_mcp_relay_port().filter(|_| !self.listing.is_loaded) {
            Some(port) => self.point_at_relay(port),
            None => self.use_catalog(),
        }
    }

    fn ros_mcp_relay_port(&self) -> Option<u16> {
        self.setup.relay_port.filter(|_| self.catalog.is_ros_mcp)
    }

    /// The relay's port, if ros-mcp must be told of it again before each acting call.
    pub(super) fn port_to_repeat(&self) -> Option<u16> {
        self.ros_mcp_relay_port().filter(|_| self.setup.is_at_url && self.listing.is_loaded)
    }

    pub(super) fn point_at_relay(&mut self, port: u16) {
        self.listing.pages = Some(Default::default());
        let request = self.remember(InternalRequest::Redirect);
        self.proxy.send_internal_call(request, ros_mcp::CONNECT, ros_mcp::connect_arguments(port));
    }

    /// With a relay, an unlisted server may be a ros-mcp that still talks to the robot directly.
    fn listing_failed(&mut self, cause: &str) {
        self.listing.retry_at_ms = Some(self.now_ms + RETRY_AFTER_MS);
        let cause = format!("the server did not list its tools: {cause}");
        if self.setup.has_relay() && !self.listing.is_loaded {
            return self.set_fault(Some(cause));
        }
        self.alert_once(Some(format!("{cause}. A tool that is not known counts as acting")));
        self.listing.is_loaded = true;
    }

    pub(super) fn redirected(&mut self, result: McpResult) {
        self.listing.pages = None;
        if self.listing.is_stale {
            return self.list_tools(false);
        }
        if result.is_error {
            let cause = format!("ros-mcp could not be pointed at the relay: {}", result.text);
            self.set_fault(Some(cause));
            self.proxy.set_catalog(self.catalog.clone());
        } else {
            self.gate.has_client = true;
            self.use_catalog();
        }
        if !self.may_send_stopped_work() {
            self.proxy.end_waiting_of(|_, _| true);
            std::mem::take(&mut self.waiting_steps).into_iter().for_each(|it| self.send_step(it));
        }
    }

    fn use_catalog(&mut self) {
        self.listing.is_loaded = true;
        self.proxy.set_catalog(self.catalog.clone());
        self.effects.event(SourceEvent::Capabilities(self.engine.use_catalog(&self.catalog)));
        self.effects.event(SourceEvent::CannotRun(None));
        if self.fault.as_deref() != Some(WITHOUT_HOOK) {
            self.set_fault(None);
        }
        let names = || self.catalog.tools.keys().map(String::as_str);
        let unknown =
            self.setup.file.named_tools().find(|it| !self.catalog.tools.contains_key(*it));
        let warning = unknown.map(|tool| {
            format!("--tools names `{tool}`, which the server does not have{}", hint(tool, names()))
        });
        let is_unused =
            |argument: &&String| !names().any(|it| self.catalog.takes_argument(it, argument));
        let unused = self.setup.file.robot_argument.as_ref().filter(is_unused);
        let unused = unused
            .map(|it| format!("--tools has the `robot_argument` `{it}`, which no tool takes"));
        self.alert_once(warning.or(unused));
    }

    fn alert_once(&mut self, warning: Option<String>) {
        if std::mem::replace(&mut self.listing.last_alert, warning.clone()) != warning {
            warning.into_iter().for_each(|warning| self.effects.alert(warning));
        }
    }

    /// While there is a fault the runner is not supervised, and admission refuses every acting call.
    pub(super) fn set_fault(&mut self, fault: Option<String>) {
        if std::mem::replace(&mut self.fault, fault.clone()) == fault {
            return;
        }
        let state = if fault.is_some() { RunnerState::NotSupervised } else { RunnerState::Ready };
        if let Some(cause) = &fault {
            self.effects.alert(format!("NOT SUPERVISED: {cause}. Every acting call is refused"));
        }
        self.effects.event(SourceEvent::State(RunnerUpdated::new(state, fault)));
    }
}
