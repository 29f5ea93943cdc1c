"""What the editor's menus offer for a session: modes, models and commands."""

from acp import schema

from respool.bridges.acp.editor import Editor
from respool.bridges.link import ServerLink
from respool.client.results import AgentChoice, AgentOptions, Session
from respool.client.routes import SessionChanges
from respool.errors import InvalidRequest

_MODES = [
    schema.SessionMode(id="ask", name="Ask", description="Asks before it writes or runs anything"),
    schema.SessionMode(id="auto", name="Auto", description="Writes and runs without asking"),
    schema.SessionMode(id="plan", name="Plan", description="Changes nothing until you accept its plan"),
]
_DEFAULT = "default"

Select = schema.SessionConfigOptionSelect


class Options:
    """A session's settings, kept the same in the editor and on the server."""

    def __init__(
        self, link: ServerLink, editor: Editor, session: Session, commands: list[schema.AvailableCommand]
    ) -> None:
        self.session = session
        # The server knows plan mode only of a run.
        self.is_planning = False
        self._link, self._editor = link, editor
        self._models: list[str] = []
        self._commands = commands
        self._own = AgentOptions(modes=[], mode=None, commands=[], models=[])

    @property
    def mode(self) -> str:
        return "plan" if self.is_planning else self.session.approval

    def modes(self) -> schema.SessionModeState:
        return schema.SessionModeState(current_mode_id=self.mode, available_modes=_MODES)

    def menus(self) -> list[Select | schema.SessionConfigOptionBoolean]:
        unset = [] if self.session.agent == "builtin" else [_DEFAULT]
        models = [*map(_named, [*unset, *self._models]), *map(_of_agent, self._own.models)]
        menus: list[Select | schema.SessionConfigOptionBoolean] = [
            _select("mode", "Mode", self.mode, _MODES),
            _select("model", "Model", self.session.model or _DEFAULT, models),
        ]
        if self._own.modes:
            modes = [*map(_of_agent, self._own.modes)]
            menus.append(_select("agent_mode", "Agent's mode", self._own.mode or modes[0].id, modes))
        return menus

    def own_compaction(self) -> str | None:
        """An ACP agent cannot be asked to compact, but may have a command for it."""
        return next((each.name for each in self._own.commands if each.name in ("compact", "compress")), None)

    async def announce_commands(self) -> None:
        """Respool's, and those of the agent's own that have other names."""
        taken = {each.name for each in self._commands}
        own = [
            schema.AvailableCommand(name=each.name, description=each.description)
            for each in self._own.commands
            if each.name not in taken
        ]
        await self._editor.send(schema.AvailableCommandsUpdate(available_commands=self._commands + own))

    async def load(self) -> None:
        """Find out what there is to choose from, and whether the session was left in plan mode."""
        runs = await self._link.call(lambda client: client.list_runs(self.session.id, limit=1))
        self.is_planning = any(run.planning for run in runs.data)
        self._own = await self._agents_own()
        if self.session.agent == "builtin":
            listing = await self._link.call(lambda client: client.request("GET", "/v1/models"))
            self._models = [each["id"] for each in listing["data"]]

    async def choose(self, menu: str, value: str | bool) -> None:
        changes: SessionChanges
        match menu, value:
            case "mode", "ask":
                changes = {"approval": "ask"}
            case "mode", "auto":
                changes = {"approval": "auto"}
            case "mode", "plan":
                await self.refresh(is_planning=True)
                return
            case "model", str():
                changes = {"model": None if value == _DEFAULT else value}
            case "agent_mode", str() if self._may_have_mode(value):
                changes = {"agent_mode": value}
            case _:
                raise InvalidRequest(f"There is no {menu} {value}.")
        await self._link.call(lambda client: client.update_session(self.session.id, **changes))
        await self.refresh(is_planning=False if menu == "mode" else None)

    async def refresh(self, *, is_planning: bool | None = None) -> None:
        """Tell the editor what has changed, here or elsewhere."""
        session = await self._link.call(lambda client: client.get_session(self.session.id))
        own = await self._agents_own()
        title, mode, menus, commands = self.session.title, self.mode, self.menus(), self._own.commands
        self.session, self._own = session, own
        if is_planning is not None:
            self.is_planning = is_planning
        if session.title != title:
            await self._editor.send(schema.SessionInfoUpdate(title=session.title))
        if self.mode != mode:
            await self._editor.send(schema.CurrentModeUpdate(current_mode_id=self.mode))
        if self.menus() != menus:
            await self._editor.send(schema.ConfigOptionUpdate(config_options=self.menus()))
        if own.commands != commands:
            await self.announce_commands()

    def _may_have_mode(self, mode: str) -> bool:
        """A client may restore a choice before the agent has run. Then the run refuses a wrong one."""
        return not self._own.modes or any(each.id == mode for each in self._own.modes)

    async def _agents_own(self) -> AgentOptions:
        """They are known only once the agent has run."""
        if self.session.agent == "builtin":
            return self._own
        return await self._link.call(lambda client: client.agent_options(self.session.id))


def _named(name: str) -> schema.SessionMode:
    return schema.SessionMode(id=name, name=name)


def _of_agent(choice: AgentChoice) -> schema.SessionMode:
    return schema.SessionMode(id=choice.id, name=choice.name, description=choice.description)


def _select(menu: str, name: str, current: str, choices: list[schema.SessionMode]) -> Select:
    """A menu always holds its current value."""
    unique = {each.id: each for each in choices}
    unique.setdefault(current, _named(current))
    options = [
        schema.SessionConfigSelectOption(value=each.id, name=each.name, description=each.description)
        for each in unique.values()
    ]
    category = menu if menu in ("mode", "model") else None
    return Select(id=menu, name=name, category=category, current_value=current, options=options)
