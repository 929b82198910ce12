//! The halt of every robot, and its release.

use super::*;

fn added() -> Update {
    Update::Added { address: "ws://127.0.0.1:7001".into() }
}

fn for_robots(count: usize) -> Delivery {
    Delivery::Answered(Ok(Accepted { robots: Some(count), ..Accepted::changed(true) }))
}

fn fleet_halted() -> TestConsole {
    TestConsole::new(|dock| {
        let halt = json!({"by": "bo", "reason": "fire alarm"});
        dock.emit("runner_updated", json!({"state": "ready", "fleet_halt": halt}));
        dock.robot("amr", json!({"halted": halt})).robot("arm", halted())
    })
}

#[test]
fn it_goes_to_a_runner_that_is_still_loading_and_to_one_that_comes_later() {
    let mut console = TestConsole::empty();
    console.update("dock", added());
    console.press("F9 F9").shows("halt all, no answer from dock");
    assert_eq!(console.answer(for_robots(200))[0].action, halt_fleet());
    console.shows("halt all: accepted by dock, for 200 robots").lacks("PENDING");

    console.update("yard", added());
    assert_eq!(console.answer(for_robots(5))[0].action, halt_fleet());
    console.shows("accepted by dock, yard, for 205 robots");
}

#[test]
fn a_runner_that_cannot_be_reached_is_named_until_it_answers() {
    let mut console = TestConsole::runaway();
    console.update(
        "dock",
        Update::Down(Outage { kind: OutageKind::Unreachable, message: "no route".into() }),
    );
    console
        .press("F9 F9")
        .shows("NOT CONFIRMED by dock (amr, arm): no route")
        .answer(for_robots(2));
    console.shows("accepted by dock, for 2 robots").lacks("NOT CONFIRMED");
}

#[test]
fn its_release_is_one_command_and_shows_each_cause_first() {
    let mut console = fleet_halted();
    console
        .shows("so is any robot that appears")
        .palette("release all")
        .shows("Release EVERY robot?");
    console.shows("halted by bo: fire alarm").shows("halted by ana: spill");
    assert_eq!(console.press("y").actions(), [Action::ReleaseFleet { list: false }]);
    assert_eq!(fleet_halted().press("* R y").actions(), [Action::ReleaseFleet { list: false }]);
    assert_eq!(
        fleet_halted().press("R y").actions(),
        [Action::ReleaseRobot { robot_id: "amr".into() }]
    );
}

#[test]
fn ordinary_words_after_release_all_are_the_reason() {
    for (typed, reason) in [
        ("release all the hall is clear", "the hall is clear"),
        ("release all -- amr is mended", "amr is mended"),
    ] {
        let sent = fleet_halted().palette(typed).press("y").commands();
        let reasons = Vec::from_iter(sent.iter().map(|(_, command)| command.reason.as_deref()));
        assert_eq!(reasons, [Some(reason)], "{typed}");
    }
}

#[test]
fn once_it_is_released_here_or_elsewhere_a_new_runner_is_left_alone() {
    let (mut here, mut elsewhere) = (fleet_halted(), fleet_halted());
    for console in [&mut here, &mut elsewhere] {
        console.press("F9 F9").answer(for_robots(2));
    }
    here.palette("release all").press("y").accept();
    elsewhere.then(|dock| dock.emit("runner_updated", json!({"state": "ready"})));
    for mut console in [here, elsewhere] {
        console.update("yard", added());
        assert_eq!(console.actions(), []);
    }
}

#[test]
fn the_banner_names_a_runner_on_which_the_halt_does_not_hold() {
    let mut console = fleet_halted();
    console.shows("all were halted").update("yard", added());
    console.shows("but not on yard").lacks("all were halted");
}
