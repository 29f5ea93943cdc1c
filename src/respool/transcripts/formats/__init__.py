"""One module for each format. `finding.py` lists them."""
