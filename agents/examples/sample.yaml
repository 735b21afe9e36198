name: sample_agent
description: A simulated support agent, which asks for one refund and moves no money.
nodes:
  - name: refund
    run: |
      from agents.examples.sample import pretend_refund
      from hitl_site.sdk import ActionRejected

      try:
          reply = pretend_refund("ORD-1001", 240)
      except ActionRejected as rejected:
          reply = f"I cannot refund this order. {rejected.reason}"
      return {"messages": [*state["messages"], {"role": "assistant", "content": reply}]}
