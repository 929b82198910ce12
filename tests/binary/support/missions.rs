//! Helpers that start runners and missions, and wait for their results.

use serde_json::{Value, json};

use super::{
    eventually,
    machine::{Finished, Machine, Process},
};

pub fn step(id: &str, capability: &str, inputs: Value) -> Value {
    json!({"id": id, "capability": capability, "inputs": inputs})
}

/// A simulated step that outlasts any test.
pub fn endless() -> Value {
    step("hold", "wait", json!({"seconds": 3_600}))
}

impl Machine {
    /// Starts the runner `sim`, whose robots `amr` and `arm` stay idle and have no random faults.
    #[track_caller]
    pub fn quiet_sim(&self) -> Process {
        self.serve("sim", &["--sim", "--idle", "--faults", "0", "--robots", "amr,arm"])
    }

    /// Starts the runner `mcp`, which lists no robots and has the tools of
    /// `tests/data/mcp-server.sh`.
    #[track_caller]
    pub fn plain_mcp(&self) -> Process {
        let server = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/mcp-server.sh");
        self.serve("mcp", &["--mcp", "--", "sh", server, "received.jsonl"])
    }

    /// Starts a mission on [`Self::plain_mcp`] that produces `outputs` outputs of 400 kB and then
    /// hangs.
    #[track_caller]
    pub fn start_bulky(&self, outputs: usize) -> String {
        let scans = (0..outputs).map(|number| step(&format!("scan{number}"), "scan", json!({})));
        let steps = Vec::from_iter(scans.chain([step("stay", "hang", json!({}))]));
        self.write(
            "mission.json",
            json!({"name": "survey", "robot_id": "cart", "steps": steps}).to_string(),
        );
        let id = self.succeed(&["run", "mission.json"]);
        let has_begun = |last: usize| {
            let calls = std::fs::read_to_string(self.home().join("received.jsonl")).unwrap();
            calls.matches("tools/call").count() > last
        };
        (0..=outputs)
            .for_each(|step| eventually("the next step", || has_begun(step).then_some(())));
        id
    }

    /// Writes a mission with these steps to `mission.json`, and returns that name.
    pub fn plan(&self, steps: &[Value]) -> &'static str {
        self.write("mission.json", json!({"name": "errand", "steps": steps}).to_string());
        "mission.json"
    }

    /// Runs a command that must succeed, and gives what it prints.
    #[track_caller]
    pub fn succeed(&self, arguments: &[&str]) -> String {
        let ran = self.run(arguments);
        assert_eq!(ran.status, 0, "{ran:?}");
        ran.stdout.trim_end().into()
    }

    /// Starts a mission, and returns its id once its first step has begun.
    #[track_caller]
    pub fn start(&self, steps: &[Value]) -> String {
        let id = self.succeed(&["run", self.plan(steps)]);
        self.shown(&id, |mission| mission["step"] != 0);
        id
    }

    /// Runs these steps to their end, and returns the `MissionResult`.
    #[track_caller]
    pub fn result(&self, steps: &[Value]) -> Value {
        let ran = self.run(&["run", self.plan(steps), "--wait", "--json"]);
        let result = ran.json();
        assert_eq!(ran.status, i32::from(result["status"] != "ok"), "{ran:?}");
        result
    }

    /// Waits until what `show --json` prints passes `test`.
    #[track_caller]
    pub fn shown(&self, id: &str, test: impl Fn(&Value) -> bool) -> Value {
        eventually(id, || Some(self.json(&["show", id])).filter(&test))
    }

    /// The `halted` of a robot, as its own runner on this machine reports it.
    #[track_caller]
    pub fn halt_of(&self, robot: &str) -> Value {
        self.json(&["show", robot])["halted"].clone()
    }

    #[track_caller]
    pub fn await_halt_of(&self, robot: &str) -> Value {
        self.shown(robot, |robot| !robot["halted"].is_null())["halted"].clone()
    }
}

impl Finished {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    #[track_caller]
    pub fn assert_fails(&self, status: i32, cause: &str) {
        assert!(self.status == status && self.stderr.contains(cause), "no `{cause}`: {self:?}");
    }
}
