//! A shift's work: the agent takes every ticket, people answer its requests, and then the ledger is audited.

use std::cell::RefCell;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde::{Deserialize, Serialize};
use untaken_sdk::{Answer, Error, PolicyError};

use crate::agent::{Agent, Policies};
use crate::business::{Business, Rules};
use crate::tickets::{self, Ticket};

const TICKETS: usize = 300;
const DESKS: usize = 8;
/// The same tickets and the same luck each time, so that the manual can show what a reader will see.
const SEED: u64 = 7;

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub tickets: usize,
    pub refunds: usize,
    /// In the order of their invoices.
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

/// Records one run for each ticket, wherever the SDK's settings say.
pub fn work() -> Result<Report, PolicyError> {
    let (policies, mut business, mut rng) = (
        Policies::load()?,
        Business::default(),
        StdRng::seed_from_u64(SEED),
    );
    let mut queue = Vec::new();
    for number in 0..TICKETS {
        let (ticket, account) = tickets::draw(number, number >= TICKETS / 2, &mut rng);
        business.accounts.insert(ticket.email.clone(), account);
        queue.push((ticket, rng.random()));
    }
    std::thread::scope(|scope| {
        for desk in 0..DESKS {
            let (policies, business, queue) = (&policies, &business, &queue);
            let share = queue.iter().skip(desk).step_by(DESKS);
            scope.spawn(move || {
                share.for_each(|(ticket, luck)| see_through(policies, business, ticket, *luck))
            });
        }
    });

    let refunds = business.refunds.into_inner();
    let wrong = refunds
        .iter()
        .filter(|refund| !Rules::CURRENT.allow_refund_of(&refund.charge))
        .map(|it| WrongRefund {
            run_id: it.run_id.clone(),
            invoice_id: it.charge.invoice_id.clone(),
            amount: it.charge.amount,
            days_since_purchase: it.charge.days_since_purchase,
            window_days: Rules::CURRENT.window_days,
        });
    let mut wrong_refunds: Vec<_> = wrong.collect();
    wrong_refunds.sort_by(|a, b| a.invoice_id.cmp(&b.invoice_id));
    Ok(Report {
        tickets: TICKETS,
        refunds: refunds.len(),
        wrong_refunds,
    })
}

/// How each run ended is in its record, so nothing is made of it here.
fn see_through(policies: &Policies, business: &Business, ticket: &Ticket, luck: u64) {
    let rng = RefCell::new(StdRng::seed_from_u64(luck));
    let chance = || rng.borrow_mut().random();
    let agent = Agent {
        policies,
        business,
        chance: &chance,
    };
    if let Err(Error::ApprovalRequired(request)) = agent.handle(ticket) {
        let answer = match chance() {
            ..0.75 => Answer::granted("role:billing-lead"),
            ..0.9 => Answer::refused("role:billing-lead"),
            // Nobody has looked at it yet.
            _ => return,
        };
        _ = agent.resume(ticket, &request, answer);
    }
}
