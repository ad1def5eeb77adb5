/// Groups of steps that report one and the same call.
pub(super) struct Groups(Vec<usize>);

impl Groups {
    pub(super) fn new(steps: usize) -> Self {
        Self((0..steps).collect())
    }

    /// The step that stands for this one's group.
    pub(super) fn leader(&mut self, mut step: usize) -> usize {
        while self.0[step] != step {
            self.0[step] = self.0[self.0[step]];
            step = self.0[step];
        }
        step
    }

    pub(super) fn merge_into(&mut self, step: usize, into: usize) {
        let leader = self.leader(step);
        self.0[leader] = self.leader(into);
    }
}
