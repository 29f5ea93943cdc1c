"""HTTP only: parse, call a use case, render. No rule about history lives here."""

from respool.tracing.export import ignore_plugins

ignore_plugins()
