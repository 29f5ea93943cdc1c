"""The process in which `respool serve` runs a bridge. Its orders are one line on its input, and it ends with that."""

import asyncio
import json
import os
import sys
import threading


def main() -> None:
    orders = json.loads(sys.stdin.readline())
    threading.Thread(target=_exit_with_server, daemon=True).start()
    # These imports are slow, and the server may end meanwhile.
    from respool.bridges.hosting import Displaced, configure_logging, host_bridge
    from respool.config.bridges import UNUSABLE_STATUS, BridgeSettings
    from respool.errors import SetupError

    configure_logging()
    settings = BridgeSettings.model_validate(orders["settings"])

    async def connection() -> tuple[str, str]:
        return orders["url"], orders["secret"]

    try:
        asyncio.run(host_bridge(orders["name"], settings, connection, orders["holder"]))
    except Displaced as error:
        sys.exit(error.message)
    except SetupError as error:
        print(error.message, flush=True)
        sys.exit(UNUSABLE_STATUS)


def _exit_with_server() -> None:
    """A bridge keeps no state, so there is nothing to finish."""
    while os.read(sys.stdin.fileno(), 1):
        pass
    os._exit(0)


if __name__ == "__main__":
    main()
