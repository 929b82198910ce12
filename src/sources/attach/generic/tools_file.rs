//! The `--tools` file, which says of a server's tools what their annotations cannot.

use color_eyre::eyre::{Result, bail};
use indexmap::IndexMap;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    draft::template::is_truthy, engine::JsonObject, mcp_reply, policy::ToolKind, protocol::json,
};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ToolsFile {
    pub robot_argument: Option<String>,
    only_reads: Vec<String>,
    only_stops: Vec<String>,
    acts: Vec<String>,
    /// A field of a reply's body. If it is there, the call has failed unless it is truthy.
    ok_if: Option<String>,
    /// For fields of a reply's body, the values that mean a failure.
    failed_if: IndexMap<String, OneOrMore>,
    /// The calls that reins makes to stop a robot.
    pub stop: Vec<StopCall>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
enum OneOrMore {
    More(Vec<Value>),
    One(Value),
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StopCall {
    pub tool: String,
    #[serde(default)]
    pub args: JsonObject,
}

fn field<'a>(body: &'a Value, path: &str) -> Option<&'a Value> {
    path.split('.').try_fold(body, |value, name| value.get(name))
}

impl ToolsFile {
    pub fn parse(text: &str) -> Result<Self> {
        if text.lines().any(|line| line.trim_start().starts_with("[stop]")) {
            bail!("write `[[stop]]`, with two pairs of brackets, before each call that stops");
        }
        if text.trim().is_empty() {
            bail!("it is empty; leave --tools out to go by the tools' annotations");
        }
        let file: Self = toml::from_str(text)?;
        let lists = [&file.only_reads, &file.only_stops, &file.acts];
        if let Some(tool) = lists.iter().flat_map(|list| list.iter().unique()).duplicates().next() {
            bail!("`{tool}` is in more than one of `only_reads`, `only_stops` and `acts`");
        }
        // TOML reads `result.code = 1` as a table, which would never match.
        let is_table = |values: &OneOrMore| matches!(values, OneOrMore::One(Value::Object(_)));
        if let Some((name, _)) = file.failed_if.iter().find(|(_, values)| is_table(values)) {
            bail!("failed_if: put a path with dots in quotes, as in \"{name}.code\" = 1");
        }
        Ok(file)
    }

    pub fn named_tools(&self) -> impl Iterator<Item = &String> {
        let listed = self.only_reads.iter().chain(&self.only_stops).chain(&self.acts);
        listed.chain(self.stop.iter().map(|call| &call.tool)).unique()
    }

    /// A tool of the stop sequence is a stop only with those very arguments: `drive` may be one.
    pub fn kind(&self, tool: &str, arguments: &Value) -> Option<ToolKind> {
        let is_in = |list: &[String]| list.iter().any(|name| name == tool);
        let is_same_call = |call: &StopCall| {
            let is_robot = |name: &String| Some(name) == self.robot_argument.as_ref();
            let mut given = arguments.as_object().into_iter().flatten();
            call.tool == tool
                && given.all(|(name, _)| is_robot(name) || call.args.contains_key(name))
                && call.args.iter().all(|(name, value)| json::is_same(value, &arguments[name]))
        };
        match () {
            () if is_in(&self.only_stops) || self.stop.iter().any(is_same_call) => {
                Some(ToolKind::Stops)
            }
            () if is_in(&self.only_reads) => Some(ToolKind::Reads),
            () => is_in(&self.acts).then_some(ToolKind::Acts),
        }
    }

    /// If the file says how a failure looks, only that counts. Otherwise the usual ways do.
    pub fn has_failed(&self, body: &Value) -> bool {
        if self.ok_if.is_none() && self.failed_if.is_empty() {
            return mcp_reply::failure_in(body).is_some();
        }
        let is_failure = |(path, values): (&String, &OneOrMore)| {
            let values = match values {
                OneOrMore::More(values) => values,
                OneOrMore::One(value) => std::slice::from_ref(value),
            };
            field(body, path).is_some_and(|found| values.iter().any(|it| json::is_same(it, found)))
        };
        let verdict = self.ok_if.as_ref().and_then(|path| field(body, path));
        verdict.is_some_and(|verdict| !is_truthy(verdict)) || self.failed_if.iter().any(is_failure)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_call_of_the_stop_sequence_is_a_stop_only_with_the_same_arguments() {
        let text = "robot_argument = 'who'\nstop = [{ tool = 'drive', args = { speed = 0 } }]";
        let file = ToolsFile::parse(text).unwrap();
        assert_eq!(file.kind("drive", &json!({ "speed": 0.0, "who": "a" })), Some(ToolKind::Stops));
        for other in [json!({ "speed": 1 }), json!({ "speed": 0, "turn": 1 }), Value::Null] {
            assert_eq!(file.kind("drive", &other), None, "{other}");
        }
    }

    #[test]
    fn the_file_s_shape_of_a_failure_replaces_the_usual_ones() {
        let text = "ok_if = 'done'\nfailed_if = { 'result.code' = [2, 3], state = 'jammed' }";
        let file = ToolsFile::parse(text).unwrap();
        for failed in
            [json!({ "done": 0 }), json!({ "result": { "code": 3 } }), json!({ "state": "jammed" })]
        {
            assert!(file.has_failed(&failed), "{failed}");
        }
        assert!(!file.has_failed(&json!({ "error": "2 cm", "result": { "code": 0 } })));
        assert!(ToolsFile::default().has_failed(&json!({ "error": "2 cm" })));
    }

    #[test]
    fn a_wrong_file_names_its_mistake() {
        for (text, cause) in [
            ("only_read = []", "unknown field `only_read`"),
            ("acts = ['go']\nonly_reads = ['go']", "`go` is in more than one"),
            ("failed_if.result.code = 1", "in quotes"),
            ("[stop]\ntool = 'brake'", "`[[stop]]`"),
            ("\n", "it is empty"),
            ("[[stop]]\nargs = {}", "missing field `tool`"),
        ] {
            let error = format!("{:#}", ToolsFile::parse(text).unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }
}
