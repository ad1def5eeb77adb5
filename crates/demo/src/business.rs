//! The systems that the agent calls: a CRM, billing, a cache of documents and a ledger of refunds.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use untaken_sdk::{ErrorClass, Failure};

/// How often the cache gives last year's rules, billing search is down, and a lookup times out.
const STALE: f64 = 0.15;
const DOWN: f64 = 0.1;
const TIMES_OUT: f64 = 0.08;

#[derive(Clone)]
pub(crate) struct Account {
    pub(crate) customer_id: String,
    pub(crate) full_name: String,
    pub(crate) charge: Charge,
}

#[derive(Serialize, Deserialize)]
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

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rules {
    pub(crate) edition: u32,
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

    pub(crate) fn from_cache(chance: f64) -> Self {
        if chance < STALE {
            Self::OUTDATED
        } else {
            Self::CURRENT
        }
    }

    pub(crate) fn allow_refund_of(self, charge: &Charge) -> bool {
        charge.is_duplicate || charge.days_since_purchase <= self.window_days
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Health {
    pub(crate) warehouse_latency_ms: u64,
    pub(crate) is_billing_up: bool,
}

impl Health {
    pub(crate) fn probe(load: f64, chance: f64) -> Self {
        Self {
            warehouse_latency_ms: 3000 + (load * 90.0) as u64 * 100,
            is_billing_up: chance >= DOWN,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Receipt {
    pub(crate) id: String,
}

pub(crate) struct Refund {
    pub(crate) charge: Charge,
    /// As a real ledger would note it, so that an audit can find the run.
    pub(crate) run_id: String,
}

#[derive(Default)]
pub(crate) struct Business {
    /// By e-mail address.
    pub(crate) accounts: HashMap<String, Account>,
    pub(crate) refunds: Mutex<Vec<Refund>>,
    receipts: Mutex<u32>,
}

/// A hundred times faster than life, so that the demo is quick and the latencies are still real.
pub(crate) fn wait(milliseconds: u64) {
    std::thread::sleep(Duration::from_micros(milliseconds * 10));
}

fn not_found() -> Failure {
    Failure::new(ErrorClass::Validation, "no such record")
}

impl Business {
    pub(crate) fn customer(&self, email: &str) -> Result<Customer, Failure> {
        wait(200);
        let Account {
            customer_id,
            full_name,
            ..
        } = self.accounts.get(email).ok_or_else(not_found)?.clone();
        Ok(Customer {
            customer_id,
            full_name,
        })
    }

    fn find(&self, is_wanted: impl Fn(&Account) -> bool) -> Result<Charge, Failure> {
        self.accounts
            .values()
            .find(|it| is_wanted(it))
            .map(|it| it.charge.clone())
            .ok_or_else(not_found)
    }

    pub(crate) fn charge(
        &self,
        customer_id: &str,
        latency_ms: u64,
        chance: f64,
    ) -> Result<Charge, Failure> {
        wait(latency_ms);
        if chance < TIMES_OUT {
            return Err(Failure::new(ErrorClass::Transient, "the lookup timed out"));
        }
        self.find(|account| account.customer_id == customer_id)
    }

    pub(crate) fn refund(&self, charge_id: &str) -> Result<Receipt, Failure> {
        let charge = self.find(|account| account.charge.charge_id == charge_id)?;
        self.refunds.lock().push(Refund {
            charge,
            run_id: untaken_sdk::run_id().unwrap_or_default(),
        });
        self.write("RE")
    }

    pub(crate) fn write(&self, prefix: &str) -> Result<Receipt, Failure> {
        wait(900);
        let mut receipts = self.receipts.lock();
        *receipts += 1;
        Ok(Receipt {
            id: format!("{prefix}-{}", 50_000 + *receipts),
        })
    }
}
