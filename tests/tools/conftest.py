import pytest

from respool.config import Settings
from respool.processes.registry import Processes
from respool.tools.builtin import workspace_tools
from respool.tools.scope import ToolContext as Scope
from tests.tools.support import Caller


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio", {"use_uvloop": True}


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "workspace/data").mkdir(parents=True)
    return tmp_path / "workspace"


@pytest.fixture
def announced():
    """Each path that a tool said it would change, with its bytes at that moment."""
    return []


@pytest.fixture
async def scope(workspace, announced):
    async def wrote(path):
        announced.append((path, path.read_bytes() if path.exists() else None))

    settings = Settings(data=workspace / "data", tools={"max_shell_seconds": 60})
    scope = Scope(workspace, settings, Processes(), session_id=1, run_id=2, wrote=wrote)
    yield scope
    await scope.processes.close()


@pytest.fixture
def call(scope):
    return Caller(workspace_tools(scope))
