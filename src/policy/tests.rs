use serde_json::{Value, json};

use super::*;
use crate::protocol::{Battery, Json, Mission, Pose, Speed, Telemetry};

const STAIRS: &str =
    "[[keep_out]]\nname = 'stairs'\npolygon = [[8, 0], [10, 0], [10, 2], [8, 2]]\n";

fn policy(text: &str) -> Policy {
    Policy::parse(text).unwrap()
}

fn step<'a>(capability: &'a str, inputs: &'a Value) -> Dispatch<'a> {
    let (capability, inputs) = (Some(capability), Some(inputs));
    Dispatch { capability, inputs, robot_id: "amr", ..Dispatch::default() }
}

fn call<'a>(tool: &'a str, arguments: &'a Value) -> Dispatch<'a> {
    let (tool, arguments) = (Some(tool), Some(arguments));
    Dispatch { tool, arguments, robot_id: "amr", ..Dispatch::default() }
}

fn twist(kind: &str, message: Value) -> Value {
    json!({"topic": "/cmd_vel", "type": format!("geometry_msgs/msg/{kind}"), "message": message})
}

fn goal(x: f64, y: f64, frame: &str) -> Value {
    json!({"action": "navigate_to_pose", "goal": {"pose": {"header": {"frame_id": frame},
        "pose": {"position": {"x": x, "y": y}, "orientation": {"x": 9, "y": 1, "w": 1}}}}})
}

fn at(x: f64, y: f64, frame: &str) -> Telemetry {
    let pose = Pose { x, y, heading: 0.0, frame: Some(frame.into()), at: 0 };
    Telemetry { pose: Some(pose), ..Telemetry::default() }
}

#[test]
fn a_speed_is_judged_by_its_magnitude_in_any_direction_and_either_type() {
    let policy = policy("max_speed = 0.5\nmax_angular_speed = 1");
    let judge = |kind, message| policy.judge(&call("ros2_publish", &twist(kind, message)));
    assert_eq!(
        judge("Twist", json!({"linear": {"x": 0.95}})).unwrap_err(),
        "max_speed: 0.95 m/s is 0.45 over the limit. At most 0.5 m/s would pass"
    );
    for linear in [
        json!({"x": -0.6}),
        json!({"y": 0.6}),
        json!({"x": 0.4, "y": 0.4}),
        json!({"x": "0.6"}),
        json!([0, 0, 0.6]),
    ] {
        assert!(judge("Twist", json!({"linear": linear})).is_err(), "{linear}");
        assert!(judge("TwistStamped", json!({"twist": {"linear": linear}})).is_err(), "{linear}");
    }
    assert!(
        judge("Twist", json!({"angular": {"z": -1.2}}))
            .unwrap_err()
            .starts_with("max_angular_speed: 1.2")
    );
    assert_eq!(
        judge("Twist", json!({"linear": {"x": 0.3, "y": 0.4}, "angular": {"z": 1}})),
        Ok(None)
    );
    assert!(policy.judge(&step("drive_base", &json!({"linear_x": -0.51}))).is_err());
    assert!(policy.judge(&step("navigate_to", &json!({"x": 1, "y": 1, "speed": 2}))).is_err());
}

#[test]
fn what_cannot_be_judged_is_refused() {
    let policy = policy(&format!("max_speed = 0.5\n{STAIRS}"));
    for message in [
        json!({"linear": {"x": "fast"}}),
        json!({"linear": {"x": "NaN"}}),
        json!({"linear": {"x": "{{a}}"}}),
        json!("{\"linear\": {\"x\": 9}}"),
    ] {
        let refusal = policy.judge(&call("ros2_publish", &twist("Twist", message))).unwrap_err();
        assert!(refusal.contains("judge"), "{refusal}");
    }
    let inputs = json!({"vx": 3});
    assert!(policy.judge(&Dispatch { sets_velocity: true, ..step("go", &inputs) }).is_err());
    for inputs in [json!({"place": "kitchen"}), json!({"x": 1}), json!({"x": [], "y": 1})] {
        assert!(
            policy.judge(&step("navigate_to", &inputs)).unwrap_err().contains("cannot be judged")
        );
    }
    let relative = policy.judge(&call("ros2_action_goal", &goal(1.0, 0.0, "base_link")));
    assert!(relative.unwrap_err().contains("it is in frame `base_link`"));
}

