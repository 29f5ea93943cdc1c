"""One running server: its parts, start-up and shut-down, recovery, and its place among other nodes."""
