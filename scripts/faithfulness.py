"""Measures whether the recogniser says only what was said: nothing skipped, invented or left unmarked.

    .venv/bin/python scripts/faithfulness.py PART TALKS [--asr whisper-base] [--file] [--variants 1,2,3,4,5]

TALKS is a folder of recordings as `edge-interpret eval` takes them. Speech is replayed on a virtual clock, so the
figures do not depend on the machine's speed, and lag leaves out computing time.
"""

import argparse
import json
import random
import re
import tempfile
from collections import Counter
from functools import cache
from itertools import pairwise
from pathlib import Path

import jiwer
import numpy as np
from whisper_normalizer.english import EnglishTextNormalizer

from edge_runtime import Models, Transcript
from edge_runtime.audio.samples import MODEL_RATE, resample
from edge_runtime.chunker.stream import ChunkerStream
from edge_runtime.evaluation.recordings import find_recordings
from edge_runtime.evaluation.scores import all_figures
from edge_runtime.events import Committed
from edge_runtime.profiles import load_profile
from edge_runtime.recogniser.bias import TermTree
from edge_runtime.recogniser.stream import RecognitionStream
from edge_runtime.store.catalogue import find_entry
from edge_runtime.text.units import bare

VOICES = ("en_US-john-medium", "en_US-ljspeech-medium")
LOST_RUN_WORDS = 4
PIECES = 300
SPOKEN_S = 130  # of each scripted talk
FILLER = r"\b(?:um|uh)\b[,.]?"
FUNCTION_WORDS = """
a an the and or but of to in on at by for from with as is are was were be been it its this that these those there i you
he she we they me him her us them my your his our their not no do does did have has had will would can could so if then
than also what which who s t m re ve ll d don
"""
# Model-written, as a company might list them.
TERMS = {
    "en": "heat pump, boiler, turnover, cash flow, load balancing, metadata, Kubernetes, Windows, supply chain, "
    "margin, invoice, compliance, stakeholder, roadmap, Salesforce, warehouse, forecast, dividend, outage, "
    "procurement, Martin, licence, tender, latency, EBITDA, subsidiary",
    "zh": "业绩, 毛利, 营收, 现金流, 供应链, 股东, 预算, 合同, 利润, 客户, 渠道, 审计, 融资, 估值, 库存, 成本, "
    "绩效, 战略, 合规, 董事会, 季度, 招标, 分红, 并购",
}
normalised = EnglishTextNormalizer()


@cache
def engine(name):
    return Models().load(find_entry(name), load_profile("two-core")).engine


def silence(seconds):
    return np.zeros(round(seconds * MODEL_RATE), np.float32)


def between(samples, from_s, to_s):
    return samples[max(0, int(from_s * MODEL_RATE)) : int(to_s * MODEL_RATE)]


def phone_band(samples):
    hertz = np.fft.rfftfreq(len(samples), 1 / MODEL_RATE)
    return np.fft.irfft(np.fft.rfft(samples) * ((hertz > 300) & (hertz < 3400)), len(samples)).astype(np.float32)


@cache
def spoken(text, voice_name, slowness=1):
    voice = engine(voice_name)
    inputs = voice.inputs(text, noise=False)
    inputs["scales"][1] *= slowness
    samples = resample(np.concatenate(list(voice.render(inputs))), voice.sample_rate)
    loud = np.flatnonzero(np.abs(samples) > 0.01)
    return samples[max(0, loud[0] - 400) : loud[-1] + 800]


def listen(args, samples, source, langs, terms=()):
    """Each event, with the second of input at which it came."""
    whisper = engine(args.asr)
    tree = TermTree(terms, whisper.vocabulary.encode) if terms else None
    stream = RecognitionStream(whisper, source, langs, None if args.file else "balanced", lambda *_: tree)
    timed = []
    for chunk in ChunkerStream(MODEL_RATE).push(np.concatenate([samples, silence(4)]), last=True):
        now_s = (chunk.start_sample + len(chunk.samples)) / MODEL_RATE
        timed += [(now_s, event) for events in stream.update([chunk]) for event in events]
    return timed


def text_of(timed):
    return "".join(event.text for _, event in timed if isinstance(event, Committed))


