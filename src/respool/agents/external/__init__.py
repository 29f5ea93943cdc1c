"""What the drivers of external agents share. It knows no agent's protocol."""
