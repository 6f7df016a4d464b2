"""Drives Debian's Firefox. Debian has no geckodriver, so Selenium's commands go straight to
Marionette, which is the protocol that geckodriver would translate them to."""

import contextlib
import json
import os
import shutil
import socket
import subprocess

from selenium import webdriver
from selenium.webdriver.remote.command import Command
from selenium.webdriver.remote.file_detector import UselessFileDetector

from tests.pages.browser import Browser
from tests.support.product import wait_until

# Under Marionette, Firefox turns off most of its background traffic by itself. These cover the
# rest, and the time before Marionette starts.
_OFFLINE = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,  # no DNS over HTTPS either
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.update.disabledForTesting": True,
    "app.normandy.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
}
# These spare it work that no test looks at.
_IDLE = {
    "browser.startup.page": 0,
    "browser.newtabpage.enabled": False,
    "browser.newtab.preload": False,
    "browser.download.alwaysOpenPanel": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "ui.prefersReducedMotion": 1,
}
_COMMANDS = {
    Command.NEW_SESSION: "WebDriver:NewSession",
    Command.GET: "WebDriver:Navigate",
    Command.GET_CURRENT_URL: "WebDriver:GetCurrentURL",
    Command.FIND_ELEMENTS: "WebDriver:FindElements",
    Command.W3C_GET_ACTIVE_ELEMENT: "WebDriver:GetActiveElement",
    Command.GET_ELEMENT_TEXT: "WebDriver:GetElementText",
    Command.GET_ELEMENT_RECT: "WebDriver:GetElementRect",
    Command.CLICK_ELEMENT: "WebDriver:ElementClick",
    Command.SEND_KEYS_TO_ELEMENT: "WebDriver:ElementSendKeys",
    Command.W3C_EXECUTE_SCRIPT: "WebDriver:ExecuteScript",
    Command.SWITCH_TO_FRAME: "WebDriver:SwitchToFrame",
    Command.SCREENSHOT: "WebDriver:TakeScreenshot",
}
_DROP = """const [input] = arguments, dataTransfer = new DataTransfer();
for (const file of input.files) dataTransfer.items.add(file);
input.remove();
document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));"""
_TAKE_ERRORS = """const messages = Services.console.getMessageArray();
Services.console.reset();
return messages
  .filter((each) => each instanceof Ci.nsIScriptError && each.logLevel === each.error)
  .filter((each) => each.sourceName.includes("127.0.0.1"))
  .map((each) => each.message);"""


class Marionette:
    """Takes the place of Selenium's HTTP connection. A message is its length, a colon and JSON."""

    def __init__(self, stream):
        self._stream = stream
        self._receive()  # the greeting

    def execute(self, command, parameters):
        if command == Command.NEW_SESSION:
            parameters = {}
        if command == Command.SWITCH_TO_FRAME and parameters["id"]:
            [element] = parameters["id"].values()
            parameters = {"element": element}
        message = json.dumps([0, 1, _COMMANDS.get(command, command), parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        if error:
            return {"status": error["error"], "value": error}
        return result if isinstance(result, dict) and "value" in result else {"value": result}

    def _receive(self):
        length = b""
        while (digit := self._stream.read(1)) != b":":
            assert digit, "Firefox has ended"
            length += digit
        return json.loads(self._stream.read(int(length)))


class Firefox(Browser):
    """Does without Chromium's debugging protocol."""

    def open(self, url):
        self.driver.get("about:blank")
        self.driver.get(url)

    def drop(self, *paths):
        add = "return document.body.appendChild(Object.assign(document.createElement('input'), %s))"
        picker = self.driver.execute_script(add % "{type: 'file', multiple: true}")
        picker.send_keys("\n".join(map(str, paths)))
        self.driver.execute_script(_DROP, picker)

    def complaints(self):
        self.driver.execute("Marionette:SetContext", {"value": "chrome"})
        errors = self.driver.execute_script(_TAKE_ERRORS)
        self.driver.execute("Marionette:SetContext", {"value": "content"})
        return errors


@contextlib.contextmanager
def open_firefox(directory):
    program = shutil.which("firefox-esr")
    assert program, "install firefox-esr"
    profile, downloads = directory / "profile", directory / "downloads"
    profile.mkdir()
    downloads.mkdir()
    saving = {"browser.download.folderList": 2, "browser.download.dir": str(downloads)}
    preferences = _OFFLINE | _IDLE | saving | {"marionette.port": 0}
    lines = (f'user_pref("{name}", {json.dumps(value)});\n' for name, value in preferences.items())
    (profile / "user.js").write_text("".join(lines))
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(directory),
        "MOZ_CRASHREPORTER_DISABLE": "1",
        "DBUS_SESSION_BUS_ADDRESS": "disabled:",
        "DBUS_SYSTEM_BUS_ADDRESS": "disabled:",
        # With this, Firefox aborts sooner than connect to another machine.
        "MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1",
    }
    # System access lets `complaints` read the console.
    flags = ["--headless", "--marionette", "--remote-allow-system-access", "--profile", profile]
    process = subprocess.Popen([program, *flags], env=environment)

    def port():
        assert process.poll() is None
        announced = profile / "MarionetteActivePort"
        return announced.exists() and announced.read_text()

    try:
        address = "127.0.0.1", int(wait_until(port, 120))
        with socket.create_connection(address, 120) as link, link.makefile("rwb") as stream:
            driver = webdriver.Remote(Marionette(stream), options=webdriver.FirefoxOptions())
            driver.file_detector = UselessFileDetector()
            yield Firefox(driver, downloads)
    finally:
        process.terminate()
        process.wait(60)
