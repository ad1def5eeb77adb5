//! The clock and chance, read so that a replay can give the same values.

use std::time::{Duration, SystemTime};

use untaken_vocabulary::{attribute, payload};

use crate::delivery::{Item, Payload, pipeline};
use crate::replay::{self, Answer, Boundary};
use crate::scope::{self, Scope};

/// A number from 0 up to but not including 1.
pub fn random() -> f64 {
    draw("random", Boundary::Random, rand::random)
}

/// The time, to about a microsecond.
pub fn now() -> SystemTime {
    let seconds = draw("now", Boundary::Clock, || {
        SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_secs_f64()
    });
    SystemTime::UNIX_EPOCH + Duration::try_from_secs_f64(seconds).unwrap_or_default()
}

fn draw(name: &str, boundary: Boundary<'_>, live: impl FnOnce() -> f64) -> f64 {
    let Some(Scope { agent, frame, .. }) = scope::current() else {
        return live();
    };
    let site = frame.next_site(name);
    let value = match replay::ask(&site, || boundary) {
        Answer::Use { value } => replay::rebuild(&site, value),
        _ => live(),
    };
    let attributes = vec![
        (attribute::SITE, site.into()),
        (payload::OUTPUT, value.to_string().into()),
    ];
    let payload = Some(Payload {
        event: payload::DRAW_EVENT,
        time: SystemTime::now(),
        attributes,
    });
    pipeline().push(Item {
        payload,
        ..Item::new(frame.span.trace_id(), frame.span.span_id(), agent.run_span)
    });
    value
}
