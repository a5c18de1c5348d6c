"""The catalogue and the device profiles."""

import re

import pytest
from support import TRAIN, cli, text_of, words

from edge_runtime import Interpreter, SettingsError, Transcript
from edge_runtime.accelerators import has_nvidia_gpu
from edge_runtime.languages import NAMES
from edge_runtime.profiles import choose_profile, load_profile, profile_paths
from edge_runtime.store.catalogue import catalogue, find_entry, ranked
from edge_runtime.voice.pinyin import pinyin_groups

LINUX = ("Linux", "aarch64")


def test_thirty_languages_go_in_and_out_on_free_models_that_two_cores_carry():
    translators = [entry for entry in ranked("translator") if entry.memory_mb <= load_profile("two-core").memory_mb]
    pairs = {pair for entry in translators for pair in entry.pairs}
    pairs |= {pair for entry in translators for x in entry.languages for pair in (f"en>{x}", f"{x}>en")}
    voiced = {entry.lang for entry in ranked("voice")}
    assert len([lang for lang in voiced if {f"en>{lang}", f"{lang}>en"} <= pairs]) >= 30


def test_entries_name_known_languages_and_only_free_ones_are_defaults():
    for entry in catalogue().values():
        named = {entry.lang, *entry.languages, *(lang for pair in entry.pairs for lang in pair.split(">"))}
        assert named - {""} <= set(NAMES), entry.name
        assert entry.only_if_named or not re.search(r"-NC|unknown|see ", entry.licence, re.IGNORECASE), entry.name


@pytest.mark.parametrize(
    ("facts", "name"),
    [
        (
            ("nvidia,p3768-0000+p3767-0005-super\0nvidia,p3767-0005\0nvidia,tegra234\0", LINUX, True, 6),
            "jetson-orin-nano",
        ),
        (("nvidia,p3768-0000+p3767-0000\0nvidia,p3767-0000\0nvidia,tegra234\0", LINUX, True, 8), "jetson-orin-nx"),
        (("raspberrypi,5-model-b\0brcm,bcm2712\0", LINUX, False, 4), "raspberry-pi-5"),
        (("", ("Darwin", "arm64"), False, 8), "apple-silicon"),
        (("", ("Windows", "AMD64"), True, 16), "desktop-cuda"),
        (("", ("Linux", "x86_64"), False, 16), "desktop-cpu"),
        (("", ("Linux", "x86_64"), False, 2), "two-core"),
    ],
)
def test_each_device_gets_a_profile_that_carries_its_recognisers(facts, name):
    assert choose_profile(*facts) == name
    profile = load_profile(name)
    assert all(find_entry(model, "recogniser").memory_mb <= profile.memory_mb for model in profile.recognisers.values())


def test_users_can_add_a_profile(hub, tmp_path):
    (folder := tmp_path / "home/device_profiles").mkdir(parents=True)
    ours = profile_paths()["two-core"].read_text()
    (folder / "kiosk.toml").write_text(ours.replace("whisper-base", "whisper-tiny"))
    assert load_profile("kiosk").recognisers["en"] == "whisper-tiny"
    for wrong, cause in (
        (("recogniser = 2", "recogniser = 0"), "threads needs"),
        (("version = 1", "version = 2"), "version 2"),
        (("version = 1", "is_batch = true"), "is_batch is not one of"),
    ):
        (folder / "kiosk.toml").write_text(ours.replace(*wrong))
        with pytest.raises(SettingsError, match=cause):
            load_profile("kiosk")


@pytest.mark.skipif(has_nvidia_gpu(), reason="this machine has a GPU")
def test_without_cuda_a_cuda_profile_gives_the_cpu_and_one_notice(models, speak):
    options = {"asr": "whisper-base", "mt": "t5-small", "profile": "desktop-cuda", "speak": False}
    with Interpreter("en", "de", models=models, **options) as interpreter:
        events = list(interpreter.run(speak(TRAIN)))
    (notice,) = [event.message for event in events if event.type == "notice"]
    assert notice == "running t5-small, whisper-base on the CPU: no CUDA driver or device was found"
    assert words(text_of(events, Transcript)) == words(TRAIN)


def test_doctor_names_each_stages_device_and_times_it(models):
    named = ["--asr", "whisper-base", "--mt", "t5-small", "--voice", "espeak", "--profile", "two-core"]
    report = cli("doctor", "--from", "en", "--to", "de", *named).stdout
    assert re.search(r"asr +whisper-base int8 on cpu: \d+ ms for an update; \w+", report)
    assert re.search(r"mt:en>de +t5-small int8 on cpu: \d+ ms", report)
    assert "microphone" in report


def test_doctor_finds_a_damaged_model(hub, tmp_path):
    (tmp_path / "home/models/whisper-base-int8").mkdir(parents=True)
    result = cli("doctor", check=False)
    assert result.returncode == 1
    assert re.search(r"FAIL +whisper-base-int8 .* is damaged", result.stdout)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("银行，很安全。", "y-in-2 h-ang-2 ， h-en-3 Ø-an-1 q-uan-2 。"),
        ("綠色的銀行", "l-v-4 s-e-4 d-e-5 y-in-2 h-ang-2"),
        ("2027年", "Ø-er-4 l-ing-2 Ø-er-4 q-i-1 n-ian-2"),
        ("12.5%", "b-ai-3 f-en-1 zh-i-1 sh-i-2 Ø-er-4 d-ian-3 w-u-3"),
        ("用AI", "y-ong-4 Ø-ei-1 Ø-ai-4"),
    ],
)
def test_chinese_is_read_as_pinyin_voices_expect(text, said):
    from piper.phonemize_chinese import PHONEME_TO_ID

    groups = list(pinyin_groups(text))
    assert " ".join(map("-".join, groups)) == said
    assert {symbol for group in groups for symbol in group} <= set(PHONEME_TO_ID)
