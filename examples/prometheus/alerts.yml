groups:
  - name: untaken-server
    rules:
      - alert: UntakenDown
        expr: up{job="untaken"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Untaken does not answer, or refuses the scrape's token.

      - alert: UntakenSettlingFails
        expr: increase(untaken_background_failures_total{task="settle"}[10m]) > 0
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: Runs keep failing to settle. Check the server's log and its disk.

      # A run that waits for its root span settles after ten minutes at the latest.
      - alert: UntakenSettlingLags
        expr: untaken_oldest_pending_record_age_seconds > 900
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: A record has waited for over 15 minutes to settle, so findings and metrics are behind.

      - alert: UntakenWatchingFails
        expr: increase(untaken_background_failures_total{task="watch"}[10m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Runs keep failing to be checked against the watched rules. Check the server's log.

      # A long queue that is getting shorter is no fault.
      - alert: UntakenWebhookStuck
        expr: untaken_webhook_unsent > 0 and delta(untaken_webhook_unsent[5m]) >= 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The webhook does not accept findings. The server's log has its answers.

      - alert: UntakenSendersWait
        expr: rate(untaken_otlp_requests_total{outcome="unavailable"}[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Senders are told to wait, and drop spans once their queues fill.

      - alert: UntakenRecordsRejected
        expr: increase(untaken_records_rejected_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: Spans or log records were rejected. The answer to their sender says why.

  # Each share has a floor on the count, so that one run on a quiet night wakes nobody.
  - name: untaken-agents
    rules:
      - alert: AgentFindingOpen
        expr: max by (kind) (untaken_findings_open{rank="high"}) > 0
        labels: { severity: warning }
        annotations:
          summary: A finding of high rank is open, of the kind {{ $labels.kind }}.

      - alert: AgentBreaksRuleTooOften
        expr: |
          sum by (rule) (increase(untaken_rule_checks_total{outcome="broken"}[1h])) >= 5
          and
            sum by (rule) (rate(untaken_rule_checks_total{outcome="broken"}[1h]))
          / sum by (rule) (rate(untaken_rule_checks_total[1h])) > max by (rule) (untaken_rule_max_rate)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: More runs break the rule "{{ $labels.rule }}" than its max_rate allows.

      - alert: AgentRuleUndetermined
        expr: |
          sum by (rule) (increase(untaken_rule_checks_total{outcome="undetermined"}[1h])) >= 5
          and
            sum by (rule) (rate(untaken_rule_checks_total{outcome="undetermined"}[1h]))
          / sum by (rule) (rate(untaken_rule_checks_total[1h])) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Over 10% of runs cannot show whether the rule "{{ $labels.rule }}" held.

      - alert: AgentRuleMisspelt
        expr: max by (rule) (untaken_rule_misspelt_tools) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The rule "{{ $labels.rule }}" seems to misspell a tool.

      - alert: AgentRunsFail
        expr: |
          sum by (workflow) (increase(untaken_runs_total{status="failed"}[30m])) >= 5
          and
            sum by (workflow) (rate(untaken_runs_total{status="failed"}[30m]))
          / sum by (workflow) (rate(untaken_runs_total[30m])) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Over 10% of the runs of {{ $labels.workflow }} fail.

      - alert: AgentCallsDenied
        expr: |
          sum by (workflow) (increase(untaken_policy_verdicts_total{outcome="deny"}[30m])) >= 5
          and
            sum by (workflow) (rate(untaken_policy_verdicts_total{outcome="deny"}[30m]))
          / sum by (workflow) (rate(untaken_calls_total[30m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: A policy denies over 5% of the calls of {{ $labels.workflow }}.

      # For each run, so that more traffic is no jump. A reason that was not seen before counts from zero.
      - alert: AgentRejectionsJump
        expr: |
          (
            sum by (workflow, reason) (increase(untaken_rejections_total{reason!~"outranked|not_chosen"}[30m])) >= 20
            and on (workflow) sum by (workflow) (rate(untaken_runs_total[6h] offset 30m)) > 0
          ) unless (
                sum by (workflow, reason) (rate(untaken_rejections_total[30m]))
              / on (workflow) group_left sum by (workflow) (rate(untaken_runs_total[30m]))
            <= 3 * sum by (workflow, reason) (rate(untaken_rejections_total[6h] offset 30m))
              / on (workflow) group_left sum by (workflow) (rate(untaken_runs_total[6h] offset 30m))
          )
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.workflow }} rejects candidates as {{ $labels.reason }} over three times as often as before."

      - alert: AgentApprovalsPileUp
        expr: |
          untaken_runs_unfinished{status="awaiting_approval"} >= 10
          and delta(untaken_runs_unfinished{status="awaiting_approval"}[1h]) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} runs of {{ $labels.workflow }} await approval, and their number grows."
