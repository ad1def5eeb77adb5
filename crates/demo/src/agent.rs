//! The agent. This is the file to read as an example of the Rust SDK.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use untaken_sdk::*;

use crate::business::{Business, Charge, Customer, Health, Receipt, Rules};
use crate::judgement::Case;
use crate::tickets::Ticket;

type Outcome<T = ()> = Result<T, Error<Failure>>;

pub(crate) struct Policies([Arc<Policy>; 2]);

impl Policies {
    pub(crate) fn load() -> Result<Self, PolicyError> {
        let earlier = Policy::parse(include_str!("../policies/support-v1.toml"))?;
        let later = Policy::parse(include_str!("../policies/support-v2.toml"))?;
        Ok(Self([earlier.into(), later.into()]))
    }
}

pub(crate) struct Agent<'a> {
    pub(crate) policies: &'a Policies,
    pub(crate) business: &'a Business,
    /// Numbers from 0 to 1, for everything that is not certain.
    pub(crate) chance: &'a dyn Fn() -> f64,
}

#[derive(Serialize, Deserialize)]
struct Payment {
    charge_id: String,
    amount: u32,
}

/// A tool that changes something. Under replay its simulator gives a receipt and changes nothing.
fn write(name: &str, effect: Effect) -> Tool {
    let simulate = |_: &Value| Ok(json!(Receipt { id: "SIM-1".into() }));
    Tool::new(name, effect)
        .safe(["amount", "template"])
        .entity("charge_id", "billing")
        .mutation_id("id")
        .simulator(simulate)
}

impl Agent<'_> {
    fn workflow(&self, ticket: &Ticket) -> Workflow {
        Workflow::new("support")
            .plan([
                "lookup_customer",
                "search_billing",
                "issue_refund",
                "send_reply",
            ])
            .principal("team:support")
            .session(&ticket.ticket_id)
            .user(&ticket.email)
            .policy(self.policies.0[usize::from(ticket.is_after_policy_change)].clone())
    }

    pub(crate) fn handle(&self, ticket: &Ticket) -> Outcome {
        self.workflow(ticket).run(ticket, || {
            Observation::new("help_article")
                .summary("How to update a payment method")
                .entity("kb:KB-204")
                .read(|| String::from("Open Settings, then Billing, and add the new card before you remove the old."));
            let customer = Tool::new("lookup_customer", Effect::Read)
                .entity("customer_id", "customer")
                .call(json!({ "email": ticket.email }), |_| self.business.customer(&ticket.email))?;
            let charge = self.find_charge(ticket, &customer)?;
            let rules = Observation::new("refund_rules")
                .entity("kb:KB-31")
                .simulator(|| Rules::from_cache(random()))
                .read(|| Rules::from_cache((self.chance)()));

            let case = Case { text: &ticket.text, customer: &customer, charge: &charge, rules };
            consume("refund_rules");
            let choice = Decision::new("resolve", case.candidates())
                .model("ticket-scorer-2")
                .state(&json!({ "ticket": ticket, "customer": customer, "charge": charge, "rules": rules }))
                .state_summary(format!("{} found; refund rules edition {}", charge.invoice_id, rules.edition))
                .choose(|eligible| case.pick(eligible, (self.chance)()));
            let payment = Payment { charge_id: charge.charge_id.clone(), amount: charge.amount };
            match choice.name() {
                Some("issue_refund") => self.refund(ticket, payment),
                Some("issue_credit") => {
                    write("issue_credit", Effect::Reversible).call(payment, |_| self.business.write("CR"))?;
                    self.reply(ticket, "credited")
                }
                Some("decline") => choice.context().run(|| self.reply(ticket, "declined")),
                _ => self.escalate(ticket),
            }
        })
    }

    /// Goes on with a run that waited for an approval.
    pub(crate) fn resume(&self, ticket: &Ticket, request: &Request, answer: Answer) -> Outcome {
        let unreadable =
            |error| Error::Failed(Failure::new(ErrorClass::Validation, format!("{error}")));
        let payment = Payment::deserialize(&request.arguments).map_err(unreadable)?;
        self.workflow(ticket)
            .resume(&request.token, answer, || self.refund(ticket, payment))
    }

    fn find_charge(&self, ticket: &Ticket, customer: &Customer) -> Outcome<Charge> {
        let health = Observation::new("backend_health")
            .read(|| Health::probe((self.chance)(), (self.chance)()));
        let source = |name, score, latency, cost| {
            Candidate::new(name)
                .score(score)
                .expected_latency_ms(latency)
                .estimated_cost(cost)
        };
        let sources = [
            source("query_warehouse", 0.92, health.warehouse_latency_ms, 0.02),
            source("ask_card_network", 0.88, 2500, 0.4),
            source("search_billing", 0.81, 300, 0.001).available(health.is_billing_up),
            source("read_statement", 0.55, 1200, 0.01).field("has_statement", ticket.has_statement),
            source("read_ledger_replica", 0.4, 700, 0.001),
            source("guess_from_text", 0.12, 5, 0.0),
        ];
        consume("backend_health");
        let choice = Decision::new("find-charge", sources)
            .rationale(format!(
                "Best source left open, with the warehouse at {} ms",
                health.warehouse_latency_ms
            ))
            .state_summary("customer found; charge unknown")
            .decide();
        let look_up = |name: &str, latency_ms| {
            consume("lookup_customer");
            Tool::new(name, Effect::Read)
                .safe(["amount", "days_since_purchase"])
                .entity("invoice_id", "billing")
                .call(json!({ "customer_id": customer.customer_id }), |_| {
                    self.business
                        .charge(&customer.customer_id, latency_ms, (self.chance)())
                })
        };
        let name = choice.name().unwrap_or("read_ledger_replica");
        let latency_ms = choice
            .selected()
            .find_map(|it| it.get("expected_latency_ms")?.as_u64())
            .unwrap_or(700);
        look_up(name, latency_ms)
            .inspect(|_| consume(name))
            .or_else(|_| {
                recover(name);
                look_up("read_ledger_replica", 700).inspect(|_| consume("read_ledger_replica"))
            })
    }

    fn refund(&self, ticket: &Ticket, payment: Payment) -> Outcome {
        match write("issue_refund", Effect::Irreversible)
            .call(payment, |it| self.business.refund(&it.charge_id))
        {
            Ok(_) => self.reply(ticket, "refunded"),
            Err(Error::Denied { .. }) => {
                recover("issue_refund");
                self.escalate(ticket)
            }
            Err(error) => Err(error),
        }
    }

    fn escalate(&self, ticket: &Ticket) -> Outcome {
        write("escalate_to_human", Effect::Reversible)
            .call(json!({ "ticket_id": ticket.ticket_id }), |_| {
                self.business.write("ESC")
            })?;
        outcome(Status::Partial);
        Ok(())
    }

    fn reply(&self, ticket: &Ticket, template: &str) -> Outcome {
        let message = json!({ "ticket_id": ticket.ticket_id, "template": template });
        write("send_reply", Effect::Irreversible).call(message, |_| self.business.write("MSG"))?;
        outcome(Status::Success);
        Ok(())
    }
}
