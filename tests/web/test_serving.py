"""The page's files, its cookie and its own routes, without a browser."""

import re
from pathlib import Path

import httpx2
import pytest

from respool.server import web
from tests.support.server import TOKEN

STATIC = Path(web.__file__).parent / "static"


@pytest.fixture
def visitor(server):
    with httpx2.Client(base_url=server.url, trust_env=False, verify=False) as client:
        yield client


def rendered(server, text):
    return [tree for _, tree in server.do("/web/markdown", texts=[text])[0]]


def test_the_files_need_no_token_and_come_with_a_strict_policy(visitor):
    page = visitor.get("/")
    assert "default-src 'none'" in page.headers["content-security-policy"]
    assert "unsafe" not in page.headers["content-security-policy"]
    for path in re.findall(r'(?:href|src)="([^"]+)"', page.text):
        file = visitor.get(path)
        assert file.status_code == 200
        assert visitor.get(path, headers={"if-none-match": file.headers["etag"]}).status_code == 304
    assert visitor.get("/web/static/%2e%2e/routes.py").status_code == 404
    assert visitor.get("/web/setup").status_code == 401


def test_every_import_of_the_page_names_one_of_its_files():
    imports = [
        module.parent / name
        for module in STATIC.rglob("*.js")
        for name in re.findall(r'from "([^"]+)"', module.read_text())
    ]
    assert imports
    assert [path for path in imports if not path.is_file()] == []


def test_the_cookie_works_only_for_our_own_page_and_until_the_token_changes(server, visitor):
    assert visitor.post("/web/sign-in", json={"token": "wrong"}).status_code == 401
    assert visitor.post("/web/sign-in", json={"code": "wrong"}).status_code == 401
    assert visitor.post("/web/sign-in", json={"token": "x" * 9000}).status_code == 413
    assert TOKEN not in visitor.post("/web/sign-in", json={"token": TOKEN}).headers["set-cookie"]
    for headers, status in [
        ({}, 200),
        ({"sec-fetch-site": "same-origin"}, 200),
        ({"sec-fetch-site": "same-site"}, 401),
        ({"origin": "https://pages.example"}, 403),
        ({"authorization": "Bearer wrong"}, 401),
    ]:
        assert visitor.get("/api/sessions", headers=headers).status_code == status, headers

    port = int(server.url.rpartition(":")[2])
    for token, status in [(TOKEN, 200), ("another-token", 401)]:
        server.settings |= {"port": port, "token": token}
        server.restart()
        assert visitor.get("/api/sessions").status_code == status


@pytest.mark.parametrize("token", ["t" * 10, "t" * 20, "t" * 40, "t" * 64, None])
def test_a_sign_in_holds_for_a_token_of_any_length_and_for_a_generated_one(serve, token):
    server = serve(token=token)
    with httpx2.Client(base_url=server.url, trust_env=False, verify=False) as visitor:
        token = token or (server.data / "token").read_text()
        assert visitor.post("/web/sign-in", json={"token": token}).status_code == 200
        assert visitor.get("/web/setup").status_code == 200


def test_markdown_becomes_a_tree_without_html_scripts_or_images(server):
    assert rendered(server, "<b>*a*</b>") == [["p", {}, ["<b>", ["em", {}, ["a"]], "</b>"]]]
    assert rendered(server, "[a](ftp:x)") == [["p", {}, [["span", {"title": "ftp:x"}, ["a"]]]]]
    picture = ["a", {"href": "https://pages.example/a.png"}, ["Image: a"]]
    assert rendered(server, "![a](https://pages.example/a.png)") == [["p", {}, [picture]]]
    assert "core" in str(rendered(server, "*" * 2000 + "core" + "*" * 2000))
    assert server.http.post("/web/markdown", json={"texts": ["x" * 200_001]}).status_code == 400
