//! `untaken open`: prints the link to the running server's pages, and opens it in a browser.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use untaken_model::RunPrefix;
use untaken_service::{GetRun, ListTokens};
use untaken_store::{OpenMode, ServerAddress};

use crate::backend::Backend;
use crate::error::{CliError, Result};
use crate::location::StoreLocation;
use crate::remote::Remote;
use crate::terminal::escape_controls;

#[derive(clap::Args)]
pub(crate) struct Open {
    /// The run to open, by its id or a prefix of it [default: the findings]
    run: Option<RunPrefix>,
    /// Print the link, and start no browser
    #[arg(long)]
    print: bool,
    #[command(flatten)]
    location: StoreLocation,
}

impl Open {
    pub(crate) fn run(self) -> Result {
        if self.location.has_url()
            && let Backend::Remote(remote, _) = self.location.open(OpenMode::Read)?
        {
            return self.open_at(&remote);
        }

        let folder = self.location.folder()?;
        let server = self.find_own_server(&folder)?;
        let page_path = self.page_path()?;
        let remote = Remote::new(server.clone(), None, None)?;
        let tokens = remote.execute(&ListTokens {})?;

        let link = link(&server, &page_path, !tokens.is_empty());
        anstream::println!("{}", escape_controls(&link));
        if !self.print && io::stdout().is_terminal() {
            // The link has been printed, so a machine with no browser loses nothing.
            _ = open_in_browser(&link, &folder);
        }
        Ok(())
    }

    /// A server's secret is only in its own folder, so this link signs nobody in.
    fn open_at(&self, remote: &Remote) -> Result {
        let link = format!("{}{}", remote.url(), self.page_path()?);
        anstream::println!("{}", escape_controls(&link));
        if !self.print && io::stdout().is_terminal() {
            _ = open::that_detached(&link);
        }
        Ok(())
    }

    fn page_path(&self) -> Result<String> {
        let page_path = match &self.run {
            Some(id) => {
                let run = self
                    .location
                    .open(OpenMode::Read)?
                    .execute(GetRun { id: id.clone() })?;
                format!("/runs/{}", run.run_id)
            }
            None => untaken_pages::FINDINGS_PATH.into(),
        };
        Ok(page_path)
    }

    /// Fails unless a server holds the folder and this user can read its secret.
    fn find_own_server(&self, folder: &Path) -> Result<ServerAddress> {
        let server = match untaken_store::server_address(folder) {
            Some(server) if untaken_store::is_in_use(folder) => server,
            _ => {
                return Err(CliError::usage(format!(
                    "no server is serving {}; start one with: untaken serve{}",
                    folder.display(),
                    self.location.as_flags()
                )));
            }
        };
        if server.secret.is_none() {
            return Err(CliError::usage(format!(
                "only the user who started the server at {} can get its link",
                server.url
            )));
        }
        Ok(server)
    }
}

/// The address of a page. Until the store has tokens, it also signs the browser in.
pub(super) fn link(server: &ServerAddress, page_path: &str, has_tokens: bool) -> String {
    let url = format!("{}{page_path}", server.url);
    match &server.secret {
        Some(secret) if !has_tokens => {
            format!("{url}?token={}", untaken_server::link_secret(secret))
        }
        _ => url,
    }
}

/// Any local user can read a program's arguments, so the browser is not given the link itself. It
/// gets a private file that redirects there.
fn open_in_browser(link: &str, folder: &Path) -> io::Result<()> {
    let redirect_file = write_redirect_file(link, folder)?;
    open::that_detached(std::path::absolute(redirect_file)?)
}

fn write_redirect_file(link: &str, folder: &Path) -> io::Result<PathBuf> {
    let path = folder.join("open.html");
    // Only its owner can read a temporary file.
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    write!(
        file,
        "<!DOCTYPE html><meta http-equiv=\"refresh\" content=\"0; url={link}\"><title>Untaken</title>"
    )?;
    file.persist(&path)?;
    Ok(path)
}
