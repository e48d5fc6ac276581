global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yaml]

# The rules and the dashboard need the job's name, and a `site` label on each target.
scrape_configs:
  - job_name: crosscam
    static_configs:
      # The systemd units: ingest, matcher and console. `crosscam run` has the first port alone.
      - targets: ["127.0.0.1:9464", "127.0.0.1:9465", "127.0.0.1:9466"]
        labels: {site: site}

    # With compose, from a container on its network, in place of the above:
    # dns_sd_configs:
    #   - {names: [ingest, matcher, console], type: A, port: 9464}
    # relabel_configs:
    #   - {target_label: site, replacement: site}

    # In Kubernetes, with a namespace for each site:
    # kubernetes_sd_configs:
    #   - {role: pod, selectors: [{role: pod, label: app.kubernetes.io/name=crosscam}]}
    # relabel_configs:
    #   - {source_labels: [__meta_kubernetes_pod_container_port_name], regex: metrics, action: keep}
    #   - {source_labels: [__meta_kubernetes_namespace], target_label: site}
