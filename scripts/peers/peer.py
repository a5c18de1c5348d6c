"""The peers, each at the fastest settings found for a CPU. It runs in their environment, not ours."""

import argparse
import asyncio
import json
import logging
import os
import sys
import time
import wave
from pathlib import Path

THREADS = len(os.sched_getaffinity(0))
os.environ["OMP_NUM_THREADS"] = str(THREADS)
OUT = os.fdopen(os.dup(1), "w", buffering=1)
os.dup2(2, 1)  # the libraries print


def send(**fields):
    OUT.write(json.dumps(fields) + "\n")


def converted(repo, *files):
    from ctranslate2.converters import TransformersConverter

    folder = Path(sys.prefix, "models", repo)
    if not (folder / "model.bin").exists():
        TransformersConverter(repo, copy_files=list(files)).convert(str(folder), quantization="int8", force=True)
    return str(folder)


def whisper_base():
    return converted("openai/whisper-base", "tokenizer.json", "preprocessor_config.json")


async def live(lang, target=""):
    """WhisperLiveKit with LocalAgreement. Its own voice control makes two cores fall far behind, so that is off."""
    import whisperlivekit as kit

    options = {"backend": "faster-whisper", "backend_policy": "localagreement", "vac": False, "retention_seconds": 0}
    options |= {"model_size": "base", "model_dir": whisper_base(), "pcm_input": True, "warmup_file": ""}
    engine = kit.TranscriptionEngine(lan=lang, direct_english_translation=bool(target), **options)
    logging.disable(logging.WARNING)
    processor = kit.AudioProcessor(transcription_engine=engine)
    states, known = await processor.create_tasks(), ""

    async def pour():
        data = True
        while data:  # it takes an empty block for the end
            await processor.process_audio(data := await asyncio.to_thread(sys.stdin.buffer.read, 3200))

    send(type="ready")
    pouring = asyncio.create_task(pour())
    async for state in states:
        whole = " ".join(word for line in state.lines for word in (line.text or "").split())
        if new := whole[len(known) :]:
            send(type="translation" if target else "transcript", lang=target or lang, text=new)
            known = whole
    await pouring
    await processor.cleanup()


def file(path, lang, batch_size):
    import faster_whisper

    model = faster_whisper.WhisperModel(whisper_base(), compute_type="int8", cpu_threads=THREADS)
    options = {"language": lang, "beam_size": 1, "temperature": 0, "vad_filter": True, "without_timestamps": False}
    if int(batch_size) > 1:
        model, options = faster_whisper.BatchedInferencePipeline(model), options | {"batch_size": int(batch_size)}
    start_s = time.perf_counter()
    text = "".join(part.text for part in model.transcribe(path, condition_on_previous_text=False, **options)[0])
    send(seconds=time.perf_counter() - start_s, text=text)


def lines(path):
    import ctranslate2
    import sentencepiece

    folder = converted("google-t5/t5-small", "spiece.model")
    model, pieces = (
        ctranslate2.Translator(folder, intra_threads=THREADS),
        sentencepiece.SentencePieceProcessor(f"{folder}/spiece.model"),
    )
    start_s, texts = time.perf_counter(), Path(path).read_text(encoding="utf-8").splitlines()
    sources = [[*pieces.encode(f"translate English to German: {text}", out_type=str), "</s>"] for text in texts]
    results = model.translate_batch(sources, beam_size=1, max_batch_size=32)
    text = "\n".join(pieces.decode(result.hypotheses[0]) for result in results)
    send(seconds=time.perf_counter() - start_s, text=text)


def page(path):
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice

    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    voice = PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", name + suffix) for suffix in ("", ".json")))
    start_s = time.perf_counter()
    with wave.open(str(Path(path).with_suffix(".peer.wav")), "wb") as out:
        voice.synthesize_wav(Path(path).read_text(encoding="utf-8"), out)
    send(seconds=time.perf_counter() - start_s)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["live", "file", "lines", "page"])
    parser.add_argument("arguments", nargs="*")
    args = parser.parse_args()
    if args.job == "live":
        asyncio.run(live(*args.arguments))
    else:
        {"file": file, "lines": lines, "page": page}[args.job](*args.arguments)
