"""One module for each format. `discovery.py` lists them."""
