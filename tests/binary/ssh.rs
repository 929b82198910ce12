//! `ssh://`, through a real sshd.

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use crate::support::{
    eventually,
    machine::{Finished, Machine, Process},
    missions::step,
    pty::Console,
    sshd::{Sshd, free_port},
    wire::{CELLULAR, Wire},
};

struct Laptop {
    machine: Machine,
    path: String,
}

impl Laptop {
    fn new(sshd: &Sshd, port: u16, configuration: &str) -> Self {
        let machine = Machine::new();
        Self { path: sshd.install_client(&machine, port, configuration), machine }
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.machine.command(arguments);
        command.env("PATH", &self.path);
        command
    }

    fn run(&self, arguments: &[&str]) -> Finished {
        Finished::of(&mut self.command(arguments))
    }

    fn console(&self, address: &str) -> Console {
        Console::start_with(|command, _| {
            command.arg(address);
            command.env("PATH", &self.path);
        })
    }

    #[track_caller]
    fn runners(&self, address: &str) -> Vec<String> {
        let listing = self.run(&["ls", "--json", "--runner", address]).json();
        let runners = listing["runners"].as_array().unwrap().iter();
        runners.map(|runner| runner["name"].as_str().unwrap().into()).collect()
    }
}

fn is_halted(robot: &Machine, id: &str) -> bool {
    robot.succeed(&["show", id]).to_lowercase().contains("halted")
}

#[test]
fn one_login_reaches_every_runner_or_the_named_one() {
    let robot = Machine::new();
    let Some(sshd) = Sshd::start(&robot) else { return };
    let laptop = Laptop::new(&sshd, sshd.port, "");
    laptop.run(&["ls", "--runner", "ssh://robot"]).assert_fails(3, "no runner of this user");

    robot.write(".bashrc", "echo Welcome; printf 'no newline'");
    let _runners = [robot.quiet_sim(), robot.serve("käse", &["--sim", "--idle", "--robots", "x"])];
    let logins = || {
        let log = std::fs::read_to_string(robot.home().join("sshd.log")).unwrap();
        log.matches("Accepted publickey").count()
    };
    let before = logins();
    assert_eq!(laptop.runners("ssh://robot"), ["robot/käse", "robot/sim"]);
    assert_eq!(logins(), before + 1);
    assert_eq!(laptop.runners("ssh://robot/sim"), ["robot/sim"]);
    laptop.run(&["ls", "--runner", "ssh://robot/sin"]).assert_fails(3, "running there: käse, sim");

    let id = robot.start(&[step("hold", "wait", json!({"seconds": 3_600, "robot_id": "amr"}))]);
    assert_eq!(laptop.run(&["cancel", &id[..8], "--runner", "ssh://robot"]).status, 0);
    robot.shown(&id, |mission| mission["result"]["status"] == "cancelled");
    assert_eq!(laptop.run(&["halt", "x", "--runner", "ssh://robot"]).status, 0);
    assert!(is_halted(&robot, "x") && !is_halted(&robot, "amr"));
    laptop.machine.write("config.toml", "[runners.yard]\nurl = 'ssh://robot'");
    assert_eq!(laptop.run(&["halt", "--all"]).status, 0);
    assert!(is_halted(&robot, "amr"));
}

#[test]
fn a_jump_host_works_and_a_forced_read_only_proxy_refuses_commands() {
    let robot = Machine::new();
    let Some(sshd) = Sshd::start(&robot) else { return };
    let _sim = robot.quiet_sim();
    let laptop = Laptop::new(&sshd, sshd.port, "Host inner\nProxyJump robot");
    assert_eq!(laptop.runners("ssh://inner"), ["inner/sim"]);

    let key = std::fs::read_to_string(robot.home().join("user_key.pub")).unwrap();
    robot.write(
        "user_key.pub",
        format!("command=\".cargo/bin/reins proxy --read-only\" {key}")
            .replace(".cargo", &format!("{}/.cargo", robot.home().display())),
    );
    laptop.run(&["halt", "amr", "--runner", "ssh://robot"]).assert_fails(1, "watch");
    assert!(!is_halted(&robot, "amr"));

    robot.write("user_key.pub", format!("command=\"reins-elsewhere proxy\" {key}"));
    laptop.run(&["ls", "--runner", "ssh://robot"]).assert_fails(3, "needs its full path");
}

#[test]
fn the_first_login_may_ask_and_speak_but_nothing_later_reaches_the_screen() {
    let robot = Machine::new();
    let Some(sshd) = Sshd::start(&robot) else { return };
    let _sim = robot.quiet_sim();
    let key = std::fs::read_to_string(robot.home().join("user_key.pub")).unwrap();
    // Imitates a login that asks the user to visit a web page, and prints more text after it
    // succeeds.
    let script = robot.write(
        "login.sh",
        "printf 'visit a page\\033[2J\\n' >&2\n\
         await() { until [ -e ~/$1 ]; do [ -d ~ ] || exit; sleep 0.05; done; }; await visited\n\
         (await shown; echo afterthought >&2; touch ~/said) >&2 &\n\
         exec ~/.cargo/bin/reins proxy",
    );
    robot.write("user_key.pub", format!("command=\"sh {}\" {key}", script.display()));
    let laptop = Laptop::new(&sshd, sshd.port, "HostKeyAlias unheard");
    let mut console = laptop.console("ssh://robot");
    console.wait_for("continue connecting").press("yes\r").wait_for("visit a page").wait_for("[2J");
    robot.write("visited", "");
    console.wait_for("▸ amr");
    robot.write("shown", "");
    eventually("the remark", || robot.home().join("said").exists().then_some(()));
    console.press("H").wait_for("halted");
    assert!(!String::from_utf8_lossy(&console.received).contains("afterthought"));
}

