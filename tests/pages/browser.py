"""Drives Debian's Chromium through its ChromeDriver."""

import contextlib
import os
import shutil

from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.common.by import By

from tests.support.product import wait_until

_FLAGS = [
    *("--headless", "--disable-gpu", "--no-first-run", "--disable-sync", "--no-proxy-server"),
    *("--disable-background-networking", "--disable-component-update", "--disable-quic"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]


class Browser:
    def __init__(self, driver, downloads):
        self.driver, self.downloads = driver, downloads

    def open(self, url, width=1280, height=900, scheme="light"):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        self.driver.get("about:blank")
        self.driver.get(url)

    def all(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def find(self, selector, text=""):
        """Waits for the first visible element that has the text."""

        def first():
            with contextlib.suppress(StaleElementReferenceException):
                return next(
                    (e for e in self.all(selector) if e.is_displayed() and text in e.text), None
                )

        try:
            return wait_until(first, 30)
        except AssertionError:
            page = self.driver.execute_script("return document.documentElement.textContent")
            raise AssertionError(f"no {selector} with {text!r} in: {page[-2000:]}") from None

    def texts(self, selector):
        self.find(selector)
        return [element.text for element in self.all(selector)]

    def press(self, *keys):
        self.driver.switch_to.active_element.send_keys(*keys)

    def paste(self, text):
        self.driver.execute_script(
            "const [box, text] = arguments; box.value = text;"
            "box.dispatchEvent(new InputEvent('input', {inputType: 'insertFromPaste'}))",
            *(self.find("#text"), text),
        )

    def drop(self, *paths, x=200, y=200):
        data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
        for kind in ("dragEnter", "dragOver", "drop"):
            event = {"type": kind, "x": x, "y": y, "data": data}
            self.driver.execute_cdp_cmd("Input.dispatchDragEvent", event)

    def downloaded(self, name):
        path = self.downloads / name

        def is_complete():
            endings = {each.suffix for each in self.downloads.glob("*")}
            return path.exists() and path.stat().st_size and not endings & {".crdownload", ".part"}

        wait_until(is_complete, 30)
        content = path.read_bytes()
        path.unlink()
        return content

    def overflows(self):
        script = "const page = document.documentElement; return page.scrollWidth > page.clientWidth"
        return self.driver.execute_script(script)

    def complaints(self):
        """Exceptions and breaches of the security policy since the last call."""
        entries = self.driver.get_log("browser")
        return [
            e["message"] for e in entries if e["source"] != "network" and e["level"] == "SEVERE"
        ]


@contextlib.contextmanager
def open_browser(directory):
    programs = [shutil.which(name) for name in ("chromium", "chromedriver")]
    assert all(programs), "install chromium and chromium-driver"
    options = webdriver.ChromeOptions()
    options.binary_location = programs[0]
    for flag in (*_FLAGS, f"--user-data-dir={directory}/profile"):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    options.accept_insecure_certs = True  # nginx has a certificate that a test has just made
    with webdriver.Chrome(options, webdriver.ChromeService(programs[1])) as driver:
        downloads = directory / "downloads"
        behaviour = {"behavior": "allow", "downloadPath": str(downloads)}
        driver.execute_cdp_cmd("Browser.setDownloadBehavior", behaviour)
        yield Browser(driver, downloads)
