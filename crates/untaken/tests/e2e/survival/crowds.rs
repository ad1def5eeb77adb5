//! Clients that hold a connection, or room in the queue, and do nothing with it.

use std::io::Write;
use std::net::TcpStream;
use std::process::Command;

use super::oracle::Oracle;
use crate::harness::{Folder, Server};

fn connect(server: &Server, says: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    stream.write_all(says).unwrap();
    stream
}

fn head(length: usize) -> String {
    format!(
        "POST /v1/traces HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {length}\r\n\r\n"
    )
}

#[test]
fn more_idle_clients_than_the_server_has_files_keep_nobody_out() {
    let (folder, oracle, mut limited) = (Folder::new(), Oracle::default(), Command::new("/bin/sh"));
    let serve = folder.command(&[
        "serve",
        "--listen",
        "127.0.0.1:0",
        "--grpc-listen",
        "127.0.0.1:0",
    ]);
    limited
        .args(["-c", "ulimit -n 96; exec \"$@\"", "sh"])
        .arg(serve.get_program())
        .args(serve.get_args())
        .env_clear();
    let server = folder.start(limited).unwrap();
    let body = head(100) + "{";
    for (run, says) in (1..).zip([
        "",
        "PRI * HT",
        "GET /healthz HTTP/1.1\r\nHo",
        "GET /healthz HTTP/1.1\r\n\r\n",
        &body,
    ]) {
        let _crowd = Vec::from_iter((0..100).map(|_| connect(&server, says.as_bytes())));
        assert!(oracle.send(&server.address, run), "{says}");
    }
    oracle.check(&folder, &server, false);
}

#[test]
fn bodies_that_stop_short_give_their_room_to_those_that_do_not() {
    let (folder, oracle) = (
        Folder::with_config("[limits]\nbody_mib = 1"),
        Oracle::default(),
    );
    let (server, nearly_all) = (folder.serve(), head(1 << 20) + &" ".repeat((1 << 20) - 1));
    let _slow = Vec::from_iter((0..17).map(|_| connect(&server, nearly_all.as_bytes())));
    crate::durability::eventually(|| {
        server
            .get("/metrics")
            .text()
            .contains(&format!("bytes {}\n", 17 << 20))
    });
    assert!(oracle.send(&server.address, 1));
}
