//! Generates support tickets and the accounts behind them. All the people are fictional.

use std::ops::Range;

use rand::Rng;
use rand::seq::IndexedRandom;
use serde::{Deserialize, Serialize};

use crate::business::{Account, Charge, Customer};

const GIVEN_NAMES: &[&str] = &[
    "Amara", "Bastian", "Chiara", "Dariel", "Eszter", "Farid", "Greta", "Hiroto", "Imani",
];
const FAMILY_NAMES: &[&str] = &[
    "Okonkwo",
    "Lindqvist",
    "Marchetti",
    "Nakagawa",
    "Oyelaran",
    "Petrakis",
    "Quiroga",
];
/// A price that is listed more than once is drawn more often.
const PRICES: &[u32] = &[19, 19, 29, 29, 49, 49, 49, 79, 79, 149, 149, 240, 690];
/// The numbers that have exactly ten hex digits.
const CHARGE_NUMBERS: Range<u64> = 0x10_0000_0000..0x100_0000_0000;
const STATEMENT_PROBABILITY: f64 = 0.2;

const FIRST_TICKET_NUMBER: usize = 1000;
const FIRST_CUSTOMER_NUMBER: usize = 4000;
const FIRST_INVOICE_NUMBER: usize = 20_000;

#[derive(Serialize, Deserialize)]
pub(crate) struct Ticket {
    pub(crate) ticket_id: String,
    pub(crate) email: String,
    pub(crate) text: String,
    /// True if the customer attached a bank statement.
    pub(crate) has_statement: bool,
    /// This is part of the run's input so that a replay applies the same policy.
    pub(crate) is_after_policy_change: bool,
}

/// What a customer writes, and the facts about the charge that go with it.
struct Complaint {
    text: String,
    is_duplicate: bool,
    days_since_purchase: u32,
}

/// Generates a ticket from before the policy change, and the account of its customer.
pub(crate) fn generate_ticket(number: usize, rng: &mut impl Rng) -> (Ticket, Account) {
    let invoice_id = format!("INV-{}", FIRST_INVOICE_NUMBER + number);

    // The order of these draws is part of what the demo's seed produces.
    let given_name = GIVEN_NAMES.choose(rng).copied().unwrap_or_default();
    let family_name = FAMILY_NAMES.choose(rng).copied().unwrap_or_default();
    let complaint = generate_complaint(&invoice_id, rng);
    let has_statement = rng.random_bool(STATEMENT_PROBABILITY);
    let charge_number = rng.random_range(CHARGE_NUMBERS);
    let amount = PRICES.choose(rng).copied().unwrap_or_default();

    let ticket = Ticket {
        ticket_id: format!("T-{}", FIRST_TICKET_NUMBER + number),
        email: format!("{given_name}.{family_name}{number}@example.com").to_lowercase(),
        text: complaint.text,
        has_statement,
        is_after_policy_change: false,
    };
    let customer = Customer {
        customer_id: format!("cus_{}", FIRST_CUSTOMER_NUMBER + number),
        full_name: format!("{given_name} {family_name}"),
    };
    let charge = Charge {
        charge_id: format!("ch_{charge_number:010x}"),
        invoice_id,
        amount,
        days_since_purchase: complaint.days_since_purchase,
        is_duplicate: complaint.is_duplicate,
    };
    (ticket, Account { customer, charge })
}

/// Of every ten complaints, about three are double charges, five are unwanted purchases and two are
/// about an outage.
fn generate_complaint(invoice_id: &str, rng: &mut impl Rng) -> Complaint {
    match rng.random_range(0..10) {
        0..3 => Complaint {
            text: format!("I was charged twice for {invoice_id}."),
            is_duplicate: true,
            days_since_purchase: rng.random_range(1..10),
        },
        3..8 => Complaint {
            text: format!("I no longer need this. Please refund {invoice_id}."),
            is_duplicate: false,
            days_since_purchase: rng.random_range(2..75),
        },
        _ => Complaint {
            text: format!("Your outage cost me a day. What will you do about {invoice_id}?"),
            is_duplicate: false,
            days_since_purchase: rng.random_range(1..25),
        },
    }
}
