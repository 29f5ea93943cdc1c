"""The use cases, one a file. They decide what makes up a transaction, and know nothing of HTTP."""
