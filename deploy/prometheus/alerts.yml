# Every node reports every consumer, so those rules take the nodes together.
groups:
  - name: logd
    rules:
      - alert: LogdNodeDown
        expr: up{job="logd"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer."
          runbook: docs/operations/dead-disk.md
      - alert: LogdNoLeader
        expr: max by (job) (logd_has_leader) == 0 or max by (job) (up{job="logd"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The cluster has no leader, and takes no writes."
          runbook: docs/operations/lost-majority.md
      - alert: LogdMemberUnreachable
        expr: max by (job, member) ((logd_member_up == 0) + on (job, instance) group_left () (logd_is_leader == 1))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The leader cannot reach {{ $labels.member }}."
          runbook: docs/operations/membership.md
      - alert: LogdFrequentElections
        expr: max by (job) (changes(logd_raft_term[30m])) > 5
        labels: {severity: warning}
        annotations:
          summary: "The leader keeps changing; look for a slow disk or network."
          runbook: docs/operations/monitoring.md
      - alert: LogdReplicationLag
        expr: max by (job, member) (logd_replication_lag_entries) > 5000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.member }} is far behind."
          runbook: docs/operations/membership.md
      - alert: LogdSlowCommits
        expr: histogram_quantile(0.99, sum by (job, le) (rate(logd_commit_duration_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One commit in a hundred takes over half a second."
          runbook: docs/operations/monitoring.md
      - alert: LogdOverloaded
        expr: rate(logd_http_refusals_total{code="overloaded"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is turning requests away."
          runbook: docs/operations/security.md
      - alert: LogdDiskFilling
        expr: logd_disk_free_bytes / logd_disk_size_bytes < 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has under a fifth of its disk free."
          runbook: docs/operations/disk.md
      - alert: LogdDiskFull
        expr: logd_disk_low == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Appends are refused, because the disk of {{ $labels.instance }} is nearly full."
          runbook: docs/operations/disk.md
      - alert: LogdConsumerHalted
        expr: max by (job, type, name, reason) (logd_consumer_halted) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.type }}/{{ $labels.name }} is halted ({{ $labels.reason }})."
          runbook: docs/operations/poison.md
      - alert: LogdConsumerBehind
        expr: min by (job, type, name, topic) (logd_consumer_behind_seconds) > 900
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.type }}/{{ $labels.name }} is over 15 minutes behind on {{ $labels.topic }}."
          runbook: docs/operations/monitoring.md
      - alert: LogdDeadLetters
        expr: max by (job, name) (logd_queue_dead_letters) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Queue {{ $labels.name }} has dead letters."
          runbook: docs/operations/poison.md
      - alert: LogdSchedulesOverdue
        expr: min by (job, topic) (logd_schedules_overdue_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Scheduled records of {{ $labels.topic }} are over a minute late."
          runbook: docs/guides/schedules.md
      - alert: LogdArchiveBehind
        expr: max by (job) (logd_archive_lag_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Recent commits cannot be restored; `logd archive status` gives the cause."
          runbook: docs/operations/archive.md
      - alert: LogdArchiveGap
        expr: max by (job) (increase(logd_archive_gaps_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The archive has a stretch that cannot be restored."
          runbook: docs/operations/archive.md
      - alert: LogdCertificateExpiring
        expr: logd_peer_certificate_expiry_timestamp_seconds - time() < 30 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }} ends within 30 days."
          runbook: docs/operations/security.md
