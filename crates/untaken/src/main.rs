//! The `untaken` command. Each subcommand reads its flags, calls a library crate, and prints.
//!
//! A doc comment on an item that clap derives from is help text, and the user sees it.

mod backend;
mod commands;
mod config;
mod conversation;
mod error;
mod experiment;
mod flags;
mod location;
mod output;
mod progress;
mod remote;
mod rows;
mod selection;
mod signals;
mod story;
mod subject;
mod terminal;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::error::{CliError, Result};

/// How long the allocator keeps freed memory. Its default keeps what ingest has freed for long
/// enough to add a third to the peak.
const PURGE_DELAY_MS: std::ffi::c_long = 100;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Decision telemetry for AI agents: what a run did, what it passed over, and where it committed.
#[derive(Parser)]
#[command(
    version,
    max_term_width = 110,
    after_help = "Exit codes: 0 success; 1 a difference was found; 2 a usage or input error; 3 \
        undetermined."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a support agent through a few hundred tickets, and find the refund that it got wrong
    Demo(commands::demo::Demo),
    /// The demo's agent, as a program for `replay` and `blame` to start
    #[command(hide = true)]
    DemoAgent,
    /// What `replay`, `blame` and `gate` start the user's command through
    #[command(hide = true, subcommand)]
    Sandbox(untaken_sandbox::LauncherCommand),
    /// Receive OpenTelemetry traces and logs, over HTTP and gRPC
    Serve(commands::serve::Serve),
    /// Open the running server's web pages in a browser, or print a sign-in link
    Open(commands::open::Open),
    /// Store OTLP files, other tools' exports, session files and chat transcripts
    Import(commands::import::Import),
    /// Say which runs to look at, what they share, and how to gate against them
    Findings(Box<commands::findings::Findings>),
    /// List runs, newest first
    Runs(commands::runs::Runs),
    /// Explain one run
    Show(commands::show::Show),
    /// Leave a label, a score or a line on a run, or those of a file on many runs
    Note(commands::note::Note),
    /// Query the tables with read-only SQL
    Sql(commands::sql::Sql),
    /// Save a run, or its conversation, as a file that can be replayed
    Fixture(commands::fixture::Fixture),
    /// Replay a run through your code, as recorded or with something changed
    Replay(Box<commands::replay::Replay>),
    /// Measure which step made a run go wrong, and what would have prevented it
    Blame(Box<commands::blame::Blame>),
    /// Find the stored decisions that a different policy would change
    Whatif(commands::whatif::Whatif),
    /// Find where two runs first diverge, or how two cohorts of runs differ
    Diff(commands::diff::Diff),
    /// Check runs, fixtures or regression cases against rules
    Gate(Box<commands::gate::Gate>),
    /// Report what is missing from your telemetry, and how to fix it
    Doctor(commands::doctor::Doctor),
    /// Let an assistant find, show, diff and query runs, as an MCP server on standard input and output
    Mcp(commands::mcp::Mcp),
    /// Apply retention now: settle new runs, sample them, and delete what has expired
    Maintain(commands::maintain::Maintain),
    /// Keep runs from expiring, for replay or as a legal hold
    Pin(commands::pin::Pin),
    /// Erase a run, a conversation or a person
    Erase(commands::erase::Erase),
    /// Refill the hot tables from the cold tier
    Restore(commands::restore::Restore),
    /// Write signed evidence for auditors, or the tables as Parquet, JSON Lines, CSV or OTLP
    Export(commands::export::Export),
    /// Check that the store, or an exported bundle, has not been altered
    Verify(commands::verify::Verify),
    /// Copy the store to a new folder, whether or not a server is running
    Backup(commands::backup::Backup),
    /// Check every stored file, and recover what is readable in the damaged ones
    Repair(commands::repair::Repair),
    /// Make, list and revoke access tokens
    #[command(subcommand)]
    Token(commands::token::Token),
    /// Copy the store in a data folder into a fleet's PostgreSQL and S3
    Migrate(commands::migrate::Migrate),
    /// Run the scheduler or an executor that a fleet's SQL is spread over
    #[cfg(feature = "ballista")]
    #[command(subcommand)]
    Ballista(commands::ballista::Ballista),
    /// Print a tab-completion script for a shell
    Completions(commands::completions::Completions),
}

fn main() -> ExitCode {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MS);
    set_up_logging();
    match run(Cli::parse().command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => error.report(),
    }
}

fn log_level() -> tracing::Level {
    let name = std::env::var("UNTAKEN_LOG").unwrap_or_default();
    if name.is_empty() {
        return tracing::Level::WARN;
    }
    name.parse().unwrap_or_else(|_| {
        terminal::print_note("UNTAKEN_LOG must be error, warn, info or debug, so it is ignored");
        tracing::Level::WARN
    })
}

fn set_up_logging() {
    let subscriber = untaken_timing::subscriber(log_level(), std::io::stderr);
    // This fails only if there is a subscriber already.
    _ = tracing::subscriber::set_global_default(subscriber);
    // A panic's message can quote the text that was being read, and raw content must not reach a
    // log. So only the place in the source is logged.
    std::panic::set_hook(Box::new(|panic| {
        let place = panic
            .location()
            .map(ToString::to_string)
            .unwrap_or_default();
        tracing::error!("internal error at {place}; please report it");
    }));
}

fn run(command: Command) -> Result {
    match command {
        Command::Demo(command) => command.run(),
        Command::DemoAgent => commands::demo::run_as_agent(),
        Command::Sandbox(launcher) => launcher.run().map_err(CliError::undetermined),
        Command::Serve(command) => command.run(),
        Command::Open(command) => command.run(),
        Command::Import(command) => command.run(),
        Command::Findings(command) => command.run(),
        Command::Runs(command) => command.run(),
        Command::Show(command) => command.run(),
        Command::Note(command) => command.run(),
        Command::Sql(command) => command.run(),
        Command::Fixture(command) => command.run(),
        Command::Replay(command) => command.run(),
        Command::Blame(command) => command.run(),
        Command::Whatif(command) => command.run(),
        Command::Diff(command) => command.run(),
        Command::Gate(command) => command.run(),
        Command::Doctor(command) => command.run(),
        Command::Mcp(command) => command.run(),
        Command::Maintain(command) => command.run(),
        Command::Pin(command) => command.run(),
        Command::Erase(command) => command.run(),
        Command::Restore(command) => command.run(),
        Command::Export(command) => command.run(),
        Command::Verify(command) => command.run(),
        Command::Backup(command) => command.run(),
        Command::Repair(command) => command.run(),
        Command::Token(command) => command.run(),
        Command::Migrate(command) => command.run(),
        #[cfg(feature = "ballista")]
        Command::Ballista(command) => command.run(),
        Command::Completions(command) => command.run(),
    }
}
