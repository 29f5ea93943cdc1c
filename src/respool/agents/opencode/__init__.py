"""OpenCode, through `opencode serve`."""
