"""The risk policy as pure code: no Django, no clock, no I/O. Start at `evaluator.assess`."""
