"""Claude Code, as the `claude-agent-sdk` package ships it."""
