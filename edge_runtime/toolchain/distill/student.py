"""One distillation from end to end: read the data, train, convert, and measure the student against its teacher."""

import hashlib
import json
import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

from edge_runtime.audio.samples import MODEL_RATE
from edge_runtime.errors import InputError, ModelError
from edge_runtime.languages import spoken
from edge_runtime.profiles import usable_cpus
from edge_runtime.sessions import Compute, open_session
from edge_runtime.store.artifact import Artifact
from edge_runtime.store.catalogue import pair_prefix
from edge_runtime.text.sentences import split_long, split_sentences
from edge_runtime.text.units import has_words
from edge_runtime.toolchain import gates
from edge_runtime.toolchain.build import build, first_pair, identify, model_file, open_on_all_cpus
from edge_runtime.toolchain.distill.shallow import ShallowStudent
from edge_runtime.toolchain.distill.training import follow_recipe
from edge_runtime.toolchain.distill.vocoder import VocoderStudent
from edge_runtime.toolchain.job import Job, Tell, find_recipe
from edge_runtime.toolchain.speech import Clip, recorded_clips
from edge_runtime.translator.engine import openings
from edge_runtime.translator.lines import translate_lines
from edge_runtime.translator.policy import MAX_SENTENCE_CHARACTERS

_HELD_OUT_SHARE, _MAX_HELD_OUT, _MIN_EXAMPLES = 0.1, 100, 8
_MAX_TEXT_BYTES = 50_000_000
_LABELLING_BATCHES = 4  # the teacher needs no gradients, so it takes this many batches at once


def distil(job: Job, tell: Tell) -> Artifact:
    source, scratch, options = model_file(Path(job.source)), Path(job.scratch), job.distillation
    engine = identify(source)
    recipe = find_recipe(job.recipe, "distill", engine)
    data = _read_data(job, engine, recipe["max_examples"])
    work = _work_folder(job, recipe, data)
    tell("converting the teacher")
    job = replace(job, recipe=None, audio=None, precision=recipe["precision"])
    teacher = build(replace(job, scratch=str(scratch / "teacher")), lambda _: None)
    held_out = min(_MAX_HELD_OUT, max(1, round(_HELD_OUT_SHARE * len(data))))
    preparations: dict[str, Callable[..., _Prepared]] = {
        "seq2seq": _translator,
        "whisper": _recogniser,
        "piper": _voice,
    }
    prepare = preparations[engine]
    job, student, measure = prepare(job, teacher, data[held_out:], data[:held_out], recipe["batch"], work, tell)
    follow_recipe(student, recipe["steps"], options["effort"], work, tell)
    artifact = build(replace(job, source=str(student.save(source, scratch / "student"))), tell)
    tell("comparing it with its teacher")
    report = measure(artifact) | {"teacher_bytes": teacher.size_bytes(), "examples": len(data) - held_out}
    artifact.manifest.report.update(report)
    artifact.manifest.recipe["distillation"] = recipe | {"effort": options["effort"]}
    gates.check(report, recipe.get("gate", {}))
    return replace(artifact, manifest=replace(artifact.manifest, name=f"{artifact.manifest.name}-student"))


def _read_data(job: Job, engine: str, limit: int) -> list[Any]:
    """Shuffled, and with no sentence twice, so that what is held out has not been trained on."""
    text = job.distillation["text"]
    if not (job.audio if engine == "whisper" else text):
        raise InputError(f"it learns from {'recordings: give --audio' if engine == 'whisper' else 'text: give --text'}")
    if engine == "whisper":
        data: list[Any] = recorded_clips(Path(job.audio or ""), job.lang, limit)
    else:
        try:
            if Path(text).stat().st_size > _MAX_TEXT_BYTES:
                raise InputError(f"{text} is larger than {_MAX_TEXT_BYTES // 10**6} MB")
            lines = Path(text).read_text(encoding="utf-8-sig").splitlines()
        except (OSError, UnicodeError) as error:
            raise InputError(f"cannot read {text} as UTF-8 text: {error}") from error
        sentences = (sentence for line in lines for sentence in split_sentences(line, job.lang))
        parts = (part.strip() for sentence in sentences for part in split_long(sentence, MAX_SENTENCE_CHARACTERS))
        data = list(dict.fromkeys(filter(has_words, parts)))
    if len(data) < _MIN_EXAMPLES:
        raise InputError(f"there are {len(data)} sentences or clips to learn from, and {_MIN_EXAMPLES} is the least")
    random.Random(0).shuffle(data)
    return data[:limit]


