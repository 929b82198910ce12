//! The policy's refusals, and the halts that it orders with nobody watching.

use super::*;

const STAIRS: &str =
    "[[keep_out]]\nname = 'stairs'\npolygon = [[8, 0], [10, 0], [10, 2], [8, 2]]\n";

fn measure(rig: &mut ControlRig, x: f64, linear: f64) -> bool {
    let telemetry = json!({"pose": {"x": x, "y": 1, "heading": 0, "frame": "odom", "at": 0},
        "speed": {"linear": linear, "angular": 0, "at": 0}});
    let (robot_id, telemetry) = ("amr".into(), Json::of(&telemetry).read().unwrap());
    rig.handle(ControlInput::Link(RobotLinkEvent::Telemetry { robot_id, telemetry }));
    rig.commit_all();
    rig.control.is_halted("amr")
}

fn release(rig: &mut ControlRig) {
    assert_eq!(code(rig.command(Method::ReleaseRobot, json!({"robot_id": "amr"}))), None);
}

fn call_ends(rig: &mut ControlRig, outcome: Result<(), &str>) -> bool {
    rig.call("c", "amr");
    rig.commit_all();
    let outcome = Some(outcome.map_err(String::from));
    rig.report(SourceEvent::CallEnded { call_id: "c".into(), outcome });
    rig.commit_all();
    rig.control.is_halted("amr")
}

#[test]
fn a_refused_step_cancels_its_mission_and_leaves_the_agent_free_to_correct_itself() {
    let mut rig = ControlRig::with_policy("max_speed = 0.3");
    rig.report(SourceEvent::Budget { objective: "patrol".into(), max_rounds: 9 });
    rig.commit_all();
    rig.agent_mission("m");
    let verdict = rig.ask_step("m", json!({"linear_x": 0.95}));
    assert!(matches!(verdict, Verdict::Refuse(words) if words.contains("0.65 over the limit")));
    assert!(rig.control.missions["m"].token.cancelled);
    rig.agent_mission("corrected");
    assert_eq!(rig.ask_step("corrected", json!({"linear_x": 0.3})), Verdict::Admit(None));
}

#[test]
fn an_operators_mission_that_breaks_the_policy_is_not_started() {
    let mut rig = ControlRig::with_policy(STAIRS);
    let plan = json!({"steps": [{"id": "a", "capability": "go", "inputs": {"x": 9, "y": 1}}]});
    let refusal = rig.command(Method::RunMission, json!({"mission": plan})).unwrap().unwrap_err();
    assert!(refusal.message.starts_with("step 1: keep_out `stairs`"), "{refusal}");
}

#[test]
fn a_dry_run_only_reports() {
    let mut rig = ControlRig::with_policy(&format!(
        "dry_run = true\nmax_speed = 0.3\ndefault = 'ask'\n{STAIRS}"
    ));
    assert!(!measure(&mut rig, 9.0, 0.0));
    rig.agent_mission("m");
    for linear_x in [0.95, 0.1] {
        assert_eq!(rig.ask_step("m", json!({"linear_x": linear_x})), Verdict::Admit(None));
    }
    let notices = rig.notices();
    let said = ["would halt it: keep_out", "would refuse to drive at 0.95", "would ask"];
    assert!(
        said.iter().zip(&notices).all(|(part, (_, it))| it.contains(part)) && notices.len() == 3,
        "{notices:?}"
    );
    assert!(rig.pages.is_empty());
    rig.load(STAIRS);
    assert!(
        measure(&mut rig, 9.0, 0.0),
        "a robot that is already inside is halted once it is real"
    );
}

#[test]
fn a_robot_that_enters_a_zone_is_halted_and_once_released_can_be_driven_out() {
    let mut rig = ControlRig::with_policy(STAIRS);
    assert!(!measure(&mut rig, 7.95, 0.2) && measure(&mut rig, 8.1, 0.2));
    assert!(rig.pages[0].text.starts_with("dock: amr: halted by the policy: keep_out `stairs`"));
    release(&mut rig);
    assert_eq!(
        [8.1, 7.99, 8.01, 7.5, 8.1].map(|x| measure(&mut rig, x, 0.2)),
        [false, false, false, false, true]
    );
}

#[test]
fn a_released_robot_that_goes_further_into_a_zone_is_halted_again() {
    let mut rig = ControlRig::with_policy(STAIRS);
    assert!(measure(&mut rig, 8.1, 0.2) && measure(&mut rig, 8.5, 0.0));
    release(&mut rig);
    let halted = [8.5, 8.7, 8.2, 8.4, 8.5].map(|x| measure(&mut rig, x, 0.2));
    assert_eq!(halted, [false, false, false, false, true]);
}

#[test]
fn a_robot_that_is_well_over_the_speed_limit_is_halted_each_time() {
    let mut rig = ControlRig::with_policy("max_speed = 0.3");
    assert!(!measure(&mut rig, 0.0, 0.5) && measure(&mut rig, 0.0, 0.95));
    measure(&mut rig, 0.0, 0.95);
    release(&mut rig);
    assert!(measure(&mut rig, 0.0, 0.95));
    assert_eq!(rig.pages.len(), 2);
}

