use std::io::Write;

use untaken_model::{Tenant, Text};
use untaken_server::{ListTokens, MakeToken, RevokeToken};
use untaken_store::{Access, Scope};

use super::runs::member;
use crate::error::Result;
use crate::location::Location;
use crate::terminal::{self, note, print_json, stdout, table};

#[derive(clap::Subcommand)]
pub(crate) enum Token {
    /// Make a token and print it, this once. From the first one on, every request needs a token
    #[command(
        after_help = "Scopes: ingest sends runs. read sees summaries. raw also opens payloads. audit also sees approvers and \
                            principals by name, and exports evidence. admin also sends, pins, erases and manages tokens."
    )]
    Create {
        /// What it may do
        #[arg(long = "scope", value_name = "SCOPE", required = true, value_delimiter = ',', value_parser = member::<Scope>())]
        scopes: Vec<Scope>,
        /// What it is for
        #[arg(long)]
        name: Option<Text>,
        /// For an ingest token, more tenants that a resource's `untaken.tenant` may name
        #[arg(long = "also-tenant", value_name = "NAME", value_delimiter = ',')]
        other_tenants: Vec<Tenant>,
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        location: Location,
    },
    /// List the tokens
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        location: Location,
    },
    /// Revoke a token, at once
    Revoke {
        /// Its id or its name
        id: String,
        #[command(flatten)]
        location: Location,
    },
}

fn listed(items: &[impl ToString]) -> String {
    Vec::from_iter(items.iter().map(ToString::to_string)).join(",")
}

impl Token {
    pub(crate) fn run(self) -> Result {
        let mut out = stdout();
        match self {
            Self::Create {
                scopes,
                name,
                other_tenants,
                json,
                location,
            } => {
                let made = location.open(Access::Write)?.ask(MakeToken {
                    name,
                    scopes,
                    other_tenants,
                })?;
                note(&format!(
                    "made token {} for {}. Only its hash is kept",
                    made.about.id,
                    listed(&made.about.tenants)
                ));
                if json {
                    print_json(&made)
                } else {
                    writeln!(out, "{}", made.token)
                }?;
            }
            Self::List { json, location } => {
                let mut tokens = location.ask(ListTokens {})?;
                tokens.retain(|token| {
                    location
                        .tenant
                        .as_ref()
                        .is_none_or(|tenant| token.tenants.contains(tenant))
                });
                let row = |it: &untaken_store::Token| {
                    let [name, revoked] = [
                        it.name.as_deref().map(String::from),
                        it.revoked_at.map(terminal::time),
                    ]
                    .map(|it| it.unwrap_or("-".into()));
                    [
                        it.id.to_string(),
                        name,
                        listed(&it.tenants),
                        listed(&it.scopes),
                        terminal::time(it.made_at),
                        revoked,
                    ]
                };
                let header = ["ID", "NAME", "TENANTS", "SCOPES", "MADE (UTC)", "REVOKED"];
                if json {
                    print_json(&tokens)
                } else {
                    writeln!(out, "{}", table(&header, tokens.iter().map(row)))
                }?;
            }
            Self::Revoke { id, location } => writeln!(
                out,
                "Revoked token {}.",
                location
                    .ask(RevokeToken {
                        id,
                        tenant: location.tenant.clone()
                    })?
                    .id
            )?,
        }
        Ok(out.flush()?)
    }
}
