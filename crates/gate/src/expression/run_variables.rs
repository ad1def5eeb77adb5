//! The variables whose values are the same at every step of a run.

pub(super) struct RunVariable {
    pub(super) name: &'static str,
    holds: RunPart,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RunPart {
    Overview,
    /// Rows from the whole run, including those after the judged step.
    Steps,
    Gaps,
    Notes,
}

pub(super) const RUN_VARIABLES: [RunVariable; 10] = [
    variable("run", RunPart::Overview),
    variable("actions", RunPart::Steps),
    variable("decisions", RunPart::Steps),
    variable("candidates", RunPart::Steps),
    variable("approvals", RunPart::Steps),
    variable("observations", RunPart::Steps),
    variable("influences", RunPart::Steps),
    variable("commitments", RunPart::Steps),
    variable("gaps", RunPart::Gaps),
    variable("notes", RunPart::Notes),
];

const fn variable(name: &'static str, holds: RunPart) -> RunVariable {
    RunVariable { name, holds }
}

impl RunPart {
    /// The names of the variables that hold this part.
    pub(crate) fn variables(self) -> impl Iterator<Item = &'static str> {
        let all = RUN_VARIABLES.iter();
        all.filter(move |variable| variable.holds == self)
            .map(|variable| variable.name)
    }
}
