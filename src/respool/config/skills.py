"""Where the built-in agent looks for skills, besides its workspace."""

from pydantic import Field

from respool.config.base import Section
from respool.config.tools import ListedPath


class SkillSettings(Section):
    folders: list[ListedPath] = Field([], description="Each holds skills' folders.")
    home: bool = Field(True, description="Whether those in the home folder of the server's user count.")
    home_for_keys: bool = Field(False, description="Whether they count in API keys' sessions too.")
