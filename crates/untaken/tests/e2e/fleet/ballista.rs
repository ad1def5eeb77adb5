//! A scheduler and two executors, against the same statements on a node alone.

use std::process::Command;

use rustix::process::Signal;

use super::services::{CREDENTIALS, Daemon, Services, free_ports};
use super::until;
use crate::harness::{Capture, EXAMPLE, Folder, files_under};
use crate::spans::*;

const SPREAD: &[&str] = &[
    "SELECT count(*) FROM spans",
    "SELECT name, status, count(*) AS calls, max(upstream_ms) FROM actions GROUP BY ALL ORDER BY 1, 2",
    "SELECT run_id, workflow, status, resumed_by_run_id, plan, started_at FROM runs ORDER BY run_id",
    "SELECT * FROM spans ORDER BY run_id, span_id",
    "SELECT run_id, span_id FROM spans ORDER BY started_at DESC, run_id, span_id LIMIT 7 OFFSET 2",
    "SELECT count(DISTINCT name), median(position) FROM actions",
    "SELECT workflow, count(name) FROM runs LEFT JOIN candidates USING (run_id) GROUP BY 1 ORDER BY 1",
    "SELECT used.name AS a, later.name AS b, count(*) FROM influences
     JOIN actions used ON used.run_id = influences.run_id AND used.span_id = from_span_id
     JOIN actions later ON later.run_id = influences.run_id AND later.span_id = to_span_id GROUP BY ALL ORDER BY 1, 2",
    "SELECT run_id, name, lag(name) OVER (PARTITION BY run_id ORDER BY position) AS before FROM actions ORDER BY run_id, position",
    "SELECT run_id FROM runs WHERE run_id NOT IN (SELECT run_id FROM actions WHERE status = 'failed') ORDER BY 1",
    "SELECT run_id FROM runs WHERE spans > (SELECT avg(spans) FROM runs) ORDER BY 1",
    "SELECT name FROM actions EXCEPT SELECT name FROM candidates ORDER BY 1",
    "SELECT entity, count(*) FROM (SELECT unnest(entities) AS entity FROM actions) GROUP BY 1 ORDER BY 1",
    "WITH k AS (SELECT 2 AS n) SELECT run_id FROM runs, k WHERE spans > n ORDER BY 1",
    "SELECT count(*), count(a.name), count(c.name) FROM actions a FULL JOIN candidates c ON a.name = c.name",
    "SELECT count(*) FROM runs a, runs b WHERE a.spans < b.spans",
    "SELECT run_id FROM runs r WHERE EXISTS (SELECT 1 FROM actions a WHERE a.run_id = r.run_id AND position > 1) ORDER BY 1",
    "SELECT workflow, status, count(*) FROM runs GROUP BY ROLLUP (workflow, status) ORDER BY 1, 2",
    "SELECT run_id, rank() OVER (ORDER BY spans) AS place FROM runs ORDER BY 1",
    "SELECT name FROM actions WHERE name = 'no such tool'",
];

