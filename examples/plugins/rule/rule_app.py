"""Thin test leads overheat long before a supply or a load reaches its rating.

This rule caps every current setpoint on the bench, whatever the instrument.
"""

import json
from collections.abc import Iterator

from wit_world import exports
from wit_world.imports.rules import Bench, Plan, Verdict
from wit_world.imports.types import Effect, Value, Value_Boolean, Value_Number

NAME = "example-plugin"


class RuleGuest(exports.RuleGuest):
    def describe(self) -> str:
        return json.dumps(
            {
                "name": NAME,
                "version": "0.1.0",
                "description": "Caps every current setpoint at what the test leads can carry.",
                "settings_schema": {
                    "type": "object",
                    "properties": {"max_amperes": {"type": "number", "minimum": 0, "default": 3}},
                    "additionalProperties": False,
                },
            }
        )

    def validate(self, settings: str, bench: Bench) -> list[str]:
        return [f"No current is set above {max_amperes(settings):g} A."]

    def check(self, plan: Plan, settings: str) -> Verdict:
        limit = max_amperes(settings)
        verdict = Verdict.allow()
        for current in currents(plan):
            if isinstance(current, Value_Number):
                if abs(current.value) <= limit:
                    continue
                reason = f"{current.value:g} A is more than the {limit:g} A that the leads can carry"
            elif plan.is_offline():
                verdict = Verdict.warn(NAME, "only the instrument could tell the current")
                continue
            else:
                reason = "the current cannot be known"
            refusal = Verdict.deny(NAME, reason)
            refusal.set_fix(f"set at most {limit:g} A")
            return refusal
        return verdict


def currents(plan: Plan) -> Iterator[Value]:
    """Each current that the plan sets, or puts to work by switching on."""
    already_set: set[str] = set()
    for effect in plan.effects():
        if effect.quantity == "current":
            already_set.add(effect.channel)
            yield effect.value
        elif may_switch_on(effect) and effect.channel not in already_set and has_current(plan, effect):
            yield plan.observe(plan.instrument().alias(), effect.channel, "current").value


def may_switch_on(effect: Effect) -> bool:
    return effect.quantity == "output" and effect.value != Value_Boolean(False)


def has_current(plan: Plan, effect: Effect) -> bool:
    """Observing a quantity that the channel lacks would refuse the plan."""
    own = (channel for channel in plan.instrument().channels() or [] if channel.name == effect.channel)
    return any(quantity.name == "current" for channel in own for quantity in channel.quantities)


def max_amperes(settings: str) -> float:
    return float(json.loads(settings).get("max_amperes", 3))
