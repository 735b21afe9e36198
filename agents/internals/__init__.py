"""Every name that LangGraph or LangChain keeps private and this product relies on.

`tests/agents/test_internals.py` fails when one of them changes.
"""
