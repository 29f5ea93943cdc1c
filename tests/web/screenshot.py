"""Takes docs/screenshot.png: `python -m tests.web.screenshot`. The tools really run; the model is scripted."""

import io
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect

from tests.scripted import Call, Provider, Reply
from tests.support.native import Session, shell, write
from tests.support.server import ThreadServer
from tests.web.browsing import Tab, chromium

FETCH = '''def fetch(client, url):
    """The body at a URL."""
    return client.get(url).text
'''
RETRYING = """    for attempt in range(3):
        if (reply := client.get(url)).ok:
            break
        time.sleep(2**attempt)
    return reply.text"""
OTHERS = [
    "Why is the nightly import slow?",
    "Draft the release notes",
    "Move the settings to TOML",
    "Explain the cache keys",
]


def edit(old, new, text=""):
    return Reply(text, [Call("edit", {"path": "fetch.py", "old": old, "new": new})])


def stage(server, provider, folder):
    """A session with a rewound branch, a fork, and an approval that is pending."""
    folder.mkdir()
    (folder / "fetch.py").write_text(f"import time\n\n\n{FETCH}")
    for title in OTHERS:
        Session.create(server, folder).say(title)
    session = Session.create(server, folder, title="Retry failed requests", approval="auto")
    provider.script(
        Reply(calls=[Call("read", {"path": "fetch.py"})]),
        Reply("Nothing: `fetch` returns the error page as if it were the body."),
    )
    first = session.say("What happens when a request fails?")
    provider.script(write("retry.py", "RETRIES = 3\n"), Reply("I added `retry.py`."))
    session.say("Add a retry decorator")
    session.say("Use it everywhere")
    session.rewind(first["checkpoint_id"])
    provider.script(
        edit("    return client.get(url).text", RETRYING),
        shell(f"{Path(sys.executable).name} -c 'import fetch' && grep -c attempt fetch.py"),
        Reply("`fetch` now tries **three times**, and waits 1, 2 and 4 seconds after a failure."),
    )
    session.say("Keep it simple: retry inside fetch, with backoff")
    session.do("/fork", title="Try a retry library")
    server.http.patch(session.path, json={"approval": "ask", "pinned": True})
    raising = "    reply.raise_for_status()\n    return reply.text"
    provider.script(edit("    return reply.text", raising, "I will raise once the last attempt has failed."))
    session.say("Raise if it still fails")
    return session


def main():
    with (
        tempfile.TemporaryDirectory() as temporary,
        Provider() as provider,
        ThreadServer(
            Path(temporary, "data"),
            upstream=provider.url,
            model="scripted",
            workspace_roots=[temporary],
            context_window=8000,
        ) as server,
        chromium() as browser,
    ):
        tab = Tab(browser.new_context(viewport={"width": 1320, "height": 950}, device_scale_factor=1.5))
        tab.show(stage(server, provider, Path(temporary, "crawler")))
        tab.button("History").click()
        expect(tab.page.get_by_text("You are here")).to_be_visible()
        expect(tab.page.locator(".approval [data-number]").first).to_be_visible()
        picture = Image.open(io.BytesIO(tab.page.screenshot(animations="disabled")))
    picture.quantize(256, dither=Image.Dither.NONE).save(
        Path(__file__).parents[2] / "docs/screenshot.png", optimize=True
    )


if __name__ == "__main__":
    main()