#[test]
fn dropping_a_machine_drops_its_runners_and_ends_its_login() {
    let robot = Machine::new();
    let Some(sshd) = Sshd::start(&robot) else { return };
    let laptop = Laptop::new(&sshd, sshd.port, "");
    let key = std::fs::read_to_string(robot.home().join("user_key.pub")).unwrap();
    let command = "~/.cargo/bin/reins proxy; touch ~/ended";
    robot.write("user_key.pub", format!("command=\"{command}\" {key}"));
    let mut console = laptop.console("ssh://robot");
    console.wait_for("robot not running");
    let _runners = [robot.quiet_sim(), robot.serve("yard", &["--sim", "--idle"])];
    console.wait_for("robot/sim").wait_for("robot/yard");
    console.press(":disconnect robot\r").wait_for("No runner yet").wait_for("dropped robot;");
    eventually("the login's end", || robot.home().join("ended").exists().then_some(()));
}

#[test]
fn each_way_of_failing_names_its_cause() {
    let robot = Machine::new();
    let Some(sshd) = Sshd::start(&robot) else { return };
    let hosts = "Host stranger\nLogLevel QUIET\nIdentityFile KEYS/stranger_key\n\
                 Host unheard\nHostKeyAlias unheard\nHost behind\nProxyJump unheard";
    let laptop = Laptop::new(&sshd, sshd.port, hosts);
    let fails = |address: &str, cause| {
        laptop.run(&["ls", "--runner", address]).assert_fails(3, cause);
    };
    fails("ssh://stranger", "the login failed");
    fails("ssh://unheard", "a host key is unknown or has changed");
    fails("ssh://behind", "a host key is unknown or has changed");
    fails(&format!("ssh://robot:{}", free_port()), "Connection refused");
    Finished::of(laptop.command(&["ls", "--runner", "ssh://robot"]).env("PATH", "/nowhere"))
        .assert_fails(3, "cannot run ssh");

    std::fs::remove_file(robot.home().join(".cargo/bin/reins")).unwrap();
    // Skip this case if reins is installed system-wide, where the test cannot remove it.
    if !["/usr/bin", "/usr/local/bin"]
        .iter()
        .any(|bin| std::fs::exists(format!("{bin}/reins")).unwrap())
    {
        fails("ssh://robot/sim", "reins is not installed on robot");
    }
}

#[test]
fn ssh_inherits_no_token() {
    let laptop = Machine::new();
    let runner = "[runners.a]\nurl = 'ws://127.0.0.1:1'\ntoken_env = 'A_TOKEN'";
    let ssh = laptop.write("bin/ssh", "#!/bin/sh\necho \"[$REINS_TOKEN$A_TOKEN]\" >&2; exit 255");
    std::fs::set_permissions(&ssh, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    for (mistake, asked) in [("", &["ls"][..]), ("bel = tru", &["halt", "--all"])] {
        laptop.write("config.toml", format!("{mistake}\n{runner}"));
        let mut command = laptop.command(&[asked, &["--runner", "ssh://robot"]].concat());
        command.env("PATH", ssh.parent().unwrap()).env("REINS_TOKEN", "one").env("A_TOKEN", "two");
        Finished::of(&mut command).assert_fails(3, "ssh failed: []");
    }
}

#[test]
fn a_cut_link_is_called_silent_and_then_recovers_with_nothing_missing() {
    let robot = Machine::new();
    let Some(sshd) = Sshd::start(&robot) else { return };
    let _sim = robot.quiet_sim();
    let wire = Wire::to(sshd.port, CELLULAR);
    let laptop = Laptop::new(&sshd, wire.port, "");
    let mut tail = laptop.command(&["tail", "--json", "-n", "1", "--runner", "ssh://robot"]);
    let mut tail = Process(tail.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
    let mut notes = BufReader::new(tail.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    let lines = BufReader::new(tail.0.stdout.take().unwrap()).lines();
    let mut events = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let mut seq = events.next().unwrap()["seq"].as_u64().unwrap();

    wire.cut();
    assert!(notes.any(|note| note.contains("robot/sim: no data")));
    let instant = [step("a", "wait", json!({"seconds": 0}))];
    let ids = [(); 3].map(|()| robot.result(&instant)["mission_id"].clone());
    wire.restore();
    assert!(events.any(|event| {
        seq += 1;
        assert_eq!(event["seq"], seq);
        event["type"] == "mission_finished" && event["mission_id"] == ids[2]
    }));
}
