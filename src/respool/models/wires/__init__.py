"""One package for each provider protocol."""

from respool.config import WireName
from respool.models.wires.anthropic import AnthropicWire
from respool.models.wires.base import Wire
from respool.models.wires.chat import ChatWire
from respool.models.wires.responses import ResponsesWire

WIRES: dict[WireName, Wire] = {"chat": ChatWire(), "anthropic": AnthropicWire(), "responses": ResponsesWire()}
