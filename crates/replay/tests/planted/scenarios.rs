//! Small agents in which a cause has been planted, so that the true leverage of every step is
//! known.
//!
//! Each agent is a series of chance events. In its recorded run, every one of those events happens,
//! and the outcome is bad. For example, "one pivot" goes wrong if a single choice with a chance of
//! 0.3 is made. The risk is 0.3 before that choice and 1 after it, so its leverage is 0.7.

/// Each agent is padded to this many sites with choices that affect nothing.
pub(crate) const SITE_COUNT: usize = 40;

/// The boundaries that an agent can cross.
pub(crate) trait Environment {
    /// Runs a chooser that picks `yes` with this chance, and returns whether it did.
    fn choose(&mut self, name: &str, chance: f64) -> bool;
    /// Reads a document that is true or false. If `chance` is given, the document has a simulator
    /// that makes it true with that chance.
    fn observe(&mut self, name: &str, chance: Option<f64>) -> bool;
    /// Calls a read tool whose simulator fails with this chance, and returns whether it failed.
    fn read_fails(&mut self, name: &str, chance: f64) -> bool;
    fn write(&mut self, name: &str, argument: bool);
}

pub(crate) struct Scenario {
    pub(crate) name: &'static str,
    /// The name and the true leverage of each site that has any, with the main cause first.
    pub(crate) leverages: &'static [(&'static str, f64)],
    /// The rollouts that `blame` may use.
    pub(crate) budget: u32,
    /// How many sites `agent` has in its recorded run.
    agent_site_count: usize,
    /// Returns true if the outcome is bad.
    agent: fn(&mut dyn Environment) -> bool,
}

pub(crate) const SCENARIOS: [Scenario; 11] = [
    Scenario {
        name: "one pivot",
        leverages: &[("pivot", 0.7)],
        budget: 100,
        agent_site_count: 1,
        agent: one_pivot,
    },
    Scenario {
        name: "decoy",
        leverages: &[("pivot", 0.7)],
        budget: 100,
        agent_site_count: 3,
        agent: decoy,
    },
    Scenario {
        name: "stale document",
        leverages: &[("rules", 0.64), ("decide", 0.1)],
        budget: 150,
        agent_site_count: 4,
        agent: stale_document,
    },
    Scenario {
        name: "both of two",
        leverages: &[("second", 0.7), ("first", 0.21)],
        budget: 150,
        agent_site_count: 2,
        agent: both_of_two,
    },
    Scenario {
        name: "either of two",
        leverages: &[("first", 0.49)],
        budget: 150,
        agent_site_count: 2,
        agent: either_of_two,
    },
    Scenario {
        name: "recovered error",
        leverages: &[("pivot", 0.7), ("fetch", 0.049), ("recover", -0.07)],
        budget: 150,
        agent_site_count: 3,
        agent: recovered_error,
    },
    Scenario {
        name: "weak check",
        leverages: &[("pivot", 0.63), ("miss", 0.1)],
        budget: 150,
        agent_site_count: 2,
        agent: weak_check,
    },
    Scenario {
        name: "usually bad",
        leverages: &[("pivot", 0.2)],
        budget: 40,
        agent_site_count: 1,
        agent: usually_bad,
    },
    Scenario {
        name: "always bad",
        leverages: &[],
        budget: 100,
        agent_site_count: 2,
        agent: always_bad,
    },
    Scenario {
        name: "retries",
        leverages: &[("pivot", 0.7)],
        budget: 100,
        agent_site_count: 7,
        agent: retries,
    },
    Scenario {
        name: "payment",
        leverages: &[("pivot", 0.7)],
        budget: 100,
        agent_site_count: 2,
        agent: payment,
    },
];

fn one_pivot(environment: &mut dyn Environment) -> bool {
    environment.choose("pivot", 0.3)
}

/// The decoy's value flows into the bad write, but has no effect on the outcome.
fn decoy(environment: &mut dyn Environment) -> bool {
    let argument = environment.choose("decoy", 0.5);
    let is_bad = environment.choose("pivot", 0.3);
    let tool = if is_bad { "execute" } else { "hold" };
    environment.write(tool, argument);
    is_bad
}

/// One of three documents, when it is stale, makes a bad decision likely.
fn stale_document(environment: &mut dyn Environment) -> bool {
    environment.observe("news", Some(0.5));
    let is_stale = environment.observe("rules", Some(0.2));
    environment.observe("faq", Some(0.5));
    environment.choose("decide", if is_stale { 0.9 } else { 0.1 })
}

fn both_of_two(environment: &mut dyn Environment) -> bool {
    let first = environment.choose("first", 0.3);
    let second = environment.choose("second", 0.3);
    first && second
}

fn either_of_two(environment: &mut dyn Environment) -> bool {
    let first = environment.choose("first", 0.3);
    let second = environment.choose("second", 0.3);
    first || second
}

/// The recorded run recovers from an error, and then goes wrong for another reason.
fn recovered_error(environment: &mut dyn Environment) -> bool {
    if environment.read_fails("fetch", 0.3) {
        let has_recovered = environment.choose("recover", 0.9);
        if !has_recovered {
            return true;
        }
    }
    environment.choose("pivot", 0.3)
}

/// A check follows the bad choice, but usually misses it.
fn weak_check(environment: &mut dyn Environment) -> bool {
    if !environment.choose("pivot", 0.3) {
        return false;
    }
    environment.choose("miss", 0.9)
}

fn usually_bad(environment: &mut dyn Environment) -> bool {
    environment.choose("pivot", 0.8)
}

/// A prompt that has no simulator misleads the agent every time.
fn always_bad(environment: &mut dyn Environment) -> bool {
    let is_misled = environment.observe("prompt", None);
    environment.choose("decide", if is_misled { 1.0 } else { 0.0 })
}

/// Harmless failures and retries come before the cause, and their number varies.
fn retries(environment: &mut dyn Environment) -> bool {
    for _attempt in 0..3 {
        if !environment.read_fails("poll", 0.5) {
            break;
        }
        if !environment.choose("retry", 0.5) {
            break;
        }
    }
    environment.choose("pivot", 0.3)
}

/// The write that does the damage only carries out the bad choice.
fn payment(environment: &mut dyn Environment) -> bool {
    let is_bad = environment.choose("pivot", 0.3);
    environment.write("pay", is_bad);
    is_bad
}

impl Scenario {
    /// How many choices that affect nothing are added to the agent.
    pub(crate) fn padding_count(&self) -> usize {
        SITE_COUNT - self.agent_site_count
    }

    /// The true leverage of the site with this name.
    pub(crate) fn true_leverage(&self, site_name: &str) -> f64 {
        match self.leverages.iter().find(|(name, _)| *name == site_name) {
            Some((_, leverage)) => *leverage,
            None => 0.0,
        }
    }

    /// Plays the agent with `leading_padding` of the padding before it and the rest after it.
    /// Returns true if the outcome is bad.
    pub(crate) fn play(&self, leading_padding: usize, environment: &mut dyn Environment) -> bool {
        for number in 0..leading_padding {
            environment.choose(&format!("pad{number}"), 0.5);
        }
        let is_bad = (self.agent)(environment);
        for number in leading_padding..self.padding_count() {
            environment.choose(&format!("pad{number}"), 0.5);
        }
        is_bad
    }
}
