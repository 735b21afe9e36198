compliance: [gdpr]
rates: {EUR: 1.08}
tools:
  pay: {spot_check_rate: 0}
  tag: {spot_check_rate: 1}
  ship: {cost: args.price, reversibility: partial, grants: {within: 8h, total: 500}}
rules:
  - name: small
    when: tool == "pay" && args.amount <= 20
    then: auto
    exempt: true
    cap: {per: args.label, total: 50, within: 30d}
  - name: large
    when: tool == "pay" && args.amount > 1000
    then: full
    approvals: 2
    group: finance
agents:
  payer: {procedure: Pay only what is owed.}
  archive: {groups: [finance], accounts: [finance1]}
  interrupter:
    answers: {Book it: {confirmed: true}, Skip: {confirmed: false}}
