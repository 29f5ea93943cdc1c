"""Holds a shell command at a point until a test lets it go on."""


def waiting_for(gate):
    """A command that lasts until the file `gate` exists."""
    return f"while [ ! -e {gate} ]; do sleep 0.05; done"
