//! How findings are ranked and titled.

use untaken_findings::{Rank, SignalKind, Subject, rank, title};
use untaken_model::{ClosedSet, Effect};

#[test]
fn a_rank_follows_the_consequence_and_then_the_reach() {
    let cases = [
        (
            SignalKind::RepeatedWrite,
            Effect::Irreversible,
            1,
            Rank::High,
        ),
        (SignalKind::RepeatedWrite, Effect::Reversible, 1, Rank::Low),
        (
            SignalKind::RepeatedWrite,
            Effect::Reversible,
            50,
            Rank::Medium,
        ),
        (SignalKind::UnapprovedWrite, Effect::Unknown, 1, Rank::High),
        (SignalKind::FailingTool, Effect::Irreversible, 49, Rank::Low),
        (SignalKind::FailingTool, Effect::Read, 1000, Rank::Medium),
        (
            SignalKind::UnsourcedId,
            Effect::Irreversible,
            500,
            Rank::High,
        ),
        (
            SignalKind::UnsourcedId,
            Effect::Irreversible,
            501,
            Rank::Low,
        ),
    ];
    for (kind, effect, runs, expected) in cases {
        assert_eq!(
            rank(kind, effect, runs, 1000),
            expected,
            "{kind} {effect} {runs}"
        );
    }
}

#[test]
fn every_title_names_its_workflow_and_its_subject() {
    for &kind in SignalKind::ALL {
        let subject = Subject {
            kind,
            name: "issue_refund".into(),
            detail: None,
        };
        let title = title(Some("support"), &subject);
        assert!(
            title.starts_with("support: ") && title.contains("issue_refund"),
            "{title}"
        );
    }
}
