"""Runs LangGraph graphs. Not public: import from `hitl_site.sdk`."""

from agents.loading import package_sharing as _package_sharing

__getattr__ = _package_sharing.their_attribute
_package_sharing.share_package()
