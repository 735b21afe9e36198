"""Replay history under a policy, as pure code. Start at `report.backtest`."""
