use std::io::{self, Write};
use std::path::{Path, PathBuf};

use untaken_ledger::PublicKey;
use untaken_reports::Verified;
use untaken_store::bundle;

use crate::error::{Error, Result};
use crate::input::{self, in_file};
use crate::location::Location;
use crate::terminal::{BAD, BOLD, DIM, count, inert, note, number, print_json, stdout};

#[derive(clap::Args)]
#[command(after_help = "Exit codes: 0 all is as it was written; 1 something has changed.")]
pub(crate) struct Verify {
    /// A folder that `untaken export` wrote [default: the store, with every tenant]
    #[arg(requires = "public_key", conflicts_with_all = ["checkpoint", "save_checkpoint"])]
    bundle: Option<PathBuf>,
    /// The ledger's public key, or a file that holds it. Get it by another way than the thing that it checks
    #[arg(long, value_name = "KEY")]
    public_key: Option<String>,
    /// A checkpoint that was kept elsewhere, or a folder of them: the ledger must only have grown since
    #[arg(long, value_name = "PATH")]
    checkpoint: Vec<PathBuf>,
    /// If all is well, write the latest checkpoint to this file. One that is there is checked first
    #[arg(long, value_name = "FILE")]
    save_checkpoint: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    location: Location,
}

fn public_key(typed: &str) -> Result<PublicKey> {
    let text = if Path::new(typed).is_file() {
        input::text(Path::new(typed))?
    } else {
        typed.into()
    };
    text.parse()
        .map_err(|why| Error::usage(format!("--public-key: {why}, nor a file that holds one")))
}

impl Verify {
    /// Each after its name. Of a folder, which every tenant's go to, it takes this ledger's. If there are none, the
    /// ledger may have been replaced, so it takes the others.
    fn checkpoints(&self, key: Option<&PublicKey>) -> Result<Vec<(String, String)>> {
        let mut all = Vec::new();
        for path in &self.checkpoint {
            let (mut files, origin) = (
                vec![path.clone()],
                key.map(|key| format!("{}\n", key.name()))
                    .unwrap_or_default(),
            );
            if path.is_dir() {
                let entries = path
                    .read_dir()
                    .map_err(|error| in_file(path, error))?
                    .flatten()
                    .map(|entry| entry.path());
                files = entries
                    .filter(|it| it.extension().is_some_and(|it| it == "checkpoint"))
                    .collect();
                files.sort();
            }
            let (mut own, mut others) = (Vec::new(), Vec::new());
            for file in files {
                let note = input::text(&file)?;
                let is_anothers = path.is_dir()
                    && note.starts_with("untaken/")
                    && !note.replace('\r', "").starts_with(&origin);
                if is_anothers { &mut others } else { &mut own }
                    .push((file.display().to_string(), note));
            }
            if own.is_empty() && others.is_empty() {
                return Err(in_file(path, "it holds no checkpoint"));
            }
            all.extend(if own.is_empty() { others } else { own });
        }
        Ok(all)
    }

    fn of_store(&self, public_key: Option<PublicKey>) -> Result<Verified> {
        self.location.must_hold_store()?;
        let backend = self.location.open(untaken_store::Access::Read)?;
        let mut verified = backend.ask(untaken_server::Verify {
            public_key,
            checkpoints: Vec::new(),
            every_tenant: self.location.tenant.is_none(),
        })?;
        if let Some(tenant) = self
            .location
            .tenant
            .as_ref()
            .filter(|_| verified.public_key.is_none() && verified.faults.is_empty())
        {
            return Err(Error::usage(format!("the store has no tenant `{tenant}`")));
        }
        let earlier = self.checkpoints(verified.public_key.as_ref())?;
        // A request has room for this many.
        for checkpoints in earlier.chunks(4000).map(Vec::from) {
            let more = backend.ask(untaken_server::Verify {
                public_key: verified.public_key.clone(),
                checkpoints,
                every_tenant: false,
            })?;
            verified.checkpoints += more.checkpoints;
            verified.faults.extend(Vec::from_iter(
                more.faults
                    .into_iter()
                    .filter(|it| !verified.faults.contains(it)),
            ));
        }
        Ok(verified)
    }

