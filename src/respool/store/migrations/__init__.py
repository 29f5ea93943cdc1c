"""The schema, as numbered SQL files, and the code that applies them."""
