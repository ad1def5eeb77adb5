rule_files: [alerts.yml]

tests:
  - name: a server that is down for one scrape raises nothing
    interval: 1m
    input_series:
      - { series: 'up{job="untaken"}', values: 1 0 1 0x5 }
    alert_rule_test:
      - { alertname: UntakenDown, eval_time: 3m }
      - alertname: UntakenDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: { job: untaken, severity: critical }
            exp_annotations: { summary: "Untaken does not answer, or refuses the scrape's token." }

  - name: one failure to settle or one wait raises nothing, and lasting ones do
    interval: 1m
    input_series:
      - { series: 'untaken_background_failures_total{task="settle"}', values: 0 1x29 2+1x30 }
      - { series: 'untaken_otlp_requests_total{outcome="unavailable"}', values: 0 1x29 2+1x30 }
      - { series: untaken_records_rejected_total, values: 0x49 3x10 }
    alert_rule_test:
      - { alertname: UntakenSettlingFails, eval_time: 16m }
      - { alertname: UntakenSendersWait, eval_time: 11m }
      - { alertname: UntakenRecordsRejected, eval_time: 16m }
      - alertname: UntakenSettlingFails
        eval_time: 1h
        exp_alerts:
          - exp_labels: { task: settle, severity: critical }
            exp_annotations: { summary: "Runs keep failing to settle. Check the server's log and its disk." }
      - alertname: UntakenSendersWait
        eval_time: 1h
        exp_alerts:
          - exp_labels: { outcome: unavailable, severity: warning }
            exp_annotations: { summary: "Senders are told to wait, and drop spans once their queues fill." }
      - alertname: UntakenRecordsRejected
        eval_time: 1h
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: Spans or log records were rejected. The answer to their sender says why. }

  - name: a run that waits for its root raises nothing, and a record that never settles does
    interval: 1m
    input_series:
      - { series: 'untaken_oldest_pending_record_age_seconds{instance="waiting"}', values: 0+60x10 605x20 }
      - { series: 'untaken_oldest_pending_record_age_seconds{instance="stuck"}', values: 0+60x30 }
    alert_rule_test:
      - alertname: UntakenSettlingLags
        eval_time: 30m
        exp_alerts:
          - exp_labels: { instance: stuck, severity: critical }
            exp_annotations: { summary: "A record has waited for over 15 minutes to settle, so findings and metrics are behind." }

  - name: a webhook that catches up raises nothing, and one that takes nothing does
    interval: 1m
    input_series:
      - { series: 'untaken_webhook_unsent{instance="catching-up"}', values: 2000-60x30 }
      - { series: 'untaken_webhook_unsent{instance="short-outage"}', values: 0x20 3x9 }
      - { series: 'untaken_webhook_unsent{instance="stuck"}', values: 0 1x29 }
      - { series: 'untaken_background_failures_total{task="watch"}', values: 0+1x30 }
    alert_rule_test:
      - alertname: UntakenWebhookStuck
        eval_time: 30m
        exp_alerts:
          - exp_labels: { instance: stuck, severity: warning }
            exp_annotations: { summary: The webhook does not accept findings. The server's log has its answers. }
      - alertname: UntakenWatchingFails
        eval_time: 30m
        exp_alerts:
          - exp_labels: { task: watch, severity: warning }
            exp_annotations: { summary: Runs keep failing to be checked against the watched rules. Check the server's log. }

  - name: an open finding counts if its rank is high, and once for a whole fleet
    interval: 1m
    input_series:
      - { series: 'untaken_findings_open{instance="a",rank="high",kind="rule_violation"}', values: 1x5 }
      - { series: 'untaken_findings_open{instance="b",rank="high",kind="rule_violation"}', values: 1x5 }
      - { series: 'untaken_findings_open{instance="a",rank="high",kind="repeated_write"}', values: 0x5 }
      - { series: 'untaken_findings_open{instance="a",rank="low",kind="loop"}', values: 9x5 }
    alert_rule_test:
      - alertname: AgentFindingOpen
        eval_time: 5m
        exp_alerts:
          - exp_labels: { kind: rule_violation, severity: warning }
            exp_annotations: { summary: "A finding of high rank is open, of the kind rule_violation." }

  - name: a rule counts once it is broken beyond its rate, or is often undetermined
    interval: 1m
    input_series:
      - { series: 'untaken_rule_max_rate{rule="strict"}', values: 0.05x90 }
      - { series: 'untaken_rule_checks_total{rule="strict",outcome="broken"}', values: 0+1x90 }
      - { series: 'untaken_rule_checks_total{rule="strict",outcome="kept"}', values: 0+9x90 }
      - { series: 'untaken_rule_max_rate{rule="lenient"}', values: 0.2x90 }
      - { series: 'untaken_rule_checks_total{rule="lenient",outcome="broken"}', values: 0+1x90 }
      - { series: 'untaken_rule_checks_total{rule="lenient",outcome="undetermined"}', values: 0+9x90 }
    alert_rule_test:
      - alertname: AgentBreaksRuleTooOften
        eval_time: 90m
        exp_alerts:
          - exp_labels: { rule: strict, severity: warning }
            exp_annotations: { summary: More runs break the rule "strict" than its max_rate allows. }
      - alertname: AgentRuleUndetermined
        eval_time: 90m
        exp_alerts:
          - exp_labels: { rule: lenient, severity: warning }
            exp_annotations: { summary: Over 10% of runs cannot show whether the rule "lenient" held. }

  - name: a rule that misspells a tool
    interval: 1m
    input_series:
      - { series: 'untaken_rule_misspelt_tools{rule="typo"}', values: 1x20 }
      - { series: 'untaken_rule_misspelt_tools{rule="sound"}', values: 0x20 }
    alert_rule_test:
      - alertname: AgentRuleMisspelt
        eval_time: 20m
        exp_alerts:
          - exp_labels: { rule: typo, severity: warning }
            exp_annotations: { summary: The rule "typo" seems to misspell a tool. }

  - name: failures and denials count where they are both many and a large share
    interval: 1m
    input_series:
      - { series: 'untaken_runs_total{workflow="broken",status="success"}', values: 0+4x60 }
      - { series: 'untaken_runs_total{workflow="broken",status="failed"}', values: 0+1x60 }
      - { series: 'untaken_runs_total{workflow="busy",status="success"}', values: 0+99x60 }
      - { series: 'untaken_runs_total{workflow="busy",status="failed"}', values: 0+1x60 }
      - { series: 'untaken_runs_total{workflow="quiet",status="failed"}', values: 0x39 1x20 }
      - { series: 'untaken_calls_total{workflow="broken",status="success"}', values: 0+10x60 }
      - { series: 'untaken_calls_total{workflow="busy",status="success"}', values: 0+300x60 }
      - { series: 'untaken_policy_verdicts_total{workflow="broken",outcome="deny"}', values: 0+1x60 }
      - { series: 'untaken_policy_verdicts_total{workflow="busy",outcome="deny"}', values: 0+1x60 }
    alert_rule_test:
      - alertname: AgentRunsFail
        eval_time: 1h
        exp_alerts:
          - exp_labels: { workflow: broken, severity: warning }
            exp_annotations: { summary: Over 10% of the runs of broken fail. }
      - alertname: AgentCallsDenied
        eval_time: 1h
        exp_alerts:
          - exp_labels: { workflow: broken, severity: warning }
            exp_annotations: { summary: A policy denies over 5% of the calls of broken. }

  - name: a reason that jumps or is new counts, and more traffic or a new workflow does not
    interval: 1m
    input_series:
      - { series: 'untaken_runs_total{workflow="support"}', values: 0+10x420 }
      - { series: 'untaken_rejections_total{workflow="support",reason="too_slow"}', values: 0+1x390 400+10x29 }
      - { series: 'untaken_rejections_total{workflow="support",reason="unavailable"}', values: _x391 1+10x29 }
      - { series: 'untaken_rejections_total{workflow="support",reason="over_budget"}', values: 0+5x420 }
      - { series: 'untaken_runs_total{workflow="sales"}', values: 0+1x390 400+10x29 }
      - { series: 'untaken_rejections_total{workflow="sales",reason="too_slow"}', values: 0+1x390 400+10x29 }
      - { series: 'untaken_runs_total{workflow="new"}', values: _x391 1+10x29 }
      - { series: 'untaken_rejections_total{workflow="new",reason="too_slow"}', values: _x391 1+10x29 }
    alert_rule_test:
      - alertname: AgentRejectionsJump
        eval_time: 7h
        exp_alerts:
          - exp_labels: { workflow: support, reason: too_slow, severity: warning }
            exp_annotations: { summary: support rejects candidates as too_slow over three times as often as before. }
          - exp_labels: { workflow: support, reason: unavailable, severity: warning }
            exp_annotations: { summary: support rejects candidates as unavailable over three times as often as before. }

  - name: a queue of approvals counts while it grows
    interval: 1m
    input_series:
      - { series: 'untaken_runs_unfinished{workflow="growing",status="awaiting_approval"}', values: 0+1x60 }
      - { series: 'untaken_runs_unfinished{workflow="steady",status="awaiting_approval"}', values: 40x60 }
    alert_rule_test:
      - alertname: AgentApprovalsPileUp
        eval_time: 1h
        exp_alerts:
          - exp_labels: { workflow: growing, status: awaiting_approval, severity: warning }
            exp_annotations: { summary: "60 runs of growing await approval, and their number grows." }
