//! Reads the clock and draws random numbers. Each value is recorded, so a replay can repeat it.

use std::time::{Duration, SystemTime};

use untaken_vocabulary::{attribute, payload};

use crate::context::current_run;
use crate::delivery::{ExportItem, PayloadRecord, pipeline};
use crate::replay::{self, Boundary, ReplayAnswer};

/// Returns a random number from 0 up to, but not including, 1.
pub fn random() -> f64 {
    draw("random", Boundary::Random, rand::random)
}

/// Returns the current time, to about a microsecond.
pub fn now() -> SystemTime {
    let seconds = draw("now", Boundary::Clock, seconds_since_epoch);
    SystemTime::UNIX_EPOCH + Duration::try_from_secs_f64(seconds).unwrap_or_default()
}

fn seconds_since_epoch() -> f64 {
    let elapsed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    elapsed.as_secs_f64()
}

/// Takes a value from the replay engine or from `draw_live`, and records it on the nearest span.
/// Outside a run nothing is recorded.
fn draw(site_name: &str, boundary: Boundary<'_>, draw_live: impl FnOnce() -> f64) -> f64 {
    let Some(run) = current_run() else {
        return draw_live();
    };
    let site = run.frame.next_site(site_name);
    let value = match replay::ask(&site, || boundary) {
        ReplayAnswer::Use { value } => replay::deserialize_or_stop(&site, value),
        _ => draw_live(),
    };

    let mut item = ExportItem::new(&run.frame.span_context, run.agent.run_span);
    item.payload = Some(PayloadRecord {
        event_name: payload::DRAW_EVENT,
        time: SystemTime::now(),
        attributes: vec![
            (attribute::SITE, site.into()),
            (payload::OUTPUT, value.to_string().into()),
        ],
    });
    pipeline().push(item);
    value
}
