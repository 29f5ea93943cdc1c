"""Each peer gets a virtual environment of its own, which later runs use again."""

import argparse
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks.servers import ROOT, BenchmarkError

REQUIREMENTS = {
    "ogx": ["ogx==1.5.0"],
    # Versions 0.18 and 0.19 double a chain's history on every turn.
    "hermes": ["hermes-agent==0.17.0", "aiohttp"],
    "litellm": ["litellm[proxy]==1.108.22"],
    "stores": ["langgraph==1.3.6", "langgraph-checkpoint-sqlite==3.1.2", "openai-agents==0.28.0"],
}


@dataclass(frozen=True, slots=True)
class Installed:
    folder: Path

    def program(self, peer: str, name: str) -> str:
        return str(self.folder / peer / "bin" / name)


def add_install_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--peers", type=Path, default=ROOT / ".venv/peers", help="where they are installed")
    parser.add_argument("--python", default="python3.12", help="for the peers (default: %(default)s)")


def install(folder: Path, python: str, *peers: str) -> Installed:
    installed = Installed(folder.absolute())
    for peer in peers:
        requirements = REQUIREMENTS[peer]
        stamp, wanted = installed.folder / peer / "installed", " ".join(requirements)
        if not stamp.exists() or stamp.read_text() != wanted:
            print(f"Installing {wanted}.", file=sys.stderr)
            _run(python, "-m", "venv", "--clear", str(stamp.parent))
            _run(installed.program(peer, "pip"), "install", "--quiet", *requirements)
            stamp.write_text(wanted)
    return installed


def _run(*command: str) -> None:
    try:
        subprocess.run(command, check=True, stdout=sys.stderr)
    except (OSError, subprocess.CalledProcessError) as error:
        raise BenchmarkError(f"{error}\nThe peers need Python 3.12. Name it with --python.") from None
