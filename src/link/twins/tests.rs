use super::*;
use crate::{
    link::{Heartbeat, OutageKind, OutgoingCommand},
    protocol::{Accepted, Action, RefusalCode},
};

fn connected(role: Role) -> Update {
    Update::Connected(Subscribed { stream: "run".into(), role, ..Subscribed::default() })
}

fn yard() -> RunnerName {
    "yard".into()
}

fn halt() -> LinkRequest {
    command("c1", Action::HaltRobot { robot_id: "amr".into() })
}

fn command(id: &str, action: Action) -> LinkRequest {
    LinkRequest::Command(OutgoingCommand {
        command_id: id.into(),
        by: "ana".into(),
        reason: None,
        action,
        seen: None,
    })
}

fn delivery(state: Delivery) -> Update {
    Update::Command { command_id: "c1".into(), state }
}

fn accepted() -> Update {
    delivery(Delivery::Answered(Ok(Accepted::changed(true))))
}

fn paired() -> (Twins, RunnerName, RunnerName) {
    let (mut twins, own, member) =
        (Twins::default(), RunnerName::from("dock"), RunnerName::from("yard/dock"));
    twins.receive(member.clone(), Some(&yard()), connected(Role::Control));
    twins.receive(own.clone(), None, connected(Role::Control));
    assert!(twins.updates.contains(&(member.clone(), Update::Removed)));
    (twins.updates, twins.requests) = Default::default();
    (twins, own, member)
}

#[test]
fn the_site_speaks_under_the_own_links_name_only_while_that_is_down() {
    let (mut twins, own, member) = paired();
    let (news, down) =
        (Update::Live(Vec::new()), Update::Down(OutageKind::Unreachable.because("cut")));
    twins.receive(member.clone(), Some(&yard()), news.clone());
    twins.receive(own.clone(), None, down.clone());
    twins.receive(member.clone(), Some(&yard()), news.clone());
    twins.receive(own.clone(), None, down.clone());
    twins.send(&own, LinkRequest::Subscribe);
    assert_eq!(twins.updates, [(own.clone(), down), (own.clone(), news)]);
    let asked = [
        (own, LinkRequest::Reload),
        (member.clone(), LinkRequest::Reload),
        (member, LinkRequest::Subscribe),
    ];
    assert_eq!(twins.requests, asked);
}

#[test]
fn the_site_takes_over_from_a_link_that_has_gone_silent() {
    let (mut twins, own, member) = paired();
    let heard =
        |heard_mono_ms| Update::Heartbeat(Heartbeat { heard_mono_ms, ..Default::default() });
    twins.receive(own.clone(), None, heard(1_000));
    [3_000, 5_000, 7_000]
        .into_iter()
        .for_each(|at| twins.receive(member.clone(), Some(&yard()), heard(at)));
    assert_eq!(twins.updates, [(own.clone(), heard(1_000)), (own, heard(7_000))]);
    assert!(twins.requests.contains(&(member, LinkRequest::Reload)));
}

#[test]
fn a_stop_goes_both_ways_and_the_first_answer_ends_the_other() {
    let (mut twins, own, member) = paired();
    twins.send(&own, halt());
    assert_eq!(
        Vec::from_iter(twins.requests.drain(..).map(|(to, _)| to)),
        [member.clone(), own.clone()]
    );
    twins.receive(member, Some(&yard()), accepted());
    twins.receive(own.clone(), None, delivery(Delivery::Unknown));
    assert_eq!(twins.updates, [(own.clone(), accepted())]);
    assert_eq!(twins.requests, [(own, LinkRequest::Abandon { command_id: "c1".into() })]);
}

#[test]
fn a_command_is_answered_under_the_name_that_it_was_sent_to() {
    let member = RunnerName::from("yard/dock");
    let after_the_answer = |is_one_off| {
        let mut twins = Twins::new(is_one_off);
        twins.receive(member.clone(), Some(&yard()), connected(Role::Control));
        twins.send(&member, halt());
        twins.receive("dock".into(), None, connected(Role::Control));
        assert!(!twins.is_hidden(&member));
        twins.updates.clear();
        twins.receive(member.clone(), Some(&yard()), accepted());
        twins.updates
    };
    let answer = (member.clone(), accepted());
    let merged = [(member.clone(), Update::Removed), ("dock".into(), Update::AlsoOnSite(yard()))];
    assert_eq!(after_the_answer(false), [&[answer.clone()][..], &merged].concat());
    assert_eq!(after_the_answer(true), [answer]);
}

#[test]
fn a_one_off_lock_leaves_the_sites_runner_in_view_to_be_locked_too() {
    let mut twins = Twins::new(true);
    twins.send(&"dock".into(), command("c1", Action::LockRobot { robot_id: "amr".into() }));
    twins.receive("dock".into(), None, connected(Role::Control));
    twins.receive("yard/dock".into(), Some(&yard()), connected(Role::Control));
    assert!(!twins.is_hidden(&"yard/dock".into()));
}

#[test]
fn a_link_that_may_only_watch_does_not_hide_a_site_that_may_command() {
    let mut twins = Twins::default();
    twins.receive("yard/dock".into(), Some(&yard()), connected(Role::Control));
    twins.receive("dock".into(), None, connected(Role::Watch));
    assert!(!twins.is_hidden(&"yard/dock".into()));
}

#[test]
fn a_release_that_a_lock_refuses_is_tried_under_the_operators_name_on_the_site() {
    let refused = |code: RefusalCode| Delivery::Answered(Err(code.because("no")));
    let released = Delivery::Answered(Ok(Accepted::changed(true)));
    for (by_site, told) in
        [(released.clone(), released), (Delivery::NotSent, refused(RefusalCode::Locked))]
    {
        let (mut twins, own, member) = paired();
        let release = |id: &str| command(id, Action::ReleaseRobot { robot_id: "amr".into() });
        twins.send(&own, release("c1"));
        twins.receive(own.clone(), None, delivery(refused(RefusalCode::Locked)));
        let asked = [(own.clone(), release("c1")), (member.clone(), release("c1-site"))];
        assert_eq!(twins.requests, asked);
        let answer = Update::Command { command_id: "c1-site".into(), state: by_site };
        twins.receive(member, Some(&yard()), answer);
        assert_eq!(twins.updates, [(own, delivery(told))]);
    }
}
