//! Statements on a scheduler and two executors, compared with the same statements on a node alone.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Command;

use rustix::process::Signal;
use serde_json::json;
use untaken_testkit::spans::{calls, request};
use walkdir::WalkDir;

use super::services::{CREDENTIALS, Daemon, Fleet, Services, free_ports};
use super::wait_until;
use crate::harness::{Capture, EXAMPLE, Folder, Output, files_under};

/// Statements that run on the cluster.
const DISTRIBUTED: &[&str] = &[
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
    "SELECT run_id, position, args->>'amount' AS amount, args->>'amount' > 100 AS is_large FROM actions ORDER BY 1, 2",
    "SELECT name FROM actions WHERE name = 'no such tool'",
];

/// Statements that stay on the node. They need the keys or the catalog, or cannot be split into stages.
const LOCAL: &[&str] = &[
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
    let fleet = services.new_fleet();
    let plain_node = fleet.first_node("");
    fill_store(&plain_node, &fleet);
    let mut cluster = Cluster::start(&fleet, plain_node.another_node());

    for statement in DISTRIBUTED {
        assert!(
            cluster.check_answer(statement, &plain_node),
            "it made no job: {statement}"
        );
    }
    for statement in LOCAL {
        assert!(
            !cluster.check_answer(statement, &plain_node),
            "it made a job: {statement}"
        );
    }
    for executor in &cluster.executors {
        assert!(!files_under(&executor.work_folder).is_empty());
    }

    let names = "SELECT DISTINCT name FROM actions WHERE name IN ('secret', 'fresh')";
    assert_eq!(
        run_sql(&cluster.node, "default", names).json(),
        json!([{ "name": "fresh" }])
    );
    assert_eq!(
        run_sql(&cluster.node, "other", names).json(),
        json!([{ "name": "secret" }])
    );

    let faulty = "SELECT 1 / (position - position) FROM actions";
    run_sql(&cluster.node, "default", faulty).fails(2, "Divide by zero");
    let reads_bucket = format!("SELECT * FROM '{}'", fleet.url("tables", "hot/"));
    run_sql(&cluster.node, "default", &reads_bucket).fails(2, "not found");

    cluster.scheduler.stop();
    let answer =
        run_sql(&cluster.node, "default", DISTRIBUTED[1]).fails(0, "a statement ran on this node");
    assert_eq!(
        answer.stdout,
        run_sql(&plain_node, "default", DISTRIBUTED[1]).stdout
    );
}

fn run_sql(node: &Folder, tenant: &str, statement: &str) -> Output {
    node.run(&["sql", "--format", "json", "--tenant", tenant, statement])
}

/// Besides ordinary rows, the store gets superseded ones, another tenant's, and unsettled ones.
fn fill_store(node: &Folder, fleet: &Fleet) {
    node.run(&["import", EXAMPLE]).ok();
    for capture in &Capture::all_in("refund")[..4] {
        node.run(&["import", &capture.folder.display().to_string()])
            .ok();
    }

    node.import(
        &[
            calls(1, &["look"]),
            calls(2, &["look!"]),
            calls(5, &["look"]),
        ]
        .concat(),
    );
    node.import(&calls(1, &["look", "pay"]));

    let theirs = node.write("theirs.json", request(&calls(3, &["secret"])));
    node.run(&["import", &theirs, "--tenant", "other"]).ok();

    // Nothing settles these once the server has been dropped.
    node.serve()
        .send(&[calls(2, &["look!", "pay"]), calls(4, &["fresh"])].concat());

    assert_eq!(
        fleet.sql("SELECT count(DISTINCT run_id) FROM untaken.pending"),
        "2"
    );
    assert_eq!(fleet.sql("SELECT count(*) FROM untaken.superseded"), "1");
}

struct Cluster {
    executors: [Executor; 2],
    scheduler: Daemon,
    /// A node that sends its statements to the cluster. The processes keep their files in its folder.
    node: Folder,
}

struct Executor {
    _process: Daemon,
    work_folder: PathBuf,
}

impl Cluster {
    fn start(fleet: &Fleet, node: Folder) -> Self {
        let [port] = free_ports();
        let config = fleet.configure(&node, &format!("ballista = '127.0.0.1:{port}'"));
        std::fs::create_dir(node.path("logs")).unwrap();

        let scheduler = start_process(&node, &["scheduler"], port);
        let executors = [
            Executor::start(&node, &config),
            Executor::start(&node, &config),
        ];
        Self {
            executors,
            scheduler,
            node,
        }
    }

    /// Asserts that the answer is the plain node's, and returns whether the cluster ran a job for it.
    fn check_answer(&self, statement: &str, plain_node: &Folder) -> bool {
        let jobs_before = self.job_ids();
        let answer = run_sql(&self.node, "default", statement);

        let expected = run_sql(plain_node, "default", statement);
        assert_eq!(answer, expected, "{statement}\n{}", self.logs());
        assert_eq!(answer.code, 0, "{statement}");
        let has_rows = answer.stdout.len() > 5;
        assert!(
            has_rows || statement.contains("no such tool"),
            "{statement}"
        );

        !self.job_ids().is_subset(&jobs_before)
    }

    /// An executor makes a temporary folder in its work folder, and in that one for each job.
    fn job_ids(&self) -> BTreeSet<OsString> {
        let mut ids = BTreeSet::new();
        for executor in &self.executors {
            let jobs = WalkDir::new(&executor.work_folder)
                .min_depth(2)
                .max_depth(2);
            for job in jobs.into_iter().flatten() {
                ids.insert(job.file_name().to_owned());
            }
        }
        ids
    }

    fn logs(&self) -> String {
        let files = files_under(&self.node.path("logs"));
        files.iter().flat_map(std::fs::read_to_string).collect()
    }
}

impl Executor {
    fn start(node: &Folder, config: &str) -> Self {
        // It listens on the next port too.
        let [port, _] = free_ports();
        let work_folder = node.path_argument(&format!("scratch-{port}"));
        let arguments = ["executor", "--config", config, "--scratch", &work_folder];
        Self {
            _process: start_process(node, &arguments, port),
            work_folder: work_folder.into(),
        }
    }
}

/// The process gets neither the catalog's password nor the key.
fn start_process(node: &Folder, arguments: &[&str], port: u16) -> Daemon {
    let mut command = Command::new(env!("CARGO_BIN_EXE_untaken"));
    command
        .env_clear()
        .envs(CREDENTIALS)
        .env_remove("PGPASSWORD")
        .arg("ballista")
        .args(arguments)
        .args(["--listen", &format!("127.0.0.1:{port}")]);

    let process = Daemon::start(command, &node.path(&format!("logs/{port}")), Signal::KILL);
    wait_until("Ballista listens", || {
        TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
    process
}
