//! What a node says when it cannot join, and what nodes must agree on.

use serde_json::json;

use super::services::Services;
use super::{ask, until};
use crate::harness::{EXAMPLE, Folder, JSON, Output, text};
use crate::spans::*;

const SERVE: [&str; 5] = [
    "serve",
    "--listen",
    "127.0.0.1:0",
    "--grpc-listen",
    "127.0.0.1:0",
];

#[test]
fn a_mistaken_section_is_explained() {
    let section = "[fleet]\ncatalog = 'postgres://untaken@127.0.0.1:1/x'\nobjects = 's3://tables'\nendpoint = 'http://127.0.0.1:1'\n";
    for (right, wrong, message) in [
        (
            "s3://tables",
            "tables",
            "give a bucket, such as s3://telemetry",
        ),
        (
            "s3://tables",
            "s3://tables/../up",
            "give a bucket, such as s3://telemetry",
        ),
        (
            "postgres://",
            "mysql://",
            "is not like postgres://USER@HOST/DATABASE",
        ),
        ("http://", "", "must begin with http:// or https://"),
        ("objects", "bucket", "unknown field `bucket`"),
    ] {
        Folder::with_config(&section.replace(right, wrong))
            .run(&SERVE)
            .fails(2, message);
    }
    let folder = Folder::with_config(section);
    Output::of(folder.command(&SERVE).env_remove("AWS_ACCESS_KEY_ID"))
        .fails(2, "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
}

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn a_wrong_place_password_key_or_version_is_a_clear_error_at_start() {
    let services = Services::start();
    let (fleet, other) = (services.ports.new_fleet(), services.ports.new_fleet());
    let folder = fleet.first_node("");
    folder.run(&["import", EXAMPLE]).ok();
    let database = |name: &str| format!("/{name}'\nendpoint");
    for (right, wrong, message) in [
        (
            "s3://cold",
            "s3://missing",
            "s3://missing cannot be used: there is no such bucket",
        ),
        (
            "s3://cold/",
            "s3://cold/other-",
            "is not where this catalog's objects are",
        ),
        (
            &database(&fleet.name),
            &database("nothing"),
            "database \"nothing\" does not exist",
        ),
        (
            &database(&fleet.name),
            &database(&other.name),
            "belongs to another catalog",
        ),
        (
            "untaken@",
            "untaken:hunter2@",
            "password authentication failed",
        ),
    ] {
        let node = folder.another_node();
        node.write("data/untaken.toml", fleet.section().replace(right, wrong));
        assert!(
            !node
                .run(&SERVE)
                .fails(2, message)
                .stderr
                .contains("hunter2")
        );
    }
    for variable in ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"] {
        Output::of(folder.command(&SERVE).env(variable, "wrong"))
            .fails(2, "s3://tables cannot be used: it refused the credentials");
    }
    let keyless = fleet.first_node("");
    keyless.run(&SERVE).fails(2, "key is missing");
    let stranger = Folder::with_empty_store();
    std::fs::copy(stranger.path("data/key"), keyless.path("data/key")).unwrap();
    keyless
        .run(&SERVE)
        .fails(2, "is not the key that this store was written with");

    let node = folder.serve();
    fleet.sql("UPDATE untaken.format SET version = 99");
    folder
        .another_node()
        .run(&SERVE)
        .fails(2, "has format version 99, and this release reads up to 1");
    node.post("/v1/traces", &[JSON], request(&calls(1, &["look"])))
        .says(503, "use a newer untaken");
}

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn nodes_agree_on_runs_tokens_the_key_and_the_ledger() {
    let services = Services::start();
    let first = services
        .ports
        .new_fleet()
        .first_node("[retention]\nhot = '400d'\n");
    let (a, second) = (first.serve(), first.another_node());
    second.write(
        "data/untaken.toml",
        std::fs::read_to_string(second.path("data/untaken.toml"))
            .unwrap()
            .split("[retention]")
            .next()
            .unwrap(),
    );
    let b = second.serve();
    assert_eq!(
        ask(&b, "retention", json!({}))["keeping"]["retention"]["hot"],
        "400 days"
    );

    a.send(&calls(1, &["look"]));
    b.get(&format!("/runs/{}", run_id(1))).says(200, "look");
    // Each reading of a payload is an entry. There are enough for several pages.
    std::thread::scope(|scope| {
        for node in [&a, &b, &a, &b] {
            scope.spawn(|| {
                (0..50).for_each(|_| {
                    _ = node
                        .get_with(&format!("/api/v1/runs/{}/raw", run_id(1)), &[node.owner()])
                        .says(200, "")
                })
            });
        }
    });
    assert_eq!(
        second.rows("SELECT count(*), max(line) FROM ledger"),
        ["200 200"]
    );
    first.run(&["verify"]).prints(0, "200");

    first.run(&["maintain", "--rotate-key"]).ok();
    let newcomer = || {
        b.post(
            "/v1/traces",
            &[JSON, ("untaken-tenant", "new")],
            request(&calls(2, &["look"])),
        )
    };
    newcomer().says(503, "the key has been rotated");
    std::fs::copy(first.path("data/key"), second.path("data/key")).unwrap();
    newcomer().says(200, "");
    a.get_with(
        &format!("/api/v1/runs/{}/raw", run_id(2)),
        &[("untaken-tenant", "new"), a.owner()],
    )
    .says(200, "look");

    let made = first
        .run(&["token", "create", "--scope", "read", "--json"])
        .json();
    let bearer = format!("Bearer {}", text(&made["token"]));
    until("the other node needs a token", || {
        b.get("/api/v1/runs").status == 401
    });
    b.get_with("/api/v1/runs", &[("authorization", &bearer)])
        .says(200, &run_id(1));
    first.run(&["token", "revoke", text(&made["id"])]).ok();
    until("the other node refuses it", || {
        b.get_with("/api/v1/runs", &[("authorization", &bearer)])
            .status
            == 401
    });
}

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn a_node_sets_only_the_sections_that_its_file_has() {
    let services = Services::start();
    let fleet = services.ports.new_fleet();
    let folder = fleet.first_node("[actions]\nirreversible = ['look']\n");
    folder.import(&calls(1, &["look"]));
    folder.write(
        "data/untaken.toml",
        fleet.section() + "[prices]\nsmall = { input = 1, output = 2 }",
    );
    folder.import(&calls(2, &["look"]));
    folder.write("data/untaken.toml", fleet.section() + "[actions]");
    folder.import(&calls(3, &["look"]));
    let effects = folder.rows("SELECT effect = 'irreversible' FROM actions ORDER BY run_id");
    assert_eq!(effects, ["true", "true", "false"]);
}

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn postgresql_is_verified_as_libpq_asks_and_must_hold_every_character() {
    let services = Services::start();
    let fleet = services.ports.new_fleet();
    let with_url = |ending: &str| {
        Folder::with_config(&fleet.section().replace(
            &format!("/{}'\nendpoint", fleet.name),
            &format!("/{ending}'\nendpoint"),
        ))
    };
    fleet.sql("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0");
    with_url("latin").run(&SERVE).fails(2, "ENCODING 'UTF8'");

    let (files, [own, other]) = (
        Folder::new(),
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap()),
    );
    services.secure_postgres(&own.cert.pem(), &own.signing_key.serialize_pem());
    let trusting = |pem: String| {
        let path = files
            .write("root.pem", pem)
            .replace('%', "%25")
            .replace(' ', "%20");
        with_url(&format!(
            "{}?sslmode=verify-full&sslrootcert={path}",
            fleet.name
        ))
        .run(&["import", EXAMPLE])
    };
    assert!(trusting(other.cert.pem()).stderr.contains("certificate"));
    trusting(own.cert.pem()).ok();
}

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn objects_go_to_the_configured_endpoint_with_a_checksum() {
    use std::io::{Read, Write};
    use std::net::{TcpListener, TcpStream};

    let services = Services::start();
    let (fleet, s3) = (services.ports.new_fleet(), services.ports.s3);
    let (relay, (sender, sent)) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        std::sync::mpsc::channel::<Vec<u8>>(),
    );
    let section = fleet.section().replace(
        &format!("127.0.0.1:{s3}"),
        &relay.local_addr().unwrap().to_string(),
    );
    std::thread::spawn(move || {
        for mut node in relay.incoming().map(Result::unwrap) {
            let (mut bucket, sender) = (
                TcpStream::connect(("127.0.0.1", s3)).unwrap(),
                sender.clone(),
            );
            let (mut answers, mut back) = (bucket.try_clone().unwrap(), node.try_clone().unwrap());
            std::thread::spawn(move || std::io::copy(&mut answers, &mut back));
            std::thread::spawn(move || {
                let mut bytes = vec![0; 1 << 20];
                while let Ok(length @ 1..) = node.read(&mut bytes) {
                    _ = (
                        sender.send(bytes[..length].into()),
                        bucket.write_all(&bytes[..length]),
                    );
                }
            });
        }
    });
    let folder = Folder::with_config(&section);
    Output::of(
        folder
            .command(&["import", EXAMPLE])
            .env("AWS_ENDPOINT_URL_S3", "http://127.0.0.1:1"),
    )
    .ok();
    let puts = Vec::from_iter(sent.try_iter().filter(|bytes| bytes.starts_with(b"PUT ")));
    assert!(
        !puts.is_empty()
            && puts
                .iter()
                .all(|put| String::from_utf8_lossy(put).contains("x-amz-checksum-sha256"))
    );
}
