"""Agents: what happens between an input and the last step of a run.

An agent sees its run only through `Turn`. It knows nothing of storage or HTTP.
"""
