//! Fills in the templates in a binding's arguments: `{{inputs.NAME}}` and `{{robot_id}}`.

use color_eyre::eyre::{Result, eyre};
use serde_json::Value;

use crate::{
    draft::{
        hint,
        template::{as_text, braces},
    },
    engine::JsonObject,
};

enum Placeholder<'a> {
    Input(&'a str),
    Robot,
}

type LookUp<'a> = dyn Fn(Placeholder) -> Result<Option<Value>> + 'a;

/// Fills in the templates. An argument that is only the template of a missing input is left out.
pub fn fill(args: &JsonObject, inputs: &JsonObject, robot_id: Option<&str>) -> Result<JsonObject> {
    fill_object(args, &|placeholder| match placeholder {
        Placeholder::Input(name) => Ok(inputs.get(name).cloned()),
        Placeholder::Robot => Ok(robot_id.map(Value::from)),
    })
}

/// Checks that every template is well formed and, if `inputs` is given, names one of them.
pub fn check(args: &JsonObject, inputs: Option<&[&str]>) -> Result<()> {
    let look_up = |placeholder: Placeholder| match placeholder {
        Placeholder::Input(name) => require(name, inputs).map(|()| Some(Value::Null)),
        Placeholder::Robot => Ok(Some(Value::Null)),
    };
    fill_object(args, &look_up).map(drop)
}

pub fn require(name: &str, inputs: Option<&[&str]>) -> Result<()> {
    match inputs.filter(|inputs| !inputs.contains(&name)) {
        Some(inputs) => {
            Err(eyre!("there is no input `{name}`{}", hint(name, inputs.iter().copied())))
        }
        None => Ok(()),
    }
}

fn fill_object(fields: &JsonObject, look_up: &LookUp) -> Result<JsonObject> {
    let mut filled = JsonObject::new();
    for (name, value) in fields {
        filled.extend(fill_value(value, look_up)?.map(|value| (name.clone(), value)));
    }
    Ok(filled)
}

fn fill_value(value: &Value, look_up: &LookUp) -> Result<Option<Value>> {
    Ok(Some(match value {
        Value::Object(fields) => fill_object(fields, look_up)?.into(),
        Value::Array(items) => {
            // A missing array item is an error, as leaving it out would shift the later items.
            let item =
                |item| fill_value(item, look_up)?.ok_or_else(|| eyre!("{item} has no value"));
            items.iter().map(item).collect::<Result<_, _>>()?
        }
        Value::String(text) => return fill_text(text, look_up),
        other => other.clone(),
    }))
}

fn fill_text(text: &str, look_up: &LookUp) -> Result<Option<Value>> {
    let (mut written, mut copied_to) = (String::new(), 0);
    for (span, _) in braces(text) {
        let template = &text[span.clone()];
        let inside = template.trim_matches(['{', '}']).trim();
        let found = look_up(match inside.strip_prefix("inputs.") {
            Some(name) => Placeholder::Input(name),
            None if inside == "robot_id" => Placeholder::Robot,
            None => {
                return Err(eyre!(template.to_owned() + " is not {{inputs.NAME}} or {{robot_id}}"));
            }
        })?;
        if template == text.trim() {
            return Ok(found);
        }
        written += &text[copied_to..span.start];
        written += &as_text(&found.ok_or_else(|| eyre!("{template} has no value"))?);
        copied_to = span.end;
    }
    Ok(Some((written + &text[copied_to..]).into()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn inputs_keep_their_type_stay_text_and_may_be_absent() {
        let object = |value: Value| value.as_object().cloned().unwrap();
        let inputs = object(json!({"x": 1.5, "say": "{{robot_id}}"}));
        let args = json!({"at": ["{{inputs.x}}"], "gone": "{{inputs.y}}", "t": "/{{robot_id}}/{{inputs.say}}"});
        let filled = json!({"at": [1.5], "t": "/amr/{{robot_id}}"});
        assert_eq!(fill(&object(args), &inputs, Some("amr")).unwrap(), object(filled));
        assert!(fill(&object(json!({"t": "y is {{inputs.y}}"})), &inputs, None).is_err());
    }
}
