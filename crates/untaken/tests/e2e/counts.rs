//! Counting rows and counting a column that is never null agree, however the runs are stored.

use serde_json::{Value, json};

use crate::harness::Folder;
use crate::spans::*;

/// `COUNT` is `count(*)`, and then a count of run ids.
const STATEMENTS: &[&str] = &[
    "SELECT name, status, COUNT FROM actions GROUP BY name, status ORDER BY 1, 2",
    "SELECT error_class, COUNT AS n FROM actions GROUP BY 1 ORDER BY n, 1",
    "SELECT a.effect, COUNT FROM actions a WHERE a.status <> 'failed' GROUP BY 1 HAVING COUNT > 1 ORDER BY 1",
    "SELECT upper(left(name, 6)) AS start, COUNT FROM actions GROUP BY 1 ORDER BY 1",
    "SELECT name, COUNT FROM actions WHERE status = 'no such' GROUP BY name",
    // Together these have more pairs of values than a batch has rows, and `args` outgrows its dictionary.
    "SELECT name, args, site, COUNT FROM actions GROUP BY 1, 2, 3 ORDER BY 1, 2",
    "SELECT name, COUNT FROM (SELECT name, run_id FROM actions UNION ALL SELECT role, run_id FROM spans) GROUP BY 1 ORDER BY 1",
    "SELECT COUNT FROM actions WHERE status = 'no such'",
    "SELECT status, COUNT, count(error_class) FROM actions GROUP BY 1 ORDER BY 1",
    "SELECT status, COUNT FILTER (WHERE name = 'look') FROM actions GROUP BY 1 ORDER BY 1",
    "SELECT status, COUNT FROM actions GROUP BY ROLLUP (status) ORDER BY 1",
    "SELECT status, COUNT FROM (SELECT * FROM actions WHERE status = 'success' LIMIT 3) GROUP BY 1",
];

fn check(folder: &Folder) {
    for statement in STATEMENTS {
        let [quick, plain] =
            ["count(*)", "count(run_id)"].map(|count| statement.replace("COUNT", count));
        assert_eq!(folder.rows(&quick), folder.rows(&plain), "{quick}");
    }
}

#[test]
fn counts_agree_whether_runs_are_fresh_settled_or_reopened() {
    let call = |number: u64| {
        let arguments = json!({ "order_id": format!("ORD-{}", 10_000 + number % 700) });
        tool(
            number,
            &format!("tool_{}", number % 150),
            arguments,
            json!("ok"),
        )
    };
    let folder = Folder::new();
    folder.import(&calls(2, &["look", "pay!", "look", "pay"]));
    folder
        .import(&calls(3, &["look", "look"]))
        .run(&["maintain"])
        .ok();
    folder
        .import(&Vec::<Value>::from_iter(
            (2..1500).map(call).chain([agent()]),
        ))
        .run(&["maintain"])
        .ok();
    check(&folder);
    let by_status = "SELECT status, count(*) FROM actions GROUP BY 1 ORDER BY 1";
    assert_eq!(folder.rows(by_status), ["failed 1", "success 1503"]);

    let server = folder.serve();
    server.send(&calls(4, &["pay!"]));
    server.send(&[tool(9, "late", json!({}), json!("ok")).in_run(3)]);
    drop(server);
    check(&folder);
    assert_eq!(folder.rows(by_status), ["failed 2", "success 1504"]);
}