#[test]
fn a_destination_that_breaks_a_zone_is_refused_with_one_that_would_pass() {
    let policy = policy(&format!(
        "{STAIRS}[[keep_in]]\nname = 'hall'\npolygon = [[0, 0], [12, 0], [12, 8], [0, 8]]\n\
         [[keep_in]]\nname = 'yard'\npolygon = [[20, 0], [30, 0], [25, 9]]\nrobots = ['am*']"
    ));
    let judge = |x, y| policy.judge(&call("ros2_action_goal", &goal(x, y, "map")));
    assert_eq!(
        judge(8.4, 1.0).unwrap_err(),
        "keep_out `stairs`: (8.4, 1) is 0.4 m inside it. The nearest point that would pass is (7.9, 1)"
    );
    assert_eq!(
        judge(13.0, 4.0).unwrap_err(),
        "keep_in `hall`: (13, 4) is 1 m outside it. The nearest point that would pass is (11.9, 4)"
    );
    assert!(judge(8.0, 1.0).is_err(), "the outline of a keep-out zone is in it");
    for (x, y) in [(7.9, 1.0), (11.9, 4.0), (0.0, 0.0), (25.0, 1.0)] {
        assert_eq!(judge(x, y), Ok(None), "({x}, {y})");
    }
    let yard = json!({"x": 25, "y": 1});
    assert!(policy.judge(&Dispatch { robot_id: "arm", ..step("navigate_to", &yard) }).is_err());
    let route = json!({"poses": [{"x": 1, "y": 1}, {"x": 9, "y": 1}]});
    assert!(policy.judge(&step("navigate_through_poses", &route)).is_err());
}

#[test]
fn the_hollow_of_a_concave_zone_is_outside_it() {
    let policy = policy(
        "[[keep_out]]\nname = 'u'\npolygon = [[0,0],[6,0],[6,6],[4,6],[4,2],[2,2],[2,6],[0,6],[0,0]]",
    );
    let passes = |x, y| policy.judge(&step("navigate_to", &json!({"x": x, "y": y}))).is_ok();
    assert_eq!(
        [(3, 4), (1, 4), (5, 4), (3, 1), (-1, 2), (7, 6)].map(|(x, y)| passes(x, y)),
        [true, false, false, false, true, true]
    );
}

#[test]
fn the_first_deciding_rule_decides_and_reads_and_stops_never_wait() {
    let policy = policy(
        "default = 'deny'\n[[rule]]\nrobots = ['arm']\ndecision = 'ask'\n\
         [[rule]]\nname = 'private'\ntools = ['*camera*']\ndecision = 'deny'\n\
         [[rule]]\ncapabilities = ['navigate_*']\nrobots = ['amr']\ndecision = 'allow'",
    );
    let none = json!({});
    assert_eq!(policy.judge(&step("navigate_to", &none)), Ok(None));
    assert_eq!(
        policy.judge(&Dispatch { robot_id: "arm", ..step("pick", &none) }),
        Ok(Some("rule 1".into()))
    );
    assert_eq!(
        policy.judge(&Dispatch { robot_id: "", ..step("navigate_to", &none) }),
        Ok(Some("rule 1".into()))
    );
    assert!(
        policy
            .judge(&step("pick", &none))
            .unwrap_err()
            .starts_with("`default` setting denies `pick` on amr")
    );
    let read = |tool| {
        policy.judge(&Dispatch { kind: ToolKind::Reads, robot_id: "arm", ..call(tool, &none) })
    };
    assert_eq!(read("ros2_list_topics"), Ok(None));
    assert!(read("ros2_camera_snapshot").unwrap_err().starts_with("rule `private` denies"));
    assert_eq!(
        policy.judge(&Dispatch { kind: ToolKind::Stops, ..call("camera", &none) }),
        Ok(None)
    );
}

#[test]
fn bounds_apply_to_any_argument() {
    let policy = policy(
        "[[rule]]\ncapabilities = ['pick']\nbounds = [{ argument = 'grip', one_of = ['gentle', 1] },\n\
         { argument = 'joints.*.angle', min = -1, max = 1, optional = true }]",
    );
    let judge = |inputs| policy.judge(&step("pick", &inputs));
    assert_eq!(judge(json!({"grip": 1.0, "joints": [{"angle": -1}]})), Ok(None));
    assert_eq!(
        judge(json!({"grip": "firm"})).unwrap_err(),
        r#"rule 1: `grip` is "firm". Give one of "gentle", 1"#
    );
    assert!(judge(json!({})).unwrap_err().contains("`grip` is missing"));
    assert_eq!(
        judge(json!({"grip": "gentle", "joints": [{"angle": 0}, {"angle": 1.5}]})).unwrap_err(),
        "rule 1: `joints.*.angle` is 1.5, which is 0.5 too high. Give a number from -1 to 1"
    );
}

