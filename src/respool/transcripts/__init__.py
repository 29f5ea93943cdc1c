"""Sessions as files: other agents' transcripts, and our own export.

Every format is read into the same `records`. Storing those belongs to `sessions`.
"""
