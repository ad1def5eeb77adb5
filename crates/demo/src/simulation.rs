//! Runs the whole demo. The agent handles every ticket, simulated people answer its requests for
//! approval, and the refunds are then audited.

use std::cell::RefCell;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde::{Deserialize, Serialize};
use untaken_sdk::{Answer, Error, PolicyError};

use crate::agent::Agent;
use crate::business::{Business, Refund, Rules};
use crate::policies::Policies;
use crate::tickets::{Ticket, generate_ticket};

const TICKET_COUNT: usize = 300;
const THREAD_COUNT: usize = 8;
/// The seed is fixed so that the docs can show what a reader will see. Changing it, or the order in
/// which numbers are drawn, changes those examples.
const SEED: u64 = 7;
const APPROVER: &str = "role:billing-lead";

/// What the agent did, according to the business's own records.
#[derive(Serialize, Deserialize)]
pub struct DemoReport {
    pub tickets: usize,
    pub refunds: usize,
    /// These are sorted by invoice id.
    pub wrong_refunds: Vec<WrongRefund>,
}

/// A refund that the current rules do not allow.
#[derive(Serialize, Deserialize)]
pub struct WrongRefund {
    pub run_id: String,
    pub invoice_id: String,
    pub amount: u32,
    pub days_since_purchase: u32,
    pub window_days: u32,
}

struct QueuedTicket {
    ticket: Ticket,
    /// Each ticket has its own seed, so its run does not depend on how the threads are scheduled.
    seed: u64,
}

/// Records one run for each ticket. The runs go wherever the SDK's settings say.
pub fn record_runs() -> Result<DemoReport, PolicyError> {
    let policies = Policies::load()?;
    let mut business = Business::default();
    let mut rng = StdRng::seed_from_u64(SEED);
    let mut queue = Vec::new();
    for number in 0..TICKET_COUNT {
        let (mut ticket, account) = generate_ticket(number, &mut rng);
        ticket.is_after_policy_change = number >= TICKET_COUNT / 2;
        business
            .accounts_by_email
            .insert(ticket.email.clone(), account);
        let seed = rng.random();
        queue.push(QueuedTicket { ticket, seed });
    }

    handle_all_tickets(&policies, &business, &queue);

    let refunds = business.refunds.into_inner();
    Ok(DemoReport {
        tickets: TICKET_COUNT,
        refunds: refunds.len(),
        wrong_refunds: find_wrong_refunds(refunds),
    })
}

fn handle_all_tickets(policies: &Policies, business: &Business, queue: &[QueuedTicket]) {
    std::thread::scope(|scope| {
        for thread_index in 0..THREAD_COUNT {
            scope.spawn(move || {
                for queued in queue.iter().skip(thread_index).step_by(THREAD_COUNT) {
                    handle_ticket(policies, business, queued);
                }
            });
        }
    });
}

/// Runs the agent, and resumes it if it asks for an approval and gets an answer. Other errors are
/// ignored here, because each run's record already says how it ended.
fn handle_ticket(policies: &Policies, business: &Business, queued: &QueuedTicket) {
    let rng = RefCell::new(StdRng::seed_from_u64(queued.seed));
    let random = || rng.borrow_mut().random();
    let agent = Agent {
        policies,
        business,
        random: &random,
    };
    let Err(Error::ApprovalRequired(request)) = agent.handle(&queued.ticket) else {
        return;
    };
    if let Some(answer) = simulate_approver(random()) {
        _ = agent.resume(&queued.ticket, &request, answer);
    }
}

/// Grants 75% of requests and refuses 15%. Nobody has looked at the rest yet.
fn simulate_approver(draw: f64) -> Option<Answer> {
    match draw {
        ..0.75 => Some(Answer::granted(APPROVER)),
        ..0.9 => Some(Answer::refused(APPROVER)),
        _ => None,
    }
}

fn find_wrong_refunds(refunds: Vec<Refund>) -> Vec<WrongRefund> {
    let mut wrong_refunds = Vec::new();
    for Refund { charge, run_id } in refunds {
        if Rules::CURRENT.allow_refund_of(&charge) {
            continue;
        }
        wrong_refunds.push(WrongRefund {
            run_id,
            invoice_id: charge.invoice_id,
            amount: charge.amount,
            days_since_purchase: charge.days_since_purchase,
            window_days: Rules::CURRENT.window_days,
        });
    }
    wrong_refunds.sort_by(|left, right| left.invoice_id.cmp(&right.invoice_id));
    wrong_refunds
}
