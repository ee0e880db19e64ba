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

  - name: an agent that is gone is missed
    interval: 1m
    input_series:
      - {series: 'mooring_leader{namespace="n",pod="a"}', values: 1+0x5}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="MooringAbsent"}', value: 1}
