"""Which proxy and which root certificates a connection to another server uses. The rules are those of httpx."""

import ipaddress
import ssl
import urllib.request
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import SplitResult, urlsplit

_DEFAULT_PORTS = {"http": 80, "https": 443}
UNTRUSTED_ADVICE = "add its root certificate to the system's trust store, or name it in SSL_CERT_FILE"


def tls_context() -> ssl.SSLContext:
    """Trusts SSL_CERT_FILE, else SSL_CERT_DIR, else the system's store. Blocks while it reads them."""
    import httpx2

    return httpx2.create_ssl_context()


def httpx_options(url: str) -> dict[str, Any]:
    """What keeps an httpx client of `url` away from a proxy that could not reach it, and would learn its token."""
    parts = urlsplit(url)
    if not is_loopback(parts.hostname or ""):
        return {}
    return {"trust_env": False, "verify": tls_context() if parts.scheme == "https" else True}


def proxies_in(environment: Mapping[str, str]) -> dict[str, str]:
    """What another environment than ours says of proxies, for `proxy_for`."""
    return {
        kind: environment.get(f"{kind}_proxy") or environment.get(f"{kind.upper()}_PROXY", "")
        for kind in ("http", "https", "all", "no")
    }


def proxy_for(url: str, named: Mapping[str, str] | None = None) -> str | None:
    """The URL of the proxy that `named`, or else the environment or the system, has for `url`."""
    target = urlsplit(url)
    host = target.hostname or ""
    named = named or urllib.request.getproxies()
    proxy = named.get(target.scheme) or named.get("all")
    if not proxy or is_loopback(host):
        return None
    if "no" in named:
        is_exempt = any(_exempts(entry.strip().lower(), target) for entry in named["no"].split(","))
    else:
        is_exempt = bool(urllib.request.proxy_bypass(host))  # macOS has a list of its own
    if is_exempt:
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _exempts(entry: str, target: SplitResult) -> bool:
    """Whether one entry of NO_PROXY covers `target`. One that makes no sense covers nothing."""
    host = target.hostname or ""
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    with suppress(ValueError):
        rule = urlsplit(entry if "://" in entry else f"all://{entry}")
        port = target.port or _DEFAULT_PORTS.get(target.scheme)
        if not rule.hostname or rule.scheme not in ("all", target.scheme) or rule.port not in (None, port):
            return False
        domain = rule.hostname.removeprefix("*")
        if not domain or domain.startswith("."):
            return host.endswith(domain)
        return host == domain or host.endswith(f".{domain}")
    return False
