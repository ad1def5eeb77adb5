//! Waits for what another process does in the background.

use std::time::Duration;

const POLL_INTERVAL: Duration = Duration::from_millis(20);
const MAX_POLLS: u32 = 3000;

/// Polls until the condition holds. Fails the test if it still does not after a minute or more.
#[track_caller]
pub(crate) fn eventually(condition: impl Fn() -> bool) {
    for _ in 0..MAX_POLLS {
        std::thread::sleep(POLL_INTERVAL);
        if condition() {
            return;
        }
    }
    panic!("the condition never held");
}
