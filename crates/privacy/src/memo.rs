//! A small cache for functions of a string.

use std::cell::RefCell;

use foldhash::HashMap;
use untaken_model::Text;

/// Caches one result for each key.
pub struct Memo<T> {
    results: RefCell<HashMap<Text, T>>,
    /// When the cache has this many entries, it is emptied before the next entry is added.
    max_entries: usize,
    /// The results for longer keys are not cached.
    max_key_bytes: usize,
}

/// A cache for words and names, such as those of fields and tools, which recur in every run.
impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self::new(4096, 128)
    }
}

impl<T> Memo<T> {
    /// For values such as ids, which recur within one run and seldom after it. A cache with room for
    /// a few runs' values stays in the processor's own.
    pub(crate) fn for_values() -> Self {
        Self::new(448, 128)
    }

    /// For instructions, which are long, and which every run of an agent repeats.
    pub(crate) fn for_instructions() -> Self {
        Self::new(14, 64 << 10)
    }

    fn new(max_entries: usize, max_key_bytes: usize) -> Self {
        Self {
            results: RefCell::default(),
            max_entries,
            max_key_bytes,
        }
    }
}

impl<T: Clone> Memo<T> {
    /// Returns the cached result for `key`, and calls `compute` only if there is none.
    pub fn get(&self, key: &str, compute: impl FnOnce(&str) -> T) -> T {
        if key.len() > self.max_key_bytes {
            return compute(key);
        }
        if let Some(result) = self.results.borrow().get(key) {
            return result.clone();
        }
        let result = compute(key);
        let mut results = self.results.borrow_mut();
        if results.len() == self.max_entries {
            results.clear();
        }
        results.insert(key.into(), result.clone());
        result
    }
}
