"""Opens reports in headless Chromium."""

import json
import pathlib
import re
import shutil
import unittest

from ring import report
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.support.wait import WebDriverWait

PATIENCE = 60
LABEL_WIDTH = 128  # of the timeline, in a wide window
MICROSECONDS = {"µs": 1, "ms": 1e3, "s": 1e6}


def microseconds(text):
    number, unit = re.search(r"([\d,.]+) (µs|ms|s)\b", text).groups()
    return float(number.replace(",", "")) * MICROSECONDS[unit]


class BrowserTest(unittest.TestCase):
    """Each test also fails if its page logged an error or asked for anything."""

    @classmethod
    def setUpClass(cls):
        options = webdriver.ChromeOptions()
        for flag in ("headless=new", "no-sandbox", "disable-gpu", "disable-dev-shm-usage",
                     "disable-background-networking", "disable-smooth-scrolling",
                     "host-resolver-rules=MAP * ~NOTFOUND"):
            options.add_argument(f"--{flag}")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        service = Service(shutil.which("chromedriver"))
        cls.driver = webdriver.Chrome(service=service, options=options)
        cls.addClassCleanup(cls.driver.quit)
        cls.url = pathlib.Path("page.html").resolve().as_uri()

    def tearDown(self):
        self.assertEqual([entry for entry in self.driver.get_log("browser")
                          if entry["level"] == "SEVERE"], [])
        messages = [json.loads(entry["message"])["message"]
                    for entry in self.driver.get_log("performance")]
        requests = {message["params"]["request"]["url"] for message in messages
                    if message["method"] == "Network.requestWillBeSent"
                    and message["params"]["documentURL"] == self.url}
        self.assertEqual(requests - {"data:,"}, {self.url})

    def open(self, *arguments, width=1300):
        runs = report(*arguments)
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": 1300, "deviceScaleFactor": 1, "mobile": False})
        self.driver.get("about:blank")  # so that no scroll position or input is restored
        self.driver.get(self.url)
        self.wait_until(lambda: self.text("#range") or "cannot" in self.text("#status"))
        self.assertFalse(self.find("#status").is_displayed(), self.text("#status"))
        return runs

    def wait_until(self, condition):
        WebDriverWait(self.driver, PATIENCE, 0.02).until(lambda _: condition())

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        """In JSON, since WebDriver is not exact with every character."""
        return json.loads(self.drawn(
            "JSON.stringify([...document.querySelectorAll(arguments[0])].map(e => e.textContent))",
            selector))

    def text(self, selector):
        return self.texts(selector)[0]

    def drawn(self, expression, *arguments):
        """The value of an expression once the page has drawn what is pending."""
        return self.driver.execute_async_script(
            f"requestAnimationFrame(() => setTimeout(() => [...arguments].pop()({expression})))",
            *arguments)

    def view(self):
        """The start and the length of the time in view."""
        shown = self.drawn("({ ...document.getElementById('range').dataset })")
        return float(shown["start"]), float(shown["end"]) - float(shown["start"])

    def x_of(self, time):
        start, length = self.view()
        width = self.find(".rows canvas").rect["width"] - LABEL_WIDTH
        return round(LABEL_WIDTH + (time - start) / length * width)

    def pixel(self, time, y, pane=0):
        return self.drawn(
            "[...document.querySelectorAll('.rows canvas')[arguments[0]].getContext('2d')"
            ".getImageData(arguments[1], arguments[2], 1, 1).data]", pane, self.x_of(time), y)

    def colour(self, selector):
        colour = self.find(selector).value_of_css_property("color")
        return [*map(int, re.findall(r"\d+", colour)[:3]), 255]

    def on_canvas(self, x, y):
        left, top = self.drawn(
            "(({ x, y }) => [x, y])(document.querySelector('.rows canvas').getBoundingClientRect())"
        )
        return {"x": left + x, "y": top + y}

    def mouse(self, kind, x, y, **details):
        self.driver.execute_cdp_cmd("Input.dispatchMouseEvent",
                                    {"type": kind, **self.on_canvas(x, y), **details})

    def drag(self, start, end, y, modifiers=0):
        held = {"button": "left", "buttons": 1, "modifiers": modifiers}
        self.mouse("mousePressed", start, y, clickCount=1, **held)
        self.mouse("mouseMoved", end, y, **held)
        self.mouse("mouseReleased", end, y, clickCount=1, **{**held, "buttons": 0})

    def facts(self, selector):
        return dict(zip(self.texts(f"{selector} dt"), self.texts(f"{selector} dd")))

    def assert_shows(self, text, milliseconds):
        self.assertAlmostEqual(microseconds(text), 1e3 * milliseconds, delta=5 * milliseconds + 1)
