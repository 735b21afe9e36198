name: interview
description: Asks a customer three questions about a purchase, one at a time, and sums them up.

state_schema:
  product: str

state:
  product: kettle
  answers: []

nodes:
  - name: ask
    run: |
      answers = state["answers"] + ([state["response"]] if "question" in state else [])
      questions = [
          (f"What do you use the {state['product']} for?", None),
          ("Would you buy it again?", ["Yes", "No"]),
          ("What is the one thing we should improve?", None),
      ]
      if len(answers) < len(questions):
          question, choices = questions[len(answers)]
          return {"answers": answers, "question": question, "choices": choices}

      use, again, wish = answers
      return {
          "answers": answers,
          "summary": {"used_for": use, "would_buy_again": again == "Yes", "improve": wish},
          "question": "Thank you. That is all we wanted to know.",
          "complete": True,
      }

edges:
  - {from: __start__, to: ask}
  - {from: ask, to: __end__}

config:
  interrupt_after: [ask]
  interactive: true
  display_key: summary
