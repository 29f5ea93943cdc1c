"""Proxies and root certificates, which are chosen as in the official SDKs."""

import asyncio
import os

import httpx2
import pytest
import uvloop
from mcp import Client as McpClient

import respool
from respool.config.tools import McpServerSettings
from respool.models.errors import Fault, ModelError
from respool.models.transport import Transport
from respool.outbound import proxy_for
from respool.tools.mcp.transports import over_http
from tests.support.network import ELSEWHERE, listening, write_certificate


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in [
        name for name in os.environ if name.lower().endswith("_proxy") or name.startswith("SSL_CERT")
    ]:
        monkeypatch.delenv(name)


@pytest.fixture
def certificate(tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(write_certificate(tmp_path / "company.pem")))


@pytest.fixture
def site(certificate, tmp_path):
    with listening(tmp_path / "company.pem") as site:
        yield site


@pytest.fixture
def proxy():
    with listening() as proxy:
        yield proxy


def as_model(url):
    async def post():
        transport = Transport(10)
        try:
            await transport.read_bytes(await transport.post(url, {}, b"{}"))
        finally:
            await transport.close()

    uvloop.run(post())


def as_sdk(url):
    httpx2.post(url).raise_for_status()


def as_client(url):
    with respool.Client(url, "token", retries=0) as client:
        client.list_sessions()


def as_mcp(url):
    async def connect():
        async with asyncio.timeout(10), McpClient(over_http(url, McpServerSettings(url=url), None, print)):
            pass

    with pytest.raises(ExceptionGroup):  # the site is no MCP server
        uvloop.run(connect())


@pytest.mark.parametrize("send", [as_model, as_sdk])
@pytest.mark.parametrize(
    ("variables", "is_proxied"),
    [
        ({"ALL_PROXY": "http://{proxy}"}, True),
        ({"https_proxy": "{proxy}", "ALL_PROXY": "http://{site}"}, True),
        ({"HTTP_PROXY": "{proxy}"}, False),
        ({"HTTPS_PROXY": "{proxy}", "NO_PROXY": "other.test, {site}"}, False),
        ({"HTTPS_PROXY": "{proxy}", "NO_PROXY": f"{ELSEWHERE}:1"}, True),
        ({"HTTPS_PROXY": "{proxy}", "NO_PROXY": f"{ELSEWHERE}/8"}, False),
    ],
)
def test_a_provider_is_reached_as_an_sdk_reaches_it(site, proxy, monkeypatch, send, variables, is_proxied):
    address = f"{ELSEWHERE}:{site.server_port}"
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(proxy=f"127.0.0.1:{proxy.server_port}", site=address))
    send(f"https://{address}/v1")
    assert (site.seen, proxy.seen) == (["/v1"], [address] * is_proxied)


@pytest.mark.parametrize("send", [as_model, as_client, as_mcp])
@pytest.mark.parametrize("host", [ELSEWHERE, "127.0.0.1"])
def test_loopback_is_never_proxied_and_has_the_same_trust(site, proxy, monkeypatch, send, host):
    monkeypatch.setenv("ALL_PROXY", f"127.0.0.1:{proxy.server_port}")
    send(f"https://{host}:{site.server_port}")
    assert (bool(site.seen), bool(proxy.seen)) == (True, host == ELSEWHERE)


@pytest.mark.parametrize(
    ("entry", "exempt", "proxied"),
    [
        ("Corp.test", "https://api.corp.test", "https://mycorp.test"),
        (".corp.test", "https://api.corp.test", "https://corp.test"),
        ("*.corp.test", "https://a.b.corp.test", "https://corp.test"),
        ("corp.test:443", "https://corp.test", "http://corp.test"),
        ("http://corp.test", "http://corp.test:81", "https://corp.test"),
        ("fd00::/8", "http://[fd00::1]:81", "http://[fe00::1]"),
        ("[,a:b,,[fd00::1]:81", "http://[fd00::1]:81", "http://[fd00::1]"),
        ("other.test,*", "https://corp.test", None),
    ],
)
def test_what_an_entry_of_no_proxy_covers(monkeypatch, entry, exempt, proxied):
    monkeypatch.setenv("ALL_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", entry)
    assert proxy_for(exempt) is None
    assert proxied is None or proxy_for(proxied) == "http://proxy.test:3128"


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("SSL_CERT_FILE", "", "is not trusted.*SSL_CERT_FILE"),
        ("SSL_CERT_FILE", "/no/such.pem", "SSL_CERT_FILE cannot be read"),
        ("HTTPS_PROXY", "http://me:secret@{proxy}", "proxy answered HTTP 407"),
        ("ALL_PROXY", "socks5://me:secret@{proxy}", "no HTTP proxy"),
        ("HTTPS_PROXY", "http://me:secret@{proxy}x", "no HTTP proxy"),
    ],
)
def test_a_failure_names_its_cause_and_no_password(site, proxy, monkeypatch, name, value, cause):
    monkeypatch.setenv(name, value.format(proxy=f"127.0.0.1:{proxy.server_port}"))
    with pytest.raises(ModelError, match=cause) as raised:
        as_model(f"https://{ELSEWHERE}:{site.server_port}")
    assert (raised.value.fault, "secret" in raised.value.message, site.seen) == (Fault.UNAVAILABLE, False, [])
