"""Speech as clients get it."""

import base64
import io
from collections.abc import Collection

import av
import numpy as np

from edge_runtime.audio.samples import NO_SAMPLES, WIRE_RATE, SpeechResampler, to_int16, to_pcm
from edge_runtime.events import Samples, Speech

FORMATS = ("opus", "pcm")
_BITS_PER_S = 16000
_LEAD_SAMPLES = WIRE_RATE // 50


class Encoder:
    """For one language. Each Opus clip is a whole Ogg file, since that is all that a browser decodes without TLS.

    A clip begins with `lead` seconds of the one before, to be skipped, so that the join has no click.
    """

    def __init__(self) -> None:
        self._resampler = SpeechResampler(WIRE_RATE)
        self._tail = NO_SAMPLES

    def encode(self, speech: Speech, formats: Collection[str]) -> dict[str, dict[str, object]]:
        samples = self._resampler.process(speech)
        with_lead, lead_s = np.concatenate([self._tail, samples]), len(self._tail) / WIRE_RATE
        self._tail = with_lead[-_LEAD_SAMPLES:]
        fields: dict[str, dict[str, object]] = {}
        if "pcm" in formats and len(samples):
            fields["pcm"] = {"audio": _text(to_pcm(samples)), "sample_rate": WIRE_RATE}
        if "opus" in formats and len(samples):
            fields["opus"] = {"audio": _text(_ogg(with_lead)), "sample_rate": WIRE_RATE, "lead": round(lead_s, 4)}
        return fields


def _ogg(samples: Samples) -> bytes:
    file, options = io.BytesIO(), {"application": "voip", "compression_level": "5", "frame_duration": "40"}
    with av.open(file, "w", format="ogg", options={"fflags": "+bitexact"}) as container:
        stream = container.add_stream("libopus", rate=WIRE_RATE, layout="mono", options=options)
        assert isinstance(stream, av.AudioStream)
        stream.bit_rate = _BITS_PER_S
        frame = av.AudioFrame.from_ndarray(to_int16(samples)[None], format="s16", layout="mono")
        frame.sample_rate, frame.pts = WIRE_RATE, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()
