"""The rule language, CEL: `syntax` parses it, `checking` finds mistakes, `evaluation` runs it.

The CEL libraries follow its specification where a policy must not: they take "true" for unequal to
true, 150 / 100 for 1, and 0.1 + 0.2 for more than 0.3.
"""
