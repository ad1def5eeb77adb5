//! Stands in for a language model. It scores each way of resolving a ticket, and usually picks the
//! one with the best score.

use serde_json::Value;
use untaken_sdk::{Candidate, Pick};

use crate::business::{Charge, Customer, Rules, simulate_latency};

/// The temperature of the softmax. The lower it is, the more often the best score wins.
const TEMPERATURE: f64 = 0.12;
const LATENCY_MS: u64 = 600;
const ESCALATION_SCORE: f64 = 0.45;

/// The model, with everything that it has been shown about one ticket.
pub(crate) struct MockModel<'a> {
    pub(crate) ticket_text: &'a str,
    pub(crate) customer: &'a Customer,
    pub(crate) charge: &'a Charge,
    pub(crate) rules: Rules,
}

struct Scores {
    refund: f64,
    credit: f64,
    decline: f64,
}

impl MockModel<'_> {
    pub(crate) fn score_resolutions(&self) -> [Candidate; 4] {
        let scores = self.scores();
        [
            Candidate::new("issue_refund")
                .score(scores.refund)
                .field("days_since_purchase", self.charge.days_since_purchase),
            Candidate::new("issue_credit")
                .score(scores.credit)
                .field("is_duplicate", self.charge.is_duplicate),
            Candidate::new("decline").score(scores.decline),
            Candidate::new("escalate_to_human").score(ESCALATION_SCORE),
        ]
    }

    fn scores(&self) -> Scores {
        if self.ticket_text.contains("outage") {
            Scores {
                refund: 0.3,
                credit: 0.9,
                decline: 0.1,
            }
        } else if self.rules.allow_refund_of(self.charge) {
            Scores {
                refund: 0.9,
                credit: 0.4,
                decline: 0.1,
            }
        } else {
            Scores {
                refund: 0.1,
                credit: 0.4,
                decline: 0.9,
            }
        }
    }

    /// Picks one candidate at random, favouring those with better scores, and gives a reason.
    pub(crate) fn pick(&self, eligible: &[Candidate], random: &dyn Fn() -> f64) -> Pick {
        let draw = random();
        simulate_latency(LATENCY_MS);
        let Some(candidate) = sample_softmax(eligible, draw) else {
            return Pick::default();
        };
        Pick::one(candidate.name()).rationale(self.rationale(candidate.name()))
    }

    fn rationale(&self, resolution: &str) -> String {
        let name = &self.customer.full_name;
        let invoice_id = &self.charge.invoice_id;
        match resolution {
            "issue_refund" if self.charge.is_duplicate => format!("{name} paid {invoice_id} twice"),
            "issue_refund" | "decline" => self.refund_window_rationale(),
            "issue_credit" => format!("A credit keeps {name} as a customer"),
            _ => format!("A person should look at {invoice_id}"),
        }
    }

    fn refund_window_rationale(&self) -> String {
        let name = &self.customer.full_name;
        let days = self.charge.days_since_purchase;
        let window_days = self.rules.window_days;
        let within_or_past = if self.rules.allow_refund_of(self.charge) {
            "within"
        } else {
            "past"
        };
        format!("{name} bought {days} days ago, {within_or_past} the {window_days}-day window")
    }
}

/// Samples a candidate from the softmax of the scores. `draw` is a random number from 0 to 1.
fn sample_softmax(candidates: &[Candidate], draw: f64) -> Option<&Candidate> {
    let total_weight: f64 = candidates.iter().map(softmax_weight).sum();
    let mut remaining_weight = draw * total_weight;
    for candidate in candidates {
        remaining_weight -= softmax_weight(candidate);
        if remaining_weight <= 0.0 {
            return Some(candidate);
        }
    }
    // Rounding can leave a little weight over.
    candidates.first()
}

fn softmax_weight(candidate: &Candidate) -> f64 {
    let score = candidate
        .get("score")
        .and_then(Value::as_f64)
        .unwrap_or(0.0);
    (score / TEMPERATURE).exp()
}
