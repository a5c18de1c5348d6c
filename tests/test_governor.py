import numpy as np
from support import TRAIN, WEATHER, blocks, error_rate, text_of

from edge_runtime import Draft, Interpreter, Notice, Transcript
from edge_runtime.pipeline.governor import Governor, Level, is_hot


def levels(governor, start_s, seconds, step_s, covered_s, hot=False):
    return [governor.observe(start_s + at / 2, step_s, covered_s, is_hot=hot) for at in range(2 * seconds)]


def test_it_eases_a_level_at_a_time_and_recovers():
    governor = Governor()
    assert set(levels(governor, 0, 30, 0.1, 0.25)) == {Level.FULL}
    assert list(dict.fromkeys(levels(governor, 30, 15, 2.5, 2.5))) == list(Level)
    assert levels(governor, 45, 15, 0.1, 0.75)[-1] == Level.FULL


def test_audio_that_is_poured_in_is_not_taken_for_falling_behind():
    assert set(levels(Governor(), 0, 60, 2.0, 10)) == {Level.FULL}


def test_heat_eases_it_slowly_and_a_relapse_makes_it_wait_longer():
    assert levels(Governor(), 0, 20, 0.1, 0.25, hot=True)[-1] == Level.LONGER_STEPS
    governor, waits = Governor(), []
    for start_s in (0, 13):
        levels(governor, start_s, 5, 1.0, 1.0)
        waits.append(levels(governor, start_s + 5, 8, 0.1, 0.75)[-1])
    assert waits == [Level.FULL, Level.LONGER_STEPS]


def test_the_thermometer_reads_trip_points_and_skips_broken_zones(tmp_path):
    zone = tmp_path / "thermal_zone1"
    for folder in (tmp_path / "thermal_zone0", zone):
        folder.mkdir()
    for name, value in {"temp": 90_000, "trip_point_0_type": "passive\n", "trip_point_0_temp": 99_000}.items():
        (zone / name).write_text(str(value))
    assert not is_hot(tmp_path)
    (zone / "temp").write_text("95000\n")
    assert is_hot(tmp_path)


def test_no_word_is_lost_on_the_way_down_and_up(models, engine, speak, monkeypatch):
    base, script, used = engine("whisper-base"), iter([1, 2, 2, 2, 3, 3, 2, 1]), []
    encode = base.encode
    monkeypatch.setattr(base, "encode", lambda samples: used.append(1) or encode(samples))

    def observe(governor, *_, **__):
        governor.level = Level(next(script, 0))
        return governor.level

    monkeypatch.setattr(Governor, "observe", observe)
    interpreter = Interpreter("en", "de", asr="whisper-small", mt="t5-small", voice="espeak", models=models)
    with interpreter, interpreter.open(sample_rate=16000) as stream:
        events = []
        for block in blocks(np.concatenate([speak(WEATHER, 0.3), speak(TRAIN)]), 12800):
            events += stream.push(block)
            for stage in stream._pipeline._stages:
                stage.inbox.wait_until_done()
        events += stream.flush()
    assert used and error_rate(f"{WEATHER} {TRAIN}", text_of(events, Transcript)) < 0.1
    notices = [at for at, event in enumerate(events) if isinstance(event, Notice)]
    assert "falling behind" in events[notices[0]].message and "full quality" in events[notices[-1]].message
    assert not any(isinstance(e, Draft) and e.lang == "en" and e.text for e in events[notices[0] : notices[-1]])
