"""Run the scripted provider as a model that answers at once. The first line printed is its URL."""

import argparse
import signal

from .instant import InstantProvider

STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}


def parse_settings():
    parser = argparse.ArgumentParser(prog="python -m tests.scripted", description=__doc__)
    parser.add_argument("--port", type=int, default=0, help="default: any free port")
    parser.add_argument("--no-record", dest="recording", action="store_false", help="keep no requests")
    parser.add_argument("--no-rules", dest="checking", action="store_false", help="accept any JSON object")
    parser.add_argument("--chunk", type=int, help="characters in each delta (default: one delta)")
    parser.add_argument("--delay", type=float, default=0, help="seconds between deltas")
    return vars(parser.parse_args())


def main():
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)  # before the server's thread, which inherits it
    with InstantProvider(**parse_settings()) as provider:
        print(provider.url, flush=True)
        signal.sigwait(STOP_SIGNALS)


if __name__ == "__main__":
    main()
