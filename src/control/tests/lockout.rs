use super::*;

fn named(name: &str, role: Role) -> Access {
    Access { role, operator: Some(name.into()) }
}

fn send(rig: &mut ControlRig, access: impl Into<Access>, method: Method, more: Value) -> Answer {
    let mut params = json!({ "robot_id": "amr" });
    params.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    let request = rig.send_as(access, method, params);
    rig.commit_all();
    rig.answer(request).unwrap()
}

fn by(rig: &mut ControlRig, name: &str, method: Method) -> Answer {
    send(rig, named(name, Role::Control), method, Value::Null)
}

/// Who holds locks in the stored ledger, or `None` if the robot is not halted there.
fn holders(rig: &ControlRig) -> Option<String> {
    assert_eq!(rig.stored.halt_of("amr"), rig.control.ledger.halt_of("amr"));
    Some(rig.stored.halt_of("amr")?.halt.lock_holders().unwrap_or_default())
}

#[test]
fn a_robot_is_free_only_when_each_operator_has_released_their_lock() {
    let mut rig = ControlRig::new();
    for name in ["ana", "bo", "ana"] {
        by(&mut rig, name, Method::LockRobot).unwrap();
    }
    assert_eq!(holders(&rig).unwrap(), "ana (verified) and bo (verified)");
    assert_eq!(by(&mut rig, "cy", Method::ReleaseRobot).unwrap_err().code, RefusalCode::Locked);
    let first = by(&mut rig, "ana", Method::ReleaseRobot).unwrap();
    assert_eq!(first.still_locked.unwrap()["amr"], "bo (verified)");
    assert_eq!(by(&mut rig, "ana", Method::ReleaseRobot).unwrap_err().code, RefusalCode::Locked);
    assert_eq!(by(&mut rig, "bo", Method::ReleaseRobot).unwrap().still_locked, None);
    assert_eq!(holders(&rig), None);
}

#[test]
fn a_verified_operator_can_take_off_the_lock_that_they_made_under_a_claimed_name() {
    let (mut rig, claim) = (ControlRig::new(), json!({ "by": "ana@laptop" }));
    send(&mut rig, Role::Control, Method::LockRobot, claim.clone()).unwrap();
    assert_eq!(by(&mut rig, "ana", Method::ReleaseRobot).unwrap_err().code, RefusalCode::Locked);
    send(&mut rig, named("ana", Role::Control), Method::ReleaseRobot, claim).unwrap();
    assert_eq!(holders(&rig), None);
}

#[test]
fn a_lock_that_comes_both_ways_is_verified_whichever_copy_is_first() {
    let ways = [Role::Control.into(), named("ana", Role::Control)];
    for order in [[0, 1, 0, 1], [1, 0, 1, 0]] {
        let (mut rig, shared) = (ControlRig::new(), json!({ "by": "pi@desk" }));
        let lock = json!({ "by": "pi@desk", "command_id": "lock" });
        for way in order {
            send(&mut rig, ways[way].clone(), Method::LockRobot, lock.clone()).unwrap();
        }
        let _ = send(&mut rig, named("bo", Role::Control), Method::ReleaseRobot, shared.clone());
        assert_eq!(holders(&rig).unwrap(), "ana (verified)");
        send(&mut rig, ways[1].clone(), Method::ReleaseRobot, shared).unwrap();
        send(&mut rig, ways[1].clone(), Method::LockRobot, lock).unwrap();
        assert_eq!(holders(&rig), None, "a late copy locks nothing");
    }
}

#[test]
fn claiming_a_name_takes_off_no_verified_lock() {
    let mut rig = ControlRig::new();
    by(&mut rig, "ana", Method::LockRobot).unwrap();
    let claim = json!({ "by": "ana", "verified": true });
    for access in [Role::Control.into(), named("bo", Role::Control)] {
        let refusal = send(&mut rig, access, Method::ReleaseRobot, claim.clone()).unwrap_err();
        assert_eq!(refusal.code, RefusalCode::Locked);
    }
}

#[test]
fn no_release_of_the_fleet_and_no_further_halt_lifts_a_lock() {
    let mut rig = ControlRig::new();
    rig.command(Method::HaltFleet, json!({}));
    by(&mut rig, "ana", Method::LockRobot).unwrap();
    by(&mut rig, "bo", Method::HaltRobot).unwrap();
    rig.command(Method::HaltFleet, json!({}));
    let released = by(&mut rig, "ana", Method::ReleaseFleet).unwrap();
    assert!(!released.by_robot.unwrap().contains_key("amr"));
    assert_eq!(released.still_locked.unwrap()["amr"], "ana (verified)");
    assert_eq!(holders(&rig).unwrap(), "ana (verified)");
    assert!(rig.stored.halt_of("arm").is_none());
}

#[test]
fn an_override_needs_a_reason_and_raises_an_alert() {
    let mut rig = ControlRig::new();
    by(&mut rig, "ana", Method::LockRobot).unwrap();
    assert_eq!(by(&mut rig, "bo", Method::OverrideLocks).unwrap_err().code, RefusalCode::Invalid);
    let why = json!({ "reason": "ana has gone home" });
    send(&mut rig, named("bo", Role::Control), Method::OverrideLocks, why).unwrap();
    assert_eq!(holders(&rig), None);
    let alert = "LOCK OVERRIDDEN by bo (verified): ana has gone home. It was locked by ana";
    assert!(
        rig.events
            .iter()
            .any(|it| it.json.text().contains(alert) && it.json.text().contains("alert"))
    );
}

#[test]
fn a_lock_that_arrives_while_a_release_is_being_stored_holds() {
    for method in [Method::ReleaseRobot, Method::OverrideLocks, Method::ReleaseFleet] {
        let mut rig = ControlRig::new();
        by(&mut rig, "bo", Method::HaltRobot).unwrap();
        let params = json!({ "robot_id": "amr", "reason": "done" });
        let release = rig.send_as(named("bo", Role::Control), method, params);
        by(&mut rig, "ana", Method::LockRobot).unwrap();
        assert_eq!(rig.answer(release).unwrap().unwrap_err().code, RefusalCode::Stale);
        assert_eq!(holders(&rig).unwrap(), "ana (verified)");
    }
}

#[test]
fn the_stop_role_can_lock_and_unlock_but_start_nothing() {
    let mut rig = ControlRig::new();
    let cy = || named("cy", Role::Stop);
    send(&mut rig, cy(), Method::LockRobot, Value::Null).unwrap();
    for method in Method::ALL.into_iter().filter(|it| !it.is_stop() && *it != Method::UnlockRobot) {
        let refusal = send(&mut rig, cy(), method, json!({ "reason": "x" })).unwrap_err();
        assert!(
            refusal.code == RefusalCode::Forbidden
                && refusal.message.starts_with("cy may only stop")
        );
    }
    let steer = send(&mut rig, cy(), Method::SteerRobot, json!({ "reason": "go left" }));
    assert_eq!(steer.unwrap_err().code, RefusalCode::Forbidden);
    // A second runner of the same name finds the lock already off.
    let unlocks = [(); 2].map(|()| send(&mut rig, cy(), Method::UnlockRobot, Value::Null));
    assert_eq!(unlocks.map(|it| it.unwrap().changed), [true, false]);
    assert_eq!(holders(&rig).unwrap(), "");
}
