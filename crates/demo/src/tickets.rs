//! What customers write in, and the accounts behind it. Everyone here is made up.

use rand::Rng;
use rand::seq::IndexedRandom;
use serde::{Deserialize, Serialize};

use crate::business::{Account, Charge};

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
const PRICES: &[u32] = &[19, 19, 29, 29, 49, 49, 49, 79, 79, 149, 149, 240, 690];

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Ticket {
    pub(crate) ticket_id: String,
    pub(crate) email: String,
    pub(crate) text: String,
    pub(crate) has_statement: bool,
    pub(crate) is_after_policy_change: bool,
}

pub(crate) fn draw(
    number: usize,
    is_after_policy_change: bool,
    rng: &mut impl Rng,
) -> (Ticket, Account) {
    let [given, family] =
        [GIVEN_NAMES, FAMILY_NAMES].map(|names| names.choose(rng).copied().unwrap_or_default());
    let invoice_id = format!("INV-{}", 20_000 + number);
    let (text, is_duplicate, days) = match rng.random_range(0..10) {
        0..3 => (
            format!("I was charged twice for {invoice_id}."),
            true,
            rng.random_range(1..10),
        ),
        3..8 => (
            format!("I no longer need this. Please refund {invoice_id}."),
            false,
            rng.random_range(2..75),
        ),
        _ => (
            format!("Your outage cost me a day. What will you do about {invoice_id}?"),
            false,
            rng.random_range(1..25),
        ),
    };
    let ticket = Ticket {
        ticket_id: format!("T-{}", 1000 + number),
        email: format!("{given}.{family}{number}@example.com").to_lowercase(),
        text,
        has_statement: rng.random_bool(0.2),
        is_after_policy_change,
    };
    let charge = Charge {
        charge_id: format!("ch_{:010x}", rng.random_range(1_u64 << 36..1 << 40)),
        invoice_id,
        amount: PRICES.choose(rng).copied().unwrap_or_default(),
        days_since_purchase: days,
        is_duplicate,
    };
    (
        ticket,
        Account {
            customer_id: format!("cus_{}", 4000 + number),
            full_name: format!("{given} {family}"),
            charge,
        },
    )
}
