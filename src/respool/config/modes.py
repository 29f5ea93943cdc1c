"""Names that both settings and stored sessions use."""

from typing import Literal

# From the loosest to the strictest.
SandboxMode = Literal["off", "workspace", "offline"]
