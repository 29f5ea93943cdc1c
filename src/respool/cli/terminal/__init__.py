"""How a conversation looks and is steered in a terminal. The commands share these parts."""
