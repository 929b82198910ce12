//! Says where each key and value stands in the text of a JSON, TOML or YAML document.

use std::ops::Range;

use jsonc_parser::{ast, common::Ranged};
use serde_saphyr::granit_parser::{Event, Parser, StructureStyle};

/// One value. A scalar has neither items nor fields.
#[derive(Debug, Default)]
pub struct Outline {
    /// The value's bytes. For a list or a table that is not bracketed, only the start is reliable.
    pub span: Range<usize>,
    /// Its members stand between brackets, with commas, and not each on lines of its own.
    pub is_bracketed: bool,
    pub items: Vec<Outline>,
    pub fields: Vec<Field>,
}

#[derive(Debug)]
pub struct Field {
    pub name: String,
    pub key: Range<usize>,
    pub value: Outline,
}

impl Outline {
    /// The last of a repeated key wins, as it does for JSON's readers.
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().rfind(|field| field.name == name)
    }

    /// Accepts comments, and the rest of JSON5.
    pub fn of_json(text: &str) -> Option<Self> {
        let parsed = jsonc_parser::parse_to_ast(text, &Default::default(), &Default::default());
        parsed.ok()?.value.as_ref().map(Self::of_json_value)
    }

    fn of_json_value(value: &ast::Value) -> Self {
        let field = |property: &ast::ObjectProp| Field {
            name: property.name.as_str().into(),
            key: property.name.start()..property.name.end(),
            value: Self::of_json_value(&property.value),
        };
        let items = value.as_array().into_iter().flat_map(|array| &array.elements);
        let fields = value.as_object().into_iter().flat_map(|object| &object.properties);
        Self {
            span: value.start()..value.end(),
            is_bracketed: true,
            items: items.map(Self::of_json_value).collect(),
            fields: fields.map(field).collect(),
        }
    }

    pub fn of_toml(text: &str) -> Option<Self> {
        Some(Self::of_toml_item(toml_edit::Document::parse(text).ok()?.as_item()))
    }

    fn of_toml_item(item: &toml_edit::Item) -> Self {
        let fields = item.as_table_like().into_iter().flat_map(|table| {
            table.iter().filter_map(|(name, value)| {
                let key = table.key(name)?.span()?;
                Some(Field { name: name.into(), key, value: Self::of_toml_item(value) })
            })
        });
        let items = (0..).map_while(|index: usize| item.get(index));
        Self {
            span: item.span().unwrap_or_default(),
            is_bracketed: item.is_value(),
            items: items.map(Self::of_toml_item).collect(),
            fields: fields.collect(),
        }
    }

    /// An alias counts as a scalar.
    pub fn of_yaml(text: &str) -> Option<Self> {
        type Key = (String, Range<usize>);
        // Each open collection, with the key that waits for its value if it is a mapping.
        let mut open: Vec<(Self, bool, Option<Key>)> = Vec::new();
        for event in Parser::new_from_str(text) {
            let (event, span) = event.ok()?;
            let mut node = Self { span: span.byte_range().unwrap_or_default(), ..Self::default() };
            let mut name = String::new();
            match &event {
                Event::SequenceStart { style, .. } | Event::MappingStart { style, .. } => {
                    node.is_bracketed = *style == StructureStyle::Flow;
                    open.push((node, matches!(event, Event::MappingStart { .. }), None));
                    continue;
                }
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                    let end = node.span.end;
                    node = open.pop()?.0;
                    node.span.end = end;
                }
                Event::Scalar { value, .. } => name = value.to_string(),
                Event::Alias { .. } => {}
                _ => continue,
            }
            match open.last_mut() {
                None => return Some(node),
                Some((list, false, _)) => list.items.push(node),
                Some((mapping, true, waiting)) => match waiting.take() {
                    Some((name, key)) => mapping.fields.push(Field { name, key, value: node }),
                    None => *waiting = Some((name, node.span)),
                },
            }
        }
        None
    }
}
