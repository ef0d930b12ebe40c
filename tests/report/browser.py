"""Headless browsers with no network, behind the few actions that a reader has."""

import io
import json
import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

from tests.batch.helpers import wait_for


def _program(*names):
    return next(filter(None, map(shutil.which, names)), None)


CHROMIUM = _program("chromium", "chromium-browser", "google-chrome")
FIREFOX = _program("firefox-esr", "firefox")
QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


@contextmanager
def offline_browser(width=1440, height=900):
    """A Playwright context of Chromium."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        yield browser.new_context(viewport={"width": width, "height": height}, offline=True)
        browser.close()


class Reader:
    """What both browsers do alike, given `js`, `press`, `click` and the like of their own."""

    def visit(self, path="out/report/index.html"):
        self.open("about:blank")
        self.open(Path(path).resolve().as_uri())

    def each(self, selector, expression="e.textContent"):
        return self.js(
            f"[...document.querySelectorAll({json.dumps(selector)})].map(e => {expression})"
        )

    def text(self, selector):
        return " ".join(self.each(selector)[0].split())

    def follow(self, act, *arguments):
        """Do what leads to another page, and return its heading."""
        here = self.js("location.pathname")
        act(*arguments)
        self.wait(f"location.pathname !== {json.dumps(here)} && document.readyState === 'complete'")
        return self.each("h1")[0]

    def stage(self):
        self.wait("[...document.images].every(image => image.complete)")
        return np.asarray(Image.open(io.BytesIO(self.picture("#stage"))).convert("RGB"))


class Chromium(Reader):
    """Any script error, dialogue, missing file or request to the network goes into `faults`."""

    def __init__(self, page):
        self._page, self.faults = page, []
        for event in ("pageerror", "dialog"):
            page.on(event, lambda fault: self.faults.append(fault))
        page.on("requestfailed", lambda r: "ABORTED" in r.failure or self.faults.append(r.url))
        local = ("file:", "data:", "blob:")
        page.on("request", lambda r: r.url.startswith(local) or self.faults.append(r.url))
        self.open, self.js, self.click = page.goto, page.evaluate, page.click
        self.back, self.wait = page.go_back, page.wait_for_function
        self.press, self.type = page.keyboard.press, page.keyboard.type

    def resize(self, width):
        self._page.set_viewport_size({"width": width, "height": 800})

    def picture(self, selector):
        return self._page.locator(selector).screenshot()

    def scroll(self, selector, distances):
        self._page.hover(selector)
        for distance in distances:
            self._page.mouse.wheel(0, distance)

    @classmethod
    @contextmanager
    def start(cls):
        with offline_browser() as context:
            yield cls(context.new_page())


class Firefox(Reader):
    """Driven through Marionette, since Playwright needs a build of its own."""

    def __init__(self, driver):
        self._driver, self.faults = driver, []
        self.open, self.back = driver.navigate, driver.go_back

    def js(self, expression):
        return self._driver.execute_script(f"return {expression}", sandbox=None)

    def wait(self, condition):
        from marionette_driver.errors import JavascriptException

        def holds():
            try:
                return self.js(condition)
            except JavascriptException:  # the page is being left
                return False

        wait_for(holds, 30)

    def click(self, selector):
        self._find(selector).click()

    def press(self, keys):
        from marionette_driver.keys import Keys

        codes = [
            getattr(Keys, key.upper().replace("ARROW", "ARROW_"), key) for key in keys.split("+")
        ]
        actions = self._driver.actions.sequence("key", "keyboard")
        for code in codes:
            actions.key_down(code)
        for code in reversed(codes):
            actions.key_up(code)
        actions.perform()

    def type(self, text):
        self._driver.actions.sequence("key", "keyboard").send_keys(text).perform()

    def resize(self, width):
        """No window is narrower than 500 pixels."""
        self._driver.set_window_rect(width=width, height=900)

    def picture(self, selector):
        return self._driver.screenshot(self._find(selector), format="binary")

    def scroll(self, selector, distances):
        actions = self._driver.actions.sequence("wheel", "wheel")
        for distance in distances:
            actions.scroll(0, 0, 0, distance, origin=self._find(selector))
        actions.perform()

    def _find(self, selector):
        return self._driver.find_element("css selector", selector)

    @classmethod
    @contextmanager
    def start(cls):
        from marionette_driver.marionette import Marionette

        offline = {"network.dns.disabled": True}
        driver = Marionette(bin=FIREFOX, headless=True, port=0, prefs=offline, gecko_log=os.devnull)
        try:
            driver.start_session()
            yield cls(driver)
        finally:
            driver.cleanup()
