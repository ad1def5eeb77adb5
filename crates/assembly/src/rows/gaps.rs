use std::collections::{BTreeMap, BTreeSet};

use untaken_dialects::Step;
use untaken_model::{Gap, GapKind, Role, SpanId, Text};
use untaken_vocabulary::attribute;

use super::{Builder, list};

/// Keyed so that the order of the rows does not depend on the order of their discovery.
#[derive(Default)]
pub(super) struct Gaps(BTreeMap<(GapKind, Option<SpanId>, Option<Text>), i64>);

impl Gaps {
    /// A gap of the run as a whole.
    pub(super) fn add(&mut self, kind: GapKind, count: usize) {
        self.count(kind, None, None, count as i64);
    }

    pub(super) fn add_at(&mut self, kind: GapKind, span: SpanId, detail: Option<Text>) {
        self.0.insert((kind, Some(span), detail), 1);
    }

    fn count(&mut self, kind: GapKind, span: Option<SpanId>, detail: Option<Text>, count: i64) {
        if count > 0 {
            *self.0.entry((kind, span, detail)).or_default() += count;
        }
    }
}

impl Builder<'_, '_> {
    /// Adds the gaps in the tree itself to those that the other tables found.
    pub(super) fn gaps(&mut self, losses: &[Gap]) {
        for loss in losses {
            self.gaps
                .count(loss.kind, None, loss.detail.clone(), loss.count);
        }
        // What never arrived may have been an agent's.
        self.run.overview.is_agent |= !losses.is_empty();
        self.unseen_outputs();
        self.shape
            .skewed
            .iter()
            .for_each(|&span| self.gaps.add_at(GapKind::ClockSkew, span, None));
        let (steps, tree) = (&self.shape.steps, &self.shape.tree);
        let missing: BTreeSet<_> = steps
            .iter()
            .filter_map(|step| step.parent)
            .filter(|&id| tree.find(id).is_none())
            .collect();
        missing
            .into_iter()
            .for_each(|parent| self.gaps.add_at(GapKind::ParentMissing, parent, None));
        tree.cycles.iter().for_each(|&index| {
            self.gaps
                .add_at(GapKind::ParentCycle, steps[index].id, None)
        });
        for step in steps {
            self.gaps.count(
                GapKind::CutBySender,
                Some(step.id),
                None,
                step.dropped.into(),
            );
            self.gaps.count(
                GapKind::DifferingCopies,
                Some(step.id),
                None,
                step.differing_copies.into(),
            );
            self.gaps
                .add(GapKind::PayloadMissing, step.lacks_payload.into());
            if step.own.is_some() {
                let dropped = step
                    .own
                    .get(attribute::DROPPED)
                    .integer()
                    .unwrap_or(0)
                    .min(u32::MAX.into());
                self.gaps.count(GapKind::DroppedBySdk, None, None, dropped);
                for &name in list(step.own.get(attribute::CUT), self.shape) {
                    self.gaps
                        .add_at(GapKind::CutBySdk, step.id, self.summariser.name(name));
                }
            }
            for (kind, parts) in [
                (GapKind::Hidden, &step.hidden),
                (GapKind::ValueCut, &step.cut),
            ] {
                let is_explained = kind == GapKind::ValueCut && step.own.has(attribute::CUT);
                if step.role != Role::Other && !is_explained {
                    parts.iter().for_each(|part| {
                        self.gaps.add_at(kind, step.id, Some(part.as_str().into()))
                    });
                }
            }
            // It may be the call that a rule is about.
            let is_nameless =
                step.role == Role::Tool && step.tool.name.or(step.name).contains("__REDACTED__");
            let names_a_tool = step.tool.name.is_some() || step.unknown.has("gen_ai.tool.name");
            if is_nameless
                || step.role == Role::Other && step.own.has(attribute::KIND) && names_a_tool
            {
                self.gaps.add_at(
                    GapKind::Unreadable,
                    step.id,
                    Some("which tool it called".into()),
                );
            }
            if step.is_missing {
                self.gaps.add_at(GapKind::SpanMissing, step.id, None);
            }
        }
        let gaps = std::mem::take(&mut self.gaps).0.into_iter();
        self.run.gaps = gaps
            .map(|((kind, span_id, detail), count)| Gap {
                kind,
                span_id,
                count,
                detail,
            })
            .collect();
    }

    /// With no tool spans, only a model's output shows what was called.
    fn unseen_outputs(&mut self) {
        let steps = &self.shape.steps;
        if steps
            .iter()
            .any(|step| step.role == Role::Tool || step.own.has(attribute::KIND))
        {
            return;
        }
        let has_agent = steps.iter().any(|step| step.role == Role::Agent);
        let may_have_called = |step: &Step<'_>| {
            let ending = step
                .unknown
                .any(&["gen_ai.response.finish_reasons", "llm.finish_reason"]);
            let ending = ending.first().or(ending);
            if ending.is_text() {
                ending.mentions(&["tool", "function"])
            } else {
                !has_agent || step.withholds(untaken_dialects::Withheld::Output)
            }
        };
        let silent = self
            .shape
            .turns
            .iter()
            .filter(|turn| turn.call.said.is_none())
            .map(|turn| &steps[turn.step]);
        self.gaps.add(
            GapKind::OutputNotSeen,
            silent
                .filter(|step| !step.fault.is_marked && may_have_called(step))
                .count(),
        );
    }
}
