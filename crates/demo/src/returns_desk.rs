//! The demo's second agent, which has no SDK: a returns desk that searches a help centre. One page
//! there is out of date, and a refund that times out is sent again. Its runs are ordinary spans of
//! OpenTelemetry's GenAI conventions, so they can be replayed only with a model, which
//! [`ScriptedModel`] stands in for.

mod agent;
mod model;
mod shop;
mod trace;

use std::time::SystemTime;

use serde_json::{Value, json};

pub use self::model::{ScriptedModel, UnknownModel};
use self::shop::{Order, WINDOW_DAYS};

pub const WORKFLOW: &str = "returns-desk";
/// The help page that is out of date.
pub const STALE_DOCUMENT: &str = "faq-2019.md";

/// With far fewer, what the wrong refunds share would not be beyond noise.
const RUN_COUNT: usize = 108;
/// A reviewer has looked at each wrong refund, and at one in this many of the other runs.
const REVIEWED_ONE_IN: usize = 2;
const SEED: u64 = 3;

pub struct Recording {
    /// A request to `/v1/traces`, in JSON.
    pub traces: Value,
    pub run_count: usize,
    pub reviews: Vec<Review>,
}

pub struct Review {
    pub run_id: String,
    /// It refunded an order that was past the window.
    pub is_wrong: bool,
    pub days_since_delivery: u32,
    pub window_days: u32,
}

/// Handles the same requests each time, as new runs that ended before `now`.
pub fn record(now: SystemTime) -> Result<Recording, UnknownModel> {
    let models = agent::Models {
        usual: ScriptedModel::new(SEED),
        after_error: ScriptedModel::new(SEED + 1),
    };
    let mut spans = Vec::new();
    let mut reviews = Vec::new();
    for number in 0..RUN_COUNT {
        let order = Order::numbered(number);
        let mut trace = trace::Trace::start(now, RUN_COUNT - number);
        let has_refunded = agent::handle(&order, &models, &mut trace)?;
        let is_wrong = has_refunded && order.days_since_delivery > WINDOW_DAYS;
        if is_wrong || number % REVIEWED_ONE_IN == 0 {
            reviews.push(Review {
                run_id: trace.id().into(),
                is_wrong,
                days_since_delivery: order.days_since_delivery,
                window_days: WINDOW_DAYS,
            });
        }
        spans.extend(trace.finish());
    }

    let resource = json!({ "attributes": trace::attributes(&json!({ "service.name": WORKFLOW })) });
    let scopes = json!([{ "scope": { "name": "returns_desk" }, "spans": spans }]);
    Ok(Recording {
        traces: json!({ "resourceSpans": [{ "resource": resource, "scopeSpans": scopes }] }),
        run_count: RUN_COUNT,
        reviews,
    })
}
