//! Clients that hold a connection, or part of the memory budget, and do nothing with it.

use std::io::Write;
use std::net::TcpStream;
use std::process::Command;

use super::oracle::Oracle;
use crate::harness::{Folder, Server, eventually};

const MIB: usize = 1 << 20;

#[test]
fn more_idle_clients_than_the_server_has_files_keep_nobody_out() {
    let folder = Folder::new();
    let oracle = Oracle::default();
    let server = serve_with_96_files(&folder);

    let start_of_body = request_head(100) + "{";
    let sent_before_idling = [
        "",
        "PRI * HT",
        "GET /healthz HTTP/1.1\r\nHo",
        "GET /healthz HTTP/1.1\r\n\r\n",
        &start_of_body,
    ];
    for (run, sent) in (1..).zip(sent_before_idling) {
        let _idle_clients = connect_clients(&server, 100, sent);
        assert!(oracle.send(&server.address, run), "{sent}");
    }
    oracle.check(&folder, &server);
}

#[test]
fn stalled_bodies_give_up_their_memory_budget_to_complete_ones() {
    let folder = Folder::with_config("[limits]\nbody_mib = 1");
    let server = folder.serve();

    let all_but_one_byte = request_head(MIB) + &" ".repeat(MIB - 1);
    let _stalled_clients = connect_clients(&server, 17, &all_but_one_byte);
    let all_reserved = format!("bytes {}\n", 17 * MIB);
    eventually(|| server.get("/metrics").text().contains(&all_reserved));

    assert!(Oracle::default().send(&server.address, 1));
}

fn serve_with_96_files(folder: &Folder) -> Server {
    let serve = folder.command(&[
        "serve",
        "--listen",
        "127.0.0.1:0",
        "--grpc-listen",
        "127.0.0.1:0",
    ]);
    let mut limited = Command::new("/bin/sh");
    limited
        .args(["-c", "ulimit -n 96; exec \"$@\"", "sh"])
        .arg(serve.get_program())
        .args(serve.get_args())
        .env_clear();
    folder.start(limited).unwrap()
}

/// Each client sends the text, and then stays connected until it is dropped.
fn connect_clients(server: &Server, count: usize, text: &str) -> Vec<TcpStream> {
    let mut clients = Vec::new();
    for _ in 0..count {
        let mut client = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
        client.write_all(text.as_bytes()).unwrap();
        clients.push(client);
    }
    clients
}

fn request_head(body_length: usize) -> String {
    format!(
        "POST /v1/traces HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n\
         Content-Length: {body_length}\r\n\r\n"
    )
}