def _work_folder(job: Job, recipe: dict[str, Any], data: Sequence[Any]) -> Path:
    """Named after all that its saved state depends on, so that other data or another recipe starts afresh."""
    options = job.distillation
    digest = hashlib.sha256(
        json.dumps([job.entry.slug, job.revision, job.lang, options["target"], options["effort"]]).encode()
    )
    digest.update(json.dumps({key: value for key, value in recipe.items() if key != "gate"}).encode())
    for example in data:
        digest.update(example.samples.tobytes() if isinstance(example, Clip) else example.encode())
    folder = Path(options["work"], digest.hexdigest()[:16])
    folder.mkdir(parents=True, exist_ok=True)
    return folder


_Prepared = tuple[Job, ShallowStudent | VocoderStudent, Callable[[Artifact], gates.Report]]


def _in_batches(make: Callable[[Any], Any], items: Sequence[Any], size: int) -> list[Callable[[], Any]]:
    return [partial(make, items[first : first + size]) for first in range(0, len(items), size)]


def _compare(student: Artifact, teacher: Artifact, answer: Callable[[Any], list[str]]) -> gates.Report:
    """One example at a time, as in a live stream."""
    (ours, seconds), (theirs, teacher_seconds) = (
        gates.timed(partial(answer, open_on_all_cpus(artifact))) for artifact in (student, teacher)
    )
    return {"chrf_to_teacher": gates.chrf(ours, theirs), "speedup": round(teacher_seconds / seconds, 2)}


def _translator(
    job: Job, teacher: Artifact, lines: list[str], held_out: list[str], batch: int, work: Path, tell: Tell
) -> _Prepared:
    details, known = teacher.manifest.details, first_pair(teacher) or ">"
    source, target = job.lang, job.distillation["target"] or known.partition(">")[2]
    if not target or not open_on_all_cpus(teacher).serves(source, target):
        raise ModelError(f"it does not translate {source}>{target or '?'}; name its pair with --from and --to")
    prefix = pair_prefix(details.get("pairs", {}), source, target) or ""
    before_source, before_target = openings(prefix)
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(job.source)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(job.source, dtype=torch.float32)
    start = [model.config.decoder_start_token_id, *tokenizer.encode(before_target, add_special_tokens=False)]
    if "language_tokens" in details:
        tokenizer.src_lang = spoken(source)
        start.append(tokenizer.get_lang_id(spoken(target)))
    # Every single character stays, so that any name can still be spelt.
    letters = {number for piece, number in tokenizer.get_vocab().items() if len(piece.lstrip("▁")) <= 1}
    student = ShallowStudent(model, start, letters | {*tokenizer.all_special_ids}, batch)
    encode = partial(tokenizer, padding=True, return_tensors="pt")
    texts = sorted((before_source + line for line in lines), key=len)
    student.study_teacher(_in_batches(encode, texts, _LABELLING_BATCHES * batch), work, tell)

    def answer(translator: Any) -> list[str]:
        return [translate_lines(translator, [line], source, target)[0] for line in held_out]

    job = replace(job, entry=replace(job.entry, pairs={f"{source}>{target}": prefix}))  # it has forgotten the others
    return job, student, lambda artifact: _compare(artifact, teacher, answer)


def _recogniser(
    job: Job, teacher: Artifact, clips: list[Clip], held_out: list[Clip], batch: int, work: Path, tell: Tell
) -> _Prepared:
    vocabulary = open_on_all_cpus(teacher).vocabulary
    model = transformers.WhisperForConditionalGeneration.from_pretrained(job.source, dtype=torch.float32)
    extract = transformers.WhisperFeatureExtractor(model.config.num_mel_bins)
    reserved = {*range(256), *vocabulary.special.values()}  # single bytes can spell anything
    student = ShallowStudent(model, vocabulary.start_tokens(job.lang, translating=False), reserved, batch)
    encode = partial(extract, sampling_rate=MODEL_RATE, return_tensors="pt")
    student.study_teacher(_in_batches(encode, [clip.samples for clip in clips], batch), work, tell)

    def answer(whisper: Any) -> list[str]:
        return ["".join(whisper.vocabulary.pieces(gates.transcribe(whisper, clip)[2])) for clip in held_out]

    job = replace(job, entry=replace(job.entry, lang=job.lang, translates=False))
    return job, student, lambda artifact: _compare(artifact, teacher, answer)


def _voice(
    job: Job, teacher: Artifact, lines: list[str], held_out: list[str], batch: int, work: Path, tell: Tell
) -> _Prepared:
    voice = open_on_all_cpus(teacher)
    tell("the teacher is reading the text")
    student = VocoderStudent(teacher, voice, lines, batch)

    def measure(artifact: Artifact) -> gates.Report:
        original = open_session(model_file(Path(job.source)), Compute(usable_cpus()))
        text = " ".join(held_out[:2])
        ours, theirs = (gates.measure_voice(engine, original, text) for engine in (open_on_all_cpus(artifact), voice))
        return {
            "distortion_to_teacher_db": ours["distortion_db"],
            "speedup": round(theirs["seconds"] / ours["seconds"], 2),
        }

    return job, student, measure
