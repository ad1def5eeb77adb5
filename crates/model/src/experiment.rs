//! Measurements: the figures that were measured by replaying a run.

use untaken_vocabulary::{Evidence, closed_set};

use crate::Text;
use crate::id::SpanId;
use crate::table::{closed_set_cell, table};
use crate::time::Time;

closed_set! {
    /// What a measurement measures.
    Measure {
        /// How much one step raised the chance of a bad outcome.
        Leverage = "leverage",
        /// How much one part of a model's context raised that chance.
        Context = "context",
        /// The same, for a part that the call merely needed.
        Needed = "needed",
        /// The chance that remains with only the parts that the call needs, if none tipped it.
        Habit = "habit",
        /// How much an intervention changed that chance, against a replayed control.
        Effect = "effect",
        /// The chance that remains after the smallest safe intervention.
        Repair = "repair",
        /// The chance of a bad outcome at the start of the run.
        Baseline = "baseline",
        /// How often a decision that was made again had one choice.
        Choice = "choice",
    }
}
closed_set_cell!(Measure);

closed_set! {
    /// What a part of a model's context is.
    PartKind {
        /// A paragraph of the instructions.
        Instructions = "instructions",
        /// A retrieved document.
        Document = "document",
        /// Something else that the agent observed.
        Observation = "observation",
        /// A tool's description.
        Description = "description",
        /// A tool's result.
        Result = "result",
        /// A field or a passage of a tool's result.
        Field = "field",
        /// A message of the user, or a passage of one.
        User = "user",
        /// An earlier reply of the model, or a passage of one.
        Reply = "reply",
    }
}
closed_set_cell!(PartKind);

impl PartKind {
    /// Says what a part is. `name` is that of the document, the observation or the tool.
    pub fn describe(self, name: Option<&str>) -> String {
        let tool = name.unwrap_or("a tool");
        match (self, name) {
            (Self::Instructions, _) => "a paragraph of the instructions".into(),
            (Self::Document, Some(name)) => format!("the retrieved document {name}"),
            (Self::Document, None) => "a retrieved document".into(),
            (Self::Observation, Some(name)) => format!("the observation {name}"),
            (Self::Observation, None) => "an observation".into(),
            (Self::Description, _) => format!("the description of {tool}"),
            (Self::Result, _) => format!("the result of {tool}"),
            (Self::Field, _) => format!("a part of the result of {tool}"),
            (Self::User, _) => "something that the user said".into(),
            (Self::Reply, _) => "something that the model said earlier".into(),
        }
    }
}

table! {
    /// One row for each figure that `replay` or `blame` measured on a run.
    // The API has published the schema under this name.
    #[schemars(rename = "Finding")]
    "experiments" => Measurement {
        /// When the experiment ended. All measurements of one experiment have the same time.
        measured_at: Option<Time>,
        /// What counted as a bad outcome.
        bad: Option<Text>,
        /// `leverage`, `effect`, `repair`, `baseline` or `choice`.
        measure: Measure,
        /// The site, the intervention, or what was chosen.
        subject: Text,
        /// The site's span.
        span_id: Option<SpanId>,
        /// The figure.
        value: f64,
        /// The lower end of its 95% interval.
        low: f64,
        /// The upper end of that interval.
        high: f64,
        /// For a leverage or an effect, the chance of a bad outcome without the step or the
        /// intervention.
        risk_before: Option<f64>,
        /// Whether `blame` confirmed the step or the part as a cause.
        is_cause: bool,
        /// How many rollouts the figure is based on.
        rollouts: i64,
        /// Always `measured`.
        evidence: Evidence,
        /// For a part of a model's context: `instructions`, `document`, `observation`,
        /// `description`, `result`, `field`, `user` or `reply`. Its text is never stored.
        part_kind: Option<PartKind>,
        /// The name of the part's document, observation or tool.
        part_name: Option<Text>,
        /// The index of the part's message in the prompt of the model call `span_id`.
        part_message: Option<i64>,
        /// The index of its block in that message.
        part_block: Option<i64>,
        /// The byte of that block's text at which it starts.
        part_start: Option<i64>,
        /// The byte at which it ends.
        part_end: Option<i64>,
        /// Parts that have the same number in one experiment stand in for each other: the figure
        /// is for putting one back when all of them are gone.
        part_group: Option<i64>,
    }
}

impl Measurement {
    /// The subject of a `choice` in which the model replied in words, and called no tool.
    pub const REPLY: &str = "(a reply in words)";
}
