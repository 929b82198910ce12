//! Generates `assets/protocol.schema.json` from the wire types.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Value, json};

use super::{Accepted, Action, Body, Command, Method, Millis, RefusalCode, StartGuard, rpc};

/// One thing that a runner reports to its clients.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct Event {
    seq: u64,
    at: Millis,
    /// The event's large inputs, outputs and texts are left out. `history` gives it in full.
    #[serde(default)]
    abridged: bool,
    #[serde(flatten)]
    body: Body,
}

fn message(title: &str, required: &[&str], mut properties: Value) -> Value {
    properties["jsonrpc"] = json!({ "const": "2.0" });
    let required = [&["jsonrpc"], required].concat();
    json!({ "title": title, "type": "object", "required": required, "properties": properties })
}

fn schema() -> Value {
    let mut types = SchemaSettings::draft2020_12().into_generator();
    let (id, event) = (json!({ "type": ["string", "number"] }), types.subschema_for::<Event>());
    let request = |method: &str, required: &[&str], params: Value| {
        message(
            method,
            required,
            json!({ "id": id, "method": { "const": method }, "params": params }),
        )
    };
    let mut requests = vec![
        request("subscribe", &["id", "method"], types.subschema_for::<rpc::Subscribe>().into()),
        request("ping", &["id", "method"], json!({ "type": "object" })),
        request("history", &["id", "method"], types.subschema_for::<rpc::HistoryQuery>().into()),
        request("present", &["id", "method"], types.subschema_for::<rpc::HistoryQuery>().into()),
        request(
            "telemetry",
            &["id", "method", "params"],
            types.subschema_for::<super::TelemetryQuery>().into(),
        ),
        request(
            "picture",
            &["id", "method", "params"],
            types.subschema_for::<super::PictureQuery>().into(),
        ),
    ];
    // `Action` has a variant for each method, in the same order.
    let actions = Action::json_schema(&mut types);
    for (index, method) in Method::ALL.into_iter().enumerate() {
        let mut own = actions.as_value()["anyOf"][index].clone();
        if let Some(least) = own.pointer_mut("/properties/max_rounds/minimum") {
            *least = 1.into();
        }
        let guard = (!method.is_stop()).then(|| types.subschema_for::<StartGuard>().into());
        let parts = [types.subschema_for::<Command>().into(), own].into_iter().chain(guard);
        let params = json!({ "allOf": Vec::from_iter(parts) });
        requests.push(request(method.name(), &["method", "params"], params));
    }

    let notification = |method: &str, params: Value| {
        message(
            method,
            &["method", "params"],
            json!({ "method": { "const": method }, "params": params }),
        )
    };
    let events = json!({ "type": "array", "items": event });
    let mut page = rpc::HistoryPage::json_schema(&mut types).to_value();
    page["properties"]["events"] = events.clone();
    let mut error = rpc::Error::json_schema(&mut types).to_value();
    error["properties"]["data"] =
        json!({ "type": "object", "properties": { "code": types.subschema_for::<RefusalCode>() } });
    error["required"] = json!(["code", "message"]);
    let id_if_read = json!({ "type": ["string", "number", "null"] });
    let results = json!({ "anyOf": [
        types.subschema_for::<rpc::Subscribed>(),
        types.subschema_for::<rpc::Pong>(),
        page,
        types.subschema_for::<super::TelemetryPage>(),
        types.subschema_for::<super::PicturePage>(),
        { "allOf": [types.subschema_for::<Accepted>(), { "required": ["changed"] }] },
    ] });
    let from_runner = [
        notification(
            "events",
            json!({ "type": "object", "required": ["events"], "properties": { "events": events } }),
        ),
        notification("synced", types.subschema_for::<rpc::Synced>().into()),
        message("result", &["id", "result"], json!({ "id": id, "result": results })),
        message("error", &["id", "error"], json!({ "id": id_if_read, "error": error })),
    ];

    let mut definitions = types.take_definitions(true);
    // A mission is passed on exactly as it was written, so its fields may have any type.
    definitions["Mission"] = json!({ "anyOf": [definitions["Mission"], {
        "title": "As an agent or a person wrote it, with fields of any type",
        "type": "object",
        "required": ["steps"],
        "properties": { "steps": { "type": "array" } },
    }] });
    definitions.insert("ClientMessage".into(), json!({ "anyOf": requests }));
    definitions.insert("RunnerMessage".into(), json!({ "anyOf": from_runner }));
    definitions.sort_keys();
    json!({
        "$schema": types.settings().meta_schema,
        "title": "A message of the reins protocol, version 1",
        "anyOf": [{ "$ref": "#/$defs/ClientMessage" }, { "$ref": "#/$defs/RunnerMessage" }],
        "$defs": definitions,
    })
}

#[test]
fn the_published_schema_is_that_of_the_types() {
    crate::testing::assert_generated("assets/protocol.schema.json", &format!("{:#}\n", schema()));
}
