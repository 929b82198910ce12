//! Tests of the configuration file's parsing and error messages.

use super::*;

fn parse(text: &str) -> Result<Config, String> {
    Config::parse("/etc/reins".into(), text.into()).map_err(|error| format!("{error:#}"))
}

#[test]
fn runners_take_their_token_and_ca_from_beside_the_file() {
    let config = parse(
        r#"operator = " night shift "
           [runners.yard]
           url = "wss://yard.example:7400"
           token_file = "yard.token"
           ca = "/srv/ca.pem"
           read_only = true
           [runners.rover]
           url = "ssh://pi@rover""#,
    )
    .unwrap();
    assert_eq!(config.operator(), "night shift");
    let entries: Vec<_> = config.runners.values().cloned().collect();
    let yard = RunnerEntry {
        address: "wss://yard.example:7400".parse().unwrap(),
        token: TokenSource::File("/etc/reins/yard.token".into()),
        ca: Some("/srv/ca.pem".into()),
        read_only: true,
    };
    assert_eq!(entries, [RunnerEntry::new("ssh://pi@rover".parse().unwrap()), yard]);
}

#[test]
fn a_mistake_gives_the_file_the_line_and_the_choices() {
    for (text, line, advice) in [
        ("\nthem = 'dark'", 2, "expected one of `operator`, `read_only`, `theme`"),
        ("read_only = 'yes'", 1, "expected a boolean"),
        ("operator = ''", 1, "1 to 256 bytes"),
        ("[runners]\nyard = 'ws://a:1'", 2, "a table with a `url`"),
        ("[runners.yard]\nurl = 'http://a'", 2, "ssh://[USER@]HOST"),
        ("\n[runners.'a b']\nurl = 'ws://a:1'", 2, "a runner's name"),
        ("[runners.a]\nurl = 'ws://a:1'\ntoken = 'hunter2'", 3, "`token_file`, `token_env`"),
        ("[runners.a]\nurl = 'ws://a:1'\ntoken_env = 'hunter2'", 3, "the name of a variable"),
        ("[runners.a]\nurl = 'ssh://a'\ntoken_env = 'A'", 3, "only a ws:// or wss://"),
        ("[runners.a]\nurl = 'ws://a:1'\nca = 'a.pem'", 3, "only a wss://"),
        ("[keys]\nhalt = 7", 2, "a list of keys"),
        ("[keys]\nbell = true", 2, "`bell` goes above the first [table]"),
        ("[runners.a]\nurl = 'a'\n\ntheme = 'dark'", 4, "`theme` goes above the first [table]"),
        ("[[runners]]\nurl = 'a'", 1, "[runners.NAME]"),
        ("theme\u{a0}= 'dark'", 1, "no-break"),
    ] {
        let error = parse(text).unwrap_err();
        assert!(error.starts_with(&format!("/etc/reins/config.toml:{line}: ")), "{error}");
        assert!(error.contains(advice) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_setting_that_is_in_its_place_is_not_told_to_move() {
    for text in ["bell = 'yes'\n[keys]", "[runners.a]\nurl = 'a'\nread_only = 'yes'"] {
        assert!(parse(text).unwrap_err().ends_with("expected a boolean"), "{text}");
    }
}

#[test]
fn a_variable_that_holds_a_token_is_found_despite_any_mistake_in_the_file() {
    let local = "[runners.dock]\nread_only = true # watch\n";
    let far = "[runners.yard]\nurl = 'ws://127.0.0.1:1'\ntoken_env = 'YARD'\nread_only = true\n";
    let mistakes =
        ["theme dark", "oops", "mouse = [1,", "// note", "# caf\u{fffd}", "bel = 1", "x = '"];
    let mut texts = Vec::from_iter(mistakes.map(|line| format!("{line}\n{local}{far}")));
    texts.extend([
        format!("{local}{far}").replace('\n', "\r"),
        format!("{}{}", local.replace(']', ""), far.replace(']', "")),
        format!("{local}{}", far.replace("runners", "runner")),
        format!("{local}[runners.dock]\n[runners.yard]\n{far}"),
        format!("oops\nrunners.yard = {{ token_env = 'YARD' }}\n{local}").replace('\n', "\r\n"),
        "oops\n[runners.alias]\nread_only = true\nurl = 'dock'\n[?]\ntoken_env = 'YARD'".into(),
    ]);
    texts.push("# token_env is no PATH\nrunners.a.\"token_env\"\t= \'\'\'\nYARD\'\'\'".into());
    for text in texts {
        assert_eq!(
            secrets::named_in(&text),
            ["REINS_TOKEN", "REINS_MCP_TOKEN", "REINS_BROKER_PASSWORD", "YARD"],
            "{text}"
        );
    }
}
