//! `reins doctor --fix` changes an entry, and not a byte more.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    os::unix::fs::{PermissionsExt, symlink},
    process::Stdio,
};

use crate::{
    doctor::doctor,
    support::machine::{Finished, Machine, REINS},
};

const ENTRY: &str = r#"{"mcpServers": {"a": {"command": "ros-mcp"}}}"#;

/// In `marked`, `«old|new»` stands where the file must change. Each line ending is tried.
#[track_caller]
fn assert_fixed(file: &str, marked: &str) {
    let side = |new: bool| {
        let pieces = marked.split(['«', '»']).map(|piece| match piece.split_once('|') {
            Some((before, after)) => [before, after][usize::from(new)],
            None => piece,
        });
        String::from_iter(pieces).replace("REINS\"", &format!("{REINS}\""))
    };
    for (mark, ending) in [("", "\n"), ("\u{feff}", "\r\n")] {
        let [old, new] =
            [false, true].map(|new| mark.to_owned() + &side(new).replace('\n', ending));
        let machine = Machine::new();
        let path = machine.write(file, &old);
        let ran = Finished::of(&mut doctor(&machine, &["--fix", "--yes"]));
        assert_eq!(fs::read_to_string(&path).unwrap(), new, "{ran:?}");
        assert_eq!(fs::read_to_string(path.with_added_extension("before-reins")).unwrap(), old);
        assert!(ran.status == 0 && !format!("{ran:?}").contains("hunter2"), "{ran:?}");
    }
}

#[test]
fn json_keeps_its_comments_and_layout() {
    assert_fixed(
        ".gemini/settings.json",
        r#"// é
{ "cut": "\ud83d", "big": 1.50,
	"mcpServers": {
		"mail": {"command": "mail", "args": ["hunter2"]},
		"a": {"args": [«|"attach", "--", "node", »"/agenticros/a.js",/* x */"hunter2"], "command":«"node"|"REINS"»},
		"b": {
			"command": «"npx"|"REINS"», // mine
			"args": [
				«|"attach",
				"--",
				"npx",
				»"agenticros-mcp"
			]
		},
		"c": {
			"command": «"agenticros-mcp"|"REINS"», // mine«|
			"args": ["attach", "--", "agenticros-mcp"],»
			"env": {"KEY": "hunter2"}
		},
		"d": {"command": «"agenticros-mcp"|"REINS"», "args": «[ ]|["attach", "--", "agenticros-mcp"]»},
		"e": {"command": «"/gone/reins"|"REINS"», "args": ["attach", "--ask", «|"--ros", "ws://127.0.0.1:9090", "--", »"ros-mcp"]},
		"f": {"command": "REINS", "args": ["attach", «"--no-mcp", |»"--", "agenticros-mcp"]},
		"dimos": {
			"type": «"http"|"stdio"»,
			«"headers"|"env"»: {«"Authorization"|"REINS_MCP_TOKEN"»: "«Bearer |»hunter2"},
			«"httpUrl": "https://go2/mcp?key=hunter2"|"command": "REINS",
			"args": ["attach", "--", "https://go2/mcp?key=hunter2"]»
		}
	}
}"#,
    );
}

#[test]
fn toml_keeps_its_comments_and_layout() {
    assert_fixed(
        ".codex/config.toml",
        r#"# é
[mcp_servers]
a = { command = «'agenticros-mcp'|"REINS", args = ["attach", "--", "agenticros-mcp"]» }
b.command = «"agenticros-mcp"|"REINS"» # mine«|
b.args = ["attach", "--", "agenticros-mcp"]»

[mcp_servers."my robot"]
command   = «"uvx"|"REINS"»
args = [ «|"attach", "--ros", "ws://127.0.0.1:9090", "--", "uvx", »'ros-mcp', # pinned
]

[mcp_servers.dimos]
«url = "http://localhost:9990/mcp"|command = "REINS"
args = ["attach", "--", "http://localhost:9990/mcp"]»
[mcp_servers.dimos.«http_headers|env»]
«Authorization|REINS_MCP_TOKEN» = "«Bearer |»hunter2""#,
    );
}

