"""Four weeks of simulated work, so that the demo's calibration pages have something to show.

The requests and the reviewers are made up. The tiers are not: the policy in force gives them.
"""
