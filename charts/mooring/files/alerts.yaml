groups:
  - name: mooring
    rules:
      - alert: MooringAbsent
        expr: absent(mooring_leader)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No agent is being scraped.
          description: Look at the Deployment fleet-agent. The manager may have put Fleet's image back.
      - alert: MooringNoLeader
        expr: max by (namespace) (mooring_leader) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No agent in {{ $labels.namespace }} leads, so nothing is deployed or corrected.
          description: See who holds the Lease fleet-agent.
      - alert: MooringManagerUnreachable
        expr: time() - max by (namespace) (mooring_manager_last_contact_timestamp_seconds and mooring_leader == 1) > 1800
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The agent in {{ $labels.namespace }} has not heard from its manager for 30 minutes.
          description: New commits do not arrive. Run `mooring doctor`.
      - alert: MooringBundleFailed
        expr: sum by (namespace) (mooring_bundles{state="Failed"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Bundles that cannot be deployed: {{ $value }}."
          description: Run `mooring status`.
      - alert: MooringBundleOutOfSync
        expr: sum by (namespace) (mooring_bundles{state="OutOfSync"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Bundles that have drifted: {{ $value }}."
          description: Run `mooring diff`.
      - alert: MooringBundleUnhealthy
        expr: sum by (namespace) (mooring_bundles{health=~"Degraded|Missing"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Bundles with degraded or missing objects: {{ $value }}."
          description: Run `mooring status`.
      - alert: MooringCorrectionsFailing
        expr: sum by (namespace) (increase(mooring_corrections_total{result="failed"}[15m])) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: The agent in {{ $labels.namespace }} keeps failing to correct drift.
          description: Run `mooring history` for the bundle that is out of sync.
      - alert: MooringFight
        expr: sum by (namespace) (increase(mooring_corrections_total{result="slowed"}[15m])) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: Another controller keeps undoing the corrections of the agent in {{ $labels.namespace }}.
          description: "`mooring diff` names the rival and the field."
      - alert: MooringRolledBack
        expr: >-
          sum by (namespace) (increase(mooring_rollbacks_total[15m])) > 0
          or sum by (namespace) (mooring_rollouts{stage="RolledBack"}) > 0
        labels: {severity: warning}
        annotations:
          summary: The agent in {{ $labels.namespace }} has rolled a release back.
          description: Run `mooring history` for the cause.
      - alert: MooringRolloutFailed
        expr: sum by (namespace) (mooring_rollouts{stage="Failed"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Releases that have failed their verification and still run: {{ $value }}."
          description: Run `mooring status`, and perhaps `mooring rollback`.
      - alert: MooringRolloutStuck
        expr: sum by (namespace) (mooring_rollouts{stage=~"Verifying|Testing"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Rollouts in {{ $labels.namespace }} have been verified or tested for an hour.
          description: Run `mooring status`.
      - alert: MooringRolloutWaiting
        expr: sum by (namespace, stage) (mooring_rollouts{stage=~"AwaitingApproval|Suspended"}) > 0
        for: 8h
        labels: {severity: info}
        annotations:
          summary: "Bundles that wait for a person ({{ $labels.stage }}): {{ $value }}."
          description: Run `mooring approve` or `mooring resume`.
      - alert: MooringRehearsalFailed
        expr: sum by (namespace) (mooring_rollouts{stage="RehearsalFailed"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Staged versions that would not deploy: {{ $value }}."
          description: The condition Rehearsed has the cause.
      - alert: MooringNotificationsDropped
        expr: sum by (namespace) (increase(mooring_notifications_total{result="dropped"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: The agent in {{ $labels.namespace }} has dropped notifications.
          description: The agent's log has the receiver's answer, and all that was to be told.
      - alert: MooringNotificationsFailing
        expr: sum by (namespace) (increase(mooring_notifications_total{result="retried"}[10m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The agent in {{ $labels.namespace }} cannot deliver its notifications.
          description: The agent's log has the cause.
      - alert: MooringRemovalsHeld
        expr: sum by (namespace) (mooring_removals_held) > 0
        for: 2h
        labels: {severity: info}
        annotations:
          summary: "Uninstalls that are being held: {{ $value }}."
          description: Run `mooring removals`.
      - alert: MooringJobStale
        expr: >-
          time() - max by (namespace, job_name)
          (mooring_job_last_success_timestamp_seconds and ignoring (job_name) mooring_leader == 1) > 6 * 3600
        for: 3h
        labels: {severity: warning}
        annotations:
          summary: The background job {{ $labels.job_name }} has not succeeded for hours.
          description: The agent's log has the cause.
