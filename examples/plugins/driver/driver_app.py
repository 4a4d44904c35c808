"""A small driver for a Rigol DP832; `manifest.json` holds its model, tools and commands.

It reads and proposes, and only labgate sends a change. Unlike the bundled `rigol-dp800`, it knows nothing of channel
tracking or the timer.
"""

import json
from pathlib import Path

from componentize_py_types import Err
from wit_world import exports
from wit_world.imports import drivers, scpi, types
from wit_world.imports.drivers import Link
from wit_world.imports.model import Step

# The top level runs once, while the component is built. Later there are no files.
MANIFEST = (Path(__file__).parent / "manifest.json").read_text(encoding="utf-8")
CHANNELS = ["CH1", "CH2", "CH3"]
UNITS = {"current": "A", "voltage": "V"}


class DriverGuest(exports.DriverGuest):
    def describe(self, settings: str) -> str:
        return MANIFEST

    def identify(self, link: Link) -> drivers.Identification | None:
        return None

    def prepare(self, link: Link, tool: str, arguments: str) -> drivers.Prepared:
        wanted = json.loads(arguments)
        channel = wanted["channel"]
        if tool == "psu_read":
            return drivers.Prepared_Done(json.dumps(state(link, channel)))
        # Off comes before the levels and on after them, so that the output never carries a half-made setting.
        draft = drivers.Draft()
        if wanted.get("output") is False:
            draft.scpi(f":OUTPut {channel},OFF")
        for quantity in UNITS:
            if quantity in wanted:
                draft.scpi(f"{header(channel, quantity)} {wanted[quantity]}")
        if wanted.get("output") is True:
            draft.scpi(f":OUTPut {channel},ON")
        return drivers.Prepared_Plan(draft)

    def explain(self, link: Link, steps: list[Step]) -> list[drivers.Explanation]:
        return [drivers.Explanation(None, [effect(step.scpi())]) for step in steps]

    def finish(self, link: Link, tool: str, arguments: str, outcomes: list[drivers.StepOutcome]) -> str:
        wanted = json.loads(arguments)
        held = state(link, wanted["channel"])
        # labgate itself reports a step that failed.
        if all(outcome.status == drivers.StepStatus.DONE for outcome in outcomes):
            for quantity, value in held.items():
                if abs(wanted.get(quantity, value) - value) > 0.01:
                    raise Err(drivers.Failure(f"{quantity} reads back as {value}", None))
        return json.dumps(held)

    def observe(self, link: Link, channel: str, quantity: str) -> types.Observation:
        value: types.Value
        if quantity == "output":
            value = types.Value_Boolean(is_on(link, channel))
        else:
            value = types.Value_Number(level(link, channel, quantity))
        return types.Observation(channel, quantity, value, UNITS.get(quantity, ""), types.Quality.GOOD, None)

    def safe_state(self, link: Link, channel: str | None) -> drivers.SafeSteps:
        names = [channel] if channel else CHANNELS
        steps = drivers.Draft()
        for name in names:
            steps.scpi(f":OUTPut {name},OFF")
        off = types.Value_Boolean(False)
        return drivers.SafeSteps(steps, [drivers.Expectation(name, "output", off) for name in names])


def effect(command: types.ScpiCommand | None) -> types.Effect:
    """What a command does. The id of each row in the table is its quantity."""
    match command:
        case types.ScpiCommand(quantity, _, [1 | 2 | 3 as number], [types.ScpiArgument_Number(value)]):
            return types.Effect("set", f"CH{number}", quantity, types.Value_Number(value), UNITS[quantity])
        case types.ScpiCommand(quantity, _, [], [types.ScpiArgument_Keyword(channel), types.ScpiArgument_Boolean(on)]):
            return types.Effect("switch", channel, quantity, types.Value_Boolean(on), "")
    return types.Effect("opaque", "", "", types.Value_Text("it names no channel of this supply"), "")


def state(link: Link, channel: str) -> dict[str, float | bool]:
    return {quantity: level(link, channel, quantity) for quantity in UNITS} | {"output": is_on(link, channel)}


def level(link: Link, channel: str, quantity: str) -> float:
    reply = scpi.query(link, f"{header(channel, quantity)}?")
    try:
        return float(reply)
    except ValueError:
        raise Err(drivers.Failure(f"{quantity} reads `{reply}`, which is no number", None)) from None


def is_on(link: Link, channel: str) -> bool:
    reply = scpi.query(link, f":OUTPut? {channel}").strip()
    if reply not in ("ON", "OFF"):
        raise Err(drivers.Failure(f"the output reads `{reply}`, which is neither ON nor OFF", None))
    return reply == "ON"


def header(channel: str, quantity: str) -> str:
    return f":SOURce{channel.removeprefix('CH')}:{quantity.upper()}"
