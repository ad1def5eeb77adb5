use std::io::{IsTerminal, Write};
use std::path::Path;

use untaken_model::RunPrefix;
use untaken_store::{Access, Announced};

use crate::error::{Error, Result};
use crate::location::Location;
use crate::remote::Remote;
use crate::terminal::inert;

#[derive(clap::Args)]
pub(crate) struct Open {
    /// A run to go to, by its id or the start of that [default: the list of runs]
    run: Option<RunPrefix>,
    /// Print the link, and start no browser
    #[arg(long)]
    print: bool,
    #[command(flatten)]
    location: Location,
}

/// The address of a page. Until the store has tokens, it signs the browser in.
pub(super) fn link(server: &Announced, path: &str, has_tokens: bool) -> String {
    match server.secret.as_deref().filter(|_| !has_tokens) {
        Some(secret) => format!(
            "{}{path}?token={}",
            server.url,
            untaken_server::link_secret(secret)
        ),
        None => format!("{}{path}", server.url),
    }
}

impl Open {
    pub(crate) fn run(self) -> Result {
        let folder = self.location.folder()?;
        let Some(server) =
            untaken_store::server_of(&folder).filter(|_| untaken_store::is_held(&folder))
        else {
            let flags = self.location.flags();
            return Err(Error::usage(format!(
                "no server is serving {}; start one with: untaken serve{flags}",
                folder.display()
            )));
        };
        if server.secret.is_none() {
            return Err(Error::usage(format!(
                "only the user who started the server at {} can get its link",
                server.url
            )));
        }
        let path = match self.run {
            Some(run) => format!(
                "/runs/{}",
                self.location.open(Access::Read)?.run(run)?.run_id
            ),
            None => "/runs".into(),
        };
        let tokens: Vec<untaken_store::Token> =
            Remote::new(server.clone(), None, None)?.post("tokens", &serde_json::json!({}))?;
        let link = link(&server, &path, !tokens.is_empty());
        anstream::println!("{}", inert(&link));
        if !self.print && std::io::stdout().is_terminal() {
            // The link has been printed, so a machine with no browser loses nothing.
            _ = browse(&link, &folder);
        }
        Ok(())
    }
}

/// Any local user can read a program's arguments, so the browser gets a private file that leads to the link.
fn browse(link: &str, folder: &Path) -> std::io::Result<()> {
    let path = folder.join("open.html");
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    write!(
        file,
        "<!DOCTYPE html><meta http-equiv=\"refresh\" content=\"0; url={link}\"><title>Untaken</title>"
    )?;
    file.persist(&path)?;
    open::that_detached(std::path::absolute(path)?)
}
