"""Names on the test server (lads-server/bench.js), as tool arguments."""

import time

from support.labgate import PATIENCE_S, Agent, Json

ALIAS = "bench"

# Indices follow browse-name order, which is the reverse of the server's.
LOWER_CHAMBER: Json = {"alias": ALIAS, "device_index": 0, "unit_index": 0}
UPPER_CHAMBER: Json = {"alias": ALIAS, "device_index": 0, "unit_index": 1}
RHEOMETER: Json = {"alias": ALIAS, "device_index": 1, "unit_index": 0}

SHORT_TEMPLATE = "Flow Curve (25 °C)"
LONG_TEMPLATE = "Soak (1 h)"

PROPERTIES = {"Speed": "30", "Note": 'µ-scale, "quoted"\nsecond line', "Empty": ""}
SAMPLES = [
    {"ContainerId": "rack-1", "SampleId": "oil-é", "Position": "A1", "CustomData": "η at 25 °C"},
    {"ContainerId": "rack-2", "SampleId": "blank", "Position": "B7", "CustomData": ""},
]


def wait_until_stopped(agent: Agent, unit: Json) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while (state := agent.call("lads_get_state", **unit)["state"]) != "Stopped":
        assert time.monotonic() < deadline, f"the unit is still {state}"
        time.sleep(0.05)
