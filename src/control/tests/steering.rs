//! Steering an agent, and calls that it gives up.

use super::*;

fn with_budget(policy: &str) -> ControlRig {
    let mut rig = ControlRig::with_policy(policy);
    rig.report(SourceEvent::Budget { objective: "patrol".into(), max_rounds: 9 });
    rig.commit_all();
    rig
}

fn steer(rig: &mut ControlRig, method: Method) -> String {
    let params = json!({"mission_id": "m", "robot_id": "amr", "reason": "use aisle 2"});
    rig.command(method, params).unwrap().unwrap().told.unwrap()
}

#[test]
fn a_steered_mission_is_cancelled_with_the_words_shown_and_its_agent_goes_on() {
    for method in [Method::SteerMission, Method::SteerRobot] {
        let mut rig = with_budget("default = 'allow'");
        rig.agent_mission("m");
        rig.ask_step("m", json!({}));
        let told = steer(&mut rig, method);
        assert!(told.contains("use aisle 2"));
        assert_eq!(rig.control.missions["m"].token.reason, Some(told));
        assert_eq!(rig.stops()[0].scope, StopScope::Missions(vec!["m".into()]));
        rig.finish("m", "cancelled");
        rig.agent_mission("next");
    }
}

#[test]
fn a_direct_call_is_answered_with_the_words_or_else_the_next_one_is() {
    let mut rig = with_budget("default = 'allow'");
    rig.call("running", "amr");
    rig.commit_all();
    let words = steer(&mut rig, Method::SteerRobot);
    assert!(rig.orders.contains(&Instruction::Interrupt { call_id: "running".into(), words }));
    assert_eq!(rig.stops()[0].scope, StopScope::DirectCalls);
    rig.report(SourceEvent::CallEnded { call_id: "running".into(), outcome: None });

    let words = steer(&mut rig, Method::SteerRobot);
    for (call_id, refusal) in [("next", Some(words)), ("after", None)] {
        rig.call(call_id, "amr");
        rig.commit_all();
        assert_eq!(rig.verdict(call_id).unwrap().err(), refusal);
    }
}

#[test]
fn an_abandoned_call_is_stopped_if_the_policy_says_so_and_otherwise_needs_attention() {
    for cancels in [true, false] {
        let mut rig = with_budget(&format!("cancel_abandoned_calls = {cancels}"));
        rig.agent_mission("m");
        rig.call("direct", "arm");
        rig.commit_all();
        for call_id in ["m", "direct"] {
            rig.report(SourceEvent::CallAbandoned { call_id: call_id.into() });
        }
        assert_eq!(rig.control.missions["m"].token.cancelled, cancels);
        assert_eq!(rig.stops().iter().any(|it| it.scope == StopScope::DirectCalls), cancels);
        assert_eq!(rig.pages.len(), if cancels { 0 } else { 2 });
        assert_eq!(rig.objective().phase, Phase::Active);
    }
}
