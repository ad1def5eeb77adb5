//! `/openapi.json`, made from the table of routes and the types that they take and give.

use schemars::generate::SchemaSettings;
use schemars::{Schema, SchemaGenerator};
use serde_json::{Map, Value, json};
use untaken_service::Failure;

use crate::TENANT_HEADER;
use crate::api::{Input, Route, SchemaFn, all_routes};

pub(crate) fn document() -> Value {
    let mut settings = SchemaSettings::draft2020_12();
    settings.definitions_path = "/components/schemas".into();
    let mut generator = settings.into_generator();

    let mut paths = Map::new();
    for route in all_routes() {
        let path = format!("/api/v1/{}", route.path);
        paths.insert(path, describe_route(&route, &mut generator));
    }
    paths.insert("/api/v1/info".into(), describe_info_route(&mut generator));

    let failure = json!({
        "description": "What went wrong. Only a 503 is worth trying again.",
        "content": json_content(generator.subschema_for::<Failure>()),
    });
    let description = format!(
        "Until the first token is made, only the scopes `raw` and `admin` need one: that of the link \
         which `untaken open` prints. The header `{TENANT_HEADER}` picks a tenant. Spans go to \
         /v1/traces, as OTLP."
    );
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Untaken",
            "version": env!("CARGO_PKG_VERSION"),
            "description": description,
        },
        "security": [{ "token": [] }, {}],
        "paths": paths,
        "components": {
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
            "responses": { "Failure": failure },
            "schemas": generator.take_definitions(true),
        },
    })
}

fn describe_route(route: &Route, generator: &mut SchemaGenerator) -> Value {
    let mut parameters = path_parameters(route.path);
    if let Input::Query(schema_fn) | Input::File(schema_fn) = route.input {
        parameters.extend(query_parameters(schema_fn));
    }
    let request_content = match route.input {
        Input::Query(_) => None,
        Input::Json(schema_fn) => Some(json_content(schema_fn(generator))),
        Input::File(_) => Some(json!({
            "application/octet-stream": { "schema": { "type": "string", "format": "binary" } },
        })),
    };
    let response_content =
        json!({ route.response_type: { "schema": (route.response)(generator) } });

    let mut operation = json!({
        "operationId": operation_id(route.path),
        "summary": route.summary,
        "description": format!("Needs the scope `{}`.", route.scope),
        "parameters": parameters,
        "responses": {
            "200": { "description": "The answer.", "content": response_content },
            "4XX": { "$ref": "#/components/responses/Failure" },
            "503": { "$ref": "#/components/responses/Failure" },
        },
    });
    if let Some(content) = request_content {
        operation["requestBody"] = json!({ "required": true, "content": content });
    }
    let method = route.input.method().as_str().to_lowercase();
    json!({ method: operation })
}

fn describe_info_route(generator: &mut SchemaGenerator) -> Value {
    let content = json_content(generator.subschema_for::<Map<String, Value>>());
    json!({
        "get": {
            "operationId": "info",
            "summary": "Say that this is Untaken",
            "security": [],
            "responses": { "200": { "description": "Its name and versions.", "content": content } },
        },
    })
}

fn json_content(schema: Schema) -> Value {
    json!({ "application/json": { "schema": schema } })
}

/// For example, `runs_id_raw` for `runs/{id}/raw`.
fn operation_id(path: &str) -> String {
    path.replace(['/', '-'], "_").replace(['{', '}'], "")
}

/// Every parameter in a path is a run's id.
fn path_parameters(path: &str) -> Vec<Value> {
    let names = path
        .split('/')
        .filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let mut parameters = Vec::new();
    for name in names {
        parameters.push(json!({
            "name": name,
            "in": "path",
            "required": true,
            "description": "A run's id in hex, its ULID, or the start of either.",
            "schema": { "type": "string", "pattern": "^[0-9A-Za-z]{1,32}$" },
        }));
    }
    parameters
}

/// One parameter for each field of a type.
fn query_parameters(schema_fn: SchemaFn) -> Vec<Value> {
    let mut settings = SchemaSettings::draft2020_12();
    settings.inline_subschemas = true;
    let mut schema = schema_fn(&mut settings.into_generator());
    let Some(Value::Object(fields)) = schema.remove("properties") else {
        return Vec::new();
    };

    let mut parameters = Vec::new();
    for (name, mut field_schema) in fields {
        remove_nulls(&mut field_schema);
        parameters.push(json!({
            "name": name,
            "in": "query",
            "description": field_schema["description"].as_str().unwrap_or_default(),
            "schema": field_schema,
        }));
    }
    parameters
}

/// A URL cannot hold a null. A parameter with no value is left out instead.
fn remove_nulls(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else {
        return;
    };
    for keyword in ["type", "enum"] {
        if let Some(Value::Array(options)) = keywords.get_mut(keyword) {
            options.retain(|option| !option.is_null() && option != "null");
        }
    }
    keywords.retain(|_, value| !value.is_null());
}
