//! Starting a new mission on one robot or many.

use super::*;
use crate::fleet::script::fetch_the_box;

/// `amr` is busy, `arm` is halted, and `cart` is free.
fn fleet() -> TestConsole {
    TestConsole::new(|dock| {
        let go = json!({"id": "navigate_to", "inputs": {"x": {"type": "number"}, "y": {"type": "number"}}});
        let capabilities = json!([go, {"id": "nap", "inputs": {}}, {"id": "pick_object"}]);
        dock.emit("capabilities_listed", json!({"capabilities": capabilities}));
        let mission = json!({"name": "patrol", "robot_id": "amr", "steps": [{"id": "a", "capability": "nap"}]});
        dock.emit("mission_started", json!({"mission_id": "m", "mission": mission}));
        dock.dispatch("m", 0, 1).robot("arm", halted()).robot("cart", json!({}))
    })
}

fn started(console: &mut TestConsole) -> Vec<String> {
    let describe = |action| match action {
        Action::RunMission { mission, .. } => {
            format!("{} {}", mission.robot_id().unwrap(), mission.steps()[0].capability)
        }
        other => panic!("{other:?}"),
    };
    console.actions().into_iter().map(describe).collect()
}

#[test]
fn tab_completes_a_capability_with_its_inputs_and_goes_on_to_the_next() {
    let mut console = fleet();
    console.press("End n Enter").shows("New mission on cart").shows("capabilities of dock");
    console.type_text("na").lacks("  pick_object").press("Tab");
    console.shows(r#""navigate_to", "inputs": {"x": 0, "y": 0}"#);
    console.press("Tab").shows(r#""nap", "inputs": {}"#);
    console
        .press("Ctrl-T")
        .type_text("p")
        .press("Tab")
        .shows(r#""step2", "capability": "pick_object""#);
    assert_eq!(started(console.press("Ctrl-S").shows("2 steps").press("y")), ["cart nap"]);
}

#[test]
fn it_runs_on_the_marked_robots_and_says_first_which_are_busy() {
    for (key, missions) in
        [("Enter", &[][..]), ("y", &["cart nap"]), ("Y", &["amr nap", "cart nap"])]
    {
        let mut console = fleet();
        console.press("* n Down").shows("patrol · nap").press("Enter Ctrl-S");
        insta::allow_duplicates!(insta::assert_snapshot!("launch", console.screen()));
        assert_eq!(started(console.press(key)), missions);
    }
}

#[test]
fn a_mission_with_a_mistake_runs_nowhere() {
    let mut console = fleet();
    console.press("End n Enter").type_text("fly").press("Ctrl-S").shows("left out");
    assert_eq!(console.press("Y").shows("nothing was sent").actions(), []);
}

#[test]
fn it_starts_from_a_file_or_says_why_it_cannot() {
    let mut console = fleet();
    console.press("n").type_text("box.json").press("Enter");
    assert!(console.app.ui.effects.contains(&ConsoleEffect::Read("box.json".into())));
    console.app.file_read(Err(std::io::Error::other("box.json: it is a folder")));
    console
        .shows("it is a folder")
        .press("Enter")
        .app
        .file_read(Ok(format!("{:#}", fetch_the_box())));
    console.shows("New mission on amr").shows("fetch the box");
}

#[test]
fn starting_again_returns_to_the_blank_capability() {
    let mut console = fleet();
    console.press("End n End").shows("▸ patrol").press("Home Enter");
    console.shows("this step needs a capability").press("Tab Ctrl-T Ctrl-N");
    console.type_text("nap").shows(r#""step1", "capability": "nap""#).shows("no problems");
}

#[test]
fn a_file_in_yaml_is_edited_as_json() {
    let mut console = fleet();
    console.press("End n").type_text("a.yaml").press("Enter");
    console.app.file_read(Ok("steps:\n  - id: a\n    capability: nap\n".into()));
    console.shows(r#""capability": "nap""#);
}
