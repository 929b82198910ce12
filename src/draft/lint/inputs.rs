//! Checks a step's capability, robot and inputs against what the runner offers.

use super::Linter;
use crate::{
    draft::{
        FindingKind::{self, Input, Robot},
        node::{Member, Node, ObjectNode},
        suggest::{hint, near_miss, quoted},
        template,
    },
    protocol::{Capability, Field, robot_id},
};

impl<'a> Linter<'a> {
    pub(super) fn capability(&mut self, at: Node<'a>, id: &str) -> Option<&'a Capability> {
        let known = self.context.capabilities?;
        let found = known.iter().find(|capability| capability.id == id);
        let message = match found.map(|capability| &capability.unavailable) {
            Some(None) => return found,
            Some(Some(why)) => format!("{} is unavailable: {why}", quoted(id)),
            None if id.is_empty() => "this step needs a capability".into(),
            None => {
                let hint = hint(id, known.iter().map(|capability| capability.id.as_str()));
                format!("unknown capability {}{hint}", quoted(id))
            }
        };
        self.error(at, FindingKind::Capability, message);
        None
    }

    pub(super) fn robot(&mut self, at: Node<'a>, id: &str) {
        if let (Some(id), Some(known)) = (robot_id(id), self.context.robots)
            && !known.iter().any(|robot| robot == id)
        {
            let hint = hint(id, known.iter().map(String::as_str));
            self.error(at, Robot, format!("unknown robot {}{hint}", quoted(id)));
        }
    }

    pub(super) fn inputs(
        &mut self,
        step: Node<'a>,
        inputs: Option<Node<'a>>,
        capability: Option<&Capability>,
    ) {
        let at = inputs.unwrap_or(step);
        let Some(given) = inputs.map_or_else(|| Some(ObjectNode::default()), Node::object) else {
            return self.error(at, Input, "`inputs` must be an object".into());
        };
        if let Some(inputs) = inputs {
            self.templates(inputs);
        }
        if let Some((at, id)) = self.text(&given, "robot_id")
            && template::find(&id).next().is_none()
        {
            self.robot(at, &id);
        }
        let Some(Capability { id, inputs: Some(declared), .. }) = capability else { return };

        let mut absent: Vec<_> = declared.keys().map(String::as_str).collect();
        absent.retain(|&name| name != "robot_id" && given.0.iter().all(|m| m.name != name));
        for member in given.0.iter().filter(|member| member.name != "robot_id") {
            if let Some(field) = declared.get(&member.name) {
                self.input_type(member, field);
                continue;
            }
            let unknown = format!("{} has no input {}", quoted(id), quoted(&member.name));
            let synonym = (member.name == "robot").then_some("robot_id");
            match near_miss(&member.name, absent.iter().copied().chain(["robot_id"])).or(synonym) {
                Some(meant) => {
                    self.error(member.key, Input, unknown + &hint(meant, [meant]));
                    absent.retain(|&name| name != meant);
                }
                // Only warn, because many capabilities accept inputs that they do not declare.
                None => {
                    let hint = hint("", declared.keys().map(String::as_str));
                    self.warning(member.key, Input, unknown + &hint);
                }
            }
        }
        for (name, field) in declared {
            if !field.optional && absent.contains(&name.as_str()) {
                self.error(at, Input, format!("{} needs the input {}", quoted(id), quoted(name)));
            }
        }
    }

    fn input_type(&mut self, member: &Member<'a>, field: &Field) {
        let (value, expected) = (member.value, field.kind.as_str());
        let fits = match expected {
            _ if field.optional && value.kind() == "null" => true,
            _ if value.string().is_some_and(|text| template::sole(&text).is_some()) => true,
            "integer" => value.number().is_some_and(|number| number.fract() == 0.0),
            "string" | "number" | "boolean" | "object" | "array" => value.kind() == expected,
            _ => true,
        };
        if !fits {
            let (name, found) = (quoted(&member.name), value.kind());
            self.error(value, Input, format!("{name} must be of type {expected}, not {found}"));
        }
    }
}