    pub(crate) fn run(mut self) -> Result {
        // What is there may be the proof that history has changed, or no checkpoint at all.
        let is_taken =
            |path: &PathBuf| path.metadata().is_ok_and(|it| it.is_file() && it.len() > 0);
        if let Some(path) = self.save_checkpoint.clone().filter(is_taken) {
            if !input::text(&path)?.starts_with("untaken/") {
                return Err(in_file(
                    &path,
                    "it is not a checkpoint, and would be lost; give another name",
                ));
            }
            self.checkpoint.push(path);
        }
        let verified = match (
            &self.bundle,
            self.public_key.as_deref().map(public_key).transpose()?,
        ) {
            (Some(folder), _) if !bundle::FILES.iter().any(|name| folder.join(name).exists()) => {
                return Err(in_file(folder, "it is not a bundle of evidence"));
            }
            (Some(folder), Some(key)) => {
                let names = folder
                    .read_dir()
                    .into_iter()
                    .flatten()
                    .flatten()
                    .map(|entry| entry.file_name().display().to_string());
                names
                    .filter(|it| !it.starts_with('.') && !bundle::FILES.contains(&it.as_str()))
                    .for_each(|it| {
                        note(&format!(
                            "{it} is no part of the bundle, and is not checked"
                        ))
                    });
                let read = |name: &str| {
                    Some((
                        name.into(),
                        String::from_utf8_lossy(&std::fs::read(folder.join(name)).ok()?).into(),
                    ))
                };
                bundle::check(&bundle::FILES.into_iter().filter_map(read).collect(), &key)
            }
            (_, key) => self.of_store(key)?,
        };
        let printed = if self.json {
            print_json(&verified)
        } else {
            self.tell(&verified, &mut stdout())
        };
        if !verified.faults.is_empty() {
            return Err(Error::Difference);
        } else if let Some(path) = &self.save_checkpoint {
            crate::output::write(
                path,
                verified.checkpoint.as_deref().ok_or_else(|| {
                    Error::undetermined("the ledger is empty, and has no checkpoint")
                })?,
            )?;
        }
        Ok(printed?)
    }

    fn tell(&self, verified: &Verified, out: &mut impl Write) -> io::Result<()> {
        let entries = format!(
            "{} ledger {}",
            number(verified.entries),
            if verified.entries == 1 {
                "entry"
            } else {
                "entries"
            }
        );
        if !verified.faults.is_empty() {
            writeln!(out, "{BAD}The record has changed.{BAD:#}")?;
            verified
                .faults
                .iter()
                .try_for_each(|fault| writeln!(out, "  {}", inert(fault)))?;
        } else if self.bundle.is_some() {
            writeln!(
                out,
                "{BOLD}Verified{BOLD:#} {} and {entries} against the key.",
                count(verified.runs, "run")
            )?;
        } else {
            writeln!(
                out,
                "{BOLD}Verified{BOLD:#} {entries} and {}.",
                count(verified.cold_files, "cold file")
            )?;
            writeln!(
                out,
                "The catalog agrees with them, and with {}.",
                count(verified.hot_files, "hot file")
            )?;
            if let [first, _, ..] = &verified.tenants[..] {
                let all =
                    Vec::from_iter(verified.tenants.iter().map(ToString::to_string)).join(", ");
                writeln!(
                    out,
                    "That covers the tenants {all}. Each has a key and checkpoints of its own; any here are of {first}."
                )?;
            }
            match verified.checkpoints {
                0 => writeln!(
                    out,
                    "{DIM}Whoever has the store's key could have rewritten all of it. Only a --checkpoint that was kept elsewhere rules that out.{DIM:#}"
                )?,
                held => writeln!(
                    out,
                    "The ledger has only grown since {}.",
                    count(held, "checkpoint")
                )?,
            }
            verified
                .public_key
                .iter()
                .try_for_each(|key| writeln!(out, "Public key: {}", inert(&key.to_string())))?;
        }
        out.flush()
    }
}
