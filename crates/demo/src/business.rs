//! Simulates the systems that the agent calls: customer records, billing, a cache of documents and
//! a list of refunds.
//!
//! A function that can go wrong by chance takes `random`, which draws a number from 0 to 1.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use untaken_sdk::{ErrorClass, Failure};

const STALE_RULES_PROBABILITY: f64 = 0.15;
const BILLING_DOWN_PROBABILITY: f64 = 0.1;
const LOOKUP_TIMEOUT_PROBABILITY: f64 = 0.08;

const CUSTOMER_LOOKUP_LATENCY_MS: u64 = 200;
const WRITE_LATENCY_MS: u64 = 900;
/// Simulated calls run this many times faster than their stated latency. The demo is then quick,
/// and its spans still have realistic durations relative to each other.
const SPEED_UP: u32 = 100;

/// Receipts are numbered upwards from just after this.
const RECEIPT_NUMBER_BASE: u32 = 50_000;

/// A customer, and the one charge that their ticket is about.
pub(crate) struct Account {
    pub(crate) customer: Customer,
    pub(crate) charge: Charge,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Customer {
    pub(crate) customer_id: String,
    pub(crate) full_name: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Charge {
    pub(crate) charge_id: String,
    pub(crate) invoice_id: String,
    pub(crate) amount: u32,
    pub(crate) days_since_purchase: u32,
    pub(crate) is_duplicate: bool,
}

/// One edition of the refund rules.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Rules {
    pub(crate) edition: u32,
    /// For how many days after a purchase it can be refunded.
    pub(crate) window_days: u32,
}

impl Rules {
    pub(crate) const CURRENT: Self = Self {
        edition: 4,
        window_days: 30,
    };
    const OUTDATED: Self = Self {
        edition: 3,
        window_days: 90,
    };

    /// Sometimes returns last year's rules. This is the fault that the demo goes on to find.
    pub(crate) fn from_cache(random: &dyn Fn() -> f64) -> Self {
        if random() < STALE_RULES_PROBABILITY {
            Self::OUTDATED
        } else {
            Self::CURRENT
        }
    }

    pub(crate) fn allow_refund_of(self, charge: &Charge) -> bool {
        charge.is_duplicate || charge.days_since_purchase <= self.window_days
    }
}

/// The state of the systems in which a charge can be looked up.
#[derive(Serialize, Deserialize)]
pub(crate) struct Health {
    pub(crate) warehouse_latency_ms: u64,
    pub(crate) is_billing_up: bool,
}

impl Health {
    pub(crate) fn probe(random: &dyn Fn() -> f64) -> Self {
        // The latency is from 3,000 to 11,900 ms, in steps of 100 ms.
        let latency_steps = (random() * 90.0) as u64;
        let is_billing_up = random() >= BILLING_DOWN_PROBABILITY;
        Self {
            warehouse_latency_ms: 3000 + latency_steps * 100,
            is_billing_up,
        }
    }
}

/// The result of a write.
#[derive(Serialize, Deserialize)]
pub(crate) struct Receipt {
    pub(crate) id: String,
}

pub(crate) struct Refund {
    pub(crate) charge: Charge,
    /// The run that issued the refund. A real system would store this too, for audits.
    pub(crate) run_id: String,
}

#[derive(Default)]
pub(crate) struct Business {
    pub(crate) accounts_by_email: HashMap<String, Account>,
    pub(crate) refunds: Mutex<Vec<Refund>>,
    receipt_count: Mutex<u32>,
}

impl Business {
    pub(crate) fn find_customer(&self, email: &str) -> Result<Customer, Failure> {
        simulate_latency(CUSTOMER_LOOKUP_LATENCY_MS);
        let account = self.accounts_by_email.get(email).ok_or_else(not_found)?;
        Ok(account.customer.clone())
    }

    pub(crate) fn find_charge(
        &self,
        customer_id: &str,
        latency_ms: u64,
        random: &dyn Fn() -> f64,
    ) -> Result<Charge, Failure> {
        let times_out = random() < LOOKUP_TIMEOUT_PROBABILITY;
        simulate_latency(latency_ms);
        if times_out {
            return Err(Failure::new(ErrorClass::Transient, "the lookup timed out"));
        }
        let account = self.find_account(|account| account.customer.customer_id == customer_id)?;
        Ok(account.charge.clone())
    }

    pub(crate) fn refund(&self, charge_id: &str) -> Result<Receipt, Failure> {
        let account = self.find_account(|account| account.charge.charge_id == charge_id)?;
        self.refunds.lock().push(Refund {
            charge: account.charge.clone(),
            run_id: untaken_sdk::run_id().unwrap_or_default(),
        });
        Ok(self.simulate_write("RE"))
    }

    /// Takes as long as a write, and returns a receipt with an id such as `RE-50001`.
    pub(crate) fn simulate_write(&self, id_prefix: &str) -> Receipt {
        simulate_latency(WRITE_LATENCY_MS);
        let mut receipt_count = self.receipt_count.lock();
        *receipt_count += 1;
        let number = RECEIPT_NUMBER_BASE + *receipt_count;
        Receipt {
            id: format!("{id_prefix}-{number}"),
        }
    }

    fn find_account(&self, is_match: impl Fn(&Account) -> bool) -> Result<&Account, Failure> {
        self.accounts_by_email
            .values()
            .find(|account| is_match(account))
            .ok_or_else(not_found)
    }
}

pub(crate) fn simulate_latency(milliseconds: u64) {
    std::thread::sleep(Duration::from_millis(milliseconds) / SPEED_UP);
}

fn not_found() -> Failure {
    Failure::new(ErrorClass::Validation, "no such record")
}
