"""Headless Chromium."""
import contextlib
import os
import shutil
from pathlib import Path

from selenium import webdriver
from selenium.common.exceptions import NoSuchElementException, StaleElementReferenceException
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

from .host import free_port, until

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update", "--hide-scrollbars"]


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def open(self, url):
        self.driver.get(url)

    def go(self, fragment):
        self.driver.execute_script("location.hash = arguments[0]", fragment)

    def look(self, width=1200, dark=False):
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False})
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {
            "features": [{"name": "prefers-color-scheme", "value": "dark" if dark else "light"}]})
        self.driver.execute_async_script(
            "requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")

    def texts(self, selector):
        return self.driver.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map(e => e.innerText || '')",
            selector)

    def wait(self, selector, *texts):
        """Until one element has all the texts."""
        def check():
            found = self.texts(selector)
            assert any(all(text in one for text in texts) for one in found), self.texts("body")
            return found
        return until(check, f"{selector} to show {texts}")

    def act(self, selector, action):
        def attempt():
            with contextlib.suppress(NoSuchElementException, StaleElementReferenceException):
                element = self.driver.find_element(By.CSS_SELECTOR, selector)
                assert element.is_enabled() and element.is_displayed()
                action(element)
                return True
        until(attempt, selector)

    def click(self, selector):
        self.act(selector, lambda element: element.click())

    def type(self, selector, text):
        self.act(selector, lambda element: (element.clear(), element.send_keys(text)))

    def overflows(self):
        return self.driver.execute_script(
            "return document.documentElement.scrollWidth > innerWidth")

    def script_errors(self):
        return [entry["message"] for entry in self.driver.get_log("browser")
                if entry["level"] == "SEVERE" and entry["source"] != "network"]

    def picture(self, name):
        """Saves the whole page in $KNAP_SCREENSHOTS, if that is set."""
        folder = os.environ.get("KNAP_SCREENSHOTS")
        if folder:
            self.act("body", lambda body: self.driver.execute_cdp_cmd(
                "Emulation.setDeviceMetricsOverride", {
                    "width": body.size["width"], "height": min(max(body.size["height"], 300), 1600),
                    "deviceScaleFactor": 1, "mobile": False}))
            self.driver.save_screenshot(str(Path(folder, f"{name}.png")))


@contextlib.contextmanager
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.accept_insecure_certs = True
    for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    service = Service(shutil.which("chromedriver"), port=free_port())
    with webdriver.Chrome(service=service, options=options) as driver:
        yield Browser(driver)