#[test]
fn a_pose_in_another_frame_halts_nothing_and_is_reported_once() {
    let mut rig = ControlRig::with_policy(&format!("{STAIRS}frame = 'map'"));
    for _ in 0..2 {
        assert!(!measure(&mut rig, 9.0, 0.0));
        rig.wait(60_000);
    }
    assert!(matches!(&rig.notices()[..], [(Level::Alert, it)] if it.contains("frame `odom`")));
}

#[test]
fn identical_failures_halt_the_robot_unless_a_success_or_a_release_comes_between() {
    let mut rig = ControlRig::with_policy("halt_after_same_failure = 3");
    let outcomes = [Err("stuck"), Err("stuck"), Ok(()), Err("stuck"), Err("lost"), Err("stuck")];
    assert!(!outcomes.into_iter().any(|outcome| call_ends(&mut rig, outcome)));
    assert!(call_ends(&mut rig, Err("stuck")));
    assert_eq!(
        rig.pages[0].message,
        "halted by the policy: go failed 3 times in the same way: stuck"
    );
    release(&mut rig);
    assert!(!call_ends(&mut rig, Err("lost")) && !call_ends(&mut rig, Err("lost")));

    rig.agent_mission("m");
    rig.ask_step("m", json!({}));
    rig.transcribe("m", json!({"status": "error", "error": "lost"}));
    assert!(rig.control.is_halted("amr"));
}

#[test]
fn a_flood_of_calls_halts_the_robot() {
    let mut rig = ControlRig::with_policy("halt_over_calls_per_minute = 2");
    for _ in 0..5 {
        assert!(!call_ends(&mut rig, Ok(())));
        rig.wait(30_000);
    }
    assert!(!call_ends(&mut rig, Ok(())) && call_ends(&mut rig, Ok(())));
    assert!(
        matches!(rig.newest_verdict(), Verdict::Refuse(words) if words.contains("more than 2"))
    );
}

#[test]
fn a_velocity_that_is_not_renewed_is_zeroed() {
    let mut rig = ControlRig::with_policy("max_velocity_seconds = 2");
    let set = |rig: &mut ControlRig, active: &[&str]| {
        let (robot_id, name) = (String::from("amr"), "cmd_vel".into());
        rig.report(SourceEvent::VelocitySet { robot_id: robot_id.clone(), name, mission_id: None });
        let active = active.iter().map(|it| it.to_string()).collect();
        rig.report(SourceEvent::Motion { robot_id, active, sensed: None });
    };
    set(&mut rig, &["a goal"]);
    rig.wait(2_000);
    for _ in 0..3 {
        set(&mut rig, &["cmd_vel"]);
        rig.wait(1_999);
    }
    assert_eq!(rig.stops(), []);
    rig.wait(1);
    assert_eq!(rig.stops()[0].scope, StopScope::DirectCalls);
}

#[test]
fn new_work_waits_while_no_console_is_connected() {
    let mut rig = ControlRig::with_policy("hold_without_console_seconds = 60");
    rig.agent_mission("old");
    rig.wait(60_000);
    rig.agent_mission("new");
    assert_eq!(rig.ask_step("old", json!({})), Verdict::Admit(None));
    assert_eq!(rig.ask_step("new", json!({})), Verdict::Hold(HoldReason::Approval));
    assert!(rig.pages[0].message.ends_with("and no console is connected"));
    rig.control.console_heard(rig.now);
    assert!(!call_ends(&mut rig, Ok(())));
    assert!(rig.verdict("c").unwrap().is_ok());
}

#[test]
fn a_waiting_request_pages_once_when_its_console_goes_away() {
    let mut rig = ControlRig::with_policy("default = 'ask'");
    rig.control.console_heard(rig.now);
    rig.agent_mission("m");
    assert_eq!(rig.ask_step("m", json!({})), Verdict::Hold(HoldReason::Approval));
    let pages = [2_999, 1, 10_000].map(|ms| {
        rig.wait(ms);
        rig.pages.len()
    });
    assert_eq!(pages, [0, 1, 1]);
}

#[test]
fn a_broken_file_pages_and_keeps_the_old_rules_and_a_failed_page_does_not_page() {
    let mut rig = ControlRig::with_policy("default = 'deny'");
    rig.handle(ControlInput::Policy(enforcement::PolicyInput::Broken("line 3".into())));
    rig.handle(ControlInput::PageFailed("no such program".into()));
    rig.call("c", "amr");
    assert!(rig.verdict("c").unwrap().is_err());
    assert_eq!(rig.pages.len(), 1);
    assert_eq!(rig.notices()[0], (Level::Alert, "on_alert failed: no such program".into()));
}

#[test]
fn a_mistyped_robot_in_the_policy_is_pointed_out() {
    let rig = ControlRig::with_policy("[[rule]]\nrobots = ['amrr']\ndecision = 'deny'");
    assert!(rig.notices()[0].1.ends_with("did you mean `amr`?"));
}
