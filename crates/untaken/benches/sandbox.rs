//! What the sandbox adds to starting an agent's process, and to each rollout.
//!
//! `cargo bench --bench sandbox -- FIXTURE COMMAND…`
#![expect(clippy::unwrap_used, reason = "a benchmark")]

use std::process::Command;
use std::time::Instant;

const ROUNDS: usize = 7;
const ROLLOUTS: u32 = 201;

/// The milliseconds that a gate takes to replay the fixture so many times in one process.
fn milliseconds(fixture: &str, agent: &[String], rollouts: u32, flags: &[&str]) -> f64 {
    let rules = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&rules, "[[rule]]\nbudget = { actions = 1000 }").unwrap();
    let mut gate = Command::new(env!("CARGO_BIN_EXE_untaken"));
    gate.arg("gate")
        .arg(rules.path())
        .args([fixture, "--jobs", "1", "-n", &rollouts.to_string()]);
    gate.args(flags).arg("--").args(agent);
    let began = Instant::now();
    let output = gate.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    began.elapsed().as_secs_f64() * 1000.0
}

fn main() {
    let arguments: Vec<_> = std::env::args()
        .skip(1)
        .filter(|argument| argument != "--bench")
        .collect();
    let Some((fixture, agent)) = arguments.split_first() else {
        return println!("Give a fixture, and the command that plays it.");
    };
    // The least of several rounds, taken in turn, so that other work on the machine weighs on neither side.
    let mut least = [[f64::MAX; 2]; 2];
    for _ in 0..ROUNDS {
        for (side, flags) in [&["--no-sandbox"][..], &[]].into_iter().enumerate() {
            for (length, rollouts) in [1, ROLLOUTS].into_iter().enumerate() {
                least[side][length] =
                    least[side][length].min(milliseconds(fixture, agent, rollouts, flags));
            }
        }
    }
    let [plain, confined] = least.map(|[one, many]| (one, (many - one) / f64::from(ROLLOUTS - 1)));
    println!(
        "start, with the proof  {:.0} ms, and {:+.0} ms in the sandbox",
        plain.0,
        confined.0 - plain.0
    );
    println!(
        "rollout                {:.1} ms, and {:.2} times that in the sandbox",
        plain.1,
        confined.1 / plain.1
    );
}
