//! Builds runs row by row, and explains them as the service does. The benchmark shares this file.

use untaken_explain::{Census, Question, Sample, Standing};
use untaken_gate::Selector;
use untaken_model::{Action, Effect, Run, RunId, SpanId, Status, Time};
use untaken_reports::explanation::Explanation;
use untaken_stats::Unit;

/// A finished run of the workflow `support`, which is later than any with a lower number.
pub(crate) fn run(number: usize) -> Run {
    let mut run = Run {
        run_id: RunId((number as u128 + 1).to_be_bytes()),
        ..Run::default()
    };
    run.overview.is_agent = true;
    run.overview.status = Status::Success;
    run.overview.workflow = Some("support".into());
    run.overview.started_at = Some(Time(number as i64));
    run
}

/// Adds a read that succeeded.
pub(crate) fn call<'r>(run: &'r mut Run, name: &str) -> &'r mut Action {
    run.overview.actions += 1;
    run.actions.push(Action {
        span_id: SpanId(run.overview.actions.to_be_bytes()),
        position: run.overview.actions,
        name: name.into(),
        effect: Effect::Read,
        status: Status::Success,
        ..Action::default()
    });
    run.actions.last_mut().unwrap()
}

pub(crate) fn label_if(run: &mut Run, is_wrong: bool) {
    if is_wrong {
        run.overview.labels.push("wrong".into());
    }
}

pub(crate) fn explain(text: &str, runs: &[Run]) -> Explanation {
    explain_finding(text, &[], runs)
}

/// Explains the selected runs as those of a finding that these names define.
pub(crate) fn explain_finding(text: &str, names: &[&str], runs: &[Run]) -> Explanation {
    let selector = Selector::parse(text, Time(0)).unwrap();
    let question = Question {
        selector: &selector,
        text,
        limited_to: &[],
        unit: Unit::SESSION,
        finding_subjects: names.iter().map(|&name| name.into()).collect(),
    };
    let standing_of = |run| match selector.selects(run, Time(0)).unwrap() {
        true => Standing::Selected,
        false => Standing::Other,
    };

    let mut census = Census::new(&question);
    for run in runs {
        census.add(run, standing_of(run));
    }
    let plan = census.finish();
    let mut sample = Sample::new(&plan);
    for run in runs.iter().filter(|run| plan.wants(run)) {
        sample.add(run, Time(0), standing_of(run));
    }
    sample.explain()
}
