"""The pages, in Chromium with a file for its microphone. Set SCREENSHOTS to a folder to keep pictures of them."""

import os
from pathlib import Path

import numpy as np
import pytest
from daemon import MODELS, TOKEN, running
from playwright.sync_api import expect, sync_playwright
from support import TRAIN, WEATHER, saved, tool, write_wav

MARKUP = "<img src=x onerror=alert(1)><b>fett</b>"
COUNT_CLIPS = """
const start = AudioBufferSourceNode.prototype.start;
window.playedS = 0;
AudioBufferSourceNode.prototype.start = function (...given) {
  playedS += this.buffer.duration;
  start.apply(this, given);
};
"""


def picture(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), omit_background=True)


@pytest.fixture
def browser(speak, tmp_path):
    wav = write_wav(tmp_path / "mic.wav", np.concatenate([np.zeros(8000, "f"), speak(WEATHER, 1), speak(TRAIN, 60)]))
    flags = [
        "--use-fake-device-for-media-stream",
        "--use-fake-ui-for-media-stream",
        f"--use-file-for-fake-audio-capture={wav}",
        "--host-resolver-rules=MAP lectern.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--no-proxy-server",
    ]
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=tool("chromium"), args=flags)


def test_a_host_speaks_and_a_phone_reads_and_hears_it(browser, t5, speak, tmp_path):
    problems = []

    def open_page(url, width, height, locale="en-US"):
        page = browser.new_page(viewport={"width": width, "height": height}, locale=locale)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda line: "Content Security" in line.text and problems.append(line.text))
        page.add_init_script(COUNT_CLIPS)
        page.goto(url)
        return page

    with running(*MODELS, "--allow-host", "lectern.test") as daemon:
        host = open_page(daemon.url, 1200, 760)
        host.get_by_label("token").fill(TOKEN)
        host.keyboard.press("Enter")
        for language in ("German", "French"):
            host.get_by_label("Add a language").select_option(label=language)
        host.get_by_role("button", name="Open the room").click()
        expect(host.get_by_alt_text("QR code")).to_be_visible()
        host.get_by_label("Glossary").set_input_files(saved(tmp_path / "t.csv", "en,de\nnewspaper,Tageszeitung"))
        expect(host.locator("#status")).to_contain_text("t.csv is in use")
        link = host.locator("#link").inner_text().replace("127.0.0.1", "lectern.test")
        phone, overlay = open_page(link, 390, 700, "de-AT"), open_page(link.replace("#", "?overlay&lang=fr#"), 960, 540)
        expect(phone.get_by_label("Language")).to_have_value("de")
        assert not phone.evaluate("isSecureContext")  # as on a network with no certificate
        for key in ("Tab", "Tab", "Enter"):
            phone.keyboard.press(key)
        expect(phone.get_by_role("button", name="Listen")).to_have_attribute("aria-pressed", "true")
        host.get_by_role("button", name="Start speaking").click()
        expect(phone.get_by_label("Captions")).to_contain_text("Tageszeitung")
        expect(overlay.get_by_label("Captions")).to_contain_text("frère")
        expect(phone.locator("#captions p").nth(1)).to_contain_text(".")
        expect(host.locator("#lag")).to_contain_text(" s")
        for name, page in {"host": host, "phone": phone, "overlay": overlay}.items():
            picture(page, name)
        assert phone.evaluate("playedS") > 2
        assert overlay.evaluate("getComputedStyle(document.body).backgroundColor") == "rgba(0, 0, 0, 0)"
        host.get_by_role("button", name="Stop").click()
        with host.expect_download() as download:
            host.get_by_role("button", name="German subtitles").click()
        assert "Tageszeitung" in download.value.path().read_text()
        host.get_by_label("Interpret a recording").set_input_files(write_wav(tmp_path / "talk.wav", speak(TRAIN)))
        with host.expect_download() as download:
            host.get_by_role("button", name="talk.de.srt").click()
        assert "Bruder" in download.value.path().read_text()
    assert not problems


def test_a_reviewed_sentence_stays_text_in_every_script(browser, cloud, speak):
    texts = {
        "ar": f"أخي يذهب إلى العمل بالقطار كل يوم في الصباح الباكر {MARKUP}",
        "zh": "我的哥哥每天坐火车去上班，他觉得这样很方便。",
    }
    with running("--asr", "whisper-base", "--mt", "cloud", "--cloud", cloud.url, "--no-speak", token="") as daemon:
        cloud.reply = lambda text, facts: texts[facts["to"]] if "goes" in text else "لا 不"
        room = daemon.open_room("checked", ["ar", "zh"], review=["brother"])
        host, phones = (
            browser.new_page(),
            {lang: browser.new_page(viewport={"width": 390, "height": 400}) for lang in texts},
        )
        host.goto(daemon.url)
        for lang, phone in phones.items():
            phone.goto(room["link"].replace("#", f"?lang={lang}#"))
            expect(phone.locator("#status")).to_contain_text("Waiting")
        expect(host.locator("#count-zh")).to_contain_text("1 listening")
        daemon.say("/rooms/checked/speak", speak(TRAIN))
        host.get_by_label("Held for: brother").fill(f"My brother goes by train {MARKUP}")
        host.get_by_role("button", name="Send").click()
        for lang, phone in phones.items():
            expect(phone.get_by_label("Captions")).to_have_text(texts[lang])
            expect(phone.locator("#announced")).to_have_text(texts[lang])
            assert phone.locator("main :is(img, b)").count() == 0
            picture(phone, lang)
        expect(phones["ar"].get_by_label("Captions")).to_have_attribute("dir", "rtl")
        expect(host.locator("#held section")).to_have_count(0)
