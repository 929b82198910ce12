//! What a restart does about the motion that the last run left standing.

use super::*;

fn restarted(agenticros: bool, stored: Ledger) -> Bench {
    let motion = vec!["/arm/pick".into(), "/arm/vel".into()];
    let robots = vec![Robot { robot_id: "arm".into(), motion, ..Robot::default() }];
    let profile = Profile { agenticros, ..Profile::running("test") };
    Bench::recovering_as(profile, stored, Recovered { robots, ..Recovered::default() })
}

fn motion(bench: &Bench) -> Vec<String> {
    let mut records = bench.events.iter().rev().filter_map(|event| match &event.body {
        Body::RobotUpdated(robot) if robot.robot_id == "arm" => Some(robot.motion.clone()),
        _ => None,
    });
    records.next().unwrap()
}

fn answer_stop(bench: &mut Bench, ok: bool) {
    let stop_id = bench.stops().last().unwrap().stop_id;
    let results = vec![StopSent { robot_id: "arm".into(), ok, detail: None }];
    bench.report(SourceEvent::Stopped { stop_id, results });
}

fn arm() -> Value {
    json!({ "robot_id": "arm" })
}

#[test]
fn it_shows_until_the_stop_sequence_has_gone_out() {
    let mut bench = restarted(false, Ledger::default());
    assert_eq!(bench.stops()[0].leftovers["arm"], ["/arm/pick", "/arm/vel"]);
    answer_stop(&mut bench, false);
    assert_eq!(motion(&bench), ["/arm/pick", "/arm/vel"]);
    bench.wait(1_000);
    answer_stop(&mut bench, true);
    assert!(motion(&bench).is_empty());
}

#[test]
fn under_agenticros_it_waits_for_a_halt_or_for_work_that_replaces_it() {
    let mut bench = restarted(true, Ledger::default());
    assert!(bench.stops().is_empty());
    for active in [vec!["/arm/vel".into()], Vec::new()] {
        bench.report(SourceEvent::Motion { robot_id: "arm".into(), active, sensed: None });
    }
    assert_eq!(motion(&bench), ["/arm/pick"]);
    bench.command(Method::HaltRobot, arm());
    assert_eq!(bench.stops()[0].leftovers["arm"], ["/arm/pick"]);
    answer_stop(&mut bench, true);
    assert!(motion(&bench).is_empty());
}

#[test]
fn a_standing_halt_stops_it_at_once_and_a_release_lets_it_go() {
    let mut before = Bench::new();
    before.command(Method::HaltRobot, arm());
    let mut bench = restarted(true, before.stored);
    answer_stop(&mut bench, false);
    assert_eq!(motion(&bench).len(), 2);
    bench.command(Method::ReleaseRobot, arm());
    assert!(motion(&bench).is_empty());
}