#[test]
fn a_low_old_or_missing_battery_refuses_all_but_charging() {
    let policy =
        policy("min_battery = 20\n[[rule]]\ncapabilities = ['charge']\nignore_battery = true");
    let none = json!({});
    let judge = |name, percent: Option<f64>, now| {
        let battery = percent.map(|percent| Battery { percent, at: 0 });
        let telemetry = Telemetry { battery, ..Telemetry::default() };
        policy.judge(&Dispatch { telemetry: Some(&telemetry), now, ..step(name, &none) })
    };
    assert_eq!(judge("go", Some(20.0), 0), Ok(None));
    assert!(judge("go", Some(12.0), 0).unwrap_err().contains("at 12%, which is 8% too low"));
    assert!(judge("go", Some(90.0), 61_000).is_err() && judge("go", None, 0).is_err());
    assert_eq!(judge("charge", Some(2.0), 0), Ok(None));
}

#[test]
fn a_plan_is_refused_only_for_what_is_sure() {
    let policy = policy(&format!(
        "max_speed = 0.3\nmin_battery = 50\n{STAIRS}[[rule]]\ncapabilities = ['drive_base']\nrobots = ['arm']\ndecision = 'deny'"
    ));
    let plan = json!({"steps": [
        {"capability": "navigate_to", "inputs": {"x": "{{a.outputs.x}}", "y": 1, "speed": "{{a.outputs.v}}"}},
        {"capability": "navigate_to", "inputs": {"x": 9, "y": 1}},
        {"capability": "drive_base", "inputs": {"linear_x": 0.4}},
        {"capability": "drive_base", "inputs": {"robot_id": "arm", "angular_z": 1}},
        {"capability": "drive_base", "inputs": {"robot_id": "arm"}},
    ]});
    let faults = policy.judge_plan(&Mission::from_json(Json::of(&plan)).unwrap(), "amr");
    assert_eq!(Vec::from_iter(faults.into_iter().map(|(index, _)| index)), [1, 2, 3]);
}

#[test]
fn a_pose_is_judged_only_in_its_zones_frame() {
    let faults = |policy: &Policy, telemetry: &Telemetry| {
        Vec::from_iter(policy.breaches("amr", telemetry).into_iter().flat_map(|it| it.fault))
    };
    let (anywhere, on_map) =
        (policy(STAIRS), policy(&format!("require_pose = true\n{STAIRS}frame = 'map'")));
    let inside = at(9.0, 1.0, "amr/odom");
    assert_eq!(
        faults(&anywhere, &inside),
        ["keep_out `stairs`: (9, 1) is 1 m inside it, as measured in frame `amr/odom`"]
    );
    assert_eq!(faults(&on_map, &inside), [""; 0]);
    assert_eq!(faults(&on_map, &at(9.0, 1.0, "map")).len(), 1);
    assert!(
        on_map.unjudged_pose("amr", inside.pose.as_ref().unwrap()).unwrap().contains("in `map`")
    );

    let inputs = json!({"linear_x": 0.1});
    let drive = Dispatch { telemetry: Some(&inside), ..step("drive_base", &inputs) };
    assert!(on_map.judge(&drive).unwrap_err().starts_with("require_pose"));
    assert_eq!(anywhere.judge(&Dispatch { telemetry: None, ..drive }), Ok(None));

    let speeding = |linear| Telemetry {
        speed: Some(Speed { linear, angular: 0.0, at: 0 }),
        ..Default::default()
    };
    let slow = policy("max_speed = 0.3");
    assert_eq!([0.6, 0.61].map(|speed| faults(&slow, &speeding(speed)).len()), [0, 1]);
}

#[test]
fn a_dispatch_is_put_into_plain_words() {
    for (dispatch, words) in [
        (step("navigate_to", &json!({"x": 9, "y": 1.5})), "drive to (9, 1.5)"),
        (
            call("ros2_action_goal", &goal(1.0, 0.0, "base_link")),
            "drive to (1, 0) in frame base_link",
        ),
        (
            step("drive_base", &json!({"linear_x": -0.2, "angular_z": 1})),
            "reverse at 0.2 m/s and turn at 1 rad/s",
        ),
        (
            call("ros2_publish", &twist("Twist", json!({"linear": {"x": 0.95}}))),
            "drive at 0.95 m/s",
        ),
        (
            step("pick_object", &json!({"robot_id": "arm", "object": "glass"})),
            "pick object: object \"glass\"",
        ),
    ] {
        assert_eq!(dispatch.summary(), words);
    }
}

