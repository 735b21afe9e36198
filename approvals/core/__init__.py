"""Every change goes through a function here, whether it comes from a page, the API or a worker.

A change to a run, or to its actions and reviews, first locks the run's row.
"""
