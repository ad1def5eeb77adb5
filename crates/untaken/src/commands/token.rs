//! `untaken token`: makes, lists and revokes access tokens.

use std::io::Write;

use untaken_model::{Tenant, Text};
use untaken_service::{ListTokens, MakeToken, RevokeToken};
use untaken_store::{OpenMode, Scope};
use untaken_wording::{cell_or_dash, format_time, join};

use crate::error::Result;
use crate::flags::closed_set_parser;
use crate::location::StoreLocation;
use crate::terminal::{format_table, print_json, print_note, stdout};

#[derive(clap::Subcommand)]
pub(crate) enum Token {
    /// Make a token and print it. It is shown only once. As soon as a token exists, every request needs one
    #[command(
        after_help = "Scopes: ingest sends runs. read sees summaries. raw also opens payloads. \
                      audit also sees approvers and principals by name, and exports evidence. \
                      admin also sends, pins, erases and manages tokens."
    )]
    Create(Create),
    /// List the tokens
    List(List),
    /// Revoke a token, at once
    Revoke(Revoke),
}

#[derive(clap::Args)]
pub(crate) struct Create {
    /// What the token may do
    #[arg(long = "scope", value_name = "SCOPE", required = true)]
    #[arg(value_delimiter = ',', value_parser = closed_set_parser::<Scope>())]
    scopes: Vec<Scope>,
    /// A name to recognise the token by
    #[arg(long)]
    name: Option<Text>,
    /// Another tenant that an ingest token may send to, by naming it in the resource attribute `untaken.tenant`
    #[arg(long = "also-tenant", value_name = "NAME", value_delimiter = ',')]
    other_tenants: Vec<Tenant>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    location: StoreLocation,
}

#[derive(clap::Args)]
pub(crate) struct List {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    location: StoreLocation,
}

#[derive(clap::Args)]
pub(crate) struct Revoke {
    /// Its id or its name
    id: String,
    #[command(flatten)]
    location: StoreLocation,
}

impl Token {
    pub(crate) fn run(self) -> Result {
        match self {
            Self::Create(command) => command.run(),
            Self::List(command) => command.run(),
            Self::Revoke(command) => command.run(),
        }
    }
}

impl Create {
    fn run(self) -> Result {
        let request = MakeToken {
            name: self.name,
            scopes: self.scopes,
            other_tenants: self.other_tenants,
        };
        // This may be the first thing that is done to a store, so the store need not exist.
        let created = self.location.open(OpenMode::Write)?.execute(request)?;
        print_note(&format!(
            "made token {} for {}. Only its hash is kept",
            created.token.id,
            join(&created.token.tenants, ",")
        ));
        if self.json {
            return Ok(print_json(&created)?);
        }
        print_line(&created.secret)
    }
}

impl List {
    fn run(self) -> Result {
        let mut tokens = self.location.execute(ListTokens {})?;
        if let Some(tenant) = &self.location.tenant {
            tokens.retain(|token| token.tenants.contains(tenant));
        }
        if self.json {
            return Ok(print_json(&tokens)?);
        }
        let header = ["ID", "NAME", "TENANTS", "SCOPES", "MADE (UTC)", "REVOKED"];
        print_line(&format_table(&header, tokens.iter().map(token_row)))
    }
}

impl Revoke {
    fn run(self) -> Result {
        let revoked = self.location.execute(RevokeToken {
            id: self.id,
            tenant: self.location.tenant.clone(),
        })?;
        print_line(&format!("Revoked token {}.", revoked.id))
    }
}

fn token_row(token: &untaken_store::Token) -> [String; 6] {
    [
        token.id.to_string(),
        cell_or_dash(token.name.as_deref()),
        join(&token.tenants, ","),
        join(&token.scopes, ","),
        format_time(token.made_at),
        cell_or_dash(token.revoked_at.map(format_time)),
    ]
}

fn print_line(text: &str) -> Result {
    let mut out = stdout();
    writeln!(out, "{text}")?;
    Ok(out.flush()?)
}