@cache
def offline(asr, path, lang):
    """The model's own text for each whole reference sentence of a recording."""
    (recording,) = [own for own in find_recordings(path.parent, None) if own.path == path]
    whisper, samples, texts = engine(asr), recording.samples(), []
    start = whisper.vocabulary.start_tokens(recording.lang, translating=lang != recording.lang)
    for segment in recording.segments[recording.lang]:
        sentence = between(samples, segment.start_s - 0.2, min(segment.end_s + 0.2, segment.start_s + 28))
        encoded = whisper.encode(np.concatenate([silence(0.25), sentence * np.float32(0.5 / np.abs(sentence).max())]))
        texts.append(
            "".join(whisper.vocabulary.pieces(whisper.decode(encoded, start, [], [], max_new_tokens=120).tokens))
        )
    return texts


def lost_runs(said, heard):
    """The spans of `said`, between words that were heard right, for which `heard` has four words too few."""
    spans, said_from, heard_from = [], 0, 0
    matches = [run for run in jiwer.process_words(said, heard or "-").alignments[0] if run.type == "equal"]
    bounds = [(run.ref_start_idx, run.hyp_start_idx, run.ref_end_idx, run.hyp_end_idx) for run in matches]
    for said_to, heard_to, *resumes in [*bounds, (len(said.split()), len(heard.split()), 0, 0)]:
        if (said_to - said_from) - (heard_to - heard_from) >= LOST_RUN_WORDS:
            spans.append((said_from, said_to))
        said_from, heard_from = resumes
    return spans


def with_fillers(recording, seed):
    """The talk at another offset, with a pause, a breath and a filler at random between its sentences."""
    samples, generator = recording.samples(), np.random.default_rng(seed)
    parts, from_s = [silence(0.07 * seed)], 0.0
    for before, after in pairwise(recording.segments["en"]):
        level = np.abs(between(samples, after.start_s, after.end_s)).max()
        filler = spoken(str(generator.choice(["uh,", "um,"])), str(generator.choice(VOICES)), 2)
        breath = np.convolve(generator.normal(size=6400), np.hanning(8), "same") * np.hanning(6400)
        middle_s = (before.end_s + after.start_s) / 2
        parts += [between(samples, from_s, middle_s), silence(generator.uniform(0, 0.6))]
        for sound, gain, chance in ((breath, 0.08, 0.6), (filler, 0.6, 0.75)):
            if generator.random() < chance:
                parts.append(sound * (gain * level / np.abs(sound).max()))
        parts.append(silence(generator.uniform(0, 0.3)))
        from_s = middle_s
    return np.concatenate([*parts, samples[int(from_s * MODEL_RATE) :]]).astype(np.float32)


def word_errors(said, timed):
    """Each heard word's confidence and its errors. A word that was left out counts against the next."""
    words = []
    for event in (event for _, event in timed if isinstance(event, Transcript)):
        words += [(bare(word), event.confidence) for word in event.text.split() if bare(word)]
    errors = np.zeros(len(words))
    wanted = " ".join(filter(None, map(bare, said.split())))
    for run in jiwer.process_words(wanted, " ".join(word for word, _ in words)).alignments[0]:
        if run.type == "delete":
            errors[min(run.hyp_start_idx, len(words) - 1)] += run.ref_end_idx - run.ref_start_idx
        elif run.type != "equal":
            errors[run.hyp_start_idx : run.hyp_end_idx] += 1
    return [(confidence, count) for (_, confidence), count in zip(words, errors, strict=True)]


