"""A LangGraph store in the site's database.

LangGraph's own database stores hold one pool of dicts, and need pgvector to search by meaning.
"""
