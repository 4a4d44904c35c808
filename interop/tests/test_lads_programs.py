"""Starting and ending programs, judged by what the server received."""

from support.bench import (
    LONG_TEMPLATE,
    PROPERTIES,
    RHEOMETER,
    SAMPLES,
    SHORT_TEMPLATE,
    UPPER_CHAMBER,
    wait_until_stopped,
)
from support.labgate import Agent
from support.lads_server import LadsServer


def test_a_program_runs_and_its_arguments_read_back_as_sent(agent: Agent, server: LadsServer) -> None:
    started = agent.call(
        "lads_start_program",
        **RHEOMETER,
        template_name=SHORT_TEMPLATE,
        properties=PROPERTIES,
        samples=SAMPLES,
        supervisory_job_id="job-7",
        supervisory_task_id="task-3",
    )
    report = server.report()
    assert report.changes == [
        {"object": "Rheometer/FunctionalUnitSet/Measuring Head/FunctionalUnitState", "method": "StartProgram"}
    ]
    (run,) = report.runs
    assert (run["template"], run["job_id"], run["task_id"]) == (SHORT_TEMPLATE, "job-7", "task-3")
    assert sorted((pair["Key"], pair["Value"]) for pair in run["properties"]) == sorted(PROPERTIES.items())
    assert run["samples"] == SAMPLES
    assert (started["invocation"]["status"], started["invocation"]["run_id"]) == ("Good", run["run_id"])
    assert not started["placeholder_sample"]

    wait_until_stopped(agent, RHEOMETER)
    (result,) = agent.call("lads_list_results", **RHEOMETER)["results"]
    assert (result["name"], result["properties"], result["samples"]) == (run["run_id"], PROPERTIES, SAMPLES)
    assert (result["supervisory_job_id"], result["supervisory_task_id"]) == ("job-7", "task-3")
    assert result["started"] < result["stopped"]


def test_without_samples_one_placeholder_is_sent(agent: Agent, server: LadsServer) -> None:
    for no_samples in ({}, {"samples": []}):
        server.reset()
        started = agent.call("lads_start_program", **RHEOMETER, template_name=SHORT_TEMPLATE, **no_samples)
        report = server.report()
        assert report.crashes == []
        assert [len(run["samples"]) for run in report.runs] == [1]
        assert started["placeholder_sample"]


def test_a_template_that_is_not_an_exact_match_is_refused_unsent(agent: Agent, server: LadsServer) -> None:
    for name in ("Flow Curve", SHORT_TEMPLATE.lower(), f"{SHORT_TEMPLATE} ", "Overnight"):
        refusal = agent.refusal("lads_start_program", **RHEOMETER, template_name=name, samples=SAMPLES)
        assert sorted(refusal["valid_templates"]) == [SHORT_TEMPLATE, LONG_TEMPLATE]
    assert server.report().changes == []


def test_an_undeclared_or_non_executable_method_is_refused_unsent(agent: Agent, server: LadsServer) -> None:
    for name in ("ArbitraryExec", "Start"):
        refusal = agent.refusal("lads_call_state_machine_method", **RHEOMETER, method_name=name)
        assert "Stop" in refusal["valid_methods"]
        assert name not in refusal["valid_methods"]
    assert server.report().changes == []


def test_stop_ends_the_run_of_that_unit_alone(agent: Agent, server: LadsServer) -> None:
    agent.call("lads_start_program", **RHEOMETER, template_name=LONG_TEMPLATE, samples=SAMPLES)
    assert agent.call("lads_start_program", **UPPER_CHAMBER, template_name="Overnight")["state"] == "Running"

    stopped = agent.call("lads_call_state_machine_method", **UPPER_CHAMBER, method_name="Stop")
    assert (stopped["invocation"]["status"], stopped["state"]) == ("Good", "Stopped")
    assert server.report().calls[2:] == [
        {"object": "Incubator/FunctionalUnitSet/Upper Chamber/FunctionalUnitState", "method": "Stop"}
    ]
    assert agent.call("lads_get_state", **RHEOMETER)["state"] == "Running"


def test_an_unfinished_result_has_no_stop_time_until_it_is_aborted(agent: Agent, server: LadsServer) -> None:
    agent.call("lads_start_program", **RHEOMETER, template_name=LONG_TEMPLATE, samples=SAMPLES)
    assert agent.call("lads_list_results", **RHEOMETER)["results"][0]["stopped"] is None

    assert agent.call("lads_call_state_machine_method", **RHEOMETER, method_name="Abort")["state"] == "Aborted"
    assert agent.call("lads_list_results", **RHEOMETER)["results"][0]["stopped"]
    assert server.report().methods == ["StartProgram", "Abort"]


def test_a_call_that_the_server_rejects_reports_its_status_and_is_not_repeated(
    agent: Agent, server: LadsServer
) -> None:
    failure = agent.refusal("lads_call_state_machine_method", **RHEOMETER, method_name="Stop")
    assert "BadInvalidState" in str(failure)
    assert server.report().methods == ["Stop"]
