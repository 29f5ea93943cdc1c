"""The child process that runs llama.cpp's server.

It reads one line of options from stdin, answers on stdout with its address once the model has
loaded, and lives until stdin closes, which also happens when its parent is killed.
"""

import json
import os
import sys
import threading
from typing import Any, NoReturn, TypedDict

_LOG_WARNINGS = 2
# Other sessions' prompts are kept here while they wait. llama.cpp would take 8 GiB.
_PROMPT_CACHE_MIB = 1024


class WorkerOptions(TypedDict):
    name: str
    path: str
    chat_template: str | None
    context_window: int
    threads: int
    key: str


def main() -> None:
    options: WorkerOptions = json.loads(sys.stdin.readline())
    watcher = threading.Thread(target=_exit_when_stdin_closes, daemon=True)
    watcher.start()
    # The parent reads one line from stdout, so nothing that llama.cpp prints may land there.
    with os.fdopen(os.dup(1), "w") as reply:
        os.dup2(2, 1)
        server = _start_server(options)
        print(server.listening_address, file=reply)
    watcher.join()


def _exit_when_stdin_closes() -> NoReturn:
    while os.read(0, 4096):
        pass
    # There is nothing to save, and an orderly shutdown would wait for the reply in progress.
    os._exit(0)


def _start_server(options: WorkerOptions) -> Any:
    import xllamacpp  # type: ignore[import-untyped]

    params = xllamacpp.CommonParams()
    params.model.path = options["path"]
    params.model_alias = {options["name"]}
    params.chat_template = options["chat_template"] or ""
    params.n_ctx = options["context_window"]
    params.n_parallel = 1  # Requests queue, and each has the whole window.
    params.cache_ram_mib = _PROMPT_CACHE_MIB
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = options["threads"]
    # On a CPU, a small model thinks for minutes. A request's `chat_template_kwargs` can turn it on.
    params.default_template_kwargs = {"enable_thinking": "false"}
    if options["chat_template"]:  # the demo model, which loses its way whenever it takes a chance
        params.sampling.temp = 0
    params.hostnames = ["127.0.0.1"]
    params.port = 0
    params.api_keys = [options["key"]]
    params.ui = False
    params.endpoint_slots = False
    params.verbosity = _LOG_WARNINGS
    return xllamacpp.Server(params)


if __name__ == "__main__":
    main()
