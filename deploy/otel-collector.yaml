# A Collector that runs the eBPF profiler and sends its profiles through symserver:
#
#   otelcol-ebpf-profiler --feature-gates=service.profilesSupport --config otel-collector.yaml
#   symserver serve --otlp-endpoint https://profiles.example.org
#
# docs/reference/profiles/opentelemetry.md explains it.
# The tests do not run this file, as they have no Collector.
receivers:
  profiling: {}

exporters:
  otlp_http:
    endpoint: http://symserver:8002
    encoding: proto
    compression: gzip
    # This must be longer than symserver's otlp_deadline and otlp_timeout together.
    timeout: 30s
    # symserver keeps no queue, so these two are what carries profiles through an outage.
    retry_on_failure:
      enabled: true
    sending_queue:
      enabled: true
    # With require_read_token, give a token that has the scope `upload`.
    # headers:
    #   Authorization: Bearer ${env:SYMSERVER_TOKEN}

service:
  pipelines:
    profiles:
      receivers: [profiling]
      exporters: [otlp_http]
