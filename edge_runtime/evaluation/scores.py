"""Quality and lag, from events and the times at which they arrived."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jiwer
import numpy as np
import omnisteval
import omnisteval.io
from sacrebleu import sentence_chrf
from whisper_normalizer.english import EnglishTextNormalizer

from edge_runtime.evaluation.recordings import Recording
from edge_runtime.evaluation.replay import SILENCE_AFTER_S
from edge_runtime.languages import ENGLISH, spoken
from edge_runtime.text.units import bare

Events = Sequence[Mapping[str, Any]]
Figures = dict[str, float]
Timed = list[tuple[str, float]]
OMNISTEVAL_FILES = ("segments.json", "references.txt", "instances.log")
_BY_CHARACTER = ("zh", "yue", "ja", "th", "lo", "km", "my")


def arrivals(events: Events, kind: str, lang: str) -> Timed:
    """Each word, or character of an unspaced script, with the time at which its last letter came."""
    units: Timed = []
    is_open = False
    for event in (event for event in events if event["type"] == kind and event["lang"] == lang):
        for character in event["text"]:
            if is_open and not character.isspace():
                text, seen_s = units[-1]
                units[-1] = (text + character, event["seen"] if character.isalnum() else seen_s)
            elif not character.isspace():
                units.append((character, event["seen"]))
            is_open = not character.isspace() and spoken(lang) not in _BY_CHARACTER
    return units


def error_rate(said: str, heard: str, lang: str) -> Figures:
    if spoken(lang) in _BY_CHARACTER:
        return {"cer": 100 * float(jiwer.cer(bare(said), bare(heard)))}
    texts = [re.sub(r"[][()<>]", " ", heard), said]  # Whisper's normaliser drops what is in brackets
    heard, said = (EnglishTextNormalizer()(t) if lang == ENGLISH else " ".join(map(bare, t.split())) for t in texts)
    return {"wer": 100 * jiwer.wer(said, heard)}


def transcript_figures(heard: Timed, recording: Recording) -> Figures:
    said = " ".join(segment.text for segment in recording.segments[recording.lang])
    figures = error_rate(said, " ".join(text for text, _ in heard), recording.lang)
    wanted, got = ([(bare(text), at_s) for text, at_s in side if bare(text)] for side in (recording.word_ends_s, heard))
    if wanted and got:
        texts = [" ".join(text for text, _ in side) for side in (wanted, got)]
        (alignment,) = jiwer.process_words(texts[0], texts[1]).alignments
        lags_s = [
            got[at - run.ref_start_idx + run.hyp_start_idx][1] - wanted[at][1]
            for run in alignment
            if run.type == "equal"
            for at in range(run.ref_start_idx, run.ref_end_idx)
        ]
        figures |= (
            {"word_lag_s": float(np.mean(lags_s)), "word_lag_p95_s": float(np.percentile(lags_s, 95))} if lags_s else {}
        )
    return figures


def translation_figures(translated: Timed, recording: Recording, lang: str, folder: Path) -> Figures:
    """It leaves in `folder` the three files that OmniSTEval read."""
    segments, by_character, name = recording.segments[lang], spoken(lang) in _BY_CHARACTER, f"{recording.path.stem}.wav"
    log = {
        "source": name,
        "prediction": ("" if by_character else " ").join(text for text, _ in translated),
        "delays": [1000 * at_s for _, at_s in translated],
        "source_length": 1000 * (segments[-1].end_s + SILENCE_AFTER_S),
    }
    spans_text = json.dumps([{"wav": name, "offset": s.start_s, "duration": s.end_s - s.start_s} for s in segments])
    references_text = "\n".join(segment.text for segment in segments)
    folder.mkdir(parents=True, exist_ok=True)
    for file_name, content in zip(OMNISTEVAL_FILES, (spans_text, references_text, json.dumps(log)), strict=True):
        (folder / file_name).write_text(content + "\n", encoding="utf-8")
    spans, references, hypotheses = (str(folder / file_name) for file_name in OMNISTEVAL_FILES)
    inputs = omnisteval.io.load_resegmentation_inputs(spans, None, references, hypotheses, char_level=by_character)
    instances = omnisteval.resegment(*inputs, char_level=by_character, lang=None if by_character else lang)[0]
    for instance in instances:
        instance.time_to_recording_end = None  # or the words that come after the talk would be left out
    found = omnisteval.evaluate_instances(instances, bleu_tokenizer="zh" if by_character else "13a")[0]
    return {"chrf": found["chrf"], "bleu": found["bleu"], "translation_lag_s": found["long_yaal"] / 1000}


def speech_figures(events: Events, recording: Recording, lang: str) -> Figures:
    """Drift is how much later sentences end, after their source, in the last third than in the first."""
    pieces = [event for event in events if event["type"] == "speech" and event["lang"] == lang]
    if not pieces:
        return {}
    source_ends_s = {e["sentence"]: e["end"] for e in events if e["type"] == "translation" and e["lang"] == lang}
    played_s, lateness_s = 0.0, []
    for piece in pieces:
        played_s = max(played_s, piece["seen"]) + piece["duration"]
        if piece["final"] and piece["sentence"] in source_ends_s:
            lateness_s.append(played_s - source_ends_s[piece["sentence"]])
    segments, third = next(iter(recording.segments.values())), len(lateness_s) // 3
    figures = {"speech_start_s": pieces[0]["seen"] - segments[0].start_s, "speech_end_s": played_s - segments[-1].end_s}
    return figures | ({"drift_s": float(np.mean(lateness_s[-third:]) - np.mean(lateness_s[:third]))} if third else {})


def heard_chrf(heard: str, reference: str) -> float:
    """Letter case and punctuation cannot be heard."""
    hypothesis, wanted = (" ".join(map(bare, text.split())) for text in (heard, reference))
    return float(sentence_chrf(hypothesis, [wanted]).score)


def all_figures(events: Events, recording: Recording, target: str | None, folder: Path) -> Figures:
    heard, figures = arrivals(events, "transcript", recording.lang), Figures()
    if recording.lang in recording.segments and (heard or not target):
        figures |= transcript_figures(heard, recording)
    if target and target in recording.segments:
        translated = arrivals(events, "translation", target)
        figures |= (
            translation_figures(translated, recording, target, folder) if translated else {"chrf": 0.0, "bleu": 0.0}
        )
    return figures | (speech_figures(events, recording, target) if target else {})
