"""Our figures beside the peers', on a folder of recordings as `edge-interpret eval` takes them."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from edge_runtime import Interpreter, Models, Transcript
from edge_runtime.audio.samples import MODEL_RATE, wav_bytes
from edge_runtime.audio.speech_file import SpeechFile
from edge_runtime.cli.terminal import table
from edge_runtime.evaluation.recordings import find_recordings
from edge_runtime.evaluation.report import as_rows, means, measure, measure_ours
from edge_runtime.evaluation.scores import error_rate
from edge_runtime.planning import Planner
from edge_runtime.profiles import load_profile
from edge_runtime.voice.stream import speak_text

PEER = [str(Path(sys.prefix, "peers/bin/python")), str(Path(__file__).parent / "peers/peer.py")]
FILE_S, LINES, PAGE_LINES = 600, 1000, 25
PARTS = ("captions", "small", "english", "german", "file", "lines", "page")


def live(part, recordings, folder, earlier):
    target, asr = (
        {"english": "en", "german": "de"}.get(part),
        "whisper-small" if part in ("small", "english") else "whisper-base",
    )
    lag, peer_part = ("translation_lag_s", "english") if target else ("word_lag_s", "captions")
    chosen = [own for own in recordings if (own.lang != "en") == (target == "en") and (target or "en") in own.segments]
    options = [f"--asr={asr}", *{"en": ["--mt=direct"], "de": ["--mt=t5-small"]}.get(target, [])]
    judge, ours, theirs = target and Interpreter(target, asr="whisper-small"), {}, {}
    for own in chosen:
        name = own.path.stem
        ours[name] = measure_ours(own, target, options, folder / part / name, judge)
        if part == peer_part:
            theirs[name] = measure(own, target, [*PEER, "live", own.lang, target or ""], folder / f"{part}-peer" / name)
    for who, rows in {"ours": ours, "WhisperLiveKit": theirs}.items():
        if rows:
            earlier[part, who] = rows["mean"] = means(list(rows.values()))
            print(f"\n{part}, {who}\n{table(as_rows(rows))}", flush=True)
    if lag in earlier.get((peer_part, "WhisperLiveKit"), ()) and lag in earlier.get((part, "ours"), ()):
        print(f"lag: 1/{earlier[peer_part, 'WhisperLiveKit'][lag] / earlier[part, 'ours'][lag]:.1f} of the peer's")


def peer(*arguments):
    return json.loads(subprocess.check_output([*PEER, *map(str, arguments)]))


def timed(work):
    start_s = time.perf_counter()
    return work(), time.perf_counter() - start_s


def compare(part, ours_s, theirs_s, details=""):
    print(f"\n{part}: {ours_s:.1f} s against {theirs_s:.1f} s, {theirs_s / ours_s:.2f}x as fast{details}", flush=True)


def long_file(recordings, folder):
    """Both sides are timed with their models loaded."""
    parts, said, english = [], [], cycle(own for own in recordings if own.lang == "en")
    while sum(map(len, parts)) < FILE_S * MODEL_RATE:
        parts += [(own := next(english)).samples(), np.zeros(MODEL_RATE, np.float32)]
        said += [segment.text for segment in own.segments["en"]]
    (path := folder / "long.wav").write_bytes(wav_bytes(np.concatenate(parts), MODEL_RATE))
    with Interpreter("en", asr="whisper-base") as interpreter:
        heard, ours_s = timed(lambda: "".join(e.text for e in interpreter.run(path) if isinstance(e, Transcript)))
    for batch_size in (1, 8):
        result = peer("file", path, "en", batch_size)
        ours, theirs = (error_rate(" ".join(said), text, "en")["wer"] for text in (heard, result["text"]))
        part = f"{sum(map(len, parts)) / MODEL_RATE:.0f} s file, the peer in batches of {batch_size}"
        compare(part, ours_s, result["seconds"], f"; WER {ours:.1f} against {theirs:.1f}")


def text(part, source, folder):
    lines = list(islice(source.read_text(encoding="utf-8").splitlines(), LINES if part == "lines" else PAGE_LINES))
    (path := folder / f"{part}.txt").write_text("\n".join(lines), encoding="utf-8")
    if part == "lines":
        interpreter = Interpreter("en", "de", mt="t5-small")
        interpreter.translate([])
        ours_s = timed(lambda: interpreter.translate(lines))[1]
    else:
        voice = Planner(Models(), load_profile().for_one_stage()).voices(["en"], ["en_US-ljspeech-medium"])["en"]
        with SpeechFile(folder / "page.wav") as file:
            ours_s = timed(lambda: list(map(file.write, speak_text(voice, "en", lines))))[1]
    compare(f"{len(lines)} lines {'translated' if part == 'lines' else 'spoken'}", ours_s, peer(part, path)["seconds"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--text", type=Path, help="English sentences, one a line, for the parts lines and page")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--keep", type=Path, help="a folder for the events and logs")
    args = parser.parse_args()
    recordings, earlier = find_recordings(args.folder, None), {}
    with tempfile.TemporaryDirectory() as scratch:
        for part in args.parts:
            if part == "file":
                long_file(recordings, Path(scratch))
            elif part not in ("lines", "page"):
                live(part, recordings, args.keep or Path(scratch), earlier)
            elif args.text:
                text(part, args.text, Path(scratch))


if __name__ == "__main__":
    main()
