//! `runs`, `show` and `sql`, on a folder and through the server that holds it.

use serde_json::{Value, json};

use crate::harness::{EXAMPLE, Folder, JSON, Output, Reply, client, items, text};
use crate::spans::*;

fn filled() -> Folder {
    let folder = Folder::new();
    // A fixed key, so that pseudonyms are the same in every run of the tests.
    folder.write("data/key", format!("untaken-key-v1:{}", "01".repeat(32)));
    folder
        .run(&["import", EXAMPLE, "tests/captures/refund/pydantic-ai"])
        .ok();
    folder.import(&[agent().failing("gave up")]);
    folder
}

#[test]
fn a_stock_capture_is_told_as_a_story() {
    insta::assert_snapshot!(filled().run(&["show", "93ea"]).ok());
}

#[test]
fn runs_are_filtered() {
    let folder = filled();
    for (filter, expected) in [
        (&[][..], &["support_agent", "support", "clerk"][..]),
        (&["--limit", "1"], &["support_agent"]),
        (&["--workflow", "support"], &["support"]),
        (&["--workflow", "x' OR '1' = '1"], &[]),
        (&["--session", "sess-7f3a91"], &["support_agent"]),
        (&["--status", "failed"], &["clerk"]),
        (
            &[
                "--since",
                "2026-12-25",
                "--until",
                "2026-12-25T14:00:00+01:00",
            ],
            &["support"],
        ),
        (
            &["--since", "100y", "--until", "2026-10-01T09:30"],
            &["clerk"],
        ),
        (&["--action", "get_invoice"], &["support_agent"]),
        (&["--reason", "too_slow"], &["support"]),
        (&["--entity", "INV-20931"], &["support_agent", "support"]),
        (&["--entity", "crm:4471"], &["support"]),
        (&["--entity", "customer:cus_8842QK"], &["support_agent"]),
        (&["--entity", "20931"], &[]),
        (
            &["--find", "Dana.Whitfield@example.com"],
            &["support_agent"],
        ),
        (&["--find", "+1 (202) 555-0143"], &["support_agent"]),
        (&["--find", "2025550143"], &["support_agent"]),
        (
            &["--find", "re_77TgH2m", "--action", "search_billing"],
            &["support"],
        ),
        (&["--find", "nobody@example.com"], &[]),
    ] {
        let listed = folder.run(&[&["runs", "--json"], filter].concat()).json();
        assert_eq!(
            items(&listed)
                .iter()
                .map(|run| text(&run["workflow"]))
                .collect::<Vec<_>>(),
            expected,
            "{filter:?}"
        );
    }
    folder
        .run(&["runs", "--status", "faild"])
        .fails(2, "a similar value exists: 'failed'");
    folder
        .run(&["runs", "--since", "01/02/2026"])
        .fails(2, "such as 2026-03-01");
}

#[test]
fn a_run_is_named_by_its_ulid_or_a_unique_prefix() {
    let folder = Folder::new();
    folder.import(&[agent(), agent().in_run(2)]);
    assert_eq!(
        folder
            .run(&["show", "014D2PF2DBSQQG000000000001", "--json"])
            .json()["run_id"],
        RUN
    );
    folder
        .run(&["show", "0123"])
        .fails(2, "the start of more than one run's id");
    folder
        .run(&["show", "ffff"])
        .fails(2, "no run's id starts with ffff");
    folder.run(&["show", "../x"]).fails(2, "is not a run id");
}

