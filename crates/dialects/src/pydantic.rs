//! What Pydantic AI adds to the GenAI conventions.

use crate::Answer;
use crate::reading::Reading;

pub(super) fn read(span: &mut Reading<'_>) {
    for event in span
        .events
        .iter()
        .filter(|event| event.name == "pydantic_ai.approval.decision")
    {
        let (call_id, name) = (
            event.get("gen_ai.tool.call.id"),
            event.get("gen_ai.tool.name"),
        );
        let answer = event
            .get("pydantic_ai.approval.approved")
            .boolean()
            .map(|is_granted| Answer {
                call_id,
                name,
                is_granted,
            });
        span.step.answers.extend(answer);
    }
    if !span.attributes.has_prefix("pydantic_ai.") && !span.attributes.has_prefix("logfire.") {
        return;
    }
    // Other attributes repeat these. They stay in the archive.
    span.take_any(&[
        "pydantic_ai.all_messages",
        "model_request_parameters",
        "logfire.json_schema",
    ]);
    // A tool that defers ends quietly, having done nothing; and then the run's output lists the calls that wait.
    let deferral = span.take("pydantic_ai.tool.deferral.name");
    let output = span.take("final_result").json(span.arena);
    span.step.tool.hides_failure |= deferral.is_some();
    span.step.fault.is_interrupt |= deferral.is("ApprovalRequired")
        || output.has("calls") && output.get("approvals").size() > 0;
}
