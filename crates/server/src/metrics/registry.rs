//! The series of one scrape. Every name gets the prefix `untaken_`.

use std::time::Duration;

use prometheus::{Counter, GaugeVec, IntCounterVec, IntGaugeVec, Opts, Result, TextEncoder};

const NO_LABELS: &[&str] = &[];

#[derive(Default)]
pub(super) struct Registry(prometheus::Registry);

impl Registry {
    pub(super) fn counters(
        &self,
        name: &str,
        labels: &[&str],
        help: &str,
    ) -> Result<IntCounterVec> {
        let counters = IntCounterVec::new(options(name, help), labels)?;
        self.0.register(Box::new(counters.clone()))?;
        Ok(counters)
    }

    pub(super) fn gauges(&self, name: &str, labels: &[&str], help: &str) -> Result<IntGaugeVec> {
        let gauges = IntGaugeVec::new(options(name, help), labels)?;
        self.0.register(Box::new(gauges.clone()))?;
        Ok(gauges)
    }

    pub(super) fn float_gauges(&self, name: &str, labels: &[&str], help: &str) -> Result<GaugeVec> {
        let gauges = GaugeVec::new(options(name, help), labels)?;
        self.0.register(Box::new(gauges.clone()))?;
        Ok(gauges)
    }

    pub(super) fn add_counter(&self, name: &str, help: &str, value: u64) -> Result<()> {
        let counters = self.counters(name, NO_LABELS, help)?;
        counters.with_label_values(NO_LABELS).inc_by(value);
        Ok(())
    }

    /// In seconds.
    pub(super) fn add_duration_counter(
        &self,
        name: &str,
        help: &str,
        value: Duration,
    ) -> Result<()> {
        let counter = Counter::with_opts(options(name, help))?;
        counter.inc_by(value.as_secs_f64());
        self.0.register(Box::new(counter))
    }

    pub(super) fn add_gauge(&self, name: &str, help: &str, value: i64) -> Result<()> {
        let gauges = self.gauges(name, NO_LABELS, help)?;
        gauges.with_label_values(NO_LABELS).set(value);
        Ok(())
    }

    pub(super) fn add_timings(&self) -> Result<()> {
        untaken_timing::register_histograms(&self.0)
    }

    pub(super) fn encode(&self) -> Result<String> {
        TextEncoder.encode_to_string(&self.0.gather())
    }
}

fn options(name: &str, help: &str) -> Opts {
    Opts::new(name, help).namespace("untaken")
}
