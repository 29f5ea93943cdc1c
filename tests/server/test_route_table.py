"""Routes are loaded on first use."""

import re
import subprocess
import sys

from respool.server.route_table import ROUTE_MODULES, modules_for, router_of


def test_every_path_loads_the_module_that_serves_it():
    unclaimed = [
        (module, route.path)
        for module in ROUTE_MODULES
        for route in router_of(module).routes
        if module not in modules_for(re.sub(r"\{.*?\}", "x", route.path))
    ]
    assert unclaimed == []


def test_a_server_starts_without_what_only_some_requests_need():
    probe = "import sys, respool.server.serve; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", probe], text=True).split())
    routes = {f"respool.server.{module}" for module in ROUTE_MODULES if module != "web.sign_in"}
    libraries = {
        "genai_prices",
        "httpx2",
        "jsonschema",
        "mcp",
        "pydantic_settings",
        "pygments",
        "rich",
        "ruamel.yaml",
    }
    assert loaded & (routes | libraries) == set()
