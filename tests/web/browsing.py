"""Chromium, and the page as a user sees it."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.helpers import eventually
from tests.support.server import TOKEN

# Without these, Chromium calls on other hosts.
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# The headless shell is the same engine without a window's own pages, so a new tab costs a quarter as much.
PROGRAMS = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"]
PATIENCE_MS = 40_000

expect.set_options(timeout=PATIENCE_MS)


@contextmanager
def chromium():
    program = next(filter(None, map(shutil.which, PROGRAMS)), None)
    assert program, "Chromium is not on PATH"
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=FLAGS) as browser,
    ):
        yield browser


class Tab:
    """Notes in `faults` each script error, each refusal by the content security policy, and each request elsewhere."""

    def __init__(self, context):
        self.context, self.page, self.faults, self.url = context, context.new_page(), [], None
        self.page.set_default_timeout(PATIENCE_MS)
        self.page.on("pageerror", lambda error: self.faults.append(error.stack))
        self.page.on("console", self._hear)
        self.page.on("request", self._see)

    def go(self, server, place="#/"):
        self.url = server.url
        self.page.goto(f"{server.url}/{place}")

    def open(self, server, place="#/"):
        """As the operator. Signing in again would end the cookie under an open page, which then reloads."""
        if not self.context.request.get(f"{server.url}/api/keys").ok:
            assert self.context.request.post(f"{server.url}/web/sign-in", data={"token": TOKEN}).ok
        self.go(server, place)

    def show(self, session):
        self.open(session.server, f"#/sessions/{session.id}")
        expect(self.box).to_be_visible()

    @property
    def box(self):
        return self.page.get_by_role("textbox", name="Message", exact=True)

    @property
    def thread(self):
        return self.page.get_by_role("region", name="Conversation")

    @property
    def prompts(self):
        return self.thread.locator(".bubble")

    @property
    def answers(self):
        return self.thread.locator(":is(.step, .live-end) > .markdown")

    @property
    def dialog(self):
        return self.page.get_by_role("dialog")

    @property
    def toast(self):
        return self.page.locator(".toast")

    @property
    def rows(self):
        return self.page.get_by_role("navigation").locator(".row-title")

    def button(self, name, within=None):
        return (within or self.page).get_by_role("button", name=name, exact=True)

    def confirm(self, name):
        self.button(name, self.dialog).click()
        expect(self.dialog).to_have_count(0)

    def choose(self, menu, item):
        self.button(menu).focus()
        self.page.keyboard.press("Shift")  # as Tab would, this keeps the Enter from counting as a repeat
        self.page.keyboard.press("Enter")
        self.page.get_by_role("menuitem", name=item, exact=True).click()

    def sign_out(self):
        with self.page.expect_event("load"):  # the form may show before the page has reloaded
            self.choose("Preferences", "Sign out")

    def say(self, text, key="Enter"):
        self.box.fill(text)
        self.box.press(key)
        expect(self.box).to_have_value("")

    def hold(self, pattern):
        """Keeps back the next such request. What it returns waits for that request, and lets it go on."""
        held = []
        self.page.route(pattern, lambda route: held.append(route), times=1)
        # Playwright calls a handler only during a call of its own.
        return lambda: eventually(lambda: self.page.evaluate("true") and held)[0].continue_()

    def _hear(self, message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.faults.append(message.text)

    def _see(self, request):
        if not request.url.startswith((f"{self.url}/", "data:")):
            self.faults.append(request.url)
