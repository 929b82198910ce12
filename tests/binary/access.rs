//! Runners reached by URL: TLS, the configuration file and read-only links.

use rcgen::{BasicConstraints, CertificateParams, IsCa, Issuer, KeyPair};

use crate::support::{
    machine::{Finished, Machine, Process},
    sshd::free_port,
};

fn certificate(name: &str, is_ca: bool) -> CertificateParams {
    let mut params = CertificateParams::new([name.into()]).unwrap();
    params.distinguished_name.push(rcgen::DnType::CommonName, name);
    params.is_ca = if is_ca { IsCa::Ca(BasicConstraints::Unconstrained) } else { IsCa::NoCa };
    params
}

/// Writes `NAME.pem` and `NAME.key`.
fn self_signed(machine: &Machine, name: &str, params: &CertificateParams) -> KeyPair {
    let key = KeyPair::generate().unwrap();
    machine.write(&format!("{name}.pem"), params.self_signed(&key).unwrap().pem());
    machine.write(&format!("{name}.key"), key.serialize_pem());
    key
}

fn serve(machine: &Machine, name: &str, more: &[&str]) -> (Process, u16) {
    let port = free_port();
    let listen = format!("127.0.0.1:{port}");
    let usual = ["--sim", "--idle", "--robots", "amr", "--listen", &listen];
    (machine.serve(name, &[&usual, more].concat()), port)
}

fn serve_tls(machine: &Machine, name: &str) -> (Process, u16) {
    let (certificate, key) = (format!("{name}.pem"), format!("{name}.key"));
    serve(machine, name, &["--tls-cert", &certificate, "--tls-key", &key])
}

fn list(machine: &Machine, name: &str, url: String, more: &[&str]) -> Finished {
    let mut command = machine.command(&["ls", "--runner", &url]);
    Finished::of(command.args(more).env("REINS_TOKEN", machine.succeed(&["token", name])))
}

#[test]
fn wss_trusts_only_what_the_ca_file_vouches_for() {
    let machine = Machine::new();
    let authority = certificate("authority", true);
    let issuer = Issuer::from_params(&authority, self_signed(&machine, "ca", &authority));
    let key = self_signed(&machine, "dock", &certificate("127.0.0.1", false));
    let issued = certificate("127.0.0.1", false).signed_by(&key, &issuer).unwrap();
    machine.write("dock.pem", issued.pem());
    self_signed(&machine, "other", &certificate("other", true));
    let (_dock, port) = serve_tls(&machine, "dock");
    let list = |place, more: &[&str]| list(&machine, "dock", format!("{place}:{port}"), more);

    assert!(list("wss://127.0.0.1", &["--ca", "ca.pem"]).stdout.contains("amr"));
    list("wss://127.0.0.1", &[]).assert_fails(3, "--ca");
    list("wss://127.0.0.1", &["--ca", "other.pem"]).assert_fails(3, "is not trusted");
    list("wss://localhost", &["--ca", "ca.pem"]).assert_fails(3, "is for 127.0.0.1, not localhost");
    list("wss://127.0.0.1", &["--ca", "ca.key"]).assert_fails(2, "no whole PEM certificate");
    list("ws://127.0.0.1", &[]).assert_fails(3, "does it want wss://");
}

#[test]
fn a_self_signed_certificate_marked_as_a_ca_is_trusted_for_its_own_name_and_dates() {
    let machine = Machine::new();
    let mut params = certificate("127.0.0.1", true);
    self_signed(&machine, "dock", &params);
    params.not_after = rcgen::date_time_ymd(2001, 1, 1);
    self_signed(&machine, "old", &params);
    let ((_dock, port), (_old, old)) = (serve_tls(&machine, "dock"), serve_tls(&machine, "old"));
    let list =
        |name, host, port, ca| list(&machine, name, format!("wss://{host}:{port}"), &["--ca", ca]);

    assert_eq!(list("dock", "127.0.0.1", port, "dock.pem").status, 0);
    list("dock", "localhost", port, "dock.pem").assert_fails(3, "is for 127.0.0.1, not localhost");
    list("dock", "127.0.0.1", port, "old.pem").assert_fails(3, "is not trusted");
    list("old", "127.0.0.1", old, "old.pem").assert_fails(3, "expired");
}

#[test]
fn mistakes_in_tls_are_named() {
    let machine = Machine::new();
    let _keys = ["a", "b"].map(|name| self_signed(&machine, name, &certificate(name, false)));
    let fails = |certificate, key, cause| {
        let arguments = ["serve", "--sim", "--tls-cert", certificate, "--tls-key", key];
        machine.run(&arguments).assert_fails(2, cause);
    };
    fails("a.pem", "b.key", "b.key is not the key of a.pem");
    fails("a.pem", "a.pem", "no unencrypted PEM private key");
    fails("c.pem", "a.key", "cannot read c.pem");
    let (_plain, port) = serve(&machine, "plain", &[]);
    list(&machine, "plain", format!("wss://127.0.0.1:{port}"), &["--ca", "a.pem"])
        .assert_fails(3, "use ws://");
}

