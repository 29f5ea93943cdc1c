"""HTTP only: parse, call a use case, render. No rule about history lives here."""
