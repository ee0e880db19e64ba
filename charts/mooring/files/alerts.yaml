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
