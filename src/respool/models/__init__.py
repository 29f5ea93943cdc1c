"""Calls models: names to routes, messages to bytes, streams to messages, failures to classified errors.

It does not decide what a model is shown (`context`) or keep what a model said (`sessions`).
"""
