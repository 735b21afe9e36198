"""Runs LangGraph graphs. Not public: import from `hitl_site.sdk`."""

from agents.loading import package_sharing as _namesakes

__getattr__ = _namesakes.their_attribute
_namesakes.share_package()
