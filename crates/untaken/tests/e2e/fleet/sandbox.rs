//! The sandbox, against PostgreSQL's own driver.
#![cfg(target_os = "linux")]

use super::services::Services;
use crate::sandbox::World;

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn a_replay_adds_no_row_to_postgresql() {
    let (services, world) = (Services::start(), World::new());
    let database = services.ports.new_fleet();
    database.sql("CREATE TABLE turns (at int)");
    let address = format!("127.0.0.1:{}", services.ports.postgres);
    let insert = format!(
        "psql postgres://untaken:testword@{address}/{} -c 'INSERT INTO turns VALUES (1)'",
        database.name
    );

    world
        .run("replay", &[], &[&insert])
        .prints(0, &format!("a connection to {address}"));
    assert!(
        world
            .run(
                "blame",
                &["--repeats", "refund", "--budget", "10"],
                &[&insert]
            )
            .stdout
            .contains(&address)
    );
    assert_eq!(database.sql("SELECT count(*) FROM turns"), "0");
    world.run("replay", &["--no-sandbox"], &[&insert]).ok();
    assert_eq!(database.sql("SELECT count(*) FROM turns"), "1");
}
