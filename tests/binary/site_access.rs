//! Who may do what on a site, with the shipped ACL.

use serde_json::json;

use crate::support::{
    broker::{ACL, Mosquitto, PASSWORD},
    eventually,
    machine::{Finished, Machine},
};

fn halt_frame(id: &str) -> String {
    let params = json!({"command_id": id, "by": "lead", "robot_id": "amr"});
    let message = json!({"jsonrpc": "2.0", "id": id, "method": "robot/halt", "params": params});
    json!({"from": "script", "message": message}).to_string()
}

#[test]
fn a_watcher_and_a_runner_cannot_command_on_any_topic() {
    let Some(broker) = Mosquitto::start() else { return };
    let (robot, visitor) = (Machine::new(), broker.operator("visitor"));
    let _dock = broker.join(&robot, "dock", "amr", &[]);
    visitor.run(&["halt", "amr"]).assert_fails(1, "visitor may only watch");
    visitor.run(&["halt", "--all"]).assert_fails(1, "may only watch");
    let site_halt = json!({"from": "script", "command_id": "c", "by": "lead"}).to_string();
    for user in ["visitor", "lab"] {
        for place in [format!("{user}/control"), format!("{user}/watch"), "lead/control".into()] {
            broker.publish(
                user,
                &format!("operator/{place}/to/dock/dock/frame"),
                &halt_frame(&place),
                &[],
            );
            broker.publish(user, &format!("operator/{place}/all/halt"), &site_halt, &["-r"]);
        }
    }
    assert!(visitor.json(&["show", "amr"])["halted"].is_null());
    // The same frame works for a user who may send it, and is recorded under that user's name.
    broker.publish(
        "technician",
        "operator/technician/stop/to/dock/dock/frame",
        &halt_frame("real"),
        &[],
    );
    assert_eq!(robot.await_halt_of("amr"), json!({"by": "technician", "verified": true}));
}

#[test]
fn no_user_can_speak_for_a_runner_and_no_operator_can_be_one() {
    let Some(broker) = Mosquitto::start() else { return };
    let (robot, lead) = (Machine::new(), broker.operator("lead"));
    drop(broker.join(&robot, "dock", "amr", &[]));
    let introduction = json!({"runner": {}, "stream": "s", "now": 0, "uptime_ms": 0, "role": "watch", "reset": false});
    let events = json!([{"seq": 1, "at": 0, "type": "robot_updated", "robot_id": "forged"}]);
    let summary =
        json!({"introduction": introduction, "connection": "c", "seq": 1, "events": events})
            .to_string();
    for (user, runner) in [("lab", "dock/dock"), ("lead", "dock/dock"), ("visitor", "visitor/x")] {
        broker.publish(user, &format!("runner/{runner}/summary"), &summary, &["-r"]);
    }
    let listed = lead.run(&["ls"]);
    listed.assert_fails(3, "yard/dock: it is offline");
    broker.publish("lab", "runner/lab/lab/summary", &summary, &["-r"]);
    let other = Machine::new();
    let _shed = broker.join(&other, "shed", "agv", &[]);
    assert!(!lead.run(&["doctor"]).stdout.contains("yard/dock answers"));
    let listed = lead.run(&["ls"]).stdout;
    let forged = Vec::from_iter(listed.lines().filter(|line| line.starts_with("forged")));
    assert!(
        matches!(forged[..], [line] if line.contains(" yard/lab ") && line.contains("unconfirmed")),
        "{listed}"
    );
}

#[test]
fn two_runners_with_one_account_and_name_both_raise_an_alert() {
    let Some(broker) = Mosquitto::start() else { return };
    let machines = [Machine::new(), Machine::new()];
    let _runners = machines.each_ref().map(|machine| broker.join(machine, "dock", "amr", &[]));
    for machine in &machines {
        eventually("the alert", || machine.succeed(&["report"]).find("the same account and name"));
    }
}

