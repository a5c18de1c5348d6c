import random
from itertools import pairwise

import av
import pytest

from edge_runtime.events import Transcript
from edge_runtime.playout.subtitles import CueBuilder, SubtitleFile


@pytest.mark.parametrize("seed", range(20))
def test_cues_keep_all_text_in_order_and_never_overlap(seed):
    generator, builder, cues, said, time_s = random.Random(seed), CueBuilder(), [], "", 0.0
    for _ in range(40):
        text = " word" * generator.choice([1, 3, 30])
        start_s, time_s = time_s, time_s + generator.choice([0, 0.2, 4])
        cues += builder.add(Transcript("en", text, start_s, time_s, 0, generator.random() < 0.3))
        said += text
    cues += builder.finish()
    assert "".join(cue.text for cue in cues) == said
    assert all(cue.start_s < cue.end_s and len(cue.text) <= 86 for cue in cues)
    assert all(before.end_s <= after.start_s for before, after in pairwise(cues))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("a.srt", "1\n01:00:01,500 --> 01:00:03,000\n‹i›a & b --› ❴c❵\n\n"),
        ("a.VTT", "WEBVTT\n\n1\n01:00:01.500 --> 01:00:03.000\n&lt;i&gt;a &amp; b --&gt; {c}\n\n"),
    ],
)
def test_markup_stays_text_and_ffmpeg_reads_the_file(tmp_path, name, expected):
    with SubtitleFile(tmp_path / name) as file:
        file.write(Transcript("en", "<i>a & b\n\n--> {c}", 3601.5, 3603, 0, False))
    assert (tmp_path / name).read_text(encoding="utf-8") == expected
    with av.open(str(tmp_path / name)) as container:
        assert [float(packet.pts * packet.time_base) for packet in container.demux() if packet.size] == [3601.5]
