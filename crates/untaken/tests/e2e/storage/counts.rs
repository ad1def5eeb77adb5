//! Counting rows and counting a column that is never null agree, however the runs are stored.

use serde_json::json;
use untaken_testkit::spans::{Span, agent, calls, tool};

use crate::harness::Folder;

/// Each is run twice, with `COUNT` replaced by `count(*)` and by `count(run_id)`.
const STATEMENTS: &[&str] = &[
    "SELECT name, status, COUNT FROM actions GROUP BY name, status ORDER BY 1, 2",
    "SELECT error_class, COUNT AS n FROM actions GROUP BY 1 ORDER BY n, 1",
    "SELECT a.effect, COUNT FROM actions a WHERE a.status <> 'failed'
     GROUP BY 1 HAVING COUNT > 1 ORDER BY 1",
    "SELECT upper(left(name, 6)) AS start, COUNT FROM actions GROUP BY 1 ORDER BY 1",
    "SELECT name, COUNT FROM actions WHERE status = 'no such' GROUP BY name",
    // These columns have more combinations of values than a batch has rows, and `args` outgrows
    // its dictionary.
    "SELECT name, args, site, COUNT FROM actions GROUP BY 1, 2, 3 ORDER BY 1, 2",
    "SELECT name, COUNT
     FROM (SELECT name, run_id FROM actions UNION ALL SELECT role, run_id FROM spans)
     GROUP BY 1 ORDER BY 1",
    "SELECT COUNT FROM actions WHERE status = 'no such'",
    "SELECT status, COUNT, count(error_class) FROM actions GROUP BY 1 ORDER BY 1",
    "SELECT status, COUNT FILTER (WHERE name = 'look') FROM actions GROUP BY 1 ORDER BY 1",
    "SELECT status, COUNT FROM actions GROUP BY ROLLUP (status) ORDER BY 1",
    "SELECT status, COUNT FROM (SELECT * FROM actions WHERE status = 'success' LIMIT 3) GROUP BY 1",
];

const BY_STATUS: &str = "SELECT status, count(*) FROM actions GROUP BY 1 ORDER BY 1";

#[track_caller]
fn assert_counts_agree(folder: &Folder) {
    for statement in STATEMENTS {
        let of_rows = statement.replace("COUNT", "count(*)");
        let of_run_ids = statement.replace("COUNT", "count(run_id)");
        assert_eq!(folder.rows(&of_rows), folder.rows(&of_run_ids), "{of_rows}");
    }
}

/// Two short runs, and one with 1,498 calls that have 150 names and 700 sets of arguments.
fn store_with_settled_runs() -> Folder {
    let folder = Folder::new();
    folder.import(&calls(2, &["look", "pay!", "look", "pay"]));
    folder.import(&calls(3, &["look", "look"]));
    folder.run(&["maintain"]).ok();

    let mut long_run = Vec::new();
    for number in 2..1500 {
        let name = format!("tool_{}", number % 150);
        let arguments = json!({ "order_id": format!("ORD-{}", 10_000 + number % 700) });
        long_run.push(tool(number, &name, arguments, json!("ok")));
    }
    long_run.push(agent());
    folder.import(&long_run);
    folder.run(&["maintain"]).ok();
    folder
}

#[test]
fn counts_agree_when_every_run_has_settled() {
    let folder = store_with_settled_runs();
    assert_counts_agree(&folder);
    assert_eq!(folder.rows(BY_STATUS), ["failed 1", "success 1503"]);
}

#[test]
fn counts_agree_when_some_runs_are_fresh_or_reopened() {
    let folder = store_with_settled_runs();
    let server = folder.serve();
    server.send(&calls(4, &["pay!"]));
    server.send(&[tool(9, "late", json!({}), json!("ok")).in_run(3)]);
    drop(server);

    assert_counts_agree(&folder);
    assert_eq!(folder.rows(BY_STATUS), ["failed 2", "success 1504"]);
}