#[test]
fn every_command_gives_the_same_through_a_server() {
    let folder = filled();
    let commands: [&[&str]; 11] = [
        &["runs"],
        &[
            "runs",
            "--json",
            "--entity",
            "INV-20931",
            "--since",
            "2026-01-01",
            "--status",
            "success",
            "--find",
            "a&b=c+d",
        ],
        &["show", "38b4"],
        &["show", "93ea", "--raw", "--json"],
        &["show", "ffff"],
        &["sql", "SELECT * FROM actions ORDER BY run_id, position"],
        &[
            "sql",
            "--format",
            "csv",
            "SELECT * FROM runs ORDER BY run_id",
        ],
        &["sql", "--format", "json", "SELECT * FROM gaps"],
        &["sql", "SELECT nam FROM actions"],
        &[
            "sql",
            "SELECT CAST(name AS INT) FROM actions WHERE position = 5",
        ],
        &["import", "--json", EXAMPLE],
    ];
    let direct = commands.map(|command| folder.run(command));
    assert_eq!(
        direct.each_ref().map(|output| output.code),
        [0, 0, 0, 0, 2, 0, 0, 0, 2, 2, 0]
    );
    let server = folder.serve();
    assert_eq!(commands.map(|command| folder.run(command)), direct);

    let by_url = Output::of(
        std::process::Command::new(env!("CARGO_BIN_EXE_untaken"))
            .args(["runs", "--url", &server.url])
            .env_clear(),
    );
    assert_eq!(by_url, direct[0]);
    folder
        .run(&["serve"])
        .fails(2, &format!("is already served, at {}", server.url));
}

#[test]
fn sql_cannot_write_or_reach_files() {
    let folder = filled();
    let (secret, target) = (
        folder.write("secret.csv", "a\n1\n"),
        folder.path("out.csv").display().to_string(),
    );
    for statement in [
        "DELETE FROM runs".into(),
        "DROP TABLE runs".into(),
        "INSERT INTO gaps SELECT * FROM gaps".into(),
        "SET datafusion.execution.batch_size = 1".into(),
        "SELECT 1; SELECT 2".into(),
        "SELECT * FROM mentions".into(),
        format!("SELECT * FROM '{secret}'"),
        format!("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{secret}'"),
        format!("COPY runs TO '{target}'"),
        format!("EXPLAIN ANALYZE COPY (SELECT 1) TO '{target}'"),
    ] {
        assert_eq!(
            folder.run(&["sql", &statement]).fails(2, "error:").stdout,
            "",
            "{statement}"
        );
    }
    assert!(!folder.path("out.csv").exists());
    assert_eq!(folder.rows("SELECT count(*) FROM runs"), ["3"]);
    folder
        .run(&["sql", "SELECT * FROM action"])
        .fails(2, "The tables are runs, actions");
}

#[test]
fn an_order_inside_an_aggregate_counts_only_where_it_can() {
    let folder = Folder::new();
    folder.import(&[
        agent(),
        tool(2, "b", json!({}), json!(1)),
        tool(3, "c", json!({}), json!(1)),
        tool(4, "a", json!({}), json!(1)),
    ]);
    for (call, expected) in [
        ("count(name ORDER BY name)", "3"),
        ("count(* ORDER BY name)", "3"),
        ("min(position ORDER BY name)", "1"),
        ("avg(position ORDER BY name) = 2", "true"),
        ("bit_or(position ORDER BY name)", "3"),
        ("string_agg(name, '' ORDER BY name)", "abc"),
        ("first_value(position ORDER BY name)", "3"),
        (
            "percentile_cont(0) WITHIN GROUP (ORDER BY position DESC) = 3",
            "true",
        ),
    ] {
        assert_eq!(
            folder.rows(&format!("SELECT {call} FROM actions GROUP BY status")),
            [expected],
            "{call}"
        );
    }
}

#[test]
fn the_raw_view_has_a_log_records_times_severity_and_sender() {
    let sent_by = |service: &str, time: u64| {
        let record = json!({
            "traceId": RUN, "spanId": id(1), "timeUnixNano": time.to_string(), "observedTimeUnixNano": "7",
            "severityNumber": 17, "severityText": "ERROR", "body": { "stringValue": "boom" },
        });
        let resource = json!({ "attributes": attributes(&json!({ "service.name": service })) });
        json!({ "resource": resource, "scopeLogs": [{ "scope": { "name": "app" }, "logRecords": [record] }] })
    };
    let folder = Folder::new();
    let logs = json!({ "resourceLogs": [sent_by("later", u64::MAX), sent_by("earlier", 5)] });
    folder
        .import(&[agent()])
        .run(&["import", &folder.write("logs.json", logs.to_string())])
        .ok();
    let shown = |service: &str, time: u64| {
        json!({
            "span_id": id(1), "name": "", "time_unix_nano": time.to_string(), "observed_time_unix_nano": "7",
            "severity_number": 17, "severity_text": "ERROR", "body": "boom", "attributes": {},
            "scope": "app", "scope_version": "", "resource": { "service.name": service },
        })
    };
    let run = folder.run(&["show", RUN, "--raw", "--json"]).json();
    assert_eq!(
        run["raw"]["logs"],
        json!([shown("earlier", 5), shown("later", u64::MAX)])
    );
}

