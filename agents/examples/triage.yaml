name: triage
description: Sorts a support ticket, waits for a person to check that, then files or escalates it.

state_schema:
  ticket: str
  urgent: bool

state:
  ticket: I was charged twice for my last order.
  urgent: false

nodes:
  - name: read
    uses: llm.call
    with:
      messages:
        - role: system
          content: >-
            You sort support tickets. Reply with one word: billing, delivery, technical or general.
            Add the word urgent if the customer cannot wait.
        - role: user
          content: "{{ state.ticket }}"
    output: reading

  - name: sort
    run: |
      # The offline model only repeats the ticket, so customers' words are listed too.
      words_by_team = {
          "billing": ("billing", "charge", "invoice", "refund"),
          "delivery": ("delivery", "parcel", "arrive", "shipping"),
          "technical": ("technical", "error", "log in", "crash"),
      }
      reading = state["reading"]["content"].casefold()
      teams = [team for team, words in words_by_team.items() if any(w in reading for w in words)]
      return {"team": (teams or ["general"])[0], "urgent": state["urgent"] or "urgent" in reading}

  - name: escalate
    run: |
      return {"outcome": f"Escalated to the {state['team']} lead (simulated)."}

  - name: file
    run: |
      return {"outcome": f"Filed in the {state['team']} queue (simulated)."}

edges:
  - {from: __start__, to: read}
  - {from: read, to: sort}
  - {from: sort, to: escalate, when: state.urgent}
  - {from: sort, to: file}
  - {from: escalate, to: __end__}
  - {from: file, to: __end__}

config:
  interrupt_after: [sort]
