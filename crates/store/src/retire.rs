//! Deletes an object only when no reader can still be using it.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// While it lives, every object that the catalog named when it was taken stays on disk.
pub(crate) struct Pin {
    _era: Arc<()>,
}

#[derive(Default)]
pub(crate) struct Retired(Mutex<State>);

#[derive(Default)]
struct State {
    era: Arc<()>,
    /// Objects that the catalog has let go of, each with the era that this ended.
    waiting: VecDeque<(Weak<()>, Vec<PathBuf>)>,
}

impl Retired {
    /// Take it before reading the catalog.
    pub(crate) fn pin(&self) -> Pin {
        Pin { _era: self.0.lock().era.clone() }
    }

    /// Call it after the catalog has let go of `paths`.
    pub(crate) fn retire(&self, paths: Vec<PathBuf>) {
        let mut state = self.0.lock();
        let ended = Arc::downgrade(&std::mem::take(&mut state.era));
        state.waiting.push_back((ended, paths));
        drop(state);
        self.collect();
    }

    /// A reader from one era may use what was retired in any later one, so eras are freed in order.
    pub(crate) fn collect(&self) {
        let free = || self.0.lock().waiting.pop_front_if(|(era, _)| era.strong_count() == 0);
        std::iter::from_fn(free).flat_map(|(_, paths)| paths).for_each(|path| crate::objects::delete(&path));
    }
}
