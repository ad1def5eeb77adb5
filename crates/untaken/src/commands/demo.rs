use std::io::Write;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use etcetera::BaseStrategy;
use tokio::sync::oneshot;
use untaken_demo::Report;
use untaken_model::Note;
use untaken_server::{AddNote, Operation, Service};
use untaken_store::{Access, Announced, Store};

use super::serve::{listen, loopback, stop_signal};
use crate::backend::runtime;
use crate::error::{Error, Result};
use crate::input::in_file;
use crate::location::{Location, Reached};
use crate::remote::Remote;
use crate::terminal::{BOLD, DIM, count, inert, print_json, quoted, stdout};

#[derive(clap::Args)]
pub(crate) struct Demo {
    /// Stop once the runs are recorded
    #[arg(long)]
    no_serve: bool,
    /// Where to serve. The default is not `serve`'s, so that no agent of yours sends its runs here
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:4380", value_parser = loopback)]
    listen: SocketAddr,
    /// Where to listen for OTLP over gRPC
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:0", value_parser = loopback)]
    grpc_listen: SocketAddr,
    /// A data folder to add the runs to [default: one of the demo's own, which each demo empties]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// The configuration [default: untaken.toml in the data folder, if it is there]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Demo {
    pub(crate) fn run(self) -> Result {
        let location = Location::at(
            self.data.clone().map_or_else(own_folder, Ok)?,
            self.config.clone(),
        );
        match location.reach(Access::Write, &location.options()?)? {
            Reached::Server(server) => tell(&record(&server)?, &location),
            Reached::Folder(store) => self.serve(*store, &location),
        }
    }

    fn serve(&self, store: Store, location: &Location) -> Result {
        let runtime = runtime()?;
        let address = if self.no_serve {
            SocketAddr::new(self.listen.ip(), 0)
        } else {
            self.listen
        };
        let (listeners, announced) =
            runtime.block_on(listen(&store, [address, self.grpc_listen], None))?;
        let has_tokens = store.has_tokens();
        let ((stop, stopped), url) = (oneshot::channel::<()>(), &announced.url);
        let (service, secret) = (
            Service::new(store, Default::default()),
            announced.secret.clone().unwrap_or_default(),
        );
        let server = runtime.spawn(untaken_server::serve(
            service,
            listeners,
            secret,
            None,
            async { _ = stopped.await },
        ));
        let shown = record(&announced).and_then(|report| {
            let signal = runtime
                .block_on(async { stop_signal() })
                .map_err(Error::undetermined)?;
            tell(&report, location)?;
            if !self.no_serve {
                let run = report
                    .wrong_refunds
                    .last()
                    .map(|it| format!("/{}", it.run_id))
                    .unwrap_or_default();
                let link = super::open::link(&announced, &format!("/runs{run}"), has_tokens);
                anstream::println!("\n{BOLD}See it at{BOLD:#} {link}");
                anstream::println!(
                    "{BOLD}Serving{BOLD:#} on {url}. Run those in another terminal; Ctrl-C stops."
                );
                runtime.block_on(signal);
            }
            Ok(())
        });
        drop(stop);
        let served = runtime.block_on(server).map_err(Error::undetermined)?;
        runtime.shutdown_background();
        shown.and(Ok(served?))
    }
}

/// Emptied, unless another demo is serving it.
fn own_folder() -> Result<PathBuf> {
    let base = etcetera::choose_base_strategy()
        .map_err(|_| Error::usage("there is no home directory; give --data"))?;
    let folder = base.cache_dir().join("untaken").join("demo");
    if let Some(Announced { url, .. }) =
        untaken_store::server_of(&folder).filter(|_| untaken_store::is_held(&folder))
    {
        return Err(Error::usage(format!("a demo is serving already, at {url}")));
    }
    match std::fs::remove_dir_all(&folder) {
        Err(error) if folder.exists() => Err(Error::undetermined(format!(
            "{}: {error}",
            folder.display()
        ))),
        _ => Ok(folder),
    }
}

/// The agent is a process of its own, which reaches the server as any other would.
fn record(server: &Announced) -> Result<Report> {
    let mut command = Command::new(std::env::current_exe().map_err(Error::undetermined)?);
    for (name, _) in std::env::vars_os() {
        if ["OTEL_", "UNTAKEN_", "TRACEPARENT"]
            .iter()
            .any(|prefix| name.to_string_lossy().starts_with(prefix))
        {
            command.env_remove(name);
        }
    }
    let resource = concat!(
        "service.name=support-agent,service.version=",
        env!("CARGO_PKG_VERSION")
    );
    command
        .arg("demo-agent")
        .env("UNTAKEN_ENDPOINT", &server.door)
        .env("OTEL_RESOURCE_ATTRIBUTES", resource);
    command.envs(server.secret.iter().map(|secret| ("UNTAKEN_TOKEN", secret)));
    let output = command
        .stderr(Stdio::inherit())
        .output()
        .map_err(Error::undetermined)?;
    let report = serde_json::from_slice(&output.stdout)
        .map_err(|_| Error::undetermined("the demo's agent did not finish"))?;
    audit(&report, server).map(|()| report)
}

