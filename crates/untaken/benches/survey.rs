//! The commands that read every stored run, on a store and then on one ten times its size.
#![expect(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rand::{Rng, SeedableRng};
use serde_json::{Value, json};
use untaken_sdk::{Candidate, Decision, Effect, Failure, Policy, Settings, Tool, Workflow};
use wait4::Wait4;

const SIZES: [u32; 2] = [10_000, 100_000];
const DECISIONS: u32 = 10;
const RULES: &str = r#"
    [[rule]]
    action = "refund"
    only_after = "lookup"
    [[rule]]
    action = "refund"
    require = "action.args.amount <= 1000"
    [[rule]]
    each = "decision"
    require = "!decision.candidates.exists(c, c.selected && c.expected_latency_ms > 7000)"
"#;

fn policy(max: u32) -> String {
    format!(
        "version = 'v{max}'\n[[constraint]]\nname = 'sla'\nreason = 'too_slow'\nfield = 'expected_latency_ms'\nmax = {max}\n"
    )
}

fn untaken(folder: &Path, arguments: &[&str]) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_untaken"));
    command.args(arguments).args(["--data", "data"]).current_dir(folder).stdout(Stdio::piped()).spawn().unwrap()
}

/// Records runs through the SDK, and returns how many of their decisions the stricter policy makes otherwise.
fn record(runs: std::ops::Range<u32>) -> u64 {
    let [loose, strict] = [7000, 4000].map(|max| Policy::parse(&policy(max)).unwrap());
    let (lookup, refund) =
        (Tool::new("lookup", Effect::Read), Tool::new("refund", Effect::Irreversible).safe(["amount"]));
    let (mut random, mut flipped) = (rand::rngs::StdRng::seed_from_u64(runs.start.into()), 0);
    for run in runs {
        let work = || {
            for _ in 0..DECISIONS {
                let candidates = ["cache", "replica", "warehouse"].map(|name| {
                    Candidate::new(name).score(random.random()).expected_latency_ms(random.random_range(0..9000))
                });
                let again = strict.rank("route", candidates.to_vec()).into_iter().find(|(_, closed)| closed.is_none());
                flipped += u64::from(
                    Decision::new("route", candidates).decide().name() != again.as_ref().map(|it| it.0.name()),
                );
            }
            lookup.call(json!({ "order_id": format!("ORD-{run}") }), |_| Ok::<_, Failure>(run % 1000))?;
            refund.call(json!({ "amount": run % 1000 }), |_| Ok(()))
        };
        Workflow::new("bench")
            .session(format!("{}-{}", run % 2, run / 4))
            .policy(loose.clone())
            .run(&(), work)
            .unwrap();
        assert!(run % 1000 != 999 || untaken_sdk::flush(Duration::from_secs(120)));
    }
    flipped
}

/// Its report, its seconds, and its peak memory in MiB.
fn measure(folder: &Path, arguments: &[&str]) -> (Value, f64, u64) {
    let (began, mut child) = (Instant::now(), untaken(folder, &[arguments, &["--json"]].concat()));
    let report = serde_json::from_reader(BufReader::new(child.stdout.take().unwrap())).unwrap();
    let peak = child.wait4().unwrap().rusage.maxrss >> 20;
    (report, began.elapsed().as_secs_f64(), peak)
}

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    std::fs::write(folder.join("rules.toml"), RULES).unwrap();
    std::fs::write(folder.join("strict.toml"), policy(4000)).unwrap();
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let (mut untaken_sdk, mut recorded, mut flipped) = (None, 0, 0);
    println!("| Command | Runs | Envelopes | Runs a second | Peak memory |\n|---|---|---|---|---|");
    for runs in SIZES {
        let mut server = untaken(folder, &["serve", "--listen", &address, "--grpc-listen", "127.0.0.1:0"]);
        BufReader::new(server.stdout.as_mut().unwrap())
            .lines()
            .find(|line| line.as_ref().unwrap().starts_with("Then:"));
        untaken_sdk.get_or_insert_with(|| Settings::default().endpoint(format!("http://{address}")).init());
        flipped += record(std::mem::replace(&mut recorded, runs)..runs);
        measure(folder, &["maintain"]);
        server.kill().and(server.wait()).unwrap();

        let commands: [(&[&str], _, _); 4] = [
            (&["whatif", "--policy", "strict.toml"], "/flipped", json!(flipped)),
            (&["gate", "rules.toml"], "/rules/2/matched", json!(runs * DECISIONS)),
            (&["diff", "session=0-*", "session=1-*"], "/runs/1", json!(runs / 2)),
            (&["doctor"], "/workflows/0/runs", json!(runs)),
        ];
        for (arguments, figure, expected) in commands {
            let (report, seconds, peak) = measure(folder, arguments);
            assert_eq!(report.pointer(figure), Some(&expected), "{figure} of {}", arguments[0]);
            println!(
                "| `{}` | {runs} | {} | {:.0} | {peak} MiB |",
                arguments[0],
                runs * DECISIONS,
                f64::from(runs) / seconds
            );
        }
    }
}
