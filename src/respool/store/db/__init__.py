"""What every database shares: transactions, the writer thread, compression and errors. It knows no table."""
