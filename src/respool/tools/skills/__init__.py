"""Skills in the Agent Skills format: folders with a `SKILL.md`, which the built-in agent loads on demand."""