/// They need the keys or the catalog, or cannot be cut into stages.
const KEPT: &[&str] = &[
    "SELECT approver FROM approvals WHERE approver IS NOT NULL ORDER BY 1",
    "SELECT sum(calls) FROM aggregates",
    "SELECT kind, count(*) FROM ledger JOIN runs USING (run_id) GROUP BY 1 ORDER BY 1",
    "WITH RECURSIVE n AS (SELECT max(position) AS i FROM actions UNION ALL SELECT i - 1 FROM n WHERE i > 1) SELECT sum(i) FROM n",
    "SELECT count(*) AS n FROM runs UNION ALL SELECT count(*) FROM actions UNION ALL SELECT 7 ORDER BY 1",
    "(SELECT span_id FROM spans ORDER BY 1 LIMIT 3) UNION ALL SELECT name FROM actions JOIN runs USING (run_id) ORDER BY 1",
    "DESCRIBE gaps",
];

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn statements_give_the_same_answers_on_ballista_and_both_executors_work() {
    let services = Services::start();
    let (fleet, [scheduler, first, _, second, _]) = (services.ports.new_fleet(), free_ports());
    let alone = fleet.first_node("");
    alone.run(&["import", EXAMPLE]).ok();
    for capture in &Capture::all_in("refund")[..4] {
        alone
            .run(&["import", &capture.folder.display().to_string()])
            .ok();
    }
    // Superseded rows, another tenant's, and some that have not settled: nothing settles once this server has gone.
    alone
        .import(
            &[
                calls(1, &["look"]),
                calls(2, &["look!"]),
                calls(5, &["look"]),
            ]
            .concat(),
        )
        .import(&calls(1, &["look", "pay"]));
    alone
        .run(&[
            "import",
            &alone.write("theirs.json", request(&calls(3, &["secret"]))),
            "--tenant",
            "other",
        ])
        .ok();
    let late = [calls(2, &["look!", "pay"]), calls(4, &["fresh"])].concat();
    alone.serve().send(&late);
    assert_eq!(
        fleet.sql("SELECT count(DISTINCT run_id), (SELECT count(*) FROM untaken.superseded) FROM untaken.pending"),
        "2|1"
    );

    let node = alone.another_node();
    let config = node.write(
        "data/untaken.toml",
        fleet.section() + &format!("ballista = '127.0.0.1:{scheduler}'"),
    );
    node.write("logs/node", "");
    let logs = || {
        String::from_iter(
            files_under(&node.path("logs"))
                .iter()
                .flat_map(std::fs::read_to_string),
        )
    };
    let start = |arguments: &[&str], port: u16| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_untaken"));
        // They get neither the catalog's password nor the key.
        command
            .env_clear()
            .envs(CREDENTIALS[..2].iter().copied())
            .arg("ballista")
            .args(arguments);
        command.args(["--listen", &format!("127.0.0.1:{port}")]);
        let daemon = Daemon::new(command, &node.path(&format!("logs/{port}")), Signal::KILL);
        until("Ballista listens", || {
            std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        daemon
    };
    let scratch = |port: u16| node.path(&format!("scratch-{port}"));
    let mut scheduler = start(&["scheduler"], scheduler);
    let _executors = [first, second].map(|it| {
        start(
            &[
                "executor",
                "--config",
                &config,
                "--scratch",
                &scratch(it).display().to_string(),
            ],
            it,
        )
    });
    let run = |folder: &Folder, statement: &str, tenant: &str| {
        folder.run(&["sql", "--format", "json", "--tenant", tenant, statement])
    };
    let jobs = || {
        let of = |port| {
            walkdir::WalkDir::new(scratch(port))
                .min_depth(2)
                .max_depth(2)
                .into_iter()
                .flatten()
        };
        std::collections::BTreeSet::from_iter(
            of(first)
                .chain(of(second))
                .map(|it| it.file_name().to_owned()),
        )
    };

    for (statements, is_spread) in [(SPREAD, true), (KEPT, false)] {
        for statement in statements {
            let (before, answer) = (jobs(), run(&node, statement, "default"));
            assert_eq!(
                answer,
                run(&alone, statement, "default"),
                "{statement}\n{}",
                logs()
            );
            assert!(
                answer.code == 0 && (answer.stdout.len() > 5 || statement.contains("no such tool")),
                "{statement}"
            );
            assert_eq!(!jobs().is_subset(&before), is_spread, "{statement}");
        }
    }
    assert!(
        [first, second]
            .iter()
            .all(|&port| !files_under(&scratch(port)).is_empty())
    );
    let names = |tenant| {
        run(
            &node,
            "SELECT DISTINCT name FROM actions WHERE name IN ('secret', 'fresh')",
            tenant,
        )
        .json()
    };
    assert_eq!(
        [names("default"), names("other")],
        ["fresh", "secret"].map(|it| serde_json::json!([{ "name": it }]))
    );
    run(
        &node,
        "SELECT 1 / (position - position) FROM actions",
        "default",
    )
    .fails(2, "Divide by zero");
    run(
        &node,
        &format!("SELECT * FROM 's3://tables/{}/hot/'", fleet.name),
        "default",
    )
    .fails(2, "not found");

    scheduler.stop();
    let answer = run(&node, SPREAD[1], "default").fails(0, "a statement ran on this node");
    assert_eq!(answer.stdout, run(&alone, SPREAD[1], "default").stdout);
}