#[test]
fn a_broker_without_an_acl_vouches_for_no_name() {
    let Some(broker) = Mosquitto::start_with(|text| text.replace("acl_file", "# acl_file")) else {
        return;
    };
    let (robot, lead) = (Machine::new(), broker.operator("lead"));
    let _dock = broker.join(&robot, "dock", "amr", &[]);
    assert!(
        std::fs::read_to_string(robot.home().join("dock.log"))
            .unwrap()
            .contains("give the broker an ACL")
    );
    lead.succeed(&["halt", "amr"]);
    assert!(robot.halt_of("amr")["verified"].is_null());
}

#[test]
fn a_runner_notices_an_acl_that_lets_anyone_write_and_no_watcher_can_feign_that() {
    let Some(mut broker) = Mosquitto::start() else { return };
    let (robot, other, lead) = (Machine::new(), Machine::new(), broker.operator("lead"));
    let dock = broker.join(&robot, "dock", "amr", &[]);
    broker.publish("visitor", "operator/visitor/watch/to/dock/dock/echo", "0", &[]);
    lead.succeed(&["halt", "amr"]);
    assert_eq!(robot.halt_of("amr")["verified"], true);
    drop(dock);

    broker.host.write("reins.acl", format!("pattern write reins/#\n{ACL}"));
    broker.launch();
    let _lab = broker.join(&other, "lab", "arm", &[]);
    let log = std::fs::read_to_string(other.home().join("lab.log")).unwrap();
    assert!(log.contains("lets any user command as any operator"), "{log}");
}

#[test]
fn the_broker_keeps_no_message_that_would_break_the_connections_of_others() {
    let Some(broker) = Mosquitto::start() else { return };
    let (robot, lead) = (Machine::new(), broker.operator("lead"));
    let file = broker.host.write("large", "0".repeat(5 << 20));
    let mut client = broker.publisher("visitor", "operator/visitor/watch/all/halt");
    assert!(!client.arg("-r").arg("-f").arg(file).output().unwrap().status.success());
    let _dock = broker.join(&robot, "dock", "amr", &[]);
    lead.succeed(&["halt", "--all"]);
}

#[test]
fn a_failed_login_names_its_cause_and_never_the_password() {
    let Some(broker) = Mosquitto::start() else { return };
    let (laptop, ca) = (Machine::new(), broker.file("certs/reins.pem"));
    let list = |url: &str, password: &str, more: &[&str]| {
        let mut command = laptop.command(&["ls", "--log", "client.log", "--runner", url]);
        Finished::of(command.args(more).env("REINS_BROKER_PASSWORD", password))
    };
    let (lead, trusting) = (broker.url("lead"), ["--ca", &ca]);
    list(&lead, PASSWORD, &trusting).assert_fails(3, "no runner has joined");
    list(&lead, "", &trusting).assert_fails(3, "no password, so put that in REINS_BROKER_PASSWORD");
    list(&lead, "pass word", &trusting).assert_fails(3, "refused lead");
    list(&lead, &format!("{PASSWORD} \n"), &trusting).assert_fails(3, "ends with a space");
    list(&lead, &format!("\n{PASSWORD}"), &trusting).assert_fails(3, "has several lines");
    list(&lead, PASSWORD, &[]).assert_fails(3, "--ca");
    list(&lead.replace("mqtts", "mqtt"), PASSWORD, &[]).assert_fails(3, "does it want mqtts://");
    let flags = ["--sim", "--idle", "--broker", &broker.url("dock"), "--broker-ca", &ca];
    let _dock = laptop.serve("dock", &flags);
    eventually("the fault", || {
        laptop.run(&["doctor"]).stdout.find("FIX   runner dock is not on the site")
    });
    let typed = list(&lead.replace("lead@", "lead:hunter2@"), "", &[]);
    assert!(
        typed.stderr.contains("carries no password") && !typed.stderr.contains("hunter2"),
        "{typed:?}"
    );
    list(&broker.url("dock"), PASSWORD, &trusting).assert_fails(3, "its ACL must let dock");
    assert!(
        !std::fs::read_to_string(laptop.home().join("client.log")).unwrap().contains("pass word")
    );
}
