//! A real mosquitto on loopback, with the configuration and the ACL that reins ships.

use std::{
    io::Write,
    net::TcpStream,
    path::Path,
    process::{Command, Stdio},
};

use super::{
    eventually,
    machine::{Machine, Process},
    sshd::free_port,
};

const MOSQUITTO: &str = "/usr/sbin/mosquitto";
const CONFIGURATION: &str = include_str!("../../../assets/mosquitto/reins.conf");
pub const ACL: &str = include_str!("../../../assets/mosquitto/reins.acl");
pub const PASSWORD: &str = "pass word ü";
/// The shipped ACL has the first three operators. `deputy` is a second with the role `control`.
const USERS: [&str; 7] = ["lead", "technician", "visitor", "deputy", "dock", "lab", "shed"];

pub struct Mosquitto {
    pub host: Machine,
    pub port: u16,
    pub process: Option<Process>,
}

/// Prints a notice and returns false if the program is missing.
pub fn is_installed(program: &str) -> bool {
    let is_there = Path::new(program).exists();
    if !is_there {
        assert!(std::env::var_os("CI").is_none(), "CI must test sites: install {program}");
        writeln!(std::io::stderr(), "LEFT OUT: a test of a site needs {program}").unwrap();
    }
    is_there
}

pub fn listening(mut command: Command, port: u16) -> Process {
    let process = Process(command.stdin(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    eventually("the broker", || TcpStream::connect(("127.0.0.1", port)).ok());
    process
}

impl Mosquitto {
    pub fn start() -> Option<Self> {
        Self::start_with(|configuration| configuration)
    }

    pub fn start_with(change: impl FnOnce(String) -> String) -> Option<Self> {
        is_installed(MOSQUITTO).then_some(())?;
        let (host, port) = (Machine::new(), free_port());
        let certified = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        host.write("certs/reins.pem", certified.cert.pem());
        host.write("certs/reins.key", certified.signing_key.serialize_pem());
        host.write("password", format!("{PASSWORD}\r\n"));
        let lead = ACL.split("\n\n").find(|block| block.starts_with("user lead")).unwrap();
        host.write("reins.acl", format!("{ACL}\n{}\n", lead.replace("lead", "deputy")));
        let folder = host.home().display().to_string();
        let configuration = CONFIGURATION
            .replace("/etc/mosquitto", &folder)
            .replace("listener 8883", &format!("listener {port} 127.0.0.1"));
        // Started by root, mosquitto would become a user who cannot read the folder.
        host.write(
            "reins.conf",
            change(format!("{configuration}persistence_location {folder}/\nuser root\n")),
        );
        let mut broker = Self { host, port, process: None };
        broker.set_users(USERS.map(String::from));
        broker.launch();
        Some(broker)
    }

    pub fn set_users(&self, users: impl IntoIterator<Item = String>) {
        let lines = String::from_iter(users.into_iter().map(|user| format!("{user}:{PASSWORD}\n")));
        let passwords = self.host.write("reins.passwords", lines);
        assert!(
            Command::new("mosquitto_passwd").arg("-U").arg(passwords).status().unwrap().success()
        );
    }

    /// Starts the broker with nothing kept from any earlier run.
    pub fn launch(&mut self) {
        self.process = None;
        drop(std::fs::remove_file(self.file("mosquitto.db")));
        let mut command = Command::new(MOSQUITTO);
        command.args(["-c", &self.file("reins.conf")]);
        self.process = Some(listening(command, self.port));
    }

    pub fn file(&self, name: &str) -> String {
        self.host.home().join(name).display().to_string()
    }

    pub fn url(&self, user: &str) -> String {
        format!("mqtts://{user}@127.0.0.1:{}/yard", self.port)
    }

    /// The flags with which a client reaches the site, after the site's address.
    pub fn client_flags(&self, user: &str) -> [String; 5] {
        let (ca, password) = (self.file("certs/reins.pem"), self.file("password"));
        [self.url(user), "--ca".into(), ca, "--password-file".into(), password]
    }

    /// A machine whose configuration has the site, with this user.
    pub fn operator(&self, user: &str) -> Machine {
        let (laptop, [url, _, ca, _, password]) = (Machine::new(), self.client_flags(user));
        laptop.write(
            "config.toml",
            format!("[runners.yard]\nurl = '{url}'\nca = '{ca}'\npassword_file = '{password}'\n"),
        );
        laptop
    }

    /// Publishes as `user` with mosquitto's own client, and returns once the broker has handled it.
    pub fn publish(&self, user: &str, topic: &str, payload: &str, more: &[&str]) {
        assert!(
            self.publisher(user, topic)
                .args(["-m", payload])
                .args(more)
                .status()
                .unwrap()
                .success()
        );
    }

    pub fn publisher(&self, user: &str, topic: &str) -> Command {
        let mut client = Command::new("mosquitto_pub");
        client.args(["-h", "127.0.0.1", "-p", &self.port.to_string(), "-u", user, "-P", PASSWORD]);
        client.args(["--cafile", &self.file("certs/reins.pem"), "-q", "1"]);
        client.args(["-t", &format!("reins/v1/yard/{topic}")]);
        client
    }

    /// Starts simulated robots on `machine`, as the runner and the account `name`.
    pub fn join(&self, machine: &Machine, name: &str, robots: &str, more: &[&str]) -> Process {
        let [url, _, ca, _, password] = self.client_flags(name);
        let site = ["--broker", &url, "--broker-ca", &ca, "--broker-password-file", &password];
        let sim = ["--sim", "--idle", "--faults", "0", "--robots", robots];
        let runner = machine.serve(name, &[&sim[..], &site, more].concat());
        let log = machine.home().join(format!("{name}.log"));
        eventually("the runner to join", || {
            std::fs::read_to_string(&log).unwrap().find("has joined")
        });
        runner
    }
}
