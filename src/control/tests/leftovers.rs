//! What a restart does about the goals and velocities that the last run left active.

use super::*;

fn restarted(agenticros: bool, stored: Ledger) -> ControlRig {
    let motion = vec!["/arm/pick".into(), "/arm/vel".into()];
    let robots = vec![Robot { robot_id: "arm".into(), motion, ..Robot::default() }];
    let profile = Profile { agenticros, ..Profile::running("test") };
    ControlRig::recovering_as(profile, stored, Recovered { robots, ..Recovered::default() })
}

fn motion(rig: &ControlRig) -> Vec<String> {
    let mut records = rig.events.iter().rev().filter_map(|event| match &event.body {
        Body::RobotUpdated(robot) if robot.robot_id == "arm" => Some(robot.motion.clone()),
        _ => None,
    });
    records.next().unwrap()
}

fn answer_stop(rig: &mut ControlRig, ok: bool) {
    let stop_id = rig.stops().last().unwrap().stop_id;
    let results = vec![StopSent { robot_id: "arm".into(), ok, detail: None }];
    rig.report(SourceEvent::Stopped { stop_id, results });
}

fn arm() -> Value {
    json!({ "robot_id": "arm" })
}

#[test]
fn it_shows_until_the_stop_sequence_has_gone_out() {
    let mut rig = restarted(false, Ledger::default());
    assert_eq!(rig.stops()[0].leftovers["arm"], ["/arm/pick", "/arm/vel"]);
    answer_stop(&mut rig, false);
    assert_eq!(motion(&rig), ["/arm/pick", "/arm/vel"]);
    rig.wait(1_000);
    answer_stop(&mut rig, true);
    assert!(motion(&rig).is_empty());
}

#[test]
fn under_agenticros_it_waits_for_a_halt_or_for_work_that_replaces_it() {
    let mut rig = restarted(true, Ledger::default());
    assert!(rig.stops().is_empty());
    for active in [vec!["/arm/vel".into()], Vec::new()] {
        rig.report(SourceEvent::Motion { robot_id: "arm".into(), active, sensed: None });
    }
    assert_eq!(motion(&rig), ["/arm/pick"]);
    rig.command(Method::HaltRobot, arm());
    assert_eq!(rig.stops()[0].leftovers["arm"], ["/arm/pick"]);
    answer_stop(&mut rig, true);
    assert!(motion(&rig).is_empty());
}

#[test]
fn an_existing_halt_stops_it_at_once_and_a_release_clears_it() {
    let mut before = ControlRig::new();
    before.command(Method::HaltRobot, arm());
    let mut rig = restarted(true, before.stored);
    answer_stop(&mut rig, false);
    assert_eq!(motion(&rig).len(), 2);
    rig.command(Method::ReleaseRobot, arm());
    assert!(motion(&rig).is_empty());
}
