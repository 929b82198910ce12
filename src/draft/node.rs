//! JSON values kept as slices of the original text, so that a finding can point at one.

use std::fmt;

use serde::{
    Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;

/// The text of one valid JSON value.
#[derive(Clone, Copy)]
pub struct Node<'a>(&'a str);

pub struct Member<'a> {
    pub name: String,
    pub key: Node<'a>,
    pub value: Node<'a>,
}

/// An object's members in order, repeated keys included.
#[derive(Default)]
pub struct ObjectNode<'a>(pub Vec<Member<'a>>);

impl<'a> ObjectNode<'a> {
    /// Finds a member. The last of a repeated key wins, and a `null` counts as absent.
    pub fn get(&self, name: &str) -> Option<Node<'a>> {
        let member = self.0.iter().rfind(|member| member.name == name)?;
        Some(member.value).filter(|value| value.kind() != "null")
    }
}

impl<'a> Node<'a> {
    pub fn root(valid_json: &'a str) -> Self {
        Self(valid_json.trim())
    }

    pub fn source(self) -> &'a str {
        self.0
    }

    /// Returns the name that JSON Schema gives this value's type.
    pub fn kind(self) -> &'static str {
        match self.0.bytes().next() {
            Some(b'{') => "object",
            Some(b'[') => "array",
            Some(b'"') => "string",
            Some(b't' | b'f') => "boolean",
            Some(b'n') => "null",
            _ => "number",
        }
    }

    pub fn string(self) -> Option<String> {
        serde_json::from_str(self.0).ok()
    }

    pub fn number(self) -> Option<f64> {
        serde_json::from_str(self.0).ok()
    }

    pub fn items(self) -> Option<Vec<Self>> {
        let items: Vec<&RawValue> = serde_json::from_str(self.0).ok()?;
        Some(items.into_iter().map(|item| Self(item.get())).collect())
    }

    pub fn object(self) -> Option<ObjectNode<'a>> {
        serde_json::Deserializer::from_str(self.0).deserialize_map(ObjectNode::default()).ok()
    }
}

impl<'a> Visitor<'a> for ObjectNode<'a> {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            let (key, value) = (Node(key.get()), Node(value.get()));
            self.0.push(Member { name: key.string().unwrap_or_default(), key, value });
        }
        Ok(self)
    }
}

/// Where `part`, a slice of `text`, starts in it.
pub fn offset(text: &str, part: &str) -> usize {
    part.as_ptr().addr().saturating_sub(text.as_ptr().addr()).min(text.len())
}