#[test]
fn text_from_a_trace_stays_text() {
    let hostile = "=1+1\u{1b}[2J\u{202e},\"x\"";
    let folder = Folder::new();
    folder.import(&[
        agent().with(json!({ "session.id": hostile })),
        tool(2, "get\u{1b}]0;x\u{7}", json!({}), json!({})),
    ]);
    for command in [
        &["runs"][..],
        &["show", RUN, "--raw"],
        &["sql", "SELECT session FROM runs"],
    ] {
        let output = folder.run(command).ok();
        assert!(
            output.contains(r"=1+1\u{1b}[2J\u{202e}") && !output.contains(['\u{1b}', '\u{7}']),
            "{output}"
        );
    }
    let csv = folder
        .run(&[
            "sql",
            "--format",
            "csv",
            "SELECT session, -1 AS n FROM runs",
        ])
        .ok();
    assert_eq!(csv, "session,n\n\"'=1+1\u{1b}[2J\u{202e},\"\"x\"\"\",-1\n");
    assert_eq!(
        folder.sql("SELECT session FROM runs")[0]["session"],
        hostile
    );
}

#[test]
fn the_api_answers_json_and_only_to_this_machine() {
    let folder = filled();
    let server = folder.serve();
    assert_eq!(server.get("/api/v1/info").json()["name"], "untaken");
    assert_eq!(
        server.get("/api/v1/runs?status=failed").json()[0]["run_id"],
        RUN
    );
    let statement = json!({ "sql": "SELECT count(*) AS n FROM runs" }).to_string();
    assert_eq!(
        server.post("/api/v1/sql", &[JSON], statement).json(),
        json!([{ "n": 3 }])
    );
    let error = |reply: Reply| (reply.status, reply.json()["error"].clone());
    assert_eq!(
        error(server.get("/api/v1/runs?state=failed")),
        (400, Value::from("invalid"))
    );
    assert_eq!(
        error(server.get("/api/v1/runs/ffff")),
        (404, "not_found".into())
    );
    for (header, value) in [
        ("host", "rebound.example"),
        ("origin", "https://elsewhere.example"),
    ] {
        let reply = Reply::of(
            client()
                .get(format!("{}/api/v1/runs/93ea/raw", server.url))
                .header(header, value)
                .call(),
        );
        assert_eq!(error(reply), (403, "forbidden".into()));
    }
}

#[test]
fn a_statement_too_deep_to_plan_is_refused_and_the_server_lives() {
    let folder = filled();
    // A debug build on a busy machine can take a minute to plan the deepest that is allowed.
    folder.write("data/untaken.toml", "[limits]\nquery_seconds = 600");
    let _server = folder.serve();
    let chain = |link: &str, count| format!("SELECT 1 AS n{}", link.repeat(count));
    assert_eq!(
        folder.rows(&format!(
            "SELECT 1{} AS n FROM runs LIMIT 1",
            "+spans-spans".repeat(490)
        )),
        ["1"]
    );
    assert_eq!(folder.rows(&chain(" UNION ALL SELECT 1", 330)).len(), 331);
    folder
        .run(&["sql", &chain(" UNION ALL SELECT 1", 5000)])
        .fails(2, "over 1000 operators");
    assert_eq!(
        folder.rows(&format!(
            "SELECT count(*) FROM runs WHERE spans IN (1{})",
            ",7".repeat(5000)
        )),
        ["1"]
    );
}

#[test]
fn columns_that_share_a_name_are_both_in_the_json() {
    let statement = "SELECT a.name, s.name FROM actions a JOIN spans s USING (span_id) WHERE a.name = 'search_billing'";
    assert_eq!(
        filled().sql(statement),
        [json!({ "a.name": "search_billing", "s.name": "execute_tool search_billing" })]
    );
}