/// Marks the wrong refunds, as a person would.
fn audit(report: &Report, server: &Announced) -> Result {
    let server = Remote::new(server.clone(), None, None)?;
    report.wrong_refunds.iter().try_for_each(|wrong| {
        let note = AddNote {
            run: wrong.run_id.parse().map_err(Error::undetermined)?,
            span_id: None,
            name: None,
            label: Some(Note::WRONG.into()),
            score: None,
            text: Some(format!(
                "Audit: bought {} days earlier, and the window is {} days.",
                wrong.days_since_purchase, wrong.window_days
            )),
        };
        server.post::<Vec<Note>>(AddNote::ROUTE, &note).map(drop)
    })
}

pub(crate) fn agent() -> Result {
    let _untaken = untaken_sdk::init();
    if untaken_sdk::is_replaying() {
        return untaken_demo::replay().map_err(Error::usage);
    }
    let report = untaken_demo::work().map_err(Error::usage)?;
    if !untaken_sdk::flush(std::time::Duration::from_secs(120)) {
        return Err(Error::undetermined(
            "the server did not take the demo's runs",
        ));
    }
    Ok(print_json(&report)?)
}

/// How the user can start this program: by its name, if that finds it.
fn program() -> String {
    let started_as = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let is_on_path = started_as
        .parent()
        .is_some_and(|parent| parent == Path::new(""));
    let path = if is_on_path {
        started_as
    } else {
        std::env::current_exe().unwrap_or(started_as)
    };
    let near = std::env::current_dir()
        .ok()
        .and_then(|here| Some(Path::new(".").join(path.strip_prefix(here).ok()?)));
    quoted(&near.unwrap_or(path).display().to_string())
}

fn tell(report: &Report, location: &Location) -> Result {
    let (mut out, untaken, flags) = (stdout(), program(), location.flags());
    let (tickets, refunds) = (
        count(report.tickets, "ticket"),
        count(report.refunds, "refund"),
    );
    writeln!(
        out,
        "A support agent handled {tickets} and issued {refunds}. An audit finds {} wrong.",
        report.wrong_refunds.len()
    )?;
    let Some(wrong) = report.wrong_refunds.last() else {
        return Ok(out.flush()?);
    };
    let run = &wrong.run_id;
    writeln!(
        out,
        "{BOLD}Run {run} refunded ${} on {}, bought {} days earlier. The window is {} days.{BOLD:#}",
        wrong.amount, wrong.invoice_id, wrong.days_since_purchase, wrong.window_days
    )?;
    // One that someone has edited is theirs.
    let text = untaken_demo::stricter_policy();
    let folder = location.folder()?;
    let names = (1..).map(|copy| {
        if copy == 1 {
            "stricter-policy.toml".into()
        } else {
            format!("stricter-policy-{copy}.toml")
        }
    });
    let is_free =
        |path: &PathBuf| std::fs::read(path).map_or(true, |found| found == text.as_bytes());
    let policy = names
        .map(|name: String| folder.join(name))
        .find(is_free)
        .unwrap_or_default();
    std::fs::write(&policy, &text).map_err(|error| in_file(&policy, error))?;
    let (policy, rules) = (
        quoted(&policy.display().to_string()),
        quoted(&format!("refund_rules={}", untaken_demo::current_rules())),
    );
    let (subject, agent) = (
        format!("{run}{flags} --repeats issue_refund"),
        format!("-- {untaken} demo-agent"),
    );
    let commands = [
        (
            "What did it do, and what else could it have done?",
            format!("show {run}{flags}"),
        ),
        ("Which step mattered?", format!("blame {subject} {agent}")),
        (
            "Would today's rules have prevented it?",
            format!("replay {subject} --context {rules} {agent}"),
        ),
        (
            "Would a stricter policy, even with the old rules?",
            format!("replay {subject} --policy {policy} {agent}"),
        ),
        (
            "What else would that policy have changed?",
            format!("whatif{flags} --policy {policy}"),
        ),
    ];
    for (question, command) in commands {
        writeln!(
            out,
            "\n{DIM}# {question}{DIM:#}\n{untaken} {}",
            inert(&command)
        )?;
    }
    Ok(out.flush()?)
}
