"""The pages, in Chromium with a file for its microphone. Set SCREENSHOTS to a folder to keep pictures of them."""

import json
import os
import time
from pathlib import Path

import numpy as np
import pytest
import redis
from daemon import MODELS, TOKEN, redis_server, running
from playwright.sync_api import expect, sync_playwright
from support import TRAIN, WEATHER, json_events, saved, tool, write_wav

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


def test_doubt_and_notices_from_another_replica_reach_the_pages_and_the_minutes(browser, t5, tmp_path):
    with redis_server(tmp_path) as (_, url), running(*MODELS, token="", EDGE_INTERPRET_REDIS=url) as daemon:
        room = daemon.open_room("hall")

        def share(audience, **fields):
            number = time.time_ns() // 1000
            entry = {"id": number, "audience": audience, "forms": {"": json.dumps(fields | {"id": number})}}
            message = {"from": "other", "room": "hall", "key": room["key"][:8], "kind": "entry"} | entry
            with redis.Redis.from_url(url) as client:
                client.xadd("edge-interpreter:1:events", {"m": json.dumps(message)})

        def say(lang, text, sentence=1, **fields):
            kind = "transcript" if lang == "en" else "translation"
            place = {"start": sentence, "end": sentence + 1, "sentence": sentence, "final": text.endswith(".")}
            share(lang, type=kind, lang=lang, text=text, **place, **fields)

        host = browser.new_page(viewport={"width": 1200, "height": 900})
        phone = browser.new_page(viewport={"width": 390, "height": 500})
        overlay = browser.new_page(viewport={"width": 960, "height": 540})
        host.goto(daemon.url)
        for page, query in ((phone, "?lang=de#"), (overlay, "?overlay&lang=de#")):
            page.goto(room["link"].replace("#", query))
        expect(host.locator("#count-de")).to_contain_text("2 listening")
        say("en", "Good morning.", sentence=0)  # as the first release stored them, with no confidence
        say("de", "Guten Morgen.", sentence=0)
        expect(phone.get_by_label("Captions")).to_have_text("Guten Morgen.")
        expect(phone.get_by_text("may be wrong")).to_be_hidden()
        for text, confidence in [(" He takes the", 0.9), (" crane", 0.3), (" to work.", 0.5)]:
            say("en", text, confidence=confidence)
        for text, confidence in [(" Er nimmt", 0.9), (" den", 0.4), (" <b>Kran</b>", 0.2), (" zur Arbeit.", 0.8)]:
            say("de", text, confidence=confidence)
        share("host", type="notice", code="other_language", message="someone is speaking German")
        share("host", type="notice", code="unclear", message="some speech was not understood")
        expect(host.get_by_label("Notices").get_by_role("listitem")).to_contain_text(["German", "not understood"])
        expect(phone.locator("#announced")).to_contain_text("Part of that may be wrong")
        for name, page in {"host": host, "phone": phone, "overlay": overlay}.items():
            mark = page.locator(".captions:lang(de) .doubtful")
            expect(mark).to_have_text(["den <b>Kran</b>"])
            expect(mark).to_have_css("text-decoration-style", "dotted")
            assert mark.evaluate("mark => getComputedStyle(mark, '::after').content") == '"(?)"'
            expect(page.get_by_text("Marked words may be wrong").first).to_be_visible()
            picture(page, f"doubt-{name}")
        share("host", type="held", sentence=2, text="Sell the crane.", terms=["sell"], doubtful=["crane"])
        expect(host.locator("#held")).to_contain_text("May have been misheard: crane")
        assert "en: He takes the [? crane] to work." in daemon.ask("GET", "/rooms/hall/transcript.txt").text
        old, new = json_events(daemon.ask("GET", "/rooms/hall/transcript.jsonl").text)
        assert (old["confidence"], new["confidence"]) == ({"en": 1, "de": 1}, {"en": 0.3, "de": 0.2})
