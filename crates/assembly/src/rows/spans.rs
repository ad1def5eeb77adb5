use untaken_model::{Role, Span};

use super::{Builder, duration_ns, started_at};

impl Builder<'_, '_> {
    pub(super) fn spans(&mut self) {
        let (shape, summariser) = (self.shape, self.summariser);
        let mut turns = shape.turns.iter().peekable();
        // Neighbours are mostly alike, so each answer is kept for the next span.
        let mut attributes = (untaken_privacy::Raw::NULL, None);
        self.run.spans.reserve(shape.steps.len());
        for (index, step) in shape.steps.iter().enumerate() {
            let usage = turns
                .next_if(|turn| turn.step == index)
                .map(|turn| turn.call.usage)
                .unwrap_or_default();
            if step.is_missing {
                continue;
            }
            if step.unknown.is_some() && step.unknown != attributes.0 {
                attributes = (step.unknown, summariser.attributes(step.unknown));
            }
            let subject = match step.role {
                Role::Tool => step.tool.name,
                Role::Model => step.model.name,
                _ => step.agent,
            };
            self.run.spans.push(Span {
                span_id: step.id,
                parent_span_id: step.parent,
                name: summariser.span_name(step.name, subject).unwrap_or_default(),
                role: step.role,
                service: summariser.name(step.service),
                started_at: started_at(step),
                duration_ns: duration_ns(step),
                error: step.fault.in_status,
                model: summariser.name(step.model.name),
                input_tokens: usage.input,
                output_tokens: usage.output,
                attributes: step.unknown.some().and(attributes.1.clone()),
            });
        }
    }
}
