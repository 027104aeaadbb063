"""The page in a real browser, driven through its debugging pipe."""

import base64
import io
import json
import os
import shutil
import subprocess
import threading
import time

import numpy as np
import pytest
from PIL import Image

from pimae.visualization.clouds import paint, rotatable_cloud
from pimae.visualization.page import Picture, Section, write_page

FLAGS = [
    *('--headless', '--disable-gpu', '--enable-unsafe-swiftshader', '--window-size=600,950'),
    *('--disable-background-networking', '--host-resolver-rules=MAP * ~NOTFOUND'),
    '--remote-debugging-pipe',
]


class Browser:
    def __init__(self, process):
        self.process, self.session = process, {}

    def call(self, method, **params):
        request = dict(id=1, method=method, params=params, **self.session)
        self.process.stdin.write(json.dumps(request).encode() + b'\0')
        self.process.stdin.flush()
        while True:
            text = bytearray()
            while (byte := self.process.stdout.read(1)) != b'\0':
                assert byte, 'the browser ended'
                text += byte
            if 'id' in (reply := json.loads(text)):
                return reply['result']

    def open(self, path):
        target = self.call('Target.createTarget', url=path.as_uri())
        self.session = self.call('Target.attachToTarget', flatten=True, **target)

    def wait_for(self, condition):
        """The mean (row, column) of the red, green and blue pixels, once ``condition`` holds."""
        for _ in range(30):
            png = base64.b64decode(self.call('Page.captureScreenshot')['data'])
            shot = np.array(Image.open(io.BytesIO(png)).convert('RGB'))
            found = [np.argwhere((shot == color).all(2)) for color in 255 * np.eye(3)]
            if all(map(len, found)) and condition(*(places := [at.mean(0) for at in found])):
                return places
            time.sleep(1)
        pytest.fail('the page never showed it')

    def drag(self, y, start, end):
        for kind, x in (('mousePressed', start), ('mouseMoved', end), ('mouseReleased', end)):
            self.call('Input.dispatchMouseEvent', type=kind, x=x, y=y, button='left', clickCount=1)


@pytest.fixture
def browser(tmp_path):
    program = shutil.which('chromium') or shutil.which('chromium-browser')
    if not program:
        pytest.skip('no chromium on PATH')
    flags = [*FLAGS, f'--user-data-dir={tmp_path / "profile"}']
    flags += ['--no-sandbox'] if os.geteuid() == 0 else []
    command = ['sh', '-c', 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', 'sh', program, *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        watchdog = threading.Timer(120, process.terminate)
        watchdog.start()
        yield Browser(process)
        watchdog.cancel()
        process.terminate()


def test_the_page_shows_offline_and_a_drag_turns_its_cloud(browser, tmp_path):
    ball = np.random.default_rng(0).normal(size=(500, 3)) * 0.05
    cloud = np.vstack([paint(ball - (1, 0, 0), (1, 0, 0)), paint(ball + (1, 0, 0), (0, 1, 0))])
    name = '<style>body { display: none }</style>'  # It would blank the page if it were markup.
    picture = Picture.of_pixels(name, np.full((1, 9, 3), (0, 0, 255), np.uint8))
    section = Section(name, pictures=[picture], viewer=rotatable_cloud(cloud))
    write_page(tmp_path / 'page.html', 'Test', [section])

    browser.open(tmp_path / 'page.html')
    red, green, _ = browser.wait_for(lambda red, green, blue: True)
    assert green[1] - red[1] > 200
    browser.drag((red[0] + green[0]) / 2, 30, 560)
    browser.wait_for(lambda red, green, blue: green[1] - red[1] < 100)
