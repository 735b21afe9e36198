# The examples' rules. Each names its agent, so none of them reaches your own tools.
# Without these rules, the facts that the tools declare send every refund and purchase to a person.
agents:
  research:
    requester_answers: true
rules:
  - name: routine-refund
    when: >-
      agent == "support_desk" && tool == "issue_refund" && args.amount <= 100
      && args.reason in ["defective", "wrong_size", "not_delivered"]
    then: auto
    exempt: true
    cap: {per: args.customer_id, total: 200, within: 30d}
  - name: large-refund
    when: agent == "support_desk" && tool == "issue_refund" && args.amount > 1000
    then: full
    approvals: 2
    group: finance
  # A floor, so that no earned trust lets these through.
  - name: priority-ticket
    when: agent == "support_desk" && tool == "open_ticket" && args.priority != "low"
    then: quick
  - name: small-purchase
    when: agent == "purchasing" && tool == "buy_item" && cost < 10
    then: auto
    exempt: true
    cap: {per: agent, total: 100, within: 1d}
  - name: modest-purchase
    when: agent == "purchasing" && tool == "buy_item" && cost >= 10 && cost <= 50
    then: quick
    exempt: true
    cap: {per: agent, total: 1000, within: 1d}
