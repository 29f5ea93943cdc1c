"""Everything that is particular to PostgreSQL. `psycopg` is imported only here.

All nodes' writes take one lock, so each transaction sees what it would on SQLite: no other writer, and ids that
rise in the order of their commits.
"""
