public_url: https://chainslo.example.com
timezone: Europe/Paris
heartbeat_url: "https://ping.example.com/SECRET"
store_content: true
retention: {spans: 365d, runs: 400d}
auth:
  ingest_token: [SECRET, "${NEXT:-SECRET}"]
  read_token: &reader SECRET
  admin_token: SECRET
defaults:
  slo: {environment: production, completion: 90%}
  severities: {budget_spent: off}
chains:
  support-triage:
    required_steps: [classify, notify]
    ignore: [cancelled]
    no_data_after: 2h
    notify: [oncall, team]
    runbook: https://bot:SECRET@wiki.example.com/triage
    slo:
      completion: 95%
      cost: {under: 0.50, target: 99%}
receivers:
  oncall: {type: pagerduty, routing_key: SECRET0123456789abcdef0123456789, severities: [page]}
  team:
    type: slack
    url: https://hooks.example.com/SECRET
  hook: {type: webhook, url: "https://u:SECRET@example.com", secret: whsec_SECRET00, headers: {Key: SECRET}}
  prometheus:
    type: alertmanager
    url: http://alertmanager:9093
    headers:
      Authorization: Bearer SECRET
digest: {notify: [team], day: monday, at: "09:00"}
prices:
  my-finetune: {input: 3.00, output: 12.00}
max_spend:
  day: 400
