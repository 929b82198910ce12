//! Reads what MCP servers really write: messages among stray prints, and failures without `isError`.

use memchr::memmem;
use serde_json::Value;

/// The values of `action_msgs/GoalStatus` that end a goal.
const GOAL_SUCCEEDED: u64 = 4;
const GOAL_CANCELLED: u64 = 5;
const GOAL_ABORTED: u64 = 6;

/// The JSON-RPC message in a server's line, without a print that came before it. A line that ends
/// in no message is returned whole.
pub fn message_in(line: &[u8]) -> &[u8] {
    let message = last_object(line.trim_ascii_end()).map(|start| &line[start..]);
    message.filter(|message| memmem::find(message, b"\"jsonrpc\"").is_some()).unwrap_or(line)
}

/// Where the object that ends `text` starts. The search runs backwards, because the print may hold
/// braces and quotes of its own.
fn last_object(text: &[u8]) -> Option<usize> {
    let (mut at, mut depth) = (text.strip_suffix(b"}")?.len(), 1_usize);
    while depth > 0 {
        at = memchr::memrchr3(b'{', b'}', b'"', &text[..at])?;
        match text[at] {
            b'{' => depth -= 1,
            b'}' => depth += 1,
            _ => at = memchr::memrchr_iter(b'"', &text[..at]).find(|&at| !is_escaped(text, at))?,
        }
    }
    Some(at)
}

