//! `reins pursue`, on simulated robots.

use serde_json::{Value, json};

use crate::support::{
    machine::Machine,
    missions::{endless, step},
};

fn pursue(machine: &Machine, step: Value, flags: &[&str]) -> Value {
    machine.run(&[&["pursue", machine.plan(&[step]), "--json"], flags].concat()).json()
}

/// Starts an objective with a budget of 3. Returns its id and that of its first round's running
/// mission.
fn in_mid_round(machine: &Machine) -> (String, String) {
    let id = machine.succeed(&["pursue", machine.plan(&[endless()]), "--max-rounds", "3"]);
    let shown = machine.shown(&id, |objective| objective["rounds"][0]["status"] == "running");
    (id, shown["rounds"][0]["mission_id"].as_str().unwrap().into())
}

#[test]
fn it_runs_round_after_round_until_the_mission_ends_ok() {
    let machine = Machine::new();
    let _sim = machine.quiet_sim();
    let pick = step("pick", "pick_object", json!({"robot_id": "arm", "object": "can"}));
    let done = pursue(&machine, pick, &["--max-rounds", "5", "--wait"]);
    assert_eq!((&done["phase"], &done["roundsStarted"]), (&"complete".into(), &2.into()));
    assert_eq!((&done["objective"], &done["tenantId"]), (&"errand".into(), &"sim".into()));
    let id = done["id"].as_str().unwrap();
    let rounds = &machine.json(&["show", id])["rounds"];
    assert_eq!((&rounds[0]["status"], &rounds[1]["status"]), (&"failed".into(), &"ok".into()));
    assert_eq!(done["lastTurn"]["turnId"], rounds[1]["mission_id"]);
    machine.run(&["resume", id, "--max-rounds", "9"]).assert_fails(1, "final");
}

#[test]
fn until_keeps_it_going_until_its_budget_is_spent_and_a_raise_continues_it() {
    let machine = Machine::new();
    let _sim = machine.quiet_sim();
    let at_the_dock = step("at", "wait", json!({"seconds": 0}));
    let flags = ["--max-rounds", "2", "--until", "{{at.outputs.x}}", "--wait"];
    let spent = pursue(&machine, at_the_dock, &flags);
    assert_eq!(spent["blockedReason"]["code"], "round_cap");
    let id = spent["id"].as_str().unwrap();
    machine.run(&["resume", id]).assert_fails(1, "a budget above");

    machine.result(&[step("go", "navigate_to", json!({"x": 1, "y": 0, "speed": 100}))]);
    machine.succeed(&["resume", id, "--max-rounds", "4"]);
    assert_eq!(machine.shown(id, |objective| objective["phase"] == "complete")["roundsStarted"], 3);
    let wrong = ["pursue", "mission.json", "--max-rounds", "1", "--until", "{{og.outputs.x}}"];
    machine.run(&wrong).assert_fails(2, "no step `og`");
    let misspelt = [&wrong[..5], &["{{go.outputs.batery}}"]].concat();
    machine.run(&misspelt).assert_fails(2, "no output `batery`; did you mean `battery`?");
    machine.run(&["pursue", "mission.json", "--max-rounds", "0"]).assert_fails(2, "1 or more");
}

#[test]
fn a_cancel_ends_the_round_and_blocks_as_external() {
    let machine = Machine::new();
    let _sim = machine.quiet_sim();
    let _other_tenant = machine.serve("yard", &["--sim", "--idle", "--robots", "tug"]);
    let hold = step("hold", "wait", json!({"robot_id": "amr", "seconds": 3_600}));
    let started = pursue(&machine, hold, &["--max-rounds", "3"]);
    let id = started["objective_id"].as_str().unwrap();
    machine.shown(id, |objective| objective["rounds"][0]["status"] == "running");
    assert_eq!(machine.run(&["cancel", id, "--runner", "yard"]).status, 1);
    machine.succeed(&["cancel", id]);
    let ended = machine.shown(id, |objective| objective["rounds"][0]["status"] == "cancelled");
    assert_eq!(ended["blockedReason"]["code"], "external");
}

#[test]
fn cancelling_a_rounds_mission_pauses_its_objective() {
    let machine = Machine::new();
    let _sim = machine.quiet_sim();
    let (id, mission) = in_mid_round(&machine);
    machine.succeed(&["cancel", &mission]);
    assert_eq!(machine.shown(&id, |objective| objective["phase"] == "paused")["roundsStarted"], 1);
}

#[test]
fn kill_9_in_mid_round_leaves_the_round_spent_and_moves_no_robot() {
    let machine = Machine::new();
    let mut sim = machine.quiet_sim();
    let (id, mission) = in_mid_round(&machine);
    sim.signal(rustix::process::Signal::KILL);
    sim.0.wait().unwrap();

    let _sim = machine.quiet_sim();
    let back = machine.json(&["show", &id]);
    assert_eq!((&back["phase"], &back["roundsStarted"]), (&"paused".into(), &1.into()));
    assert_eq!(machine.json(&["show", &mission])["status"], "lost");
    assert_eq!(machine.json(&["show", "amr"])["missions"], json!([]));
    machine.succeed(&["resume", &id]);
    machine.shown(&id, |objective| objective["roundsStarted"] == 2);
}

#[test]
fn a_pause_of_a_round_of_one_step_holds_it_between_rounds_and_halts_nothing() {
    let machine = Machine::new();
    let _sim = machine.quiet_sim();
    let brief = step("at", "wait", json!({"seconds": 1}));
    let started = pursue(&machine, brief, &["--max-rounds", "1000", "--until", "{{at.outputs.x}}"]);
    let id = started["objective_id"].as_str().unwrap();
    // The round can end between `show` and `pause`, so retry if the pause is refused.
    crate::support::eventually("a pause", || {
        let shown = machine.json(&["show", id]);
        (machine.run(&["pause", shown["rounds"][0]["mission_id"].as_str()?]).status == 0)
            .then_some(())
    });
    let held = machine.shown(id, |objective| {
        objective["phase"] == "paused" || objective["rounds"][0]["status"] == "paused"
    });
    assert_eq!(machine.json(&["show", "amr"])["halted"], Value::Null, "{held}");
}
