//! A runner whose agent calls a server's tools directly, and runs no missions.

use super::*;
use crate::protocol::rpc::Traits;

fn attached(story: impl FnOnce(&mut Script) -> &mut Script) -> TestConsole {
    let mut console = TestConsole::empty();
    let mut connection = story(&mut console.dock).connection();
    let Update::Connected(session) = &mut connection[1] else { panic!("no session") };
    session.traits = Some(Traits { agent: true, tools: true, ..Traits::default() });
    console.connect("dock", connection);
    console
}

#[test]
fn pause_goes_to_the_budget_or_else_makes_the_agent_ask() {
    let mut console = attached(|dock| dock.budget("active", 1, 5));
    assert!(matches!(console.press("p").actions()[..], [Action::PauseObjective { .. }]));
    let mut console = attached(|dock| dock);
    assert!(matches!(console.press("p").actions()[..], [Action::RequireApproval {}]));
    console.then(|dock| dock.emit("policy_updated", json!({"asking": "ana"})));
    assert!(matches!(console.press("r y").actions()[..], [Action::WaiveApproval {}]));
}

#[test]
fn a_call_is_run_again_as_a_step_on_its_own_robot() {
    let mut console = attached(|dock| dock.call("c", "wave", "arm").reply("c", "", false));
    console.press("4").shows("e edit").press("e").shows(r#""capability": "wave""#);
    let [Action::RunMission { mission, .. }] = &console.press("Ctrl-S y").actions()[..] else {
        panic!("no mission was sent")
    };
    assert_eq!((mission.robot_id(), &*mission.steps()[0].capability), (Some("arm"), "wave"));
}

#[test]
fn cancel_ends_a_running_call_and_lets_the_agent_go_on() {
    let mut console = attached(|dock| dock.call("c", "wave", "amr"));
    assert!(matches!(console.press("c y").actions()[..], [Action::SteerRobot { .. }]));
}
