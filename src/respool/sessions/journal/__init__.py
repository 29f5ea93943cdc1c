"""The only code that moves a session's head: `journal.py` for a run, and `heads.py` for every move itself."""
