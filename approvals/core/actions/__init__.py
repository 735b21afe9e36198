"""A tool call's way, whoever makes it: `admission.admit`, `execution.claim` and `report`."""
