//! Tests that the linter reports each mistake in a mission once, at the right position.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::draft::{FindingKind as Kind, Severity::*, parse, template};

const FETCH: &str = r#"{"name": "größe", "robot_id": "amr", "steps": [
  {"id": "shelf", "capability": "navigate_to", "inputs": {"x": 4, "y": 1}},
  {"id": "pick", "capability": "pick_object", "inputs": {"robot_id": "arm", "object": "box"},
   "on_fail": "stop", "retry": {"max_attempts": 3, "backoff_ms": 10}},
  {"id": "home", "capability": "navigate_to", "inputs": {"x": "{{pick.outputs.at}}", "y": 0}}
]}"#;

fn lint_with(text: &str, agenticros: bool, recorded: Option<&Outputs>) -> Vec<Finding> {
    let number = json!({"type": "number"});
    let capabilities = json!([
        {"id": "navigate_to",
         "inputs": {"x": number, "y": number, "speed": {"type": "number", "optional": true}}},
        {"id": "pick_object", "inputs": {"object": {"type": "string"}}, "outputs": {"at": number}},
    ]);
    let capabilities: Vec<Capability> = serde_json::from_str(&capabilities.to_string()).unwrap();
    let robots = ["amr".into(), "arm".into()];
    let (capabilities, robots) = (Some(&capabilities[..]), Some(&robots[..]));
    lint(text, &LintContext { capabilities, robots, agenticros, recorded, ..Default::default() })
}

#[test]
fn a_sound_mission_has_no_findings() {
    assert_eq!(lint_with(FETCH, true, None), []);
    assert_eq!(lint(FETCH, &LintContext::default()), []);
}

#[test]
fn each_mistake_is_one_finding() {
    for (from, to, severity, kind, words) in [
        ("\"on_fail\"", "\"onFail\"", Error, Kind::Field, "did you mean `on_fail`?"),
        ("\"on_fail\"", "\"comment\"", Warning, Kind::Field, "runners ignore"),
        ("\"on_fail\"", "\"robot_id\"", Error, Kind::Field, "belongs in `inputs`"),
        ("\"robot_id\": \"amr", "\"robot\": \"amr", Error, Kind::Field, "mean `robot_id`?"),
        ("\"stop\"", "\"Stop\"", Error, Kind::Field, "did you mean `stop`?"),
        ("\"y\": 1", "\"y\": 1, \"y\": 2", Error, Kind::Field, "given twice"),
        (": 3", ": 2.5", Warning, Kind::Field, "counts as 2"),
        (": 10", ": \"1s\"", Error, Kind::Field, "must be a number"),
        ("\"id\": \"home\",", "", Warning, Kind::Field, "no `id`"),
        ("\"home\"", "\"shelf\"", Error, Kind::DuplicateId, "step 1 already"),
        ("pick_object", "pick_objct", Error, Kind::Capability, "mean `pick_object`?"),
        ("\"amr\"", "\"rover\"", Error, Kind::Robot, "(known: `amr`, `arm`)"),
        ("\"arm\"", "\"arms\"", Error, Kind::Robot, "did you mean `arm`?"),
        (", \"y\": 1", "", Error, Kind::Input, "needs the input `y`"),
        ("\"x\": 4", "\"x\": \"4\"", Error, Kind::Input, "type number, not string"),
        ("\"object\"", "\"objet\"", Error, Kind::Input, "did you mean `object`?"),
        ("\"y\": 1", "\"y\": 1, \"sped\": 1", Error, Kind::Input, "did you mean `speed`?"),
        ("\"y\": 1", "\"y\": 1, \"frame\": 1", Warning, Kind::Input, "no input `frame`"),
        ("{{pick.", "{{pik.", Error, Kind::Template, "did you mean `pick`?"),
        ("{{pick.", "{{home.", Error, Kind::Template, "its own outputs"),
        ("box", "{{home.outputs.x}}", Error, Kind::Template, "runs later"),
        ("box", "{{shelf.output.x}}", Error, Kind::Template, "mean {{shelf.outputs.x}}?"),
        ("box", "{{shelf.outputs.x.y}}", Error, Kind::Template, "reach inside"),
        ("box", "{shelf.outputs.x}}", Error, Kind::Template, "sent as text"),
        ("box", "{{name}}", Warning, Kind::Template, "sent as text"),
        (".at}}", ".to}}", Error, Kind::Output, "no output `to` (known: `at`)"),
        ("{{pick.", "{{shelf.", Warning, Kind::Output, "cannot be checked"),
    ] {
        let findings = lint_with(&FETCH.replace(from, to), false, None);
        let [finding] = &findings[..] else { panic!("{to}: {findings:?}") };
        assert_eq!((finding.severity, finding.kind), (severity, kind), "{finding}");
        assert!(finding.message.contains(words), "{finding}");
    }
}

