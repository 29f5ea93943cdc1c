"""The only SQL. Each module holds the queries of one table, as functions that take a transaction.

The store decides nothing: which queries make up one transaction is up to `sessions`.
"""
