# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
tests:
  - name: nothing fires while all is well
    interval: 1m
    input_series:
      - {series: 'up{job="logd",instance="a"}', values: 1x40}
      - {series: 'logd_has_leader{job="logd",instance="a"}', values: 1x40}
      - {series: 'logd_is_leader{job="logd",instance="a"}', values: 1x40}
      - {series: 'logd_member_up{job="logd",instance="a",member="n2"}', values: 1x40}
      - {series: 'logd_raft_term{job="logd",instance="a"}', values: 2x20 3x20}
      - {series: 'logd_replication_lag_entries{job="logd",instance="a",member="n2"}', values: 3x40}
      - {series: 'logd_commit_duration_seconds_bucket{job="logd",instance="a",le="0.004"}', values: 0+100x40}
      - {series: 'logd_commit_duration_seconds_bucket{job="logd",instance="a",le="+Inf"}', values: 0+100x40}
      - {series: 'logd_http_refusals_total{job="logd",instance="a",code="overloaded"}', values: 7x40}
      - {series: 'logd_disk_free_bytes{job="logd",instance="a"}', values: 50x40}
      - {series: 'logd_disk_size_bytes{job="logd",instance="a"}', values: 100x40}
      - {series: 'logd_disk_low{job="logd",instance="a"}', values: 0x40}
      - {series: 'logd_consumer_behind_seconds{job="logd",instance="a",type="route",name="r",topic="t"}', values: 1x40}
      - {series: 'logd_queue_dead_letters{job="logd",instance="a",name="q"}', values: 0x40}
      - {series: 'logd_schedules_overdue_seconds{job="logd",instance="a",topic="t"}', values: 0x40}
      - {series: 'logd_schedules_overdue_seconds{job="logd",instance="lagging",topic="t"}', values: 600x40}
      - {series: 'logd_peer_certificate_expiry_timestamp_seconds{job="logd",instance="a"}', values: 9000000x40}
      - {series: 'logd_archive_lag_seconds{job="logd",instance="a"}', values: 4x40}
      - {series: 'logd_archive_gaps_total{job="logd",instance="a"}', values: 1x40}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}
  - name: each rule fires once for its fault
    interval: 1m
    input_series:
      - {series: 'up{job="logd",instance="a"}', values: 0x40}
      - {series: 'logd_is_leader{job="logd",instance="a"}', values: 1x40}
      - {series: 'logd_member_up{job="logd",instance="a",member="n2"}', values: 0x40}
      - {series: 'logd_raft_term{job="logd",instance="a"}', values: 2+1x40}
      - {series: 'logd_replication_lag_entries{job="logd",instance="a",member="n2"}', values: 9000x40}
      - {series: 'logd_commit_duration_seconds_bucket{job="logd",instance="a",le="1.024"}', values: 0+100x40}
      - {series: 'logd_commit_duration_seconds_bucket{job="logd",instance="a",le="+Inf"}', values: 0+100x40}
      - {series: 'logd_http_refusals_total{job="logd",instance="a",code="overloaded"}', values: 0+7x40}
      - {series: 'logd_disk_free_bytes{job="logd",instance="a"}', values: 5x40}
      - {series: 'logd_disk_size_bytes{job="logd",instance="a"}', values: 100x40}
      - {series: 'logd_disk_low{job="logd",instance="a"}', values: 1x40}
      - {series: 'logd_consumer_halted{job="logd",instance="a",type="route",name="r",reason="poison"}', values: 1x40}
      - {series: 'logd_consumer_halted{job="logd",instance="b",type="route",name="r",reason="poison"}', values: 1x40}
      - {series: 'logd_consumer_behind_seconds{job="logd",instance="a",type="route",name="r",topic="t"}', values: 1000x40}
      - {series: 'logd_queue_dead_letters{job="logd",instance="a",name="q"}', values: 1x40}
      - {series: 'logd_schedules_overdue_seconds{job="logd",instance="a",topic="t"}', values: 0+60x40}
      - {series: 'logd_peer_certificate_expiry_timestamp_seconds{job="logd",instance="a"}', values: 90000x40}
      - {series: 'logd_archive_lag_seconds{job="logd",instance="a"}', values: 0+60x40}
      - {series: 'logd_archive_gaps_total{job="logd",instance="a"}', values: 0x10 1x30}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"}) and count(count by (alertname) (ALERTS{alertstate="firing"})) == 16
        eval_time: 30m
        exp_samples: [{value: 16}]