#[test]
fn configured_runners_are_dialled_with_their_own_tokens_in_the_operators_name() {
    let (robot, laptop) = (Machine::new(), Machine::new());
    self_signed(&robot, "dock", &certificate("127.0.0.1", false));
    let ((_dock, dock), (_lab, lab)) = (serve_tls(&robot, "dock"), serve(&robot, "lab", &[]));
    laptop.write("dock.token", format!("\u{feff}{}\r\n", robot.succeed(&["token", "dock"])));
    let configuration = format!(
        "operator = 'night shift'\n\
         [runners.yard]\nurl = 'wss://127.0.0.1:{dock}'\ntoken_file = 'dock.token'\nca = '{}'\n\
         [runners.bench]\nurl = 'ws://127.0.0.1:{lab}'\ntoken_env = 'BENCH'\nread_only = true\n",
        robot.home().join("dock.pem").display()
    );
    laptop.write("config.toml", configuration);
    let run = |arguments: &[&str]| {
        Finished::of(laptop.command(arguments).env("BENCH", robot.succeed(&["token", "lab"])))
    };

    laptop.run(&["ls"]).assert_fails(3, "bench: it needs a token (401): set BENCH to");
    assert_eq!(run(&["ls", "--json"]).json()["runners"].as_array().unwrap().len(), 2);
    run(&["ls", "--runner", "yrd"]).assert_fails(3, "these are configured: bench, yard");
    run(&["halt", "amr", "--read-only"]).assert_fails(1, "read-only");
    assert!(!robot.succeed(&["ls"]).contains("night shift"));
    run(&["halt", "amr"]).assert_fails(1, "read-only");
    assert!(robot.succeed(&["ls", "--runner", "dock"]).contains("night shift"));
    assert!(!robot.succeed(&["ls", "--runner", "lab"]).contains("night shift"));
}

#[test]
fn a_broken_configuration_refuses_a_start_but_not_a_stop() {
    let machine = Machine::new();
    let _sim = machine.quiet_sim();
    let path = machine.write("config.toml", "\nread_onli = true");
    machine.run(&["release", "--all"]).assert_fails(2, "config.toml:2: unknown field `read_onli`");
    machine.run(&["halt", "--all"]).assert_fails(3, "NOT SENT to any configured runner");
    machine.run(&["cancel", "mn_far"]).assert_fails(3, "NOT SENT to any configured runner");
    machine.run(&["ask", "on"]).assert_fails(3, "NOT SENT to any configured runner");
    machine.run(&["halt", "amr", "--runner", "yard"]).assert_fails(2, "the stop was NOT SENT");
    std::fs::remove_file(path).unwrap();
    assert!(machine.succeed(&["show", "amr"]).to_lowercase().contains("halted"));
}

#[test]
fn no_setting_in_a_broken_configuration_keeps_a_stop_from_a_local_runner() {
    let machine = Machine::new();
    let _sim = machine.quiet_sim();
    for text in
        ["bel = tru\nread_only = true", "bel = 1\n[runners.a]\nurl = 'sim'\nread_only = true"]
    {
        let path = machine.write("config.toml", text);
        let is_halted = || machine.json(&["show", "amr"])["halted"].is_object();
        let ran = machine.run(&["halt", "--all", "--read-only"]);
        assert!(ran.status != 0 && ran.stderr.contains("read-only"), "{ran:?}");
        std::fs::remove_file(&path).unwrap();
        assert!(!is_halted());
        machine.write("config.toml", text);
        machine.run(&["halt", "--all"]).assert_fails(3, "config.toml:1");
        std::fs::remove_file(path).unwrap();
        assert!(is_halted());
        machine.succeed(&["release", "--all"]);
    }
}

#[test]
fn doctor_reads_geminis_settings_past_their_comments() {
    let machine = Machine::new();
    let entry = r#""agenticros": {"command": "node", /* as shipped */ "args": ["/a//b.js"]}"#;
    machine.write(".gemini/settings.json", format!("{{ // mine\n\"mcpServers\": {{{entry}}}}}"));
    let ran = Finished::of(machine.command(&["doctor"]).env_clear().env("HOME", machine.home()));
    assert!(ran.stdout.contains(r#"["attach", "--", "node", "/a//b.js"]"#), "{ran:?}");
}

#[test]
fn too_many_configured_runners_keep_no_stop_from_a_local_one() {
    let machine = Machine::new();
    let _sim = machine.quiet_sim();
    let entry = |number| format!("runners.r{number}.url = 'ws://127.0.0.1:1/{number}'\n");
    let path = machine.write("config.toml", String::from_iter((0..=1_000).map(entry)));
    machine.run(&["halt", "--all"]).assert_fails(3, "at most 1000 runners");
    std::fs::remove_file(path).unwrap();
    assert!(machine.json(&["show", "amr"])["halted"].is_object());
}
