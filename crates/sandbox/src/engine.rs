//! What the sandbox needs from the engine in order to supervise one program.

use std::net::SocketAddr;
use std::sync::Arc;

use crate::attempts::AttemptLog;
use crate::live::LiveWindow;

/// The engine's side of one confined program.
pub struct EngineHandle {
    /// Where the engine listens. The program may always connect here.
    pub address: SocketAddr,
    /// Returns the merged window of the steps that are running live at this moment, if there are
    /// any. The threads that work for those steps may connect anywhere.
    pub live_window: Box<dyn Fn() -> Option<LiveWindow> + Send>,
    /// Where the sandbox records what it kept the program from doing.
    pub attempts: Arc<AttemptLog>,
}
