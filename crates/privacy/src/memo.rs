//! A small cache for functions of a short string.

use std::cell::RefCell;

use foldhash::HashMap;
use untaken_model::Text;

/// When the cache has this many entries, it is emptied before the next entry is added.
const MAX_ENTRIES: usize = 4096;
/// The results for longer keys are not cached.
const MAX_KEY_BYTES: usize = 128;

/// Caches one result for each key. This pays off because the same few field names and tool names
/// recur in every run.
pub struct Memo<T> {
    results: RefCell<HashMap<Text, T>>,
}

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self {
            results: RefCell::default(),
        }
    }
}

impl<T: Clone> Memo<T> {
    /// Returns the cached result for `key`, and calls `compute` only if there is none.
    pub fn get(&self, key: &str, compute: impl FnOnce(&str) -> T) -> T {
        if key.len() > MAX_KEY_BYTES {
            return compute(key);
        }
        if let Some(result) = self.results.borrow().get(key) {
            return result.clone();
        }
        let result = compute(key);
        let mut results = self.results.borrow_mut();
        if results.len() == MAX_ENTRIES {
            results.clear();
        }
        results.insert(key.into(), result.clone());
        result
    }
}
