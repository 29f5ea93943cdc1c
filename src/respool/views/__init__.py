"""The bodies of the native routes that commands read. Both the server and `reader.py` answer with them. No HTTP."""
