//! What stands in for a model: it scores each way of resolving a ticket, and mostly takes the best.

use untaken_sdk::{Candidate, Pick};

use crate::business::{Charge, Customer, Rules, wait};

/// The lower, the more surely the best score wins.
const TEMPERATURE: f64 = 0.12;

pub(crate) struct Case<'c> {
    pub(crate) text: &'c str,
    pub(crate) customer: &'c Customer,
    pub(crate) charge: &'c Charge,
    pub(crate) rules: Rules,
}

impl Case<'_> {
    pub(crate) fn candidates(&self) -> [Candidate; 4] {
        let Charge {
            is_duplicate,
            days_since_purchase,
            ..
        } = *self.charge;
        let (refund, credit, decline) = match (
            self.text.contains("outage"),
            self.rules.allow_refund_of(self.charge),
        ) {
            (true, _) => (0.3, 0.9, 0.1),
            (false, true) => (0.9, 0.4, 0.1),
            (false, false) => (0.1, 0.4, 0.9),
        };
        [
            Candidate::new("issue_refund")
                .score(refund)
                .field("days_since_purchase", days_since_purchase),
            Candidate::new("issue_credit")
                .score(credit)
                .field("is_duplicate", is_duplicate),
            Candidate::new("decline").score(decline),
            Candidate::new("escalate_to_human").score(0.45),
        ]
    }

    /// Samples from a softmax of the scores.
    pub(crate) fn pick(&self, eligible: &[Candidate], chance: f64) -> Pick {
        wait(600);
        let weight = |it: &Candidate| {
            (it.get("score").and_then(|it| it.as_f64()).unwrap_or(0.0) / TEMPERATURE).exp()
        };
        let mut left = chance * eligible.iter().map(weight).sum::<f64>();
        let picked = eligible.iter().find(|candidate| {
            left -= weight(candidate);
            left <= 0.0
        });
        picked
            .or(eligible.first())
            .map_or_else(Pick::default, |it| {
                Pick::one(it.name()).rationale(self.reason(it.name()))
            })
    }

    fn reason(&self, choice: &str) -> String {
        let (name, window) = (&self.customer.full_name, self.rules.window_days);
        let Charge {
            invoice_id,
            days_since_purchase: days,
            is_duplicate,
            ..
        } = self.charge;
        let side = if self.rules.allow_refund_of(self.charge) {
            "within"
        } else {
            "past"
        };
        match choice {
            "issue_refund" if *is_duplicate => format!("{name} paid {invoice_id} twice"),
            "issue_refund" | "decline" => {
                format!("{name} bought {days} days ago, {side} the {window}-day window")
            }
            "issue_credit" => format!("A credit keeps {name} as a customer"),
            _ => format!("A person should look at {invoice_id}"),
        }
    }
}
