from agents.examples.support_desk.tools import accounts, lookups, orders, people

TOOLS = [
    lookups.look_up_order,
    lookups.look_up_customer,
    lookups.search_knowledge_base,
    orders.issue_refund,
    orders.cancel_order,
    accounts.update_account,
    accounts.change_card,
    accounts.close_account,
    people.send_email,
    people.open_ticket,
    people.ask_supervisor,
    people.hand_to_supervisor,
]

for _tool in TOOLS:
    _tool.handle_tool_error = True  # the model reads the shop's refusal, and the run goes on
