# An Alertmanager configuration whose posts say which service each alert is about.
# Copy `group_by` and the receiver into your own.
route:
  receiver: slack
  group_by: [alertname, service]

receivers:
  - name: slack
    slack_configs:
      - api_url: https://hooks.slack.com/services/YOUR/INCOMING/WEBHOOK
        send_resolved: true # or else no incident is ever marked resolved
        text: |-
          {{ range .Alerts -}}
          *status:* {{ .Status }}
          {{ with .Annotations.summary }}{{ . }}
          {{ end -}}
          {{ range .Labels.SortedPairs }}• *{{ .Name }}:* `{{ .Value }}`
          {{ end -}}
          {{ with .GeneratorURL }}<{{ . }}|Graph>
          {{ end }}
          {{ end -}}
