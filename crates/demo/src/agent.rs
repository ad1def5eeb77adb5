//! The support agent. Read this file as an example of the Rust SDK.
//!
//! For each ticket the agent looks up the customer, finds the charge, reads the refund rules, and
//! then refunds, credits, declines or escalates.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use untaken_sdk::{
    Answer, Candidate, Choice, Decision, Effect, Error, ErrorClass, Failure, Observation, Request,
    Status, Tool, Workflow, consume, outcome, recover,
};

use crate::WORKFLOW;
use crate::business::{Business, Charge, Customer, Health, Receipt, Rules};
use crate::mock_model::MockModel;
use crate::policies::Policies;
use crate::tickets::Ticket;

type AgentResult<T = ()> = Result<T, Error<Failure>>;

/// The source of charges to use when no other is open, or when the chosen one fails.
const FALLBACK_SOURCE: &str = "read_ledger_replica";
const FALLBACK_LATENCY_MS: u64 = 700;

const HELP_ARTICLE: &str =
    "Open Settings, then Billing, and add the new card before you remove the old.";

pub(crate) struct Agent<'a> {
    pub(crate) policies: &'a Policies,
    pub(crate) business: &'a Business,
    /// Draws a number from 0 to 1. Every chance event in a recorded run comes from here.
    pub(crate) random: &'a dyn Fn() -> f64,
}

/// The arguments of `issue_refund` and `issue_credit`.
#[derive(Serialize, Deserialize)]
struct Payment {
    charge_id: String,
    amount: u32,
}

