"""What a history is: entries, the pairing of calls with results, runs and usage.

There is no I/O here. Storing a history belongs to `store`, and fitting it to a model to `context`.
"""
