//! Infers a JSON Schema from example values, for the channels of an MCAP file.

use indexmap::IndexMap;
use serde_json::{Value, json};

/// Outputs can have any number of keys, so an object's schema lists no more than this many.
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
    pub fn include(&mut self, value: &Value) {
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
                self.include(value);
            }
            (Self::Scalar(name), _, Self::Scalar(own)) if *name == own => {}
            (Self::Array(item), Value::Array(items), _) => {
                items.iter().for_each(|each| item.include(each))
            }
            (Self::Object(shapes), Value::Object(fields), _) => {
                for (name, field) in fields {
                    if shapes.len() < MAX_PROPERTIES || shapes.contains_key(name) {
                        shapes.entry(name.clone()).or_default().include(field);
                    }
                }
            }
            _ => *self = Self::Mixed,
        }
    }

    /// Returns `None` for a shape that Foxglove has no type for, such as an array of arrays.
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
