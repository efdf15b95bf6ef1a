# Alerts for a Hostler fleet, with the labels that prometheus.yml gives. docs/monitoring.md lists them.

groups:
  # One name for what each engine calls by its own. SGLang repeats its gauges for each rank and each priority.
  - name: hostler-servers
    rules:
      - record: hostler:requests_running
        expr: |
          sum by (host, service, model) (
            llamacpp:requests_processing
            or vllm:num_requests_running
            or max without (tp_rank, pp_rank, moe_ep_rank) (sglang:num_running_reqs{priority=""})
          )
      - record: hostler:requests_waiting
        expr: |
          sum by (host, service, model) (
            llamacpp:requests_deferred
            or vllm:num_requests_waiting
            or max without (tp_rank, pp_rank, moe_ep_rank) (sglang:num_queue_reqs{priority=""})
          )
      - record: hostler:kv_cache_usage:ratio
        expr: max by (host, service, model) (vllm:kv_cache_usage_perc or sglang:token_usage)
      - record: hostler:preemptions:rate
        expr: |
          sum by (host, service, model) (
            rate(vllm:num_preemptions_total[5m]) or rate(sglang:num_retracted_requests_total[5m])
          )
      # llama.cpp and SGLang count a request's tokens when it ends.
      - record: hostler:generated_tokens:rate
        expr: |
          sum by (host, service, model) (
            rate(llamacpp:tokens_predicted_total[5m])
            or rate(vllm:generation_tokens_total[5m])
            or rate(sglang:generation_tokens_total[5m])
          )
      - record: hostler:prompt_tokens:rate
        expr: |
          sum by (host, service, model) (
            rate(llamacpp:prompt_tokens_total[5m])
            or rate(vllm:prompt_tokens_total[5m])
            or rate(sglang:prompt_tokens_total[5m])
          )
      - record: hostler:first_token_seconds:p95
        expr: |
          histogram_quantile(0.95, sum by (host, service, model, le) (
            rate(vllm:time_to_first_token_seconds_bucket[5m]) or rate(sglang:time_to_first_token_seconds_bucket[5m])
          ))
      # Above 0 while the model takes steps, also within one request. While vLLM reads a prompt, only its cache moves.
      - record: hostler:headway
        expr: |
          sum by (host, service) (
            rate(llamacpp:n_decode_total[2m])
            or rate(vllm:iteration_tokens_total_count[2m]) + changes(vllm:kv_cache_usage_perc[2m])
            or rate(sglang:realtime_tokens_total[2m])
          )

      # A scrape of llama.cpp that times out may only have met a long batch, so that has the next rule.
      - alert: HostlerServerDown
        expr: |
          up{job=~"hostler-servers.*", on_demand=""} == 0
          unless scrape_duration_seconds{engine_name=~"llamacpp|custom"} > 5
          unless on (host, service) hostler_findings{kind="stopped-on-request"}
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} on {{ $labels.host }} cannot be scraped."
          description: >-
            Prometheus's page of targets says why. A 401 wants a job with this server's key. A 404 or a 501 comes from
            a server that was started without metrics: see `hostler check`.
      - alert: HostlerServerSilent
        expr: |
          up{job=~"hostler-servers.*"} == 0
          and scrape_duration_seconds{engine_name=~"llamacpp|custom"} > 5
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} on {{ $labels.host }} lets every scrape time out."
          description: It is wedged or frozen, or its host is gone. Try `hostler smoke`.
      # A vLLM that wedges on its first request never counts it as running. A gateway does.
      - alert: HostlerServerWedged
        expr: |
          hostler:headway == 0
          and on (host, service) (hostler:requests_running > 0 or hostler_gateway_replica_requests > 0)
        for: 8m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} on {{ $labels.host }} has requests, and its model takes no step."
          description: See `hostler logs`, and then `hostler restart`.
      # A queue that is long and steady, or has jumped once, is a batch job.
      - alert: HostlerQueueGrowing
        expr: |
          min_over_time(hostler:requests_waiting[5m]) > max_over_time(hostler:requests_waiting[5m] offset 10m) + 4
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The queue of {{ $labels.service }} on {{ $labels.host }} keeps growing, and holds {{ $value }}."
          description: Requests come faster than it answers them. Add a replica.
      # A full cache is only well used. It does harm once requests are thrown out of it.
      - alert: HostlerKvCacheFull
        expr: avg_over_time(hostler:kv_cache_usage:ratio[5m]) > 0.9 and hostler:preemptions:rate > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The KV cache of {{ $labels.service }} on {{ $labels.host }} is full, and requests are preempted."
          description: Allow fewer requests at once, or give the cache more memory.
      - alert: HostlerExporterDown
        expr: up{job="hostler-exporters"} == 0 unless on (host, service) hostler_findings{kind="stopped-on-request"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} on {{ $labels.host }} cannot be scraped."

  - name: hostler-gateways
    rules:
      - alert: HostlerGatewayDown
        expr: up{job="hostler-gateways"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The gateway on {{ $labels.gateway }} cannot be scraped."
      # As long as the default `hold`. From then on, clients get errors.
      - alert: HostlerModelUnavailable
        expr: |
          max by (gateway, model) (
            hostler_gateway_replica_ready unless on (host, service) hostler_findings{kind="stopped-on-request"}
          ) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The gateway on {{ $labels.gateway }} has no replica of {{ $labels.model }}."
      # Longer than a switch with its drain and its load.
      - alert: HostlerReplicaOut
        expr: hostler_gateway_replica_ready == 0 unless on (host, service) hostler_findings{kind="stopped-on-request"}
        for: 40m
        labels: {severity: warning}
        annotations:
          summary: "The gateway on {{ $labels.gateway }} does not use {{ $labels.service }} on {{ $labels.host }}."
          description: "`hostler check` says why."
      - alert: HostlerGatewayHolding
        expr: hostler_gateway_held_requests > 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} requests wait for a replica at the gateway on {{ $labels.gateway }}."
      # The model "-" has scrapes, health checks and requests that were refused unread. One burst leaves the window
      # before the alert is due.
      - alert: HostlerGatewayErrors
        expr: |
          sum by (gateway, model) (rate(hostler_gateway_requests_total{model!="-", status=~"5.."}[5m]))
          / sum by (gateway, model) (rate(hostler_gateway_requests_total{model!="-"}[5m])) > 0.05
        for: 6m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of the requests for {{ $labels.model }} fail at the gateway on
            {{ $labels.gateway }}.

  # For a check every 15 minutes. A `for` of 20m wants two checks to agree.
  - name: hostler-check
    rules:
      - alert: HostlerCheckStale
        expr: time() - max by (check) (hostler_check_timestamp_seconds) > 45 * 60
        labels: {severity: warning}
        annotations:
          summary: "The check {{ $labels.check }} last ran {{ $value | humanizeDuration }} ago."
      - alert: HostlerCheckMissing
        expr: absent(hostler_check_timestamp_seconds)
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: No node exporter has the file of `hostler check --metrics-file`.
      - alert: HostlerCheckFailing
        expr: max by (check) (hostler_check_completed) == 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "The check {{ $labels.check }} ends before it asks any host, as with an invalid config."
      - alert: HostlerHostUnreachable
        expr: max by (host) (hostler_host_reachable) == 0
        for: 20m
        labels: {severity: critical}
        annotations:
          summary: "The check cannot reach {{ $labels.host }}."
      - alert: HostlerHostNotChecked
        expr: max by (host) (hostler_host_checked) == 0 and max by (host) (hostler_host_reachable) == 1
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "The check of {{ $labels.host }} ends in an error."
      # Another run's switch is no drift to act on.
      - alert: HostlerDrift
        expr: |
          max by (host, service, kind) (hostler_findings{drift="true"})
          unless on (host) hostler_findings{kind="switch-running"}
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }} has drift: {{ $labels.kind }}{{ with $labels.service }}, in {{ . }}{{ end }}."
          description: "`hostler check` has the details."
      # Also covers servers that cannot be scraped, such as lucebox and those on loopback.
      - alert: HostlerServiceNotAnswering
        expr: |
          max by (host, service) (hostler_service_answers) == 0
          unless on (host) hostler_findings{kind="switch-running"}
        for: 20m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} on {{ $labels.host }} does not answer the check."
      - alert: HostlerWatchdogRestarted
        expr: time() - max by (host, service) (hostler_watchdog_last_restart_timestamp_seconds) < 60 * 60
        labels: {severity: warning}
        annotations:
          summary: >-
            The watchdog restarted {{ $labels.service }} on {{ $labels.host }} {{ $value | humanizeDuration }} ago.
      - alert: HostlerWatchdogFailing
        expr: max by (host, service) (hostler_watchdog_state{state="failing"}) == 1
        labels: {severity: critical}
        annotations:
          summary: "The watchdog cannot bring {{ $labels.service }} on {{ $labels.host }} back."
      - alert: HostlerWatchdogBlind
        expr: max by (host, service) (hostler_watchdog_state{state="blind"}) == 1
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "The watchdog cannot judge {{ $labels.service }} on {{ $labels.host }}."
      - alert: HostlerHookFailing
        expr: max by (host) (hostler_findings{kind="notify-failing"})
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "The `notify` hook did not take the latest event from {{ $labels.host }}."
