//! The JSON Schema that a set of values all follow.

use indexmap::IndexMap;
use serde_json::{Value, json};

/// Outputs can be keyed by anything, and a schema is for a person to browse.
const MAX_PROPERTIES: usize = 200;

/// Foxglove needs one type for each field, so a field of several types is left undeclared.
#[derive(Default)]
pub enum Shape {
    #[default]
    Unseen,
    Scalar(&'static str),
    Array(Box<Shape>),
    Object(IndexMap<String, Shape>),
    Mixed,
}

impl Shape {
    pub fn cover(&mut self, value: &Value) {
        let own = match value {
            Value::Null => Self::Mixed,
            Value::Bool(_) => Self::Scalar("boolean"),
            Value::Number(_) => Self::Scalar("number"),
            Value::String(_) => Self::Scalar("string"),
            Value::Array(_) => Self::Array(Box::default()),
            Value::Object(_) => Self::Object(IndexMap::new()),
        };
        match (&mut *self, value, own) {
            (Self::Unseen, _, own) => {
                *self = own;
                self.cover(value);
            }
            (Self::Scalar(name), _, Self::Scalar(own)) if *name == own => {}
            (Self::Array(item), Value::Array(items), _) => {
                items.iter().for_each(|each| item.cover(each))
            }
            (Self::Object(shapes), Value::Object(fields), _) => {
                for (name, field) in fields {
                    if shapes.len() < MAX_PROPERTIES || shapes.contains_key(name) {
                        shapes.entry(name.clone()).or_default().cover(field);
                    }
                }
            }
            _ => *self = Self::Mixed,
        }
    }

    /// `None` for what Foxglove has no type for.
    pub fn schema(&self) -> Option<Value> {
        match self {
            Self::Unseen | Self::Mixed => None,
            Self::Scalar(name) => Some(json!({ "type": name })),
            Self::Array(item) if matches!(**item, Self::Array(_)) => None,
            Self::Array(item) => Some(json!({ "type": "array", "items": item.schema()? })),
            Self::Object(shapes) => {
                let known = shapes.iter().filter_map(|(name, shape)| Some((name, shape.schema()?)));
                Some(json!({ "type": "object", "properties": known.collect::<IndexMap<_, _>>() }))
            }
        }
    }
}