#[test]
fn findings_point_at_the_mistake_in_characters() {
    let text = FETCH.replace("\"amr\"", "\"x\"").replace("{{pick", " {{nope").replace('\n', "\r\n");
    let places =
        lint_with(&text, false, None).into_iter().map(|f| (f.step_index, f.line, f.column));
    assert_eq!(places.collect::<Vec<_>>(), [(None, 1, 31), (Some(2), 5, 65)]);
}

#[test]
fn a_hyphen_is_an_error_only_for_agenticros() {
    let text = FETCH.replace("\"pick\"", "\"pick-1\"").replace("{{pick", "{{pick-1");
    assert_eq!(lint_with(&text, false, None), []);
    assert!(lint_with(&text, true, None)[0].message.contains("hyphen in `pick-1`"));
}

#[test]
fn recorded_outputs_settle_what_is_not_declared() {
    let recorded = Outputs::from([("shelf".into(), json!({"reached_x": 4}))]);
    let using = |name| lint_with(&FETCH.replace("pick.outputs.at", name), true, Some(&recorded));
    assert_eq!(using("shelf.outputs.reached_x"), []);
    let finding = &using("shelf.outputs.reachd_x")[0];
    assert!(finding.is_error() && finding.message.ends_with("did you mean `reached_x`?"));
}

#[test]
fn a_robot_beside_a_wrapped_mission_is_not_silently_dropped() {
    let text = format!(r#"{{"robot_id": "arm", "mission": {FETCH}}}"#);
    assert_eq!(lint_with(&text, false, None)[0].kind, Kind::Robot);
}

proptest! {
    #![proptest_config(crate::testing::seeded(512))]

    #[test]
    fn damaged_text_gets_findings_inside_it_and_parses_unless_one_is_an_error(
        edits in prop::collection::vec((0..FETCH.len(), 0..4_usize, r#"[\[\]{}",:\\é\n1a]{0,2}"#), 1..3),
    ) {
        let mut text = FETCH.to_owned();
        for (at, length, insert) in edits {
            let span = text.floor_char_boundary(at)..text.floor_char_boundary(at + length);
            text.replace_range(span, &insert);
        }
        let findings = lint_with(&text, true, None);
        prop_assert!(findings.iter().any(Finding::is_error) || parse(&text).is_ok());
        for finding in findings {
            let line = text.split('\n').nth(finding.line - 1).unwrap();
            prop_assert!((1..=line.chars().count() + 1).contains(&finding.column), "{finding}");
        }
    }

    #[test]
    fn a_template_passes_exactly_when_it_would_resolve(
        uses in prop::collection::vec("\\{\\{s[0-4]\\.outputs\\.[ab]\\}\\}|text", 1..5),
    ) {
        let steps = uses.iter().enumerate().map(|(index, text)| {
            json!({"id": format!("s{index}"), "capability": "c", "inputs": {"v": [text]}})
        });
        let text = json!({"steps": steps.collect::<Value>()}).to_string();
        let gave = |count| (0..count).map(|n| (format!("s{n}"), json!({"a": 1}))).collect();
        let findings = lint(&text, &LintContext { recorded: Some(&gave(5)), ..LintContext::default() });
        for (index, text) in uses.iter().enumerate() {
            let flagged = findings.iter().any(|finding| finding.step_index == Some(index));
            prop_assert_eq!(flagged, template::resolve(&json!(text), &gave(index)).is_err());
        }
    }
}

#[test]
fn a_policy_s_rule_that_could_never_apply_gets_a_warning() {
    let text = "[[rule]]\ndecision = 'allow'\n[[rule]]\ntools = ['ros2_parm_set', 'my_tool']\n\
                decision = 'deny'\n[[rule]]\ncapabilities = ['drive']\n\
                bounds = [{ argument = 'linearx', max = 1 }, { argument = 'message.x', max = 1 }]";
    let drive = r#"{"id": "drive", "inputs": {"linear_x": {"type": "number"}}}"#;
    let drive = [serde_json::from_str(drive).unwrap()];
    let policy = crate::policy::Policy::parse(text).unwrap();
    assert_eq!(
        super::policy_warnings(&policy, None, Some(&drive)),
        [
            "the policy names the tool `ros2_parm_set`, which is unknown; did you mean `ros2_param_set`?",
            "the policy names the argument `linearx`, which is unknown; did you mean `linear_x`?",
            "rule 2 decides nothing that acts, because rule 1 above it matches all",
        ]
    );
}