impl Agent<'_> {
    /// Handles a ticket as one run.
    pub(crate) fn handle(&self, ticket: &Ticket) -> AgentResult {
        self.workflow(ticket).run(ticket, || self.resolve(ticket))
    }

    /// Continues a run that paused because its refund needed an approval.
    pub(crate) fn resume(&self, ticket: &Ticket, request: &Request, answer: Answer) -> AgentResult {
        let payment = Payment::deserialize(&request.arguments).map_err(|error| {
            Error::Failed(Failure::new(ErrorClass::Validation, error.to_string()))
        })?;
        self.workflow(ticket)
            .resume(&request.token, answer, || self.refund(ticket, payment))
    }

    fn workflow(&self, ticket: &Ticket) -> Workflow {
        Workflow::new(WORKFLOW)
            .plan([
                "lookup_customer",
                "search_billing",
                "issue_refund",
                "send_reply",
            ])
            .principal("team:support")
            .session(&ticket.ticket_id)
            .user(&ticket.email)
            .policy(self.policies.for_ticket(ticket))
    }

    fn resolve(&self, ticket: &Ticket) -> AgentResult {
        // The agent is given this article and never uses it.
        Observation::new("help_article")
            .summary("How to update a payment method")
            .entity("kb:KB-204")
            .read(|| HELP_ARTICLE.to_owned());

        let customer = self.look_up_customer(ticket)?;
        let charge = self.find_charge(ticket, &customer)?;
        let rules = self.read_refund_rules();
        let choice = self.choose_resolution(ticket, &customer, &charge, rules);

        let payment = Payment {
            charge_id: charge.charge_id,
            amount: charge.amount,
        };
        match choice.name() {
            Some("issue_refund") => self.refund(ticket, payment),
            Some("issue_credit") => self.credit(ticket, payment),
            // No tool is named `decline`, so the choice's context links the reply to the decision.
            Some("decline") => choice.context().run(|| self.reply(ticket, "declined")),
            _ => self.escalate(ticket),
        }
    }

    fn look_up_customer(&self, ticket: &Ticket) -> AgentResult<Customer> {
        let tool = Tool::new("lookup_customer", Effect::Read).entity("customer_id", "customer");
        let arguments = json!({ "email": ticket.email });
        tool.call(arguments, |_| self.business.find_customer(&ticket.email))
    }

    /// Reads the charge from the best source, and falls back on the replica if that fails.
    fn find_charge(&self, ticket: &Ticket, customer: &Customer) -> AgentResult<Charge> {
        let choice = self.choose_charge_source(ticket);
        let source = choice.name().unwrap_or(FALLBACK_SOURCE);
        let latency_ms = choice
            .selected()
            .find_map(|candidate| candidate.get("expected_latency_ms")?.as_u64())
            .unwrap_or(FALLBACK_LATENCY_MS);

        if let Ok(charge) = self.read_charge(customer, source, latency_ms) {
            return Ok(charge);
        }
        recover(source);
        self.read_charge(customer, FALLBACK_SOURCE, FALLBACK_LATENCY_MS)
    }

    /// Lets the scores and the policy decide, with no model involved.
    fn choose_charge_source(&self, ticket: &Ticket) -> Choice {
        let health = Observation::new("backend_health").read(|| Health::probe(self.random));
        let sources = [
            Candidate::new("query_warehouse")
                .score(0.92)
                .expected_latency_ms(health.warehouse_latency_ms)
                .estimated_cost(0.02),
            Candidate::new("ask_card_network")
                .score(0.88)
                .expected_latency_ms(2500)
                .estimated_cost(0.4),
            Candidate::new("search_billing")
                .score(0.81)
                .expected_latency_ms(300)
                .estimated_cost(0.001)
                .available(health.is_billing_up),
            Candidate::new("read_statement")
                .score(0.55)
                .expected_latency_ms(1200)
                .estimated_cost(0.01)
                .field("has_statement", ticket.has_statement),
            Candidate::new(FALLBACK_SOURCE)
                .score(0.4)
                .expected_latency_ms(FALLBACK_LATENCY_MS)
                .estimated_cost(0.001),
            Candidate::new("guess_from_text")
                .score(0.12)
                .expected_latency_ms(5)
                .estimated_cost(0.0),
        ];
        let rationale = format!(
            "Best source left open, with the warehouse at {} ms",
            health.warehouse_latency_ms
        );
        consume("backend_health");
        Decision::new("find-charge", sources)
            .rationale(rationale)
            .state_summary("customer found; charge unknown")
            .decide()
    }

    fn read_charge(
        &self,
        customer: &Customer,
        source: &str,
        latency_ms: u64,
    ) -> AgentResult<Charge> {
        let tool = Tool::new(source, Effect::Read)
            .safe(["amount", "days_since_purchase"])
            .entity("invoice_id", "billing");
        let customer_id = &customer.customer_id;

        // `consume` marks the next step as using a result. Here that step is the call below.
        consume("lookup_customer");
        let charge = tool.call(json!({ "customer_id": customer_id }), |_| {
            self.business
                .find_charge(customer_id, latency_ms, self.random)
        })?;
        // The charge is used in turn by the decision that follows.
        consume(source);
        Ok(charge)
    }

    fn read_refund_rules(&self) -> Rules {
        Observation::new("refund_rules")
            .entity("kb:KB-31")
            .simulator(|| Rules::from_cache(&untaken_sdk::random))
            .read(|| Rules::from_cache(self.random))
    }

    /// Lets the model pick among the resolutions that the policy leaves open.
    fn choose_resolution(
        &self,
        ticket: &Ticket,
        customer: &Customer,
        charge: &Charge,
        rules: Rules,
    ) -> Choice {
        let model = MockModel {
            ticket_text: &ticket.text,
            customer,
            charge,
            rules,
        };
        let state = json!({
            "ticket": ticket,
            "customer": customer,
            "charge": charge,
            "rules": rules,
        });
        let state_summary = format!(
            "{} found; refund rules edition {}",
            charge.invoice_id, rules.edition
        );
        consume("refund_rules");
        Decision::new("resolve", model.score_resolutions())
            .model("ticket-scorer-2")
            .state(&state)
            .state_summary(state_summary)
            .choose(|eligible| model.pick(eligible, self.random))
    }

    /// Refunds the charge, or escalates the ticket if the refund is denied.
    fn refund(&self, ticket: &Ticket, payment: Payment) -> AgentResult {
        let tool = write_tool("issue_refund", Effect::Irreversible);
        match tool.call(payment, |payment| self.business.refund(&payment.charge_id)) {
            Ok(_) => self.reply(ticket, "refunded"),
            Err(Error::Denied { .. }) => {
                recover("issue_refund");
                self.escalate(ticket)
            }
            Err(error) => Err(error),
        }
    }

    fn credit(&self, ticket: &Ticket, payment: Payment) -> AgentResult {
        let tool = write_tool("issue_credit", Effect::Reversible);
        tool.call(payment, |_| Ok(self.business.simulate_write("CR")))?;
        self.reply(ticket, "credited")
    }

    fn escalate(&self, ticket: &Ticket) -> AgentResult {
        let tool = write_tool("escalate_to_human", Effect::Reversible);
        let arguments = json!({ "ticket_id": ticket.ticket_id });
        tool.call(arguments, |_| Ok(self.business.simulate_write("ESC")))?;
        outcome(Status::Partial);
        Ok(())
    }

    fn reply(&self, ticket: &Ticket, template: &str) -> AgentResult {
        let tool = write_tool("send_reply", Effect::Irreversible);
        let arguments = json!({ "ticket_id": ticket.ticket_id, "template": template });
        tool.call(arguments, |_| Ok(self.business.simulate_write("MSG")))?;
        outcome(Status::Success);
        Ok(())
    }
}

/// Declares a tool that changes something. Under replay, its simulator returns a receipt and
/// changes nothing.
fn write_tool(name: &str, effect: Effect) -> Tool {
    let simulate = |_: &Value| Ok(json!(Receipt { id: "SIM-1".into() }));
    Tool::new(name, effect)
        .safe(["amount", "template"])
        .entity("charge_id", "billing")
        .mutation_id("id")
        .simulator(simulate)
}