fn is_escaped(text: &[u8], at: usize) -> bool {
    text[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1
}

/// For a line that is an answer but cannot be parsed, the id that it answers, or `null` if even that
/// is lost. Servers write the id either before the result, or at the very end.
pub fn id_of_unreadable(line: &[u8]) -> Option<Value> {
    memmem::find(line, b"\"jsonrpc\"")?;
    let keys = [&b"\"result\""[..], b"\"error\""];
    let body = keys.iter().filter_map(|key| memmem::find(line, key)).min()?;
    if memmem::find(&line[..body], b"\"method\"").is_some() {
        return None;
    }
    let is_last = |&at: &usize| memchr::memchr_iter(b'}', &line[at..]).eq([line.len() - at - 1]);
    let key = memmem::find(&line[..body], b"\"id\"");
    let id = key.or_else(|| memmem::rfind(line, b"\"id\"").filter(is_last)).and_then(|at| {
        let value = line[at + 4..].trim_ascii_start().strip_prefix(b":")?;
        serde_json::Deserializer::from_slice(value).into_iter().next()?.ok()
    });
    Some(id.unwrap_or_default())
}

/// The cause, if a tool's JSON body reports a failure in one of the usual ways.
pub fn failure_in(body: &Value) -> Option<String> {
    // A ROS service or action has a verdict of its own, inside that of the tool that called it.
    let verdict = failed_goal(body).or_else(|| denial(body)).or_else(|| denial(&body["result"]));
    verdict.or_else(|| failed_rosbridge(body)).or_else(|| {
        if flags(body).any(|(_, succeeded)| succeeded) {
            return None;
        }
        let status = body["status"].as_str().unwrap_or_default().to_ascii_lowercase();
        let says_so = body["error"] == true || matches!(&*status, "error" | "failed" | "failure");
        error_text(body).or_else(|| explanation(body).filter(|_| says_so))
    })
}

fn flags(body: &Value) -> impl Iterator<Item = (&str, bool)> {
    ["success", "successful", "ok"].into_iter().filter_map(|key| Some((key, body[key].as_bool()?)))
}

fn denial(body: &Value) -> Option<String> {
    let (key, _) = flags(body).find(|(_, succeeded)| !succeeded)?;
    Some(explanation(body).unwrap_or_else(|| format!("the reply says `{key}: false`")))
}

/// An `error` may also be a measurement, or a way to say that there is none.
fn error_text(body: &Value) -> Option<String> {
    let text = words(&body["error"]).or_else(|| words(&body["error"]["message"]))?;
    let is_none = ["none", "null", "ok", "no error"].iter().any(|it| text.eq_ignore_ascii_case(it));
    (!is_none && text.parse::<f64>().is_err()).then_some(text)
}

fn explanation(body: &Value) -> Option<String> {
    let keys = ["reason", "message", "error_msg"];
    error_text(body).or_else(|| keys.iter().find_map(|key| words(&body[key])))
}

fn words(value: &Value) -> Option<String> {
    value.as_str().map(str::trim).filter(|text| !text.is_empty()).map(String::from)
}

/// ros-mcp says `success: true` of every goal that has ended, however it ended.
fn failed_goal(body: &Value) -> Option<String> {
    let result = body.get("goal_id").and(body.get("result"))?;
    let how = match body["status"].as_u64() {
        Some(GOAL_SUCCEEDED) => return None,
        Some(GOAL_CANCELLED) => "was cancelled",
        Some(GOAL_ABORTED) => "was aborted",
        // rosbridge puts its own error, such as a rejected goal, in place of the result.
        _ if result.is_string() && body.get("action_type").is_some() => "failed",
        _ => return None,
    };
    let cause = words(result).or_else(|| explanation(result)).map(|cause| format!(": {cause}"));
    Some(format!("the goal {how}{}", cause.unwrap_or_default()))
}

/// How ros-mcp reports a stream of messages that broke off, and a robot that it cannot reach.
fn failed_rosbridge(body: &Value) -> Option<String> {
    // rosbridge is itself a node with topics and services, so these lists are never really empty.
    if let Some(warning @ ("No topics found" | "No services found" | "No nodes found")) =
        body["warning"].as_str()
    {
        return Some(format!("{warning}, so rosbridge did not answer"));
    }
    let port = &body["connectivity_test"]["port_check"];
    match port["open"] == false {
        true => error_text(port).or_else(|| Some("the robot's port is closed".into())),
        false => body.get("published_count").and_then(|_| words(&body["errors"][0])),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_message_is_found_after_any_print() {
        let messages = [
            r#"{"jsonrpc":"2.0","id":1,"result":{"range":NaN}}"#,
            r#"{"result":{"text":"} \"{\" C:\\"},"jsonrpc":"2.0","id":1}"#,
        ];
        for message in messages {
            for print in ["", "moving...", "{'x': 1}", r#"{"x": 1}"#, "5\" {", "\u{1b}[0m\\"] {
                assert_eq!(message_in(format!("{print}{message}").as_bytes()), message.as_bytes());
            }
        }
        for line in ["", "}", "\"}", "pose {\"x\": 1}", r#"[{"jsonrpc":"2.0"}]"#] {
            assert_eq!(message_in(line.as_bytes()), line.as_bytes());
        }
    }

    #[test]
    fn a_broken_answer_gives_its_own_id_and_never_one_from_its_result() {
        for (line, id) in [
            (r#"{"jsonrpc": "2.0", "id": 7, "result": {"id": 1, "cut"#, Some(json!(7))),
            (r#"{"result":{"id":1,oops},"jsonrpc":"2.0","id":"a"}"#, Some(json!("a"))),
            (r#"{"jsonrpc":"2.0","result":{oops,"id":1}}"#, Some(Value::Null)),
            (r#"{"jsonrpc":"2.0","id":7,"method":"ping","params":{"result":oops}}"#, None),
            (r#"the "result" is near"#, None),
        ] {
            assert_eq!(id_of_unreadable(line.as_bytes()), id, "{line}");
        }
    }

    fn goal(status: Value, result: Value) -> Value {
        json!({"action_type": "A", "success": true, "goal_id": "g", "status": status, "result": result})
    }

    #[test]
    fn a_failure_gives_its_cause() {
        for (body, cause) in [
            (json!({"error": "no response"}), "no response"),
            (json!({"error": {"code": 3, "message": "jammed"}}), "jammed"),
            (json!({"error": true, "message": "jammed"}), "jammed"),
            (json!({"status": "ERROR", "message": "jammed"}), "jammed"),
            (json!({"success": false, "goal_id": "g", "error": "timed out"}), "timed out"),
            (json!({"successful": false, "reason": "read-only"}), "read-only"),
            (json!({"success": false, "error": null}), "the reply says `success: false`"),
            (json!({"success": true, "result": {"success": false, "message": "busy"}}), "busy"),
            (json!({"success": true, "published_count": 2, "errors": ["cut"]}), "cut"),
            (
                json!({"connectivity_test": {"port_check": {"open": false, "error": "shut"}}}),
                "shut",
            ),
            (json!({"warning": "No nodes found"}), "No nodes found, so rosbridge did not answer"),
            (goal(json!(5), json!({})), "the goal was cancelled"),
            (goal(json!(6), json!({"error_msg": "no path"})), "the goal was aborted: no path"),
            (goal(json!("unknown"), json!("rejected")), "the goal failed: rejected"),
        ] {
            assert_eq!(failure_in(&body).as_deref(), Some(cause), "{body}");
        }
    }

    #[test]
    fn a_measurement_or_an_empty_error_is_no_failure() {
        for body in [
            json!({"error": null}),
            json!({"error": " "}),
            json!({"error": false, "message": "done"}),
            json!({"error": "None"}),
            json!({"error": 0.02}),
            json!({"error": "0.02"}),
            json!({"error": {"x": 0.1, "y": 0.2}}),
            json!({"success": true, "error": "2 cm"}),
            json!({"success": true, "published_count": 2, "errors": []}),
            json!({"msg": {"success": false}, "status": 6}),
            json!({"goal_id": "g", "status": 5}),
            json!({"warning": "No actions found"}),
            json!(["error"]),
            goal(json!(4), json!({"error_code": 0})),
        ] {
            assert_eq!(failure_in(&body), None, "{body}");
        }
    }
}
