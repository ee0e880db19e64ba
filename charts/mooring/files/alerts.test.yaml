# promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy leader beside a standby raises nothing
    interval: 1m
    input_series:
      - {series: 'mooring_leader{namespace="n",pod="a"}', values: 1+0x700}
      - {series: 'mooring_leader{namespace="n",pod="b"}', values: 0+0x700}
      - {series: 'mooring_manager_last_contact_timestamp_seconds{namespace="n",pod="a"}', values: 0+60x700}
      - {series: 'mooring_manager_last_contact_timestamp_seconds{namespace="n",pod="b"}', values: 0+0x700}
      - {series: 'mooring_job_last_success_timestamp_seconds{namespace="n",pod="a",job_name="gc"}', values: 0+60x700}
      - {series: 'mooring_job_last_success_timestamp_seconds{namespace="n",pod="b",job_name="orphans"}', values: 0+0x700}
      - {series: 'mooring_bundles{namespace="n",pod="a",state="Synced",health="Healthy"}', values: 9+0x700}
      - {series: 'mooring_bundles{namespace="n",pod="a",state="Failed",health="Degraded"}', values: 0+0x700}
      - {series: 'mooring_corrections_total{namespace="n",pod="a",result="ok"}', values: 0+1x700}
      - {series: 'mooring_corrections_total{namespace="n",pod="a",result="failed"}', values: 0+0x670 1+0x30}
      - {series: 'mooring_rollouts{namespace="n",pod="a",stage="Soaking"}', values: 1+0x700}
      - {series: 'mooring_rollouts{namespace="n",pod="a",stage="Verifying"}', values: 0+0x680 1+0x20}
      - {series: 'mooring_rollouts{namespace="n",pod="a",stage="AwaitingApproval"}', values: 0+0x600 1+0x100}
      - {series: 'mooring_rollouts{namespace="n",pod="a",stage="RolledBack"}', values: 1+0x100 0+0x600}
      - {series: 'mooring_rollbacks_total{namespace="n",pod="a"}', values: 1+0x700}
      - {series: 'mooring_notifications_total{namespace="n",pod="a",result="sent"}', values: 0+1x700}
      - {series: 'mooring_notifications_total{namespace="n",pod="a",result="retried"}', values: 0+0x670 1+0x30}
      - {series: 'mooring_notifications_total{namespace="n",pod="a",result="dropped"}', values: 0+0x700}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 690m, exp_samples: []}

  - name: each trouble of a leader raises its alert
    interval: 1m
    input_series:
      - {series: 'mooring_leader{namespace="n",pod="a"}', values: 1+0x700}
      - {series: 'mooring_leader{namespace="leaderless",pod="b"}', values: 0+0x700}
      - {series: 'mooring_manager_last_contact_timestamp_seconds{namespace="n",pod="a"}', values: 0+0x700}
      - {series: 'mooring_job_last_success_timestamp_seconds{namespace="n",pod="a",job_name="gc"}', values: 0+0x700}
      - {series: 'mooring_bundles{namespace="n",pod="a",state="Failed",health="Unknown"}', values: 1+0x700}
      - {series: 'mooring_bundles{namespace="n",pod="a",state="OutOfSync",health="Missing"}', values: 1+0x700}
      - {series: 'mooring_corrections_total{namespace="n",pod="a",result="failed"}', values: 0+1x700}
      - {series: 'mooring_corrections_total{namespace="n",pod="a",result="slowed"}', values: 0+1x700}
      - {series: 'mooring_removals_held{namespace="n",pod="a"}', values: 2+0x700}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 690m
        exp_samples:
          - {labels: '{alertname="MooringNoLeader"}', value: 1}
          - {labels: '{alertname="MooringManagerUnreachable"}', value: 1}
          - {labels: '{alertname="MooringBundleFailed"}', value: 1}
          - {labels: '{alertname="MooringBundleOutOfSync"}', value: 1}
          - {labels: '{alertname="MooringBundleUnhealthy"}', value: 1}
          - {labels: '{alertname="MooringCorrectionsFailing"}', value: 1}
          - {labels: '{alertname="MooringFight"}', value: 1}
          - {labels: '{alertname="MooringRemovalsHeld"}', value: 1}
          - {labels: '{alertname="MooringJobStale"}', value: 1}

  - name: each trouble of a rollout or a notification raises its alert
    interval: 1m
    input_series:
      - {series: 'mooring_rollouts{namespace="n",pod="a",stage="RolledBack"}', values: 1+0x700}
      - {series: 'mooring_rollouts{namespace="n",pod="a",stage="Failed"}', values: 1+0x700}
      - {series: 'mooring_rollouts{namespace="n",pod="a",stage="Testing"}', values: 1+0x700}
      - {series: 'mooring_rollouts{namespace="n",pod="a",stage="AwaitingApproval"}', values: 1+0x700}
      - {series: 'mooring_rollouts{namespace="n",pod="a",stage="RehearsalFailed"}', values: 1+0x700}
      - {series: 'mooring_notifications_total{namespace="n",pod="a",result="retried"}', values: 0+1x700}
      - {series: 'mooring_notifications_total{namespace="n",pod="a",result="dropped"}', values: 0+0x670 1+0x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertname!="MooringAbsent",alertstate="firing"})
        eval_time: 690m
        exp_samples:
          - {labels: '{alertname="MooringRolledBack"}', value: 1}
          - {labels: '{alertname="MooringRolloutFailed"}', value: 1}
          - {labels: '{alertname="MooringRolloutStuck"}', value: 1}
          - {labels: '{alertname="MooringRolloutWaiting"}', value: 1}
          - {labels: '{alertname="MooringRehearsalFailed"}', value: 1}
          - {labels: '{alertname="MooringNotificationsDropped"}', value: 1}
          - {labels: '{alertname="MooringNotificationsFailing"}', value: 1}

  - name: a rollback is noticed even if the next version came at once
    interval: 1m
    input_series:
      - {series: 'mooring_rollbacks_total{namespace="n",pod="a"}', values: 0+0x5 1+0x10}
      - {series: 'mooring_rollouts{namespace="n",pod="a",stage="RolledBack"}', values: 0+0x15}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertname!="MooringAbsent",alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="MooringRolledBack"}', value: 1}

  - name: an agent that is gone is missed
    interval: 1m
    input_series:
      - {series: 'mooring_leader{namespace="n",pod="a"}', values: 1+0x5}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="MooringAbsent"}', value: 1}
