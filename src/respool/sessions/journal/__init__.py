"""The only code that moves a session's head: `journal.py` during a run, and `heads.py` between runs."""
