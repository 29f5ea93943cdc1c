"""What a model sees: a pure function of the path to the head.

There is no I/O here. Calling a summariser and storing its result belong to `sessions`.
"""
