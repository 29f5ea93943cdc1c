"""Routes are loaded on first use."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from respool.server.route_table import ROUTE_MODULES, modules_for, router_of


def test_every_path_loads_the_module_that_serves_it():
    unclaimed = [
        (module, route.path)
        for module in ROUTE_MODULES
        for route in router_of(module).routes
        if module not in modules_for(re.sub(r"\{.*?\}", "x", route.path))
    ]
    assert unclaimed == []


def test_first_requests_that_come_together_all_find_their_routes(serve):
    server = serve()
    paths = ["/v1/models", "/health", "/api/sessions", "/api/usage", "/api/keys", "/v1/files", "/nowhere"]
    with ThreadPoolExecutor(len(paths)) as threads:
        statuses = [reply.status_code for reply in threads.map(server.http.get, paths)]
    assert statuses == [200] * 6 + [404]
    assert [server.http.get(path).status_code for path in paths] == statuses


def test_a_server_starts_without_what_only_some_requests_need():
    probe = "import sys, respool.server.serve; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", probe], text=True).split())
    routes = {f"respool.server.{module}" for module in ROUTE_MODULES}
    libraries = {
        "fastapi",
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
