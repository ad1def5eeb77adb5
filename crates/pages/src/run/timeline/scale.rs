//! Maps the times of a run to positions on the timeline. Long pauses are drawn shorter, because a
//! day's wait for an approval would otherwise leave no space for anything else.

/// A shortened pause is drawn as long as this share of the time in which anything ran.
const DRAWN_PAUSE_SHARE: f64 = 0.25;
/// A pause is shortened only if it exceeds both of these: a multiple of the length at which it
/// would be drawn, and a fixed time.
const MIN_SHORTENING_FACTOR: f64 = 4.0;
const MIN_SHORTENED_PAUSE_MS: f64 = 10_000.0;

/// A period of time, counted from the start of the run.
#[derive(Clone, Copy)]
pub(super) struct Interval {
    pub(super) start_ms: f64,
    pub(super) end_ms: f64,
}

impl Interval {
    fn length_ms(&self) -> f64 {
        self.end_ms - self.start_ms
    }
}

/// Joins the intervals that overlap or touch. They must come in the order of their start.
pub(super) fn merge_overlapping(intervals: impl Iterator<Item = Interval>) -> Vec<Interval> {
    let mut merged: Vec<Interval> = Vec::new();
    for interval in intervals {
        if let Some(last) = merged.last_mut()
            && interval.start_ms <= last.end_ms
        {
            last.end_ms = last.end_ms.max(interval.end_ms);
        } else {
            merged.push(interval);
        }
    }
    merged
}

pub(super) fn total_length(intervals: &[Interval]) -> f64 {
    intervals.iter().map(Interval::length_ms).sum()
}

pub(super) struct TimeScale {
    cuts: Vec<Cut>,
    /// The length at which each shortened pause is drawn.
    drawn_pause_ms: f64,
    /// The length of the whole timeline, after the pauses are shortened.
    drawn_total_ms: f64,
}

/// A pause that is drawn shorter.
struct Cut {
    pause: Interval,
    /// The time that is removed from this pause and from all earlier ones together.
    removed_so_far_ms: f64,
}

impl TimeScale {
    /// `busy` holds the intervals in which anything ran, in order and without overlaps.
    pub(super) fn new(busy: &[Interval], end_ms: f64) -> Self {
        let drawn_pause_ms = DRAWN_PAUSE_SHARE * total_length(busy);
        let threshold_ms = (MIN_SHORTENING_FACTOR * drawn_pause_ms).max(MIN_SHORTENED_PAUSE_MS);

        let mut cuts = Vec::new();
        let mut removed_so_far_ms = 0.0;
        for pause in pauses_around(busy, end_ms) {
            if drawn_pause_ms > 0.0 && pause.length_ms() > threshold_ms {
                removed_so_far_ms += pause.length_ms() - drawn_pause_ms;
                cuts.push(Cut {
                    pause,
                    removed_so_far_ms,
                });
            }
        }
        let drawn_total_ms = (end_ms - removed_so_far_ms).max(f64::MIN_POSITIVE);
        Self {
            cuts,
            drawn_pause_ms,
            drawn_total_ms,
        }
    }

    pub(super) fn shortened_pauses(&self) -> Vec<Interval> {
        self.cuts.iter().map(|cut| cut.pause).collect()
    }

    /// Returns the position of a time, as a share of the width.
    pub(super) fn position(&self, time_ms: f64) -> f64 {
        (self.drawn_ms(time_ms) / self.drawn_total_ms).clamp(0.0, 1.0)
    }

    /// Returns what the time would be if the pauses had been only as long as they are drawn.
    fn drawn_ms(&self, time_ms: f64) -> f64 {
        let begun_cuts = self
            .cuts
            .partition_point(|cut| cut.pause.start_ms < time_ms);
        let Some(cut) = self.cuts[..begun_cuts].last() else {
            return time_ms;
        };
        if time_ms >= cut.pause.end_ms {
            return time_ms - cut.removed_so_far_ms;
        }
        // The time is within the pause, so count back from the end of the pause.
        let drawn_end_ms = cut.pause.end_ms - cut.removed_so_far_ms;
        let remaining_ms = cut.pause.end_ms - time_ms;
        drawn_end_ms - self.drawn_pause_ms * remaining_ms / cut.pause.length_ms()
    }
}

/// Returns the intervals before, between and after the busy ones.
fn pauses_around(busy: &[Interval], end_ms: f64) -> Vec<Interval> {
    let mut pauses = Vec::with_capacity(busy.len() + 1);
    let mut start_ms = 0.0;
    for interval in busy {
        pauses.push(Interval {
            start_ms,
            end_ms: interval.start_ms,
        });
        start_ms = interval.end_ms;
    }
    pauses.push(Interval { start_ms, end_ms });
    pauses
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_pause_is_shortened_and_a_short_one_is_not() {
        let busy = [(0.0, 40.0), (20_040.0, 20_060.0), (20_080.0, 20_100.0)]
            .map(|(start_ms, end_ms)| Interval { start_ms, end_ms });
        let scale = TimeScale::new(&busy, 20_100.0);

        // The run is busy for 80 ms, and each of its two pauses is drawn as 20 ms.
        let drawn_total_ms = 120.0;
        let times_ms = [0.0, 40.0, 10_040.0, 20_040.0, 20_080.0, 20_100.0];
        let drawn_ms = times_ms.map(|time_ms| (scale.position(time_ms) * drawn_total_ms).round());
        assert_eq!(drawn_ms, [0.0, 40.0, 50.0, 60.0, 100.0, 120.0]);
    }
}
