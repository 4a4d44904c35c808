"""A bath whose pump has stalled heats far too fast, long before it is too hot. This rule trips on the rate."""

import json

from wit_world import exports
from wit_world.imports.rules import Bench, PastValue, Plan, Verdict
from wit_world.imports.types import Value_Number
from wit_world.imports.watches import Moment

NAME = "example-plugin"
# Over a shorter time, noise would look like a rise.
WINDOW_S = 1.0
NAMES = ["instrument", "channel", "quantity"]


class RuleGuest(exports.RuleGuest):
    def describe(self) -> str:
        keys = {name: {"type": "string"} for name in NAMES} | {"max_per_s": {"type": "number"}}
        sensor = {"type": "object", "properties": keys, "required": list(keys), "additionalProperties": False}
        sensors = {"type": "array", "items": sensor}
        schema = {"type": "object", "properties": {"sensors": sensors}, "additionalProperties": False}
        description = "Trips if a temperature rises too fast."
        return json.dumps({"name": NAME, "version": "0.1.0", "description": description, "settings_schema": schema})

    def validate(self, settings: str, bench: Bench) -> list[str]:
        sentence = "{instrument} trips if its {quantity} rises by over {max_per_s:g} a second."
        return [sentence.format(**sensor) for sensor in json.loads(settings).get("sensors", [])]

    def check(self, plan: Plan, settings: str) -> Verdict:
        return Verdict.allow()


class WatchGuest(exports.WatchGuest):
    def watch(self, moment: Moment, settings: str) -> None:
        for sensor in json.loads(settings).get("sensors", []):
            instrument, channel, quantity = (sensor[name] for name in NAMES)
            # There is none unless the channel is live.
            if demand := moment.demand(instrument, channel, NAME, 0):
                rate = rise(demand.recent(instrument, channel, quantity, 10))
                if rate > sensor["max_per_s"]:
                    demand.breach(
                        f"{quantity} of {instrument} rises by {rate:.1f} a second, not {sensor['max_per_s']:g}"
                    )


def rise(readings: list[PastValue]) -> float:
    points = [(it.time, it.value.value) for it in readings if isinstance(it.value, Value_Number)]
    earlier = [point for point in points if points[-1][0] - point[0] >= WINDOW_S]
    if not earlier:
        return 0
    return (points[-1][1] - earlier[-1][1]) / (points[-1][0] - earlier[-1][0])
