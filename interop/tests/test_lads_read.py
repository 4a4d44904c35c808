"""The tools that only read."""

from collections.abc import Iterator

import pytest

from support.bench import ALIAS, LONG_TEMPLATE, LOWER_CHAMBER, RHEOMETER, SHORT_TEMPLATE, UPPER_CHAMBER
from support.labgate import Agent, Json
from support.lads_server import LadsServer


@pytest.fixture(autouse=True)
def reading_changes_nothing(server: LadsServer) -> Iterator[None]:
    yield
    assert server.report().changes == []


def units_of(agent: Agent, device_index: int) -> list[Json]:
    return list(agent.call("lads_get_functional_units", alias=ALIAS, device_index=device_index)["functional_units"])


def test_devices_come_in_browse_name_order_without_other_nodes(agent: Agent) -> None:
    keys = ("index", "browse_name", "display_name", "manufacturer", "model", "serial_number", "state")
    devices = agent.call("lads_list_devices", alias=ALIAS)["devices"]
    assert [tuple(device[key] for key in keys) for device in devices] == [
        (0, "Incubator", "Two-chamber incubator", "labgate tests", "IN-2", "IN-0007", "Operate"),
        (1, "Rheometer", "Rheometer (bench 2)", "labgate tests", "RH-20", "RH-0042", "Operate"),
    ]


def test_units_and_functions_come_once_each_in_browse_name_order(agent: Agent) -> None:
    units = units_of(agent, 0)
    assert [(unit["index"], unit["browse_name"], unit["state"]) for unit in units] == [
        (0, "Lower Chamber", "Stopped"),
        (1, "Upper Chamber", "Stopped"),
    ]
    functions = units[1]["functions"]
    assert [(each["index"], each["browse_name"]) for each in functions] == list(
        enumerate(["Door", "Heater", "Temperature"])
    )
    assert len({each["kind"] for each in functions}) == 3


def test_a_sensor_is_read_from_the_unit_that_was_asked_for(agent: Agent) -> None:
    lower = agent.call("lads_get_sensor_value", **LOWER_CHAMBER, function_index=0)
    upper = agent.call("lads_get_sensor_value", **UPPER_CHAMBER, function_index=2)
    assert (lower["function"], lower["value"], lower["unit"]) == ("Temperature", 30, "°C")
    assert (upper["function"], upper["value"], upper["unit"]) == ("Temperature", 37, "°C")
    assert upper["quality"].lower() == "good"


def test_names_work_in_place_of_indices(agent: Agent) -> None:
    place = {"alias": ALIAS, "device": "Rheometer", "unit": "Measuring Head"}
    assert agent.call("lads_get_sensor_value", **place, function="Temperature")["value"] == 23.5


def test_an_uncertain_value_says_so(agent: Agent) -> None:
    (unit,) = units_of(agent, 1)
    (index,) = (each["index"] for each in unit["functions"] if each["browse_name"] == "Viscosity")
    reading = agent.call("lads_get_sensor_value", **RHEOMETER, function_index=index)
    assert (reading["value"], reading["unit"]) == (0, "mPa·s")
    assert reading["quality"].lower().startswith("uncertain")


def test_an_index_past_the_end_is_an_error_and_the_next_call_works(agent: Agent) -> None:
    agent.refusal("lads_get_state", alias=ALIAS, device_index=2, unit_index=0)
    assert agent.call("lads_get_state", **RHEOMETER)["state"] == "Stopped"


def test_a_declared_method_that_cannot_be_called_is_listed_apart(agent: Agent) -> None:
    listed = agent.call("lads_get_state_machine_methods", **RHEOMETER)
    assert sorted(listed["methods"]) == ["Abort", "Clear", "StartProgram", "Stop"]
    assert listed["not_executable"] == ["Start"]


def test_templates_come_with_their_descriptions(agent: Agent) -> None:
    templates = agent.call("lads_list_program_templates", **RHEOMETER)["templates"]
    assert [(template["name"], template["description"]) for template in templates] == [
        (SHORT_TEMPLATE, "A short ramp. Property Speed is in r/min."),
        (LONG_TEMPLATE, "Holds the sample for an hour."),
    ]


def test_a_unit_that_has_not_run_has_no_results(agent: Agent) -> None:
    assert agent.call("lads_list_results", **RHEOMETER)["results"] == []
