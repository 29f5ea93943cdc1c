"""One module for each provider protocol."""

from respool.config import WireName
from respool.models.wires.base import Wire
from respool.models.wires.chat import ChatWire

WIRES: dict[WireName, Wire] = {"chat": ChatWire()}
