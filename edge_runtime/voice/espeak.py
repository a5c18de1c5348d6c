"""espeak-ng: the phonemiser behind Piper voices, and the voice of last resort."""

import ctypes
import os
import re
import threading
from collections.abc import Iterator
from functools import cache

import espeakng_loader
import numpy as np

from edge_runtime.audio.samples import NO_SAMPLES, to_mono
from edge_runtime.errors import ModelError
from edge_runtime.events import Samples
from edge_runtime.languages import NAMES, spoken
from edge_runtime.voice.normalise import normalise

# From speak_lib.h.
_SYNCHRONOUS, _DONT_EXIT, _UTF8, _IPA, _POSITION_IN_CHARACTERS = 2, 0x8000, 1, 2, 1
_RATE_PARAMETER, _PITCH_PARAMETER = 1, 3
_WORDS_PER_MINUTE, _PITCH = 175, 50
_OnSamples = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_short), ctypes.c_int, ctypes.c_void_p)

_VOICE_NAMES = {"en": "en-us", "no": "nb", "zh": "cmn-latn-pinyin"}
_UNREADABLE = {"ja"}  # it names each kanji "Chinese letter"
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")  # \x01 would start an embedded command
_LANGUAGE_SWITCH = re.compile(r"\([^)]*\)")

_lock = threading.Lock()  # the library has one state for the whole process


class _Library:
    def __init__(self) -> None:
        self.c = ctypes.CDLL(espeakng_loader.get_library_path())
        self.c.espeak_TextToPhonemes.restype = ctypes.c_char_p
        data_path = os.fsencode(espeakng_loader.get_data_path())
        self.sample_rate: int = self.c.espeak_Initialize(_SYNCHRONOUS, 0, data_path, _DONT_EXIT)
        if self.sample_rate <= 0:
            raise ModelError("espeak-ng cannot read its data; reinstall espeakng-loader")
        self.pieces: list[Samples] = []
        self._voice = ""
        self._callback = _OnSamples(self._collect)
        self.c.espeak_SetSynthCallback(self._callback)

    def select(self, voice: str) -> None:
        if voice != self._voice:
            self._voice = ""
            if self.c.espeak_SetVoiceByName(voice.encode()):
                raise ModelError(f"espeak-ng has no voice {voice!r}")
            self._voice = voice

    def _collect(self, samples: "ctypes._Pointer[ctypes.c_short]", count: int, _events: int) -> int:
        if count > 0:
            self.pieces.append(to_mono(np.ctypeslib.as_array(samples, (count,))))
        return 0


_library = cache(_Library)


def _encoded(text: str) -> bytes:
    return _CONTROL_CHARACTERS.sub(" ", text).encode()


def phonemise(text: str, voice: str) -> str:
    """The IPA of one clause, without its punctuation."""
    parts = []
    with _lock:
        library = _library()
        library.select(voice)
        buffer = ctypes.create_string_buffer(_encoded(text))
        cursor = ctypes.c_void_p(ctypes.addressof(buffer))
        while cursor.value:
            parts.append((library.c.espeak_TextToPhonemes(ctypes.byref(cursor), _UTF8, _IPA) or b"").decode())
    return " ".join(_LANGUAGE_SWITCH.sub("", " ".join(parts)).split())


class EspeakVoice:
    def __init__(self, lang: str, variant: str = "", pitch: int = _PITCH) -> None:
        if lang in _UNREADABLE:
            raise ModelError(f"espeak-ng cannot read {NAMES[lang]}")
        self._voice = _VOICE_NAMES.get(spoken(lang), lang) + (variant and f"+{variant}")
        self._lang = lang
        self._pitch = pitch
        with _lock:
            _library().select(self._voice)
            self.sample_rate = _library().sample_rate

    def speak(self, text: str, rate: float = 1.0) -> Iterator[Samples]:
        data = _encoded(normalise(text, self._lang))
        with _lock:
            library = _library()
            library.select(self._voice)
            library.c.espeak_SetParameter(_RATE_PARAMETER, int(_WORDS_PER_MINUTE * rate), 0)
            library.c.espeak_SetParameter(_PITCH_PARAMETER, self._pitch, 0)
            size = ctypes.c_size_t(len(data) + 1)
            if library.c.espeak_Synth(data, size, 0, _POSITION_IN_CHARACTERS, 0, _UTF8, None, None):
                raise ModelError("espeak-ng failed to speak")
            pieces, library.pieces = library.pieces, []
        yield np.concatenate([NO_SAMPLES, *pieces])
