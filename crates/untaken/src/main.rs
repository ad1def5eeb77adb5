//! The command line: wiring and printing.

mod backend;
mod commands;
mod config;
mod error;
mod remote;
mod story;
mod terminal;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Decision telemetry for AI agents: what a run did, what it passed over, and where it committed.
#[derive(Parser)]
#[command(
    version,
    max_term_width = 110,
    after_help = "Exit codes: 0 fine; 2 a usage or input error; 3 could not be determined."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Receive OpenTelemetry traces and logs, over HTTP and gRPC
    Serve(commands::serve::Serve),
    /// Store OTLP files, Jaeger and Tempo downloads, and chat transcripts
    Import(commands::import::Import),
    /// List runs, newest first
    Runs(commands::runs::Runs),
    /// Explain one run
    Show(commands::show::Show),
    /// Query the tables with read-only SQL
    Sql(commands::sql::Sql),
    /// Settle everything that has arrived into Parquet, now
    Maintain(commands::maintain::Maintain),
}

fn main() -> ExitCode {
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_max_level(tracing::Level::WARN)
        .with_target(false)
        .init();
    // A panic's message can quote the text that was being read, and raw content must not reach a log.
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        tracing::error!("internal error at {place}; please report it");
    }));
    let outcome = match Cli::parse().command {
        Command::Serve(command) => command.run(),
        Command::Import(command) => command.run(),
        Command::Runs(command) => command.run(),
        Command::Show(command) => command.run(),
        Command::Sql(command) => command.run(),
        Command::Maintain(command) => command.run(),
    };
    outcome.map_or_else(error::Error::report, |()| ExitCode::SUCCESS)
}
