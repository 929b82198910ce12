//! The library's `Runner` API. The test starts a copy of itself to act as the runner.

use std::process::{Command, Stdio};

use reins::{Aborted, Call, Capability, DispatchError, Dispatcher, Runner};
use serde_json::{Value, json};

use crate::support::{
    eventually,
    machine::{Machine, Process},
    missions::step,
};

const IS_THE_RUNNER: &str = "REINS_TEST_IS_THE_RUNNER";

struct Crane;

impl Dispatcher for Crane {
    async fn call(&self, call: Call) -> Result<Value, DispatchError> {
        match call.inputs["load"].as_str() {
            Some("anvil") => Err("too heavy".into()),
            Some("cat") => Err(Aborted("the light curtain tripped".into()).into()),
            Some("piano") => std::future::pending().await,
            Some("bomb") => panic!("the dispatcher broke"),
            load => Ok(json!({"lifted": load, "by": call.robot_id})),
        }
    }

    async fn stop(&self, robot_id: &str) -> Result<String, DispatchError> {
        Ok(format!("brake set on {robot_id}"))
    }
}

#[test]
fn a_program_with_its_own_dispatcher_is_a_runner() {
    if std::env::var_os(IS_THE_RUNNER).is_some() {
        let lift = Capability::new("lift").input("load", "string").interruptible();
        let serving = Runner::new("site").robot("crane").capability(lift).serve(Crane);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        return runtime.unwrap().block_on(serving).unwrap();
    }
    let machine = Machine::new();
    let mut program = Command::new(std::env::current_exe().unwrap());
    program.arg("a_program_with_its_own_dispatcher").env(IS_THE_RUNNER, "1");
    program.stdout(Stdio::null());
    let _program = Process(program.env("REINS_HOME", machine.home()).spawn().unwrap());
    eventually("the runner", || (machine.run(&["show", "crane"]).status == 0).then_some(()));

    let lift = |load| [step("up", "lift", json!({"load": load}))];
    let lifted = machine.result(&lift("beam"));
    assert_eq!(lifted["steps"][0]["outputs"], json!({"lifted": "beam", "by": "crane"}));
    assert_eq!(machine.result(&lift("anvil"))["steps"][0]["error"], "too heavy");
    assert_eq!(machine.result(&lift("cat"))["cancellation_reason"], "the light curtain tripped");

    let id = machine.start(&lift("piano"));
    machine.succeed(&["cancel", &id]);
    machine.shown(&id, |mission| mission["status"] == "cancelled");
    eventually("the stop", || machine.succeed(&["show", "crane"]).find("brake set on crane"));

    let pursue = ["pursue", machine.plan(&lift("bomb")), "--max-rounds", "3", "--wait", "--json"];
    assert_eq!(machine.run(&pursue).json()["blockedReason"]["code"], "runner_failed");
}
