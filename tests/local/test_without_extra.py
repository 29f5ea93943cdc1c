import subprocess
import sys

import pytest

from respool.errors import SetupError
from respool.models import local
from respool.models.local import weights as extra


def test_importing_the_package_imports_nothing_from_the_extra():
    script = "import sys, respool.models.local as m; m.is_installed(); print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not set(imported) & set(extra.PACKAGES)


def test_without_the_extra_the_error_names_the_ways_to_get_a_model(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    assert not local.is_installed()
    with pytest.raises(SetupError, match=r"'\.\[local\]'.*RESPOOL_MODEL"):
        local.fetch(local.DEFAULT, print)
