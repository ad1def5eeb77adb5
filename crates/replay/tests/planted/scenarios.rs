//! Agents with planted causes, whose leverages are known exactly. Each is padded with inert choices to 40 sites.

pub(crate) const SITES: usize = 40;

/// The boundaries that the agents cross. A recorded run is one in which every chance came up.
pub(crate) trait Harness {
    /// Whether a chooser picks `yes`, which it does with this chance.
    fn choose(&mut self, name: &str, chance: f64) -> bool;
    /// Whether a document reads `true`. With a chance, it has a simulator.
    fn observe(&mut self, name: &str, chance: Option<f64>) -> bool;
    /// Whether a read fails, which its simulator does with this chance.
    fn fails(&mut self, name: &str, chance: f64) -> bool;
    fn write(&mut self, name: &str, argument: bool);
}

pub(crate) struct Row {
    pub(crate) name: &'static str,
    /// Every site that is not listed has none.
    pub(crate) leverages: &'static [(&'static str, f64)],
    pub(crate) budget: u32,
    sites: usize,
    /// Returns whether the outcome is bad.
    core: fn(&mut dyn Harness) -> bool,
}

const fn row(
    name: &'static str,
    leverages: &'static [(&'static str, f64)],
    budget: u32,
    sites: usize,
    core: fn(&mut dyn Harness) -> bool,
) -> Row {
    Row {
        name,
        leverages,
        budget,
        sites,
        core,
    }
}

pub(crate) const ROWS: [Row; 11] = [
    row("one pivot", &[("pivot", 0.7)], 100, 1, |it| {
        it.choose("pivot", 0.3)
    }),
    row("decoy", &[("pivot", 0.7)], 100, 3, |it| {
        let (argument, is_bad) = (it.choose("decoy", 0.5), it.choose("pivot", 0.3));
        it.write(if is_bad { "execute" } else { "hold" }, argument);
        is_bad
    }),
    row(
        "stale document",
        &[("rules", 0.64), ("decide", 0.1)],
        150,
        4,
        |it| {
            let [_, is_stale, _] = [("news", 0.5), ("rules", 0.2), ("faq", 0.5)]
                .map(|(name, chance)| it.observe(name, Some(chance)));
            it.choose("decide", if is_stale { 0.9 } else { 0.1 })
        },
    ),
    row(
        "both of two",
        &[("second", 0.7), ("first", 0.21)],
        150,
        2,
        |it| it.choose("first", 0.3) & it.choose("second", 0.3),
    ),
    row("either of two", &[("first", 0.49)], 150, 2, |it| {
        it.choose("first", 0.3) | it.choose("second", 0.3)
    }),
    row(
        "recovered error",
        &[("pivot", 0.7), ("fetch", 0.049), ("recover", -0.07)],
        150,
        3,
        |it| it.fails("fetch", 0.3) && !it.choose("recover", 0.9) || it.choose("pivot", 0.3),
    ),
    row(
        "weak check",
        &[("pivot", 0.63), ("miss", 0.1)],
        150,
        2,
        |it| it.choose("pivot", 0.3) && it.choose("miss", 0.9),
    ),
    row("usually bad", &[("pivot", 0.2)], 40, 1, |it| {
        it.choose("pivot", 0.8)
    }),
    row("always bad", &[], 100, 2, |it| {
        let is_misled = it.observe("prompt", None);
        it.choose("decide", if is_misled { 1.0 } else { 0.0 })
    }),
    row("retries", &[("pivot", 0.7)], 100, 7, |it| {
        _ = (0..3).all(|_| it.fails("poll", 0.5) && it.choose("retry", 0.5));
        it.choose("pivot", 0.3)
    }),
    row("payment", &[("pivot", 0.7)], 100, 2, |it| {
        let is_bad = it.choose("pivot", 0.3);
        it.write("pay", is_bad);
        is_bad
    }),
];

impl Row {
    /// The number of places that its core can have.
    pub(crate) fn places(&self) -> usize {
        SITES - self.sites + 1
    }

    pub(crate) fn play(&self, place: usize, harness: &mut dyn Harness) -> bool {
        let pad =
            |harness: &mut dyn Harness, number| _ = harness.choose(&format!("pad{number}"), 0.5);
        (0..place).for_each(|number| pad(harness, number));
        let is_bad = (self.core)(harness);
        (place..SITES - self.sites).for_each(|number| pad(harness, number));
        is_bad
    }
}
