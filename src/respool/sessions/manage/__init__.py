"""What is done to sessions between runs, and what is read from them."""
