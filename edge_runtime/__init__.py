"""A simultaneous interpreter that runs on your own device."""

import os

# onnxruntime reports to its makers unless this is set before it starts.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

from edge_runtime.audio.microphone import Microphone
from edge_runtime.audio.sources import AudioFile, RawAudio
from edge_runtime.audio.speaker import Speaker
from edge_runtime.errors import (
    DeviceError,
    InputError,
    InterpreterError,
    ModelError,
    OutputError,
    PipelineError,
    SettingsError,
)
from edge_runtime.events import Draft, Event, Notice, Ready, Speech, Transcript, Translation
from edge_runtime.interpreter import Interpreter
from edge_runtime.loading import Models
from edge_runtime.pipeline.controls import Controls
from edge_runtime.pipeline.drivers import Run, Stream
from edge_runtime.settings import Cloud
from edge_runtime.store.progress import Progress

__all__ = [
    "AudioFile",
    "Cloud",
    "Controls",
    "DeviceError",
    "Draft",
    "Event",
    "InputError",
    "Interpreter",
    "InterpreterError",
    "Microphone",
    "ModelError",
    "Models",
    "Notice",
    "OutputError",
    "PipelineError",
    "Progress",
    "RawAudio",
    "Ready",
    "Run",
    "SettingsError",
    "Speaker",
    "Speech",
    "Stream",
    "Transcript",
    "Translation",
]
