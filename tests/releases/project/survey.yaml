nodes:
  - name: ask
    run: |
      if "response" not in state:
          return {"question": "Did the parcel arrive?", "choices": ["Yes", "No"]}
      return {"result": f"Noted: {state['response']}", "done": True}
config:
  interrupt_after: [ask]
  interactive: true
