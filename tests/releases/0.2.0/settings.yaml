people:
  - {email: owner@example.com, name: Owner, slack: U0OWNER}
  - {email: finance@example.com, name: Finance, slack: U0FINANCE}
  - {email: lead@example.com, name: Lead, slack: U0LEAD}
  - {email: analyst@example.com, name: Analyst, slack: U0ANALYST}
  - {email: engineer@example.com, name: Engineer}
  - {email: oncall@example.com, name: Oncall, slack: U0ONCALL}
  - {email: admin@example.com, name: Admin, slack: U0ADMIN, admin: true}
  - {email: auditor@example.com, name: Auditor, role: auditor}
teams:
  - {name: analytics, members: [analyst@example.com]}
  - {name: accounting, members: [analyst@example.com, engineer@example.com]}
agents:
  - {name: bot}
  - {name: owners-bot, acts_for: owner@example.com}
connections:
  - {name: warehouse, kind: postgres, url: "${WAREHOUSE_URL}", write_url: "${WAREHOUSE_WRITE_URL}", monitors: "off"}
  - {name: watched, kind: postgres, url: "${WAREHOUSE_URL}", monitors: "on"}
  - {name: billed, kind: postgres, url: "${WAREHOUSE_URL}", monitors: "off", price_per_hour: 3600}
  - {name: prefect, kind: prefect, url: "${DEMO_PREFECT_URL}"}
  - {name: prometheus, kind: alertmanager, webhook_secret: "${DEMO_ALERT_SECRET}"}
  - name: slack
    kind: slack
    bot_token: ${DEMO_SLACK_BOT_TOKEN}
    signing_secret: ${DEMO_SLACK_SIGNING_SECRET}
    api_url: ${DEMO_SLACK_URL}/api/
  - name: pagerduty
    kind: pagerduty
    routing_key: ${DEMO_PAGERDUTY_ROUTING_KEY}
    events_url: ${DEMO_PAGERDUTY_URL}
domains:
  - {name: shop, autonomy: L3, answer_within: 30m, escalate_to: [lead@example.com], page: pagerduty,
     page_from: low}
  - {name: ledgers, autonomy: L2}
ownership:
  - {name: marts, folder: models/mart, owner: analytics, domain: shop}
assets:
  - {name: shop.orders, domain: shop, owner: owner@example.com, connection: warehouse}
  - {name: shop.prices, domain: shop, owner: owner@example.com, connection: warehouse}
  - {name: shop.ledger, domain: ledgers, owner: accounting, connection: warehouse, approvals_needed: 2}
  - {name: revenue, domain: shop, owner: analytics, reads: [shop.orders, shop.prices], aliases: [takings]}
  - {name: payouts, kind: process, domain: shop, owner: finance@example.com, reads: [revenue],
     also_approves: [analytics], acts_at: "10:00 America/Chicago"}
checks:
  - {name: id-unique, asset: shop.orders, kind: unique, column: id}
  - {name: has-rows, asset: shop.orders, kind: row_count, min: 1}
  - {name: priced, asset: shop.prices, kind: not_null, column: cents}
  - {name: posted, asset: shop.ledger, kind: not_null, column: cents}
metrics:
  - {name: orders-per-hour, asset: shop.orders, segment_by: [country]}
alerts:
  - {name: late-payouts, connection: prometheus, when: {rule: PayoutsLate}, asset: payouts}
jobs:
  - {name: rebuild, connection: prefect, runs: rebuild/main, writes: [revenue], rerunnable: true}
playbooks:
  - name: stale-revenue
    assets: [revenue]
    symptom: stale
    steps:
      - {key: rebuild, kind: job, title: Rebuild revenue, job: rebuild}
