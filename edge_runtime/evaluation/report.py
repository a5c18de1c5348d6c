"""Runs the recordings, and sums up."""

import json
import statistics
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from edge_runtime.audio.samples import MODEL_RATE
from edge_runtime.evaluation.recordings import Recording
from edge_runtime.evaluation.replay import Replay, replay
from edge_runtime.evaluation.scores import OMNISTEVAL_FILES, Figures, all_figures, heard_chrf
from edge_runtime.events import Transcript
from edge_runtime.interpreter import Interpreter

_AXES = [("translation_lag_s", "chrf"), ("word_lag_s", "wer"), ("word_lag_s", "cer")]
_LABELS = {
    "translation_lag_s": "Translation lag, s",
    "word_lag_s": "Word lag, s",
    "chrf": "chrF",
    "wer": "WER",
    "cer": "CER",
}


def measure(recording: Recording, target: str | None, command: Sequence[str], folder: Path) -> Figures:
    """`folder` gets the stamped events, and OmniSTEval's files."""
    return _scored(replay(recording.samples(), command), recording, target, folder)


def _scored(result: Replay, recording: Recording, target: str | None, folder: Path) -> Figures:
    folder.mkdir(parents=True, exist_ok=True)
    for name in OMNISTEVAL_FILES:  # a run with no translation writes none, and an earlier run's would pass for its own
        (folder / name).unlink(missing_ok=True)
    lines = (json.dumps(event, ensure_ascii=False) + "\n" for event in result.events)
    (folder / "events.jsonl").write_text("".join(lines), encoding="utf-8")
    return all_figures(result.events, recording, target, folder) | {"cores": result.cores, "peak_mb": result.peak_mb}


def measure_ours(
    recording: Recording, target: str | None, options: Sequence[str], folder: Path, judge: Interpreter | None
) -> Figures:
    """`judge` transcribes the speech; with none, there is no speech."""
    command = [sys.executable, "-m", "edge_runtime", "run", "-", "--raw", str(MODEL_RATE), "--json", *options]
    command += ["--from", recording.lang, *(["--to", target] if target else [])]
    if not (judge and target):
        return measure(recording, target, [*command, "--no-speak"], folder)
    with tempfile.TemporaryDirectory() as scratch:
        result = replay(recording.samples(), [*command, "--out", str(speech := Path(scratch, "speech.wav"))])
        heard = "".join(event.text for event in judge.run(speech) if isinstance(event, Transcript))
    text = "".join(event["text"] for event in result.events if event["type"] == "translation")
    figures = _scored(result, recording, target, folder) | {"heard_as_written": heard_chrf(heard, text)}
    if reference := " ".join(segment.text for segment in recording.segments.get(target, ())):
        figures["chrf_lost_in_speech"] = heard_chrf(text, reference) - heard_chrf(heard, reference)
    return figures


def means(rows: Sequence[Figures]) -> Figures:
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: statistics.fmean(row[name] for row in rows if name in row) for name in names}


def as_rows(by_name: Mapping[str, Figures]) -> list[list[str]]:
    columns = list(means(list(by_name.values())))
    cells = (
        [f"{row[c]:.{0 if c.endswith('mb') else 2}f}" if c in row else "" for c in columns] for row in by_name.values()
    )
    return [["", *columns], *([name, *row] for name, row in zip(by_name, cells, strict=True))]


def plot(by_setting: Mapping[str, Figures], path: Path) -> bool:
    """Quality against lag. False if there is no lag to plot."""
    from matplotlib.figure import Figure

    axes = next((pair for pair in _AXES if all(set(pair) <= set(row) for row in by_setting.values())), None)
    if axes is None:
        return False
    figure = Figure((5, 3.2), layout="constrained")
    chart = figure.add_subplot(xlabel=_LABELS[axes[0]], ylabel=_LABELS[axes[1]])
    points = {name: (row[axes[0]], row[axes[1]]) for name, row in by_setting.items()}
    chart.plot(*zip(*points.values(), strict=True), "o-")
    for name, point in points.items():
        chart.annotate(name, point, (6, -12), textcoords="offset points")
    chart.margins(0.25)
    chart.set_xlim(left=0)
    chart.grid(alpha=0.3)
    figure.savefig(path, dpi=130)
    return True
