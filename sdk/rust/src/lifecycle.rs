//! Starts the SDK, and sends what is left when the app exits.

use std::time::Duration;

use crate::delivery::{self, pipeline};
use crate::environment::is_replaying;
use crate::replay;
use crate::settings::Settings;
use crate::warning::warn;

/// The SDK promises to exit within five seconds. This leaves some of that for the process to end.
const EXIT_TIMEOUT: Duration = Duration::from_millis(4500);

/// Sends the remaining telemetry when it is dropped, which takes less than five seconds. Keep the
/// guard until `main` ends.
#[must_use = "telemetry is flushed when this is dropped; bind it with `let _untaken = …`"]
pub struct Guard(());

/// Starts the SDK with the settings in the environment. Use [`Settings`] to override them.
pub fn init() -> Guard {
    Settings::default().init()
}

impl Settings {
    /// Starts the SDK. Call this before any other use of the SDK, or the settings are ignored.
    pub fn init(self) -> Guard {
        delivery::start_pipeline(self);
        Guard(())
    }
}

/// Waits until everything recorded so far has been sent. Returns false if the time ran out first.
pub fn flush(timeout: Duration) -> bool {
    if is_replaying() {
        return true;
    }
    pipeline().flush(timeout)
}

impl Drop for Guard {
    fn drop(&mut self) {
        let pipeline = pipeline();
        std::thread::scope(|scope| {
            // The app's own processors shut down in parallel, so the two timeouts do not add up.
            scope.spawn(|| pipeline.shut_down_processors(EXIT_TIMEOUT));
            if is_replaying() {
                replay::export_rollout();
                return;
            }
            let is_delivered = pipeline.flush(EXIT_TIMEOUT);
            if !is_delivered {
                let count = pipeline.undelivered_count();
                warn(format_args!(
                    "{count} spans were not delivered; is the server up?"
                ));
            }
        });
    }
}
