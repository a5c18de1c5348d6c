"""`call`: my microphone into a call in their language, and the call into my headphones in mine."""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from edge_runtime.audio import pulse
from edge_runtime.audio.devices import PULSE
from edge_runtime.audio.microphone import Microphone
from edge_runtime.cli import options
from edge_runtime.cli.captions import lines_view
from edge_runtime.cli.keys import Keys, has_keyboard, reading_keys
from edge_runtime.cli.outputs import Outputs
from edge_runtime.cli.session import finishing_on_signal
from edge_runtime.cli.terminal import complain
from edge_runtime.errors import SettingsError
from edge_runtime.events import Ready
from edge_runtime.languages import language_code
from edge_runtime.pipeline.controls import Controls
from edge_runtime.pipeline.drivers import Run


def register(add_command: options.AddCommand) -> None:
    call = add_command("call", "interpret both sides of a Zoom, Teams or other call")
    call.add_argument("--from", dest="source", required=True, metavar="LANG", help="my language")
    call.add_argument("--to", required=True, metavar="LANG", help="their language")
    call.add_argument("--input-device", metavar="NAME", help="my microphone")
    call.add_argument("--output-device", metavar="NAME", help="my headphones")
    call.add_argument("--to-call", metavar="NAME", help="the cable that the call uses as its microphone (not on Linux)")
    call.add_argument("--from-call", metavar="NAME", help="the cable that the call uses as its speaker (not on Linux)")
    call.add_argument("--json", action="store_true", help="print events, one JSON object a line")
    for add in (options.add_latency, options.add_models, options.add_aids, options.add_loading):
        add(call)
    call.set_defaults(handler=_call)


def _call(args: argparse.Namespace) -> None:
    mine, theirs = language_code(args.source), language_code(args.to)
    if mine == theirs:
        raise SettingsError("--from and --to are the same language")
    if bool(args.to_call) != bool(args.from_call) or (sys.platform != "linux" and not args.to_call):
        raise SettingsError("name two virtual audio cables with --to-call and --from-call; docs/calls.md has the steps")
    args.source = f"{mine},{theirs}"
    interpreter = options.interpreter_from(args, [mine, theirs], asr=args.asr, voice=args.voice, latency=args.latency)
    with ExitStack() as stack:
        stack.enter_context(interpreter)
        if not args.to_call:  # the defaults are read first, since the server may make a new device the default
            args.input_device = args.input_device or PULSE + pulse.default("input")
            args.output_device = args.output_device or PULSE + pulse.default("output")
            stack.enter_context(pulse.call_devices())
            args.to_call, args.from_call = PULSE + pulse.TO_CALL, f"{PULSE}{pulse.CALL_SPEAKER}.monitor"
            complain("note: in the call, pick Interpreter-microphone and Interpreter-speaker")
        view = lines_view([mine, theirs], as_json=args.json)
        to_them, to_me = (
            stack.enter_context(Outputs(spoken=[lang], speech_path=None, device_name=name))
            for lang, name in ((theirs, args.to_call), (mine, args.output_device))
        )
        to_them.on_notice = to_me.on_notice = view.show
        me, them = Microphone(args.input_device), Microphone(args.from_call)
        for microphone in (me, them):
            microphone.cancel([*to_them.speakers, *to_me.speakers])  # refuses a loop through either
        me.cancel(to_me.speakers)
        them.cancel(())
        controls = Controls(source=mine)
        outgoing = interpreter.run(me, played_s=to_them.played_s, controls=controls)
        incoming = interpreter.run(them, played_s=to_me.played_s, controls=Controls(source=theirs))
        if has_keyboard():
            keys = Keys(controls, to_me, ())
            complain(f"note: {keys.help}Ctrl-C finishes")
            stack.enter_context(reading_keys(keys, view.show))
        view.show(Ready(interpreter.load().names))

        def carry(run: Run, outputs: Outputs) -> None:
            own_view = lines_view([mine, theirs], as_json=args.json)  # both sides write both languages
            try:
                for event in run:
                    outputs.write(event)
                    if not isinstance(event, Ready):
                        own_view.show(event)
            finally:
                outgoing.finish()
                incoming.finish()

        with finishing_on_signal([outgoing.finish, incoming.finish]), ThreadPoolExecutor(1) as other_side:
            theirs_done = other_side.submit(carry, incoming, to_me)
            carry(outgoing, to_them)
            theirs_done.result()
