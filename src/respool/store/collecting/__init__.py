"""Clean-up's queries. What removes is one short transaction, and leaves the database whole if it is the last."""
