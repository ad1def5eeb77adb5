//! Guesses why a store has no runs, from its counts and this shell's environment. It connects to
//! nothing.

use std::path::Path;

use untaken_service::Diagnosis;
use untaken_wording::{join, pluralize};
use ureq::http::Uri;

use crate::selection::Selection;

const UNTAKEN_ENDPOINT: &str = "UNTAKEN_ENDPOINT";
const TRACES_ENDPOINT: &str = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT";
const OTLP_ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";

const DEFAULT_SERVER_URL: &str = "http://127.0.0.1:4318";
const DEFAULT_GRPC_PORT: u16 = 4317;

/// The likely causes if records have arrived.
pub(super) fn causes_in_store(diagnosis: &Diagnosis, selection: &Selection) -> Vec<String> {
    let Diagnosis {
        report, records, ..
    } = diagnosis;
    let mut causes = Vec::new();
    if selection.is_given() {
        causes.push("None fits --where or --workflow. `untaken runs` lists what there is.".into());
    }
    if report.other_traces > 0 {
        causes.push(format!(
            "{} arrived with no agent, model or tool span, from: {}. The exporter works; switch on \
             the framework's instrumentation, or add an adapter. `untaken runs --all` lists them.",
            pluralize(report.other_traces, "trace"),
            join(&report.other_services, ", ")
        ));
    }
    if records.rejected > 0 {
        causes.push(format!(
            "{} rejected. The exporter's log, or `untaken import`, gives each reason.",
            pluralize(records.rejected, "span or log record")
        ));
    }
    if records.sampled_out + records.expired + records.erased > 0 {
        causes.push(
            "Runs arrived, and have been sampled out, expired or erased. \
             `untaken doctor --retention` has the counts."
                .into(),
        );
    }
    if !selection.is_given() && report.other_traces == 0 && records.stored + records.pending > 0 {
        causes.push(
            "Log records arrived and no span did. Give the tracer provider an OTLP exporter too."
                .into(),
        );
    }
    causes
}

/// The likely causes if nothing has arrived. `server_url` is that of the running server, if any.
pub(super) fn causes_in_environment(server_url: Option<&str>, folder: &Path) -> Vec<String> {
    let mut causes = vec![match server_url {
        Some(url) => format!("Nothing has reached the server at {url}."),
        None => format!(
            "No server holds {}. Start `untaken serve`, or give the --data or --url of the one \
             that runs.",
            folder.display()
        ),
    }];
    causes.extend(check_endpoint(server_url));
    causes.extend(check_switches());
    causes.push(
        "A short script can end before its spans are sent: shut the tracer provider down at exit."
            .into(),
    );
    causes
}

/// Treats a blank variable as unset.
fn read_variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?.trim().to_owned();
    if value.is_empty() { None } else { Some(value) }
}

/// Checks the first of the endpoint variables that is set.
fn check_endpoint(server_url: Option<&str>) -> Option<String> {
    for variable in [UNTAKEN_ENDPOINT, TRACES_ENDPOINT, OTLP_ENDPOINT] {
        if let Some(endpoint) = read_variable(variable) {
            let mistake = find_endpoint_mistake(variable, &endpoint, server_url)?;
            // An endpoint can hold a password, so only the variable's name is printed.
            return Some(format!("Check {variable}: {mistake}."));
        }
    }
    Some(format!(
        "This shell names no endpoint. Where the agent runs, set {OTLP_ENDPOINT}={}",
        server_url.unwrap_or(DEFAULT_SERVER_URL)
    ))
}

fn find_endpoint_mistake(
    variable: &str,
    endpoint: &str,
    server_url: Option<&str>,
) -> Option<String> {
    let expected_url = server_url.unwrap_or(DEFAULT_SERVER_URL);
    let protocol = read_variable("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL")
        .or_else(|| read_variable("OTEL_EXPORTER_OTLP_PROTOCOL"));
    let is_grpc = protocol.as_deref() == Some("grpc") && variable != UNTAKEN_ENDPOINT;
    let uri: Uri = endpoint.parse().unwrap_or_default();

    if uri.scheme_str() == Some("https") && !expected_url.starts_with("https") {
        return Some("without --tls-cert Untaken speaks plain HTTP".into());
    }
    if uri.scheme_str().is_none() && !is_grpc {
        return Some("it must begin with http://".into());
    }
    let has_traces_path = uri.path().trim_end_matches('/').ends_with("/v1/traces");
    if has_traces_path && variable != TRACES_ENDPOINT {
        return Some("the exporter adds /v1/traces by itself".into());
    }
    if !has_traces_path && variable == TRACES_ENDPOINT && !is_grpc {
        return Some("this variable takes the whole URL, which ends in /v1/traces".into());
    }
    if !matches!(uri.host(), Some("127.0.0.1" | "localhost" | "[::1]")) {
        return Some(format!(
            "that is another machine; Untaken is at {expected_url}"
        ));
    }
    let expected_port = expected_url
        .parse::<Uri>()
        .ok()
        .and_then(|url| url.port_u16());
    let has_known_port = [expected_port, Some(DEFAULT_GRPC_PORT)].contains(&uri.port_u16());
    if server_url.is_some() && !is_grpc && !has_known_port {
        return Some(format!("the server is at {expected_url}"));
    }
    None
}

/// Checks the variables that stop OpenTelemetry from sending traces.
fn check_switches() -> Vec<String> {
    let read_lowercase = |name| read_variable(name).map(|value| value.to_lowercase());
    let mut causes = Vec::new();
    if read_lowercase("OTEL_SDK_DISABLED").is_some_and(|value| value == "true") {
        causes.push("OTEL_SDK_DISABLED switches OpenTelemetry off.".into());
    }
    if read_lowercase("OTEL_TRACES_EXPORTER").is_some_and(|value| !value.contains("otlp")) {
        causes.push("OTEL_TRACES_EXPORTER does not include otlp.".into());
    }
    if read_lowercase("OTEL_TRACES_SAMPLER").is_some_and(|value| !value.contains("always_on")) {
        causes.push("OTEL_TRACES_SAMPLER drops traces; set it to always_on.".into());
    }
    causes
}
