//! `/openapi.json`, made from the list of routes and the types that they take and give.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use crate::api::{self, Route};
use crate::{Failure, TENANT_HEADER};

const SCHEMAS: &str = "/components/schemas";

pub(crate) type Shape = fn(&mut SchemaGenerator) -> Schema;

pub(crate) fn shape<T: JsonSchema>(generator: &mut SchemaGenerator) -> Schema {
    generator.subschema_for::<T>()
}

pub(crate) enum Input {
    /// Of a GET. Each field is a parameter.
    Query(Shape),
    Json(Shape),
    File,
}

fn content(schema: Schema) -> Value {
    json!({ "application/json": { "schema": schema } })
}

fn parameters(shape: Shape) -> Vec<Value> {
    let mut generator = SchemaSettings::draft2020_12()
        .with(|it| it.inline_subschemas = true)
        .into_generator();
    let fields = shape(&mut generator)
        .remove("properties")
        .unwrap_or_default();
    let parameter = |(name, schema): (&String, &Value)| {
        // An address cannot hold a null: a parameter is left out.
        let mut schema = schema.clone();
        for list in ["type", "enum"] {
            schema
                .get_mut(list)
                .and_then(Value::as_array_mut)
                .into_iter()
                .for_each(|all| all.retain(|it| !it.is_null() && it != "null"));
        }
        schema
            .as_object_mut()
            .into_iter()
            .for_each(|keys| keys.retain(|_, it| !it.is_null()));
        json!({ "name": name, "in": "query", "description": schema["description"].as_str().unwrap_or_default(), "schema": schema })
    };
    fields
        .as_object()
        .into_iter()
        .flatten()
        .map(parameter)
        .collect()
}

fn described(route: &Route, generator: &mut SchemaGenerator) -> Value {
    let ids = route.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}')).map(|name| {
        let description = "A run's id in hex, its ULID, or the start of either.";
        json!({ "name": name, "in": "path", "required": true, "description": description, "schema": { "type": "string", "pattern": "^[0-9A-Za-z]{1,32}$" } })
    });
    let (method, query, body) = match route.input {
        Input::Query(shape) => ("get", parameters(shape), None),
        Input::Json(shape) => ("post", Vec::new(), Some(content(shape(generator)))),
        Input::File => (
            "post",
            Vec::new(),
            Some(
                json!({ "application/octet-stream": { "schema": { "type": "string", "format": "binary" } } }),
            ),
        ),
    };
    let words = route
        .path
        .split(['/', '-'])
        .map(|word| word.trim_matches(['{', '}']));
    let mut operation = json!({
        "operationId": Vec::from_iter(words).join("_"),
        "summary": route.about,
        "description": format!("Needs the scope `{}`.", route.scope),
        "parameters": Vec::from_iter(ids.chain(query)),
        "responses": {
            "200": { "description": "The answer.", "content": content((route.answer)(generator)) },
            "4XX": { "$ref": "#/components/responses/Failure" },
            "503": { "$ref": "#/components/responses/Failure" },
        },
    });
    body.into_iter().for_each(|content| {
        operation["requestBody"] = json!({ "required": true, "content": content })
    });
    json!({ method: operation })
}

pub(crate) fn document() -> Value {
    let mut generator = SchemaSettings::draft2020_12()
        .with(|it| it.definitions_path = SCHEMAS.into())
        .into_generator();
    let mut paths: Map<_, _> = api::all()
        .iter()
        .map(|it| {
            (
                format!("/api/v1/{}", it.path),
                described(it, &mut generator),
            )
        })
        .collect();
    let info = json!({ "200": { "description": "Its name and versions.", "content": content(shape::<Map<String, Value>>(&mut generator)) } });
    paths.insert("/api/v1/info".into(), json!({ "get": { "operationId": "info", "summary": "Say that this is Untaken", "security": [], "responses": info } }));
    let failure = json!({ "description": "What went wrong. Only a 503 is worth trying again.", "content": content(shape::<Failure>(&mut generator)) });
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Untaken",
            "version": env!("CARGO_PKG_VERSION"),
            "description": format!("Until the first token is made, only the scopes `raw` and `admin` need one: that of the link which `untaken open` prints. The header `{TENANT_HEADER}` picks a tenant. Spans go to /v1/traces, as OTLP."),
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
