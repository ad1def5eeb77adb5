//! Serving over TLS, to stock exporters and to commands that run elsewhere.

use std::net::TcpStream;

use crate::harness::{Folder, NO_HOT, Output, TlsFiles, python, repository, token};

/// Sends one run of the workflow `stock` with OpenTelemetry's Python exporter.
#[track_caller]
fn export_with_python(protocol: &str, endpoint: &str, tls: &TlsFiles, token: &str) {
    let mut sender = python();
    sender
        .arg(repository("tests/exporters/python/send.py"))
        .args(["stock", "0"])
        .env("no_proxy", "127.0.0.1")
        .env_remove("REQUESTS_CA_BUNDLE")
        .env_remove("CURL_CA_BUNDLE")
        .env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
        .env("OTEL_EXPORTER_OTLP_CERTIFICATE", &tls.certificate)
        .env(
            "OTEL_EXPORTER_OTLP_HEADERS",
            format!("authorization=Bearer%20{token}"),
        );
    Output::of(&mut sender).ok();
}

#[test]
fn a_file_that_is_not_a_certificate_is_named() {
    let folder = Folder::new();
    let tls = TlsFiles::create_in(&folder);
    folder
        .run(&["serve", "--tls-cert", &tls.key, "--tls-key", &tls.key])
        .fails(2, "key.pem: it is not");
}

#[test]
fn stock_exporters_and_commands_reach_it_over_tls_with_a_token() {
    let folder = Folder::new();
    let tls = TlsFiles::create_in(&folder);
    let admin = token(&folder, "default", "admin");
    let server = tls.serve(&folder);
    assert!(server.url.starts_with("https://"));
    assert!(server.greeting.contains("OTEL_EXPORTER_OTLP_HEADERS"));

    // A client that never begins its handshake must not hold up the others.
    let _idle = TcpStream::connect(server.url.trim_start_matches("https://")).unwrap();
    export_with_python("http/protobuf", &server.url, &tls, &admin);
    export_with_python("grpc", &server.grpc.replace("http", "https"), &tls, &admin);
    assert_eq!(folder.rows("SELECT count(*) FROM runs"), ["2"]);

    let remote_flags = ["--url", &server.url, "--token", &admin];
    let run_remotely = |arguments: &[&str]| Folder::new().run(&[arguments, &remote_flags].concat());
    run_remotely(&["runs", "--ca-file", &tls.certificate]).prints(0, "stock");
    run_remotely(&["runs"]).fails(3, "certificate");

    // A remote command may preview a configuration of its own, but may not apply it.
    let config = folder.write("short.toml", NO_HOT);
    let maintain = |flags: &[&str]| {
        let arguments = [
            "maintain",
            "--ca-file",
            &tls.certificate,
            "--config",
            &config,
        ];
        folder.run(&[&arguments, &remote_flags[..], flags].concat())
    };
    maintain(&[]).fails(2, "the configuration is the server's");
    maintain(&["--dry-run"]).prints(0, "Would delete 2 runs");
}
