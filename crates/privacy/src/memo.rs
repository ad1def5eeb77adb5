use std::cell::RefCell;

use foldhash::HashMap;
use untaken_model::Text;

/// Remembers an answer for each name, since the same few keys and tools recur in every run.
pub struct Memo<T>(RefCell<HashMap<Text, T>>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<T: Clone> Memo<T> {
    const CAPACITY: usize = 4096;
    const LONGEST: usize = 128;

    pub fn get(&self, name: &str, work_out: impl FnOnce(&str) -> T) -> T {
        if name.len() > Self::LONGEST {
            return work_out(name);
        }
        if let Some(answer) = self.0.borrow().get(name) {
            return answer.clone();
        }
        let answer = work_out(name);
        let mut answers = self.0.borrow_mut();
        if answers.len() == Self::CAPACITY {
            answers.clear();
        }
        answers.insert(name.into(), answer.clone());
        answer
    }
}
