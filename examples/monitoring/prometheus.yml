# Scrapes a Hostler fleet. docs/monitoring.md explains it. Paths are relative to this file.
#
#   hostler endpoints inventories/hosts.py --format prometheus > targets.json
#
# Change the lines marked EDIT. The rules and the dashboard rely on how the jobs' names begin.

global:
  scrape_interval: 30s
  # Long, since llama.cpp may answer only between two batches.
  scrape_timeout: 25s
  evaluation_interval: 30s

rule_files: [rules.yml]

scrape_configs:
  # Servers whose metrics need no key. One whose key has no job yet lands here too, and shows as down with a 401.
  - job_name: hostler-servers
    file_sd_configs: &targets
      - files: [targets.json]
    relabel_configs:
      - &reachable
        source_labels: [__meta_hostler_reach]
        # EDIT: if Prometheus runs on one of the hosts, put that host's name after the colon.
        regex: network|loopback:THIS_HOST
        action: keep
      - &has_metrics
        source_labels: [__meta_hostler_metrics]
        # With yes|unknown, every `custom` server is scraped too. With yes|wakes, those that are meant to sleep.
        regex: "yes"
        action: keep
      - &is_server {source_labels: [__meta_hostler_role], regex: server, action: keep}
      # EDIT: each key that has a job below, with | between them.
      - {source_labels: [__meta_hostler_key], regex: CHAT_KEY, action: drop}

  # EDIT: one such job for each key of a llama.cpp, since Prometheus has one key to a job.
  - job_name: hostler-servers-chat
    authorization: {credentials_file: keys/CHAT_KEY}
    file_sd_configs: *targets
    relabel_configs:
      - *reachable
      - *has_metrics
      - *is_server
      - {source_labels: [__meta_hostler_key], regex: CHAT_KEY, action: keep}

  - job_name: hostler-gateways
    # EDIT: the file holds one of the gateway's `keys`. Remove the line if it has none.
    authorization: {credentials_file: keys/gateway}
    # For a certificate from a private CA:
    # tls_config: {ca_file: ca.crt}
    # In a gateway's metrics, `host` and `service` name a replica.
    honor_labels: true
    file_sd_configs: *targets
    relabel_configs:
      - *reachable
      - {source_labels: [__meta_hostler_role], regex: gateway, action: keep}

  # Services with `smoke: {kind: http, path: /metrics}`.
  - job_name: hostler-exporters
    honor_labels: true
    file_sd_configs: *targets
    relabel_configs:
      - *reachable
      - {source_labels: [__meta_hostler_role], regex: exporter, action: keep}

  # EDIT: the node exporter that reads the file of `hostler check --metrics-file`.
  - job_name: hostler-check
    honor_labels: true
    static_configs:
      - targets: ["127.0.0.1:9100"]