#[test]
fn yaml_keeps_its_comments_and_layout() {
    assert_fixed(
        ".hermes/config.yaml",
        r#"# é
mcp_servers:
  a:
    command: «node|"REINS"» # mine
    args:
    - «|"attach"
    - "--"
    - "node"
    - »/agenticros/a.js
    - 9090
  b: {command: «'npx'|"REINS"» , args: [«|"attach", "--", "npx", »agenticros-mcp]}
  dimos:
    «url: "http://localhost:9990/mcp"|command: "REINS"»  # mine«|
    args: ["attach", "--", "http://localhost:9990/mcp"]»
model: x
"#,
    );
}

#[test]
fn links_permissions_encodings_and_earlier_backups_are_kept() {
    let machine = Machine::new();
    let utf16 = |text: &str| {
        Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes))
    };
    let real = machine.write("dotfiles/mcp", utf16(ENTRY));
    let earlier = machine.write("dotfiles/mcp.before-reins", "earlier");
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    let (link, twin) = (machine.home().join(".mcp.json"), machine.home().join("twin"));
    symlink(&real, &link).unwrap();
    fs::hard_link(&real, &twin).unwrap();

    let ran = Finished::of(&mut doctor(&machine, &["--fix", "--yes", "--json"]));
    assert!(ran.status == 0 && ran.json()[0]["verdict"] == "ok", "{ran:?}");
    let new = format!(
        r#""{REINS}", "args": ["attach", "--ros", "ws://127.0.0.1:9090", "--", "ros-mcp"]"#
    );
    assert_eq!(fs::read(twin).unwrap(), utf16(&ENTRY.replace(r#""ros-mcp""#, &new)));
    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&real), mode(&real.with_added_extension("before-reins-2"))), (0o640, 0o600));
    assert!(link.is_symlink() && fs::read(earlier).unwrap() == b"earlier");
}

#[test]
fn a_change_needs_a_yes_and_an_entry_that_is_still_as_shown() {
    let elsewhere = ENTRY.replacen('{', r#"{"visits": 2, "#, 1);
    let edited = ENTRY.replace("ros-mcp", "ros-mcp-2");
    for (answer, meanwhile, is_changed) in [
        ("", ENTRY, false),
        ("\n", ENTRY, false),
        ("no\n", ENTRY, false),
        ("Y\n", &elsewhere, true),
        ("y\n", &edited, false),
    ] {
        let machine = Machine::new();
        let path = machine.write(".mcp.json", ENTRY);
        let mut command = doctor(&machine, &["--fix"]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        assert!(lines.any(|line| line == r#"- "command": "ros-mcp""#));
        fs::write(&path, meanwhile).unwrap();
        child.stdin.take().unwrap().write_all(answer.as_bytes()).unwrap();
        assert_eq!(child.wait().unwrap().success(), is_changed, "{answer}");

        let now = fs::read_to_string(&path).unwrap();
        assert_eq!((now != meanwhile, now[..20] == meanwhile[..20]), (is_changed, true), "{now}");
        assert_eq!(path.with_added_extension("before-reins").exists(), is_changed);
    }
}

#[test]
fn an_edit_that_would_change_another_entry_is_not_made() {
    let machine = Machine::new();
    let text = "mcp_servers:\n  robot:\n    command: &run uvx\n    args: [ros-mcp]\n  mail:\n    command: *run\n";
    let path = machine.write(".hermes/config.yaml", text);
    Finished::of(&mut doctor(&machine, &["--fix", "--yes"])).assert_fails(1, "by hand");
    assert_eq!(fs::read_to_string(path).unwrap(), text);
}

#[test]
fn openclaws_service_gets_its_drop_in() {
    let machine = Machine::new();
    machine.write(".openclaw/openclaw.json", "{plugins: {entries: {agenticros: {}}}}");
    let gateway = "openclaw gateway --token 'hunter2'";
    let unit = ".config/systemd/user/openclaw-gateway.service";
    let unit = machine.write(unit, format!("[Service]\nExecStart={gateway}\n"));
    let ran = Finished::of(&mut doctor(&machine, &["--fix", "--yes"]));
    assert!(ran.status == 0 && !ran.stdout.contains("hunter2"), "{ran:?}");
    assert_eq!(
        fs::read_to_string(unit.with_added_extension("d").join("reins.conf")).unwrap(),
        format!(
            "[Service]\nExecStart=\nExecStart={REINS} attach --no-mcp -- {gateway}\nKillMode=mixed\n"
        )
    );
}
