//! The sandbox, against PostgreSQL's own client.

use super::services::Services;
use crate::harness::World;

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn a_replay_adds_no_row_to_postgresql() {
    let services = Services::start();
    let world = World::new();
    let database = services.new_fleet();
    database.sql("CREATE TABLE turns (at int)");
    let address = format!("127.0.0.1:{}", database.postgres.port);
    let url = format!("postgres://untaken:testword@{address}/{}", database.name);
    let insert = format!("psql {url} -c 'INSERT INTO turns VALUES (1)'");

    world
        .run("replay", &[], &[&insert])
        .prints(0, &format!("a connection to {address}"));
    let blame = world.run(
        "blame",
        &["--repeats", "refund", "--budget", "10"],
        &[&insert],
    );
    assert!(blame.stdout.contains(&address));
    assert_eq!(database.sql("SELECT count(*) FROM turns"), "0");

    world.run("replay", &["--no-sandbox"], &[&insert]).ok();
    assert_eq!(database.sql("SELECT count(*) FROM turns"), "1");
}
