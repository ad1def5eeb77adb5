//! Why a store may have no runs, as far as its counts and this shell's environment tell. It connects to nothing.

use std::path::Path;

use untaken_server::Checkup;
use ureq::http::Uri;

use crate::terminal::count;

fn setting(name: &str) -> Option<String> {
    std::env::var(name)
        .ok()
        .map(|value| value.trim().to_owned())
        .filter(|value| !value.is_empty())
}

fn of_store(
    Checkup {
        report, records, ..
    }: &Checkup,
    is_narrowed: bool,
) -> Vec<String> {
    let services = Vec::from_iter(report.other_services.iter().map(|it| it.as_str())).join(", ");
    let causes = [
        (is_narrowed && records.received > 0)
            .then(|| "None fits --where or --workflow. `untaken runs` lists what there is.".into()),
        (report.other_traces > 0).then(|| {
            format!(
                "{} arrived with no agent, model or tool span, from: {services}. The exporter works; switch on the \
                 framework's instrumentation, or add an adapter. `untaken runs --all` lists them.",
                count(report.other_traces, "trace")
            )
        }),
        (records.rejected > 0).then(|| {
            format!(
                "{} rejected. The exporter's log, or `untaken import`, gives each reason.",
                count(records.rejected, "span or log record")
            )
        }),
        (records.sampled_out + records.expired + records.erased > 0).then(|| "Runs arrived, and have been sampled out, expired or erased. `untaken doctor --retention` has the counts.".into()),
        (!is_narrowed && report.other_traces == 0 && records.stored + records.pending > 0)
            .then(|| "Log records arrived and no span did. Give the tracer provider an OTLP exporter too.".into()),
    ];
    causes.into_iter().flatten().collect()
}

fn of_endpoint(server: Option<&str>) -> Option<String> {
    let names = [
        "UNTAKEN_ENDPOINT",
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
        "OTEL_EXPORTER_OTLP_ENDPOINT",
    ];
    let right = server.unwrap_or("http://127.0.0.1:4318");
    let Some((name, value)) = names
        .into_iter()
        .find_map(|name| Some((name, setting(name)?)))
    else {
        return Some(format!(
            "This shell names no endpoint. Where the agent runs, set OTEL_EXPORTER_OTLP_ENDPOINT={right}"
        ));
    };
    let protocol = setting("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL")
        .or_else(|| setting("OTEL_EXPORTER_OTLP_PROTOCOL"));
    let is_grpc = protocol.as_deref() == Some("grpc") && name != names[0];
    let (uri, port) = (
        value.parse::<Uri>().unwrap_or_default(),
        right.parse::<Uri>().ok().and_then(|it| it.port_u16()),
    );
    let fault = match (
        uri.scheme_str(),
        uri.path().trim_end_matches('/').ends_with("/v1/traces"),
    ) {
        (Some("https"), _) if !right.starts_with("https") => {
            "without --tls-cert Untaken speaks plain HTTP".into()
        }
        (None, _) if !is_grpc => "it must begin with http://".into(),
        (_, true) if name != names[1] => "the exporter adds /v1/traces by itself".into(),
        (_, false) if name == names[1] && !is_grpc => {
            "this variable takes the whole URL, which ends in /v1/traces".into()
        }
        _ if !matches!(uri.host(), Some("127.0.0.1" | "localhost" | "[::1]")) => {
            format!("that is another machine; Untaken is at {right}")
        }
        _ if server.is_some()
            && !is_grpc
            && uri.port_u16() != port
            && uri.port_u16() != Some(4317) =>
        {
            format!("the server is at {right}")
        }
        _ => return None,
    };
    // An endpoint can hold a password.
    Some(format!("Check {name}: {fault}."))
}

fn of_environment() -> impl Iterator<Item = String> {
    let switches = [
        (
            "OTEL_SDK_DISABLED",
            (|it| it == "true") as fn(&str) -> bool,
            "switches OpenTelemetry off",
        ),
        (
            "OTEL_TRACES_EXPORTER",
            |it| !it.contains("otlp"),
            "does not include otlp",
        ),
        (
            "OTEL_TRACES_SAMPLER",
            |it| !it.contains("always_on"),
            "drops traces; set it to always_on",
        ),
    ];
    let set = switches
        .into_iter()
        .filter(|(name, is_bad, _)| setting(name).is_some_and(|it| is_bad(&it.to_lowercase())));
    set.map(|(name, _, fault)| format!("{name} {fault}."))
}

pub(super) fn causes(
    checkup: &Checkup,
    is_narrowed: bool,
    server: Option<&str>,
    folder: &Path,
) -> Vec<String> {
    if checkup.records.received > 0 {
        return of_store(checkup, is_narrowed);
    }
    let place = match server {
        Some(url) => format!("Nothing has reached the server at {url}."),
        None => format!(
            "No server holds {}. Start `untaken serve`, or give the --data or --url of the one that runs.",
            folder.display()
        ),
    };
    let last =
        "A short script can end before its spans are sent: shut the tracer provider down at exit."
            .into();
    [place]
        .into_iter()
        .chain(of_endpoint(server))
        .chain(of_environment())
        .chain([last])
        .collect()
}