def skips(args):
    """Runs of words that are lost, and how well confidence tells wrong words from right. Variant 0 is unchanged."""
    rates, rated, lost = [], [], 0
    for seed in args.variants:
        for recording in find_recordings(args.talks, "en"):
            timed = listen(args, with_fillers(recording, seed) if seed else recording.samples(), "en", ["en"])
            reference = " ".join(segment.text for segment in recording.segments["en"])
            said, heard = normalised(reference), normalised(text_of(timed))
            also = lost_runs(said, normalised(" ".join(offline(args.asr, recording.path, "en"))))
            own = [(a, b) for a, b in lost_runs(said, heard) if not any(a < d and c < b for c, d in also)]
            lost += len(own)
            rates.append(100 * jiwer.wer(said, heard))
            rated += word_errors(reference, timed) if hasattr(Transcript, "confidence") else []
            print(seed, recording.path.stem, f"WER {rates[-1]:.1f}", [" ".join(said.split()[a:b]) for a, b in own])
    print(f"{len(rates)} runs: mean WER {np.mean(rates):.1f}, {lost} lost run(s) of words")
    if rated:
        errors = [count for _, count in sorted(rated, key=lambda pair: pair[0])]
        least, rest = np.mean(errors[: len(errors) // 5]), np.mean(errors[len(errors) // 5 :])
        marked = np.mean([confidence < 0.5 for confidence, _ in rated])
        print(f"errors: {least:.1%} in the least confident fifth, {rest:.1%} in the rest; {marked:.0%} are marked")


def direct(args):
    """Whole talks into English. Variant 0 is unchanged, and the others are phone-band at other offsets."""
    figures = []
    for seed in args.variants:
        for recording in (own for own in find_recordings(args.talks, None) if own.lang != "en"):
            samples = recording.samples()
            samples = np.concatenate([silence(0.1 * seed), phone_band(samples)]) if seed else samples
            timed = listen(args, samples, recording.lang, ["en", recording.lang] if args.source_text else ["en"])
            events = [event.to_dict() | {"seen": now_s} for now_s, event in timed]
            with tempfile.TemporaryDirectory() as folder:
                figures.append(all_figures(events, recording, "en", Path(folder)))
            print(seed, recording.path.stem, {name: round(value, 2) for name, value in figures[-1].items()})
    print({name: round(float(np.mean([own[name] for own in figures])), 2) for name in ("chrf", "translation_lag_s")})


def stems(text):
    words = re.findall(r"[a-z]+|\d+", text.lower())
    return [word[:4] for word in words if word not in FUNCTION_WORDS.split()]


def pieces(args):
    """Scraps of 0.3 to 3 s into English. Variant 0 is the first 150 of them, and 1 the rest.

    A content word is strange if neither the sentence that the piece was cut from, its reference, nor the model's own
    translation of it has the word. Text is invented if most or three of its content words are strange, or if it has
    more words than the piece has time for. So a wrong or freely worded translation can count too.
    """
    generator, counts = random.Random(13), Counter()
    talks = [own for own in find_recordings(args.talks, None) if own.lang != "en"]
    langs, samples = sorted({own.lang for own in talks}), {own.path: own.samples() for own in talks}
    for number in range(PIECES):
        talk = generator.choice([own for own in talks if own.lang == langs[number % len(langs)]])
        index = generator.randrange(len(talk.segments[talk.lang]))
        segment, length_s = talk.segments[talk.lang][index], generator.uniform(0.3, 3)
        from_s = generator.uniform(segment.start_s, max(segment.start_s, segment.end_s - length_s))
        if 2 * number // PIECES not in args.variants:
            continue
        piece = between(samples[talk.path], from_s, from_s + length_s)
        piece = phone_band(piece) if number // len(langs) % 2 else piece
        text = text_of(listen(args, np.concatenate([silence(1), piece]), talk.lang, ["en"]))
        known = stems(f"{segment.text} {talk.segments['en'][index].text} {offline(args.asr, talk.path, 'en')[index]}")
        strange = sum(stem not in known for stem in stems(text))
        is_invented = strange > len(stems(text)) / 2 or strange >= 3 or len(text.split()) > 2 + 5 * length_s
        counts["nothing" if not text.strip() else "invented" if is_invented else "held"] += 1
        if is_invented:
            print(number, f"{length_s:.1f} s", text)
    print(dict(counts))


def terms(args):
    """A glossary of 20 terms that a talk does not hold, and one of the talk's own rare words."""
    counts = Counter()
    for recording in (own for own in find_recordings(args.talks, None) if own.lang in args.langs):
        lang, samples = recording.lang, recording.samples()
        said = " ".join(segment.text for segment in recording.segments[lang]).lower()
        plain = text_of(listen(args, samples, lang, [lang])).lower()
        unsaid = [term for term in TERMS[lang].split(", ") if term.lower() not in said + plain][:20]
        heard = text_of(listen(args, samples, lang, [lang], unsaid)).lower()
        appeared = [term for term in unsaid if term.lower() in heard]
        own = rare_words(said, lang, engine(args.asr))
        heard = text_of(listen(args, samples, lang, [lang], own)).lower()
        missed = [sum(max(0, said.count(term) - text.count(term)) for term in own) for text in (plain, heard)]
        counts.update(appeared=len(appeared), missed_without=missed[0], missed_with=missed[1])
        print(recording.path.stem, appeared, missed)
    print(dict(counts))


def rare_words(said, lang, whisper):
    """The 20 words that take the most tokens."""
    if lang == "zh":
        from pypinyin.seg.mmseg import seg

        words = [word for word in seg.cut(said) if len(word) > 1 and word.isalpha()]
    else:
        words = re.findall(r"\b[a-z]{5,}\b(?!')", said)
    return sorted(set(words), key=lambda word: (-len(whisper.vocabulary.encode(f" {word}")), word))[:20]


def scripted_talk(rows, voice):
    """The samples, the pauses in mid-sentence, and those after a sentence."""
    generator, parts, hesitations, ends = random.Random(rows[0]["talk"]), [silence(0.5)], [], []

    def add(*sounds):
        from_s = sum(map(len, parts)) / MODEL_RATE
        parts.extend(sounds)
        return from_s, sum(map(len, parts)) / MODEL_RATE

    for row, following in pairwise(rows):
        is_open = False
        for part in re.split(f"({FILLER})", row["source"], flags=re.IGNORECASE):
            text = part.strip(" ,")
            if re.fullmatch(FILLER, text, re.IGNORECASE):
                filler = spoken(f"{text.strip('.')},", voice, 2)
                span = add(silence(generator.uniform(0.3, 2.2)), filler, silence(generator.uniform(0.1, 0.6)))
                hesitations += [span] if is_open else []
                is_open = False
            elif bare(text):
                is_open = text[-1] not in ".?!"
                add(spoken(f"{text}," if is_open else text, voice))
        span = add(silence(max(0.25, following["start"] - row["end"])))
        (ends if row["source"][-1] in ".?!" else hesitations).append(span)
    return np.concatenate(parts), hesitations, ends


def fillers(args):
    """The English talks of `--script`, spoken with their fillers and a pause before each. Variants are the talks."""
    try:
        from edge_runtime.text.disfluency import fluent
    except ImportError:  # so that an earlier release can be measured

        def fluent(text, _lang):
            return text

    rows = [json.loads(line) for line in args.script.read_text(encoding="utf-8").splitlines()]
    names, counts = sorted({row["talk"] for row in rows if row["talk"].startswith("en")}), Counter()
    for name in (names[index] for index in args.variants):
        own = [row for row in rows if row["talk"] == name and row["start"] < SPOKEN_S]
        samples, hesitations, ends = scripted_talk(own, args.voice)
        pieces = [event for _, event in listen(args, samples, "en", ["en"]) if isinstance(event, Transcript)]
        sentences = "".join(piece.text + "\n" * piece.final for piece in pieces).split("\n")
        script = " ".join(row["source"] for row in own[:-1])
        said, passed = (
            re.findall(r"[\w']+", text.lower()) for text in (script, " ".join(fluent(s, "en") for s in sentences))
        )
        counts["fillers"] += sum(word in ("um", "uh") for word in said)
        for run in jiwer.process_words(" ".join(said), " ".join(passed)).alignments[0]:
            if run.type in ("equal", "substitute"):  # a filler that was misheard as a word is translated too
                counts["translated"] += sum(word in ("um", "uh") for word in said[run.ref_start_idx : run.ref_end_idx])
        for kind, spans in (("hesitations", hesitations), ("ends", ends)):
            counts[kind] += len(spans)
            for from_s, to_s in spans:
                counts[f"{kind} that ended a sentence"] += any(
                    p.final and from_s - 0.8 < p.end < to_s + 0.2 for p in pieces
                )
        wanted = normalised(script)
        counts["lost runs"] += len(lost_runs(wanted, normalised(" ".join(sentences))))
        print(name, f"WER {100 * jiwer.wer(wanted, normalised(' '.join(sentences))):.1f}")
    print(dict(counts))


def main():
    parts = {part.__name__: part for part in (skips, direct, pieces, terms, fillers)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("talks", type=Path)
    parser.add_argument("--asr", default="whisper-base")
    parser.add_argument("--file", action="store_true", help="hear whole utterances, as from a file")
    parser.add_argument("--variants", type=lambda text: list(map(int, text.split(","))), default=[0])
    parser.add_argument("--source-text", action="store_true", help="for `direct`: transcribe too")
    parser.add_argument("--script", type=Path, help="for `fillers`: the RealSI talks, as JSON lines")
    parser.add_argument("--langs", type=lambda text: text.split(","), default=["en", "zh"], help="for `terms`")
    parser.add_argument("--voice", default=VOICES[0], help="for `fillers`")
    args = parser.parse_args()
    parts[args.part](args)


if __name__ == "__main__":
    main()
