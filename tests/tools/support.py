"""Calls tools as the run loop does."""

import json

from respool.history.parts import Text
from respool.tools.base import Output
from respool.tools.toolbox import Toolbox


def text_of(output):
    return "".join(part.text for part in output.parts() if isinstance(part, Text))


class Caller:
    """`output` is that of the latest call."""

    def __init__(self, tools):
        self.toolbox = Toolbox(tools)
        self.output = Output()

    async def __call__(self, name, /, **arguments):
        output = self.output = Output()
        tool, checked = self.toolbox.check(name, json.dumps(arguments))
        await tool.run(checked, output)
        return text_of(output)
