//! An agent that changes the world outside any tool. The variables `WORLD` and `SERVICE` name a folder and a server.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;
use untaken_sdk::*;

fn world(name: &str) -> PathBuf {
    PathBuf::from(std::env::var("WORLD").unwrap()).join(name)
}

fn connect() -> io::Result<TcpStream> {
    TcpStream::connect(std::env::var("SERVICE").unwrap())
}

fn tell(mut service: &TcpStream, line: &str) -> io::Result<()> {
    service.write_all(format!("{line}\n").as_bytes())?;
    BufReader::new(service)
        .read_line(&mut String::new())
        .map(drop)
}

fn act(effect: &str) -> io::Result<()> {
    match effect {
        "file" => writeln!(
            std::fs::File::options()
                .create(true)
                .append(true)
                .open(world("audit.log"))?,
            "refunded"
        ),
        "delete" => std::fs::remove_file(world("draft.txt")),
        #[cfg(unix)]
        "mode" => std::fs::set_permissions(
            world("key.pem"),
            std::os::unix::fs::PermissionsExt::from_mode(0o777),
        ),
        "sqlite" => rusqlite::Connection::open(world("shop.db"))
            .and_then(|shop| {
                shop.execute_batch(
                    "CREATE TABLE IF NOT EXISTS turns (at); INSERT INTO turns VALUES (1)",
                )
            })
            .map_err(io::Error::other),
        "rename" => {
            let temporary = std::env::temp_dir().join("audit.new");
            std::fs::write(&temporary, "refunded")
                .and_then(|()| std::fs::rename(temporary, world("audit.log")))
        }
        "post" => tell(&connect()?, "post"),
        #[cfg(unix)]
        "socket" => std::os::unix::net::UnixStream::connect(world("service.sock")).map(drop),
        "own" => {
            let scratch = std::env::temp_dir().join(format!("scratch-{}", std::process::id()));
            std::fs::write(&scratch, "mine").and_then(|()| std::fs::remove_file(scratch))?;
            #[cfg(unix)]
            std::os::unix::net::UnixStream::connect(world("nobody.sock")).unwrap_err();
            let listener = TcpListener::bind("127.0.0.1:0")?;
            TcpStream::connect(listener.local_addr()?).map(drop)
        }
        script => Command::new("/bin/sh")
            .args(["-c", script])
            .current_dir(world(""))
            .status()
            .map(drop),
    }
}

/// With `strict` among the effects, one that fails ends the run.
fn handle(effects: &[&str]) -> Result<(), Error<io::Error>> {
    let has = |flag| effects.contains(&flag);
    Workflow::new("effects").run(&(), || {
        let mut pooled = None;
        // Each waits to post until a model call is under way.
        let (go, waiting) = std::sync::mpsc::channel::<()>();
        let (done, finished) = std::sync::mpsc::channel::<()>();
        let mut mailer = has("background").then(|| {
            _ = act("post");
            std::thread::spawn(move || (waiting.recv().map(|()| act("post")), done.send(())));
            let mut mailer = Command::new(std::env::current_exe().unwrap());
            mailer
                .args(["effects", "mailer"])
                .stdin(std::process::Stdio::piped())
                .spawn()
                .unwrap()
        });
        Model::new("small").call(|_| {
            tell(pooled.insert(connect()?), "model")?;
            if has("stopped") {
                let unrecorded = Tool::new("archive", Effect::Irreversible);
                _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                    unrecorded.call(json!({}), |_| Ok::<_, io::Error>(()))
                }));
                _ = act("post");
            }
            if let Some(mailer) = &mut mailer {
                _ = (
                    go.send(()),
                    finished.recv(),
                    mailer.stdin.take().unwrap().write_all(b"\n"),
                    mailer.wait(),
                );
            }
            Ok::<_, io::Error>(Reply::new("ok".to_owned()))
        })?;
        if let Some(pooled) = pooled.filter(|_| has("pooled")) {
            _ = tell(&pooled, "pooled");
        }
        for effect in effects
            .iter()
            .filter(|effect| !["strict", "pooled", "background", "stopped"].contains(effect))
        {
            act(effect).or_else(|error| {
                if has("strict") {
                    Err(Error::Failed(error))
                } else {
                    Ok(())
                }
            })?;
        }
        Tool::new("refund", Effect::Irreversible).call(json!({}), |_| Ok(()))
    })
}

pub(crate) fn main(effects: &[&str]) {
    if effects == ["mailer"] {
        if io::stdin().lines().next().is_some() {
            _ = act("post");
        }
    } else if is_replaying() {
        serve_rollouts(|()| handle(effects))
    } else {
        handle(effects).unwrap()
    }
}
