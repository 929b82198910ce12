//! The rules with a robot link beside the source.

use super::{super::robot_link::RobotLinkStatus, *};

fn linked(recovered: Recovered, stored: Ledger) -> ControlRig {
    ControlRig::recovering_as(
        Profile { has_link: true, ..Profile::running("test") },
        stored,
        recovered,
    )
}

impl ControlRig {
    fn hear_link(&mut self, link: RobotLink, movement: Movement, state: Option<StopState>) {
        let stop = state.map(|state| StopProgress { state, at: 0, detail: None });
        let (own_link, link) = (Some("ws://amr".into()), Some(link));
        let status =
            RobotLinkStatus { own_link, link, movement, stop, ..RobotLinkStatus::default() };
        self.handle(ControlInput::Link(RobotLinkEvent::Status { robot_id: "amr".into(), status }));
    }

    fn amr_records(&self) -> Vec<Robot> {
        let records = self.events.iter().filter_map(|event| match &event.body {
            Body::RobotUpdated(robot) if robot.robot_id == "amr" => Some(robot.clone()),
            _ => None,
        });
        records.collect()
    }

    fn stops_sent(&self) -> Vec<bool> {
        let sent = self.events.iter().filter_map(|event| match &event.body {
            Body::StopSent(sent) => Some(sent.ok),
            _ => None,
        });
        sent.collect()
    }
}

#[test]
fn a_halt_goes_to_the_link_and_never_reads_as_moving_while_halted() {
    let mut rig = linked(Recovered::default(), Ledger::default());
    rig.hear_link(RobotLink::Up, Movement::Moving, None);
    rig.command(Method::HaltRobot, json!({ "robot_id": "amr" }));
    assert!(
        matches!(&rig.link_orders[..], [RobotLinkInstruction::Stop(stop)] if stop.scope == StopScope::Halt)
    );
    assert!(!rig.amr_records().iter().any(Robot::is_moving_while_halted));
}

#[test]
fn a_silent_source_is_an_alert_only_while_the_link_is_down_and_the_robot_has_not_confirmed() {
    for (link, expected) in [(RobotLink::Up, vec![]), (RobotLink::Down, vec![false, true])] {
        let mut rig = linked(Recovered::default(), Ledger::default());
        rig.hear_link(link, Movement::Unknown, None);
        rig.report(SourceEvent::Motion {
            robot_id: "amr".into(),
            active: vec!["/cmd_vel".into()],
            sensed: None,
        });
        rig.command(Method::HaltRobot, json!({ "robot_id": "amr" }));
        rig.wait(3_000);
        rig.hear_link(RobotLink::Up, Movement::Still, Some(StopState::Confirmed));
        assert_eq!(rig.stops_sent(), expected);
        assert_eq!(rig.amr_records().pop().unwrap().motion, [""; 0]);
        assert!(rig.control.has_finished_stopping());
    }
}

#[test]
fn a_restart_forgets_what_the_robots_reported_and_resends_only_a_halt_that_was_not_confirmed() {
    for (state, is_taken_up) in [(StopState::Confirmed, false), (StopState::NotTakingEffect, true)]
    {
        let mut before = linked(Recovered::default(), Ledger::default());
        before.command(Method::HaltRobot, json!({ "robot_id": "amr" }));
        before.hear_link(RobotLink::Up, Movement::Still, Some(state));
        let robots = Vec::from_iter(before.amr_records().pop());
        let after = linked(Recovered { robots, ..Recovered::default() }, before.stored);
        assert!(after.amr_records().iter().all(|record| record.movement.is_none()));
        assert_eq!(!after.link_orders.is_empty(), is_taken_up);
    }
}

#[test]
fn the_journal_gets_a_thin_trail_and_a_query_gets_the_newest() {
    let mut rig = ControlRig::new();
    let before = rig.amr_records().len();
    for at in (0..60_000).step_by(200) {
        let x = (at as f64 / 1_000.0).min(30.0);
        let pose = Some(Pose { x, y: 0.0, heading: 0.0, frame: None, at });
        rig.report(SourceEvent::Telemetry(vec![(
            "amr".into(),
            Telemetry { pose, ..Telemetry::default() },
        )]));
    }
    assert_eq!(rig.amr_records().len() - before, 4, "one each 10 s while it moves");
    let page = rig.control.telemetry(vec!["amr".into(), "arm".into()]);
    assert_eq!((page.robots.len(), page.robots["amr"].at()), (1, Some(59_800)));
}
