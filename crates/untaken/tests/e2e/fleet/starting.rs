//! How a node connects to the fleet's services, and what it says when it cannot.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use untaken_testkit::spans::{calls, request};

use super::services::{Fleet, Services};
use crate::harness::{EXAMPLE, Folder, JSON, Output};

const SERVE: [&str; 5] = [
    "serve",
    "--listen",
    "127.0.0.1:0",
    "--grpc-listen",
    "127.0.0.1:0",
];

/// A valid section. The tests that use it fail before they connect to anything.
const SECTION: &str = "[fleet]
catalog = 'postgres://untaken@127.0.0.1:1/x'
objects = 's3://tables'
endpoint = 'http://127.0.0.1:1'
";

#[test]
fn a_mistaken_section_is_explained() {
    let check = |right: &str, wrong: &str, message: &str| {
        Folder::with_config(&SECTION.replace(right, wrong))
            .run(&SERVE)
            .fails(2, message);
    };
    check(
        "s3://tables",
        "tables",
        "give a bucket, such as s3://telemetry",
    );
    check(
        "s3://tables",
        "s3://tables/../up",
        "give a bucket, such as s3://telemetry",
    );
    check(
        "postgres://",
        "mysql://",
        "is not like postgres://USER@HOST/DATABASE",
    );
    check("http://", "", "must begin with http:// or https://");
    check("objects", "bucket", "unknown field `bucket`");
}

#[test]
fn missing_s3_credentials_are_explained() {
    let folder = Folder::with_config(SECTION);
    Output::of(folder.command(&SERVE).env_remove("AWS_ACCESS_KEY_ID"))
        .fails(2, "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
}

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn a_wrong_place_password_key_or_version_is_a_clear_error_at_start() {
    let services = Services::start();
    let fleet = services.new_fleet();
    let node = fleet.first_node("");
    node.run(&["import", EXAMPLE]).ok();

    check_wrong_places_and_password(&fleet, &services.new_fleet(), &node);
    check_wrong_s3_credentials(&node);
    check_missing_and_wrong_key(&fleet);
    check_newer_format(&fleet, &node);
}

fn check_wrong_places_and_password(fleet: &Fleet, other_fleet: &Fleet, first_node: &Folder) {
    let check = |config: String, message: &str| {
        let node = first_node.another_node();
        node.write("data/untaken.toml", config);
        let output = node.run(&SERVE).fails(2, message);
        assert!(!output.stderr.contains("hunter2"));
    };
    let section = fleet.section();
    check(
        section.replace("s3://cold", "s3://missing"),
        "s3://missing cannot be used: there is no such bucket",
    );
    check(
        section.replace("s3://cold/", "s3://cold/other-"),
        "is not where this catalog's objects are",
    );
    check(
        fleet.section_with_database("nothing"),
        "database \"nothing\" does not exist",
    );
    check(
        fleet.section_with_database(&other_fleet.name),
        "belongs to another catalog",
    );
    check(
        section.replace("untaken@", "untaken:hunter2@"),
        "password authentication failed",
    );
}

fn check_wrong_s3_credentials(node: &Folder) {
    for variable in ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"] {
        Output::of(node.command(&SERVE).env(variable, "wrong"))
            .fails(2, "s3://tables cannot be used: it refused the credentials");
    }
}

fn check_missing_and_wrong_key(fleet: &Fleet) {
    let node = fleet.first_node("");
    node.run(&SERVE).fails(2, "key is missing");

    node.copy_key_from(&Folder::with_empty_store());
    node.run(&SERVE)
        .fails(2, "is not the key that this store was written with");
}

/// This leaves the fleet unusable.
fn check_newer_format(fleet: &Fleet, node: &Folder) {
    let running = node.serve();
    fleet.sql("UPDATE untaken.format SET version = 99");

    node.another_node()
        .run(&SERVE)
        .fails(2, "has format version 99, and this release reads up to 2");
    running
        .post("/v1/traces", &[JSON], request(&calls(1, &["look"])))
        .says(503, "use a newer untaken");
}

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn postgresql_is_verified_as_libpq_asks_and_must_hold_every_character() {
    let services = Services::start();
    let fleet = services.new_fleet();

    fleet.sql("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0");
    let node = Folder::with_config(&fleet.section_with_database("latin"));
    node.run(&SERVE).fails(2, "ENCODING 'UTF8'");

    let new_certificate = || rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let own = new_certificate();
    let other = new_certificate();
    services
        .postgres
        .enable_tls(&own.cert.pem(), &own.signing_key.serialize_pem());
    assert!(
        import_trusting(&fleet, &other.cert.pem())
            .stderr
            .contains("certificate")
    );
    import_trusting(&fleet, &own.cert.pem()).ok();
}

/// Imports on a new node, which verifies PostgreSQL against this root certificate alone.
fn import_trusting(fleet: &Fleet, root_pem: &str) -> Output {
    let files = Folder::new();
    let path = files.write("root.pem", root_pem);
    let escaped_path = path.replace('%', "%25").replace(' ', "%20");
    let database = format!(
        "{}?sslmode=verify-full&sslrootcert={escaped_path}",
        fleet.name
    );
    Folder::with_config(&fleet.section_with_database(&database)).run(&["import", EXAMPLE])
}

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn objects_go_to_the_configured_endpoint_with_a_checksum() {
    let services = Services::start();
    let fleet = services.new_fleet();
    let s3_address = SocketAddr::from(([127, 0, 0, 1], fleet.s3.port));
    let proxy = RecordingProxy::start(s3_address);
    let section = fleet
        .section()
        .replace(&s3_address.to_string(), &proxy.address.to_string());

    let node = Folder::with_config(&section);
    let mut import = node.command(&["import", EXAMPLE]);
    Output::of(import.env("AWS_ENDPOINT_URL_S3", "http://127.0.0.1:1")).ok();

    let puts: Vec<_> = proxy
        .sent
        .try_iter()
        .filter(|bytes| bytes.starts_with(b"PUT "))
        .collect();
    assert!(!puts.is_empty());
    for put in puts {
        assert!(String::from_utf8_lossy(&put).contains("x-amz-checksum-sha256"));
    }
}

/// Passes TCP connections on to a server.
struct RecordingProxy {
    address: SocketAddr,
    /// What the clients have sent, one read at a time.
    sent: Receiver<Vec<u8>>,
}

impl RecordingProxy {
    fn start(server_address: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let (recorder, sent) = channel();
        thread::spawn(move || {
            for client in listener.incoming() {
                let server = TcpStream::connect(server_address).unwrap();
                relay(client.unwrap(), server, recorder.clone());
            }
        });
        Self { address, sent }
    }
}

fn relay(mut client: TcpStream, mut server: TcpStream, recorder: Sender<Vec<u8>>) {
    let mut from_server = server.try_clone().unwrap();
    let mut to_client = client.try_clone().unwrap();
    thread::spawn(move || std::io::copy(&mut from_server, &mut to_client));

    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 20];
        while let Ok(length @ 1..) = client.read(&mut buffer) {
            // Either may fail once the test is over.
            _ = recorder.send(buffer[..length].into());
            _ = server.write_all(&buffer[..length]);
        }
    });
}
