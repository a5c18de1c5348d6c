import asyncio
import gc
import threading
from itertools import chain, repeat

import numpy as np
import pytest
from support import TRAIN, WEATHER, blocks, robot, silence, text_of, words, write_wav

from edge_runtime import (
    InputError,
    Interpreter,
    PipelineError,
    Ready,
    SettingsError,
    Speech,
    Transcript,
    Translation,
)
from edge_runtime.audio.samples import MODEL_RATE, resample, to_int16
from edge_runtime.data import starter_phrases


def our_threads():
    return [thread.name for thread in threading.enumerate() if thread.name.startswith("edge-")]


@pytest.fixture
def interpreter(models):
    with Interpreter("en", "de", asr="whisper-base", mt="t5-small", voice="espeak", models=models) as interpreter:
        yield interpreter
    for thread in threading.enumerate():
        if thread.name.startswith("edge-"):
            thread.join(5)
    assert our_threads() == []


def test_a_file_becomes_text_and_speech_and_nothing_is_printed(interpreter, speak, tmp_path, capfd):
    events = list(interpreter.run(write_wav(tmp_path / "a.wav", np.concatenate([speak(WEATHER, 1), speak(TRAIN)]))))
    assert events[0] == Ready({"voice:de": "espeak", "mt:en>de": "t5-small", "asr": "whisper-base"})
    assert words(text_of(events, Transcript)) == words(f"{WEATHER} {TRAIN}")
    assert {"wetter", "bruder"} <= set(words(text_of(events, Translation)))
    assert text_of(events, Speech) == text_of(events, Translation)
    for kind in (Transcript, Translation, Speech):
        assert [event.sentence for event in events if isinstance(event, kind) and event.final] == [0, 1]
    for speech in (event for event in events if isinstance(event, Speech)):
        assert speech.duration == len(speech.samples) / speech.sample_rate
        assert 1 <= speech.rate <= 1.3
    assert capfd.readouterr() == ("", "")


def test_pushing_flushing_and_pushing_again(interpreter, speak):
    with interpreter.open(sample_rate=48000) as stream:
        for said, word in ((WEATHER, "wetter"), (TRAIN, "bruder")):
            stereo = np.stack([to_int16(resample(speak(said), MODEL_RATE, 48000))] * 2, axis=1)
            events = [event for block in blocks(stereo, 960) for event in stream.push(block)] + stream.flush()
            assert words(text_of(events, Transcript)) == words(said)
            assert word in words(text_of(events, Speech))
        assert stream.flush() == []


def test_async_iteration_never_blocks_the_loop(models, speak, monkeypatch, engine):
    threads, encode = set(), engine("whisper-base").encode
    monkeypatch.setattr(engine("whisper-base"), "encode", lambda a: threads.add(threading.get_ident()) or encode(a))

    async def audio(said):
        for block in blocks(said):
            await asyncio.sleep(0)
            yield block

    async def main(*spoken):
        async with Interpreter("en", asr="whisper-base", profile="two-core", models=models) as interpreter:

            async def hear(said):
                return text_of([event async for event in interpreter.run(audio(said))], Transcript)

            return await asyncio.gather(*map(hear, spoken))

    assert list(map(words, asyncio.run(main(speak(WEATHER), speak(TRAIN))))) == [words(WEATHER), words(TRAIN)]
    assert threads
    assert threading.get_ident() not in threads


def test_breaking_out_frees_everything(interpreter, speak):
    for event in interpreter.run(chain(blocks(speak(WEATHER)), repeat(silence(0.02)))):
        if isinstance(event, Transcript):
            break
    assert our_threads() == []


def test_cancelling_frees_everything(interpreter):
    closed = []

    async def stalled():
        try:
            yield silence(0.1)
            await asyncio.Event().wait()
        finally:
            closed.append(True)

    async def consume():
        async for _ in interpreter.run(stalled()):
            pass

    async def main():
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(consume(), 0.5)
        assert set(our_threads()) <= {"edge-events_0"}
        assert closed

    asyncio.run(main())


def test_a_forgotten_stream_ends_its_threads(interpreter):
    assert isinstance(interpreter.open(sample_rate=MODEL_RATE).poll()[0], Ready)
    gc.collect()  # the fixture checks the threads


def test_finish_completes_what_was_heard(interpreter, speak):
    def endless():
        yield from blocks(speak(TRAIN))
        run.finish()
        yield from repeat(silence(0.02))

    run = interpreter.run(endless())
    assert "bruder" in words(text_of(run, Speech))


@pytest.mark.parametrize(
    ("stage", "method"),
    [
        ("chunker", "edge_runtime.chunker.stream.ChunkerStream.push"),
        ("recogniser", "edge_runtime.recogniser.whisper.Whisper.encode"),
        ("translator", "edge_runtime.translator.seq2seq.Seq2Seq.translate"),
        ("voice", "edge_runtime.voice.espeak.EspeakVoice.speak"),
    ],
)
def test_a_failure_in_any_stage_is_one_error_and_no_hang(interpreter, speak, monkeypatch, stage, method):
    audio = speak(TRAIN, 2)
    monkeypatch.setattr(method, lambda *_, **__: 1 / 0)
    with pytest.raises(PipelineError, match=f"the {stage} failed") as caught:
        list(interpreter.run(repeat(audio)))
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    with interpreter.open(sample_rate=MODEL_RATE) as stream, pytest.raises(PipelineError, match=stage):
        stream.push(audio)
        stream.flush()


def test_what_came_before_bad_audio_is_kept(interpreter, speak):
    events = []
    with pytest.raises(InputError, match="NaN"):
        events.extend(interpreter.run([speak(TRAIN), np.array([np.nan])]))
    assert "bruder" in words(text_of(events, Translation))


def test_a_caller_that_plays_late_gets_faster_speech(interpreter, speak):
    events = interpreter.run(blocks(np.concatenate([speak(TRAIN, 1)] * 3)), played_s=lambda: 0.0)
    assert [event.rate for event in events if isinstance(event, Speech)][-1] == 1.3


def test_a_pair_with_no_model_goes_through_english(models):
    with Interpreter(
        "es", ["de", "fr"], asr="whisper-small", mt=["direct", "t5-small"], speak=False, models=models
    ) as it:
        events = list(it.run(robot(starter_phrases()["es"][1], "es")))
    assert "projekt" in words(text_of(events, Translation, "de"))
    assert "projet" in words(text_of(events, Translation, "fr"))
    assert text_of(events, Translation, "en") == ""


def test_t5_is_never_asked_for_a_language_that_it_does_not_know(models):
    with pytest.raises(SettingsError, match="t5-small does not translate en>es"):
        Interpreter("en", "es", mt="t5-small", speak=False, models=models).__enter__()