#[test]
fn a_mistake_names_its_line_and_the_valid_choices() {
    for (text, line, part) in [
        (
            "# limits\nmax_sped = 1",
            2,
            "unknown key `max_sped`, expected one of `dry_run`, `max_speed`",
        ),
        ("max_speed = '0.3'", 1, "without quotes"),
        ("\nmax_speed = -1", 2, "above 0"),
        ("max_speed = nan", 1, "above 0"),
        ("min_battery = 0.2", 1, "a percentage"),
        ("halt_after_same_failure = 0", 1, "a whole number"),
        ("default = 'block'", 1, "expected one of `allow`, `ask`, `deny`"),
        ("on_alert = 'curl -d @- x'", 1, "no shell reads it"),
        ("dry_run = true\noverspeed_factor = 0.5", 2, "1 or more"),
        ("# all commented out", 1, "it sets nothing"),
        (&format!("{STAIRS}max_speed = 1"), 4, "goes above the first [[table]]"),
        ("[keep_out]\nname = 'a'", 1, "double brackets"),
        ("\n[[keep_out]]\nname = 'a'", 2, "missing field `polygon`"),
        ("[[keep_in]]\nname = 'a'\npolygon = [[0, 0], [1, 1]]", 3, "3 to 1000 corners"),
        ("[[keep_in]]\nname = 'a'\npolygon = [[0, 0], [1, 1], [0, 1], [1, 0]]", 3, "edges cross"),
        ("[[keep_in]]\nname = 'a'\npolygon = [[0, 0], [1, 1], [2, 2]]", 3, "on one line"),
        ("[[keep_in]]\nname = 'a'\npolygon = [[0, 0, 0], [1, 1], [2, 0]]", 3, "two numbers"),
        ("[[rule]]\ndecision = 'ask'\n[[rule]]\ntools = ['a']", 3, "does nothing"),
        ("[[rule]]\ndecision = 'deny'\nrobots = []", 3, "one or more names"),
        ("[[rule]]\nbounds = [\n{ argument = 'x', min = 2, max = 1 }]", 3, "`min` is above `max`"),
    ] {
        let error = Policy::parse(text).unwrap_err();
        assert!(error.line == line && error.message.contains(part), "{text}\n{error}");
    }
}

#[test]
fn the_starter_policy_is_valid_with_every_example_in_it_and_consoles_get_all_but_on_alert() {
    let starter = include_str!("../../assets/policy.toml");
    assert_eq!(policy(starter).max_speed(), Some(0.5));
    let is_example = |line: &str| line.contains(" = ") || line.starts_with("[[") || line == "]";
    let uncommented = starter
        .lines()
        .map(|line| line.strip_prefix("# ").filter(|it| is_example(it)).unwrap_or(line));
    let whole = policy(&Vec::from_iter(uncommented).join("\n"));
    assert!(whole.has_zones() && whole.alert_program().is_some() && whole.rule.len() == 3);
    assert_eq!(Json::of(&whole).read::<Policy>().unwrap(), Policy { on_alert: None, ..whole });
}

#[test]
fn a_rule_lowers_the_speed_limit_on_every_route_and_takes_a_capability_for_a_tool() {
    let text = "max_speed = 1\n[[rule]]\nrobots = ['tug']\nmax_speed = 0.2\n\
                [[rule]]\ntools = ['dance']\ndecision = 'deny'";
    let (policy, twist) =
        (Policy::parse(text).unwrap(), json!({"message": {"linear": {"x": 0.3}}}));
    let publish = |robot_id| Dispatch { robot_id, arguments: Some(&twist), ..Dispatch::default() };
    assert!(policy.judge(&publish("tug")).unwrap_err().ends_with("At most 0.2 m/s would pass"));
    assert_eq!(policy.judge(&publish("amr")), Ok(None));
    let dance = Dispatch { capability: Some("dance"), tool: Some("move"), ..publish("amr") };
    assert!(policy.judge(&dance).unwrap_err().starts_with("rule 2 denies `dance`"));
}
