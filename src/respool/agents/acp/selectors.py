"""An agent's modes and its models. It offers each as a config option, or in an older way of its own."""

import re
from dataclasses import dataclass
from typing import Literal

from acp import schema
from acp.utils import validate_model

from respool.agents.acp.peer import Peer
from respool.agents.external.options import Choice
from respool.safe_json import JsonObject, as_object, as_objects, as_text, cleaned

Category = Literal["mode", "model"]

# Qwen Code wraps a model's name in how it is reached.
_ROUTE = re.compile(r"^\$runtime\|[^|]*\||\([\w-]+\)$")


@dataclass(slots=True)
class Selector:
    """`config_id` is None for the older way."""

    category: Category
    choices: tuple[Choice, ...] = ()
    current: str | None = None
    config_id: str | None = None

    def read(self, answer: JsonObject) -> None:
        """Take what a new or loaded session, or an update of its options, says."""
        answer = cleaned(answer)
        for option in as_objects(answer.get("configOptions")):
            if (option.get("category"), option.get("type")) == (self.category, "select"):
                self._read_option(validate_model(option, schema.SessionConfigOptionSelect))
                return
        word = self.category.title()
        if state := as_object(answer.get(f"{self.category}s")):
            self.current = as_text(state.get(f"current{word}Id")) or None
            self.choices = tuple(map(_choice_of, as_objects(state.get(f"available{word}s"))))

    def find(self, wanted: str) -> str | None:
        """The id of a choice, by that or by its name."""
        by_name = {each.name: each.id for each in self.choices}
        return (by_name | {each.id: each.id for each in self.choices}).get(wanted)

    async def select(self, peer: Peer, session_id: str, value: str) -> None:
        if value == self.current:
            return
        if self.config_id:
            fields = {"sessionId": session_id, "configId": self.config_id, "value": value}
            await peer.request("session/set_config_option", fields)
        else:
            fields = {"sessionId": session_id, f"{self.category}Id": value}
            await peer.request(f"session/set_{self.category}", fields)
        self.current = value

    def _read_option(self, option: schema.SessionConfigOptionSelect) -> None:
        self.config_id, self.current = option.id, option.current_value
        self.choices = tuple(
            Choice(each.value, each.name, each.description)
            for item in option.options
            for each in (item.options if isinstance(item, schema.SessionConfigSelectGroup) else [item])
        )


def plain_model(model_id: str) -> str:
    return _ROUTE.sub("", model_id)


def _choice_of(offered: JsonObject) -> Choice:
    own_id = as_text(offered.get("id") or offered.get("modelId"))
    return Choice(own_id, as_text(offered.get("name")) or own_id, as_text(offered.get("description")) or None)
