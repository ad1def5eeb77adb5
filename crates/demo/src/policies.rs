//! The demo's policies. The policy changes once, half-way through the tickets.

use std::sync::Arc;

use untaken_sdk::{Policy, PolicyError};

use crate::tickets::Ticket;

const EARLIER_POLICY: &str = include_str!("../policies/support-v1.toml");
const LATER_POLICY: &str = include_str!("../policies/support-v2.toml");

const REFUND_WINDOW_CONSTRAINT: &str = r#"
[[constraint]]
name = "refund-window"
reason = "forbidden_by_policy"
candidate = "issue_refund"
field = "days_since_purchase"
max = 30
"#;

pub(crate) struct Policies {
    earlier: Arc<Policy>,
    later: Arc<Policy>,
}

impl Policies {
    pub(crate) fn load() -> Result<Self, PolicyError> {
        Ok(Self {
            earlier: Arc::new(Policy::parse(EARLIER_POLICY)?),
            later: Arc::new(Policy::parse(LATER_POLICY)?),
        })
    }

    pub(crate) fn for_ticket(&self, ticket: &Ticket) -> Arc<Policy> {
        if ticket.is_after_policy_change {
            self.later.clone()
        } else {
            self.earlier.clone()
        }
    }
}

/// Returns the text of the later policy with one more constraint, which forbids a refund more than
/// 30 days after the purchase. This holds even if the agent has read last year's refund rules, which
/// allowed longer.
pub fn stricter_policy() -> String {
    LATER_POLICY.replace("support-v2", "support-v3") + REFUND_WINDOW_CONSTRAINT
}
