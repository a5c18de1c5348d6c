import av
import numpy as np
import pytest
from support import blocks, write_wav

from edge_runtime import AudioFile, DeviceError, InputError, RawAudio, Speech
from edge_runtime.audio.denoiser import Denoiser
from edge_runtime.audio.devices import Device, find_device
from edge_runtime.audio.samples import MODEL_RATE, from_pcm_pieces, to_mono, to_pcm
from edge_runtime.audio.speech_file import SpeechFile


def tone(rate, seconds=1.0):
    return (0.4 * np.sin(2 * np.pi * 440 * np.arange(round(rate * seconds)) / rate)).astype(np.float32)


def read(source):
    return np.concatenate(list(source))


def pitch_hz(samples):
    return np.abs(np.fft.rfft(samples)).argmax() * MODEL_RATE / len(samples)


@pytest.mark.parametrize(
    ("name", "codec", "rate"),
    [
        ("u8.wav", "pcm_u8", 8000),
        ("s24.wav", "pcm_s24le", 96000),
        ("float.wav", "pcm_f32le", 44100),
        ("会议 é.flac", "flac", 22050),
        ("a:b.mp3", "libmp3lame", 44100),
        ("a.m4a", "aac", 48000),
        ("a.mp4", "aac", 44100),
        ("a.mkv", "libopus", 48000),
    ],
)
def test_every_format_gives_the_same_sound(tmp_path, name, codec, rate):
    with av.open(str(tmp_path / name), "w") as container:
        stream = container.add_stream(codec, rate=rate, layout="stereo")
        frame = av.AudioFrame.from_ndarray(np.stack([tone(rate)] * 2), format="fltp", layout="stereo")
        frame.sample_rate = rate
        container.mux([*stream.encode(frame), *stream.encode(None)])
    samples = read(AudioFile(tmp_path / name))
    assert len(samples) == pytest.approx(MODEL_RATE, rel=0.07)
    assert pitch_hz(samples) == pytest.approx(440, abs=3)
    assert samples.std() == pytest.approx(0.283, rel=0.08)


def test_a_title_that_is_not_utf_8_does_no_harm(tmp_path):
    wav = write_wav(tmp_path / "a.wav", tone(MODEL_RATE)).read_bytes()
    tag = b"LIST\x12\0\0\0INFOINAM\x06\0\0\0" + "Grüße\0".encode("cp1252")
    (tmp_path / "b.wav").write_bytes(wav.replace(b"data", tag + b"data", 1))
    assert np.array_equal(read(AudioFile(tmp_path / "b.wav")), read(AudioFile(tmp_path / "a.wav")))


def test_a_file_is_streamed(tmp_path):
    assert max(map(len, AudioFile(write_wav(tmp_path / "a.wav", tone(MODEL_RATE, 60))))) < 3 * MODEL_RATE


def test_a_playlist_cannot_make_it_open_other_files(tmp_path):
    write_wav(tmp_path / "private.wav", tone(MODEL_RATE))
    (tmp_path / "list.wav").write_text(f"ffconcat version 1.0\nfile private.wav\nfile '{tmp_path}/private.wav'\n")
    with pytest.raises(InputError, match="not audio"):
        AudioFile(tmp_path / "list.wav")


@pytest.mark.parametrize("piece_bytes", [1, 3, 4])
def test_pcm_survives_being_cut_anywhere(piece_bytes):
    samples = np.array([0.5, -1, 3 / 32768, 0, -0.25], np.float32)
    assert read(from_pcm_pieces(blocks(to_pcm(samples), piece_bytes))).tolist() == samples.tolist()


def test_raw_audio_ignores_a_last_odd_byte(tmp_path):
    (tmp_path / "a.raw").write_bytes(np.array([16384, -16384], "<i2").tobytes() + b"\x01")
    assert read(RawAudio(tmp_path / "a.raw", 8000)).tolist() == [0.5, -0.5]


@pytest.mark.parametrize(
    ("block", "cause"),
    [
        (b"\0\0", "numpy array"),
        (np.zeros(4, np.int32), "int32"),
        (np.zeros((2, 1000)), "shape"),
        (np.array([np.nan]), "NaN"),
        (np.array([20000.0]), "between -1 and 1"),
    ],
)
def test_bad_arrays_are_refused_with_the_cause(block, cause):
    with pytest.raises(InputError, match=cause):
        to_mono(block)


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".mp3", ".m4a", ".opus"])
def test_speech_is_written_at_the_time_when_it_is_due(tmp_path, suffix):
    with SpeechFile(tmp_path / f"out{suffix}") as file:
        file.write(Speech("en", "a", 1.0, 1.0, 2.5, 0, True, 22050, tone(22050)))
    samples = read(AudioFile(tmp_path / f"out{suffix}"))
    assert np.flatnonzero(np.abs(samples) > 0.1)[[0, -1]] / MODEL_RATE == pytest.approx([2.5, 3.5], abs=0.06)


def test_devices_are_found_by_part_of_their_name():
    names = ["USB Mic", "USB Mic 2", "Built-in"]
    devices = [Device(index, name, "input", 1, 48000, name == "Built-in") for index, name in enumerate(names)]
    assert [find_device(devices, "input", name).index for name in ("usb mic", "mic 2", None)] == [0, 1, 2]
    with pytest.raises(DeviceError, match="more than one"):
        find_device(devices, "input", "usb")
    with pytest.raises(DeviceError, match="no default speaker"):
        find_device(devices, "output", None)


def test_only_a_noisy_room_is_denoised(speak):
    clean = np.tile(speak("The weather was cold this morning.", 1), 4)
    assert np.array_equal(Denoiser().process(clean, last=True), clean)
    noisy = clean + np.random.default_rng(0).normal(0, clean.std() / 2, len(clean)).astype("f")
    denoised = Denoiser().process(noisy, last=True)
    assert len(denoised) == len(noisy) and denoised[-8000:].std() < noisy[-8000:].std() / 2
