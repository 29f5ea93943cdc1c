"""Snapshots of a folder, their differences, and putting files back. `snapshots.Snapshots` is the way in.

It knows nothing of sessions: which snapshots a rewind passes through, and its journal, are theirs.
"""
