//! Measures what the sandbox adds to starting an agent's process, and to each rollout.
//!
//! `cargo bench --bench sandbox -- FIXTURE COMMAND…`
#![expect(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

use std::process::Command;
use std::time::Instant;

const ROUNDS: usize = 7;
const MANY_ROLLOUTS: u32 = 201;

/// The shortest times, in milliseconds, that a gate has taken with some flags.
struct BestTimes {
    flags: &'static [&'static str],
    one_rollout: f64,
    many_rollouts: f64,
}

impl BestTimes {
    fn new(flags: &'static [&'static str]) -> Self {
        Self {
            flags,
            one_rollout: f64::MAX,
            many_rollouts: f64::MAX,
        }
    }

    fn measure_again(&mut self, fixture: &str, agent: &[String]) {
        self.one_rollout = self
            .one_rollout
            .min(time_gate(fixture, agent, 1, self.flags));
        self.many_rollouts =
            self.many_rollouts
                .min(time_gate(fixture, agent, MANY_ROLLOUTS, self.flags));
    }

    fn per_rollout(&self) -> f64 {
        (self.many_rollouts - self.one_rollout) / f64::from(MANY_ROLLOUTS - 1)
    }
}

fn main() {
    let arguments: Vec<String> = std::env::args()
        .skip(1)
        .filter(|argument| argument != "--bench")
        .collect();
    let Some((fixture, agent)) = arguments.split_first() else {
        println!("Give a fixture, and the command that runs its agent.");
        return;
    };
    // The two take turns, so that other work on the machine affects both alike.
    let mut plain = BestTimes::new(&["--no-sandbox"]);
    let mut sandboxed = BestTimes::new(&[]);
    for _ in 0..ROUNDS {
        plain.measure_again(fixture, agent);
        sandboxed.measure_again(fixture, agent);
    }
    println!(
        "start, with the self-test  {:.0} ms, and {:+.0} ms in the sandbox",
        plain.one_rollout,
        sandboxed.one_rollout - plain.one_rollout
    );
    println!(
        "rollout                    {:.1} ms, and {:.2} times that in the sandbox",
        plain.per_rollout(),
        sandboxed.per_rollout() / plain.per_rollout()
    );
}

/// The milliseconds that a gate takes to replay the fixture so many times in one process.
fn time_gate(fixture: &str, agent: &[String], rollouts: u32, flags: &[&str]) -> f64 {
    let rules = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&rules, "[[rule]]\nbudget = { actions = 1000 }").unwrap();
    let mut gate = Command::new(env!("CARGO_BIN_EXE_untaken"));
    gate.arg("gate").arg(rules.path()).arg(fixture);
    gate.args(["--jobs", "1", "-n", &rollouts.to_string()]);
    gate.args(flags).arg("--").args(agent);

    let started = Instant::now();
    let output = gate.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    started.elapsed().as_secs_f64() * 1000.0
}
