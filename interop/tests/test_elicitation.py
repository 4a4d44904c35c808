"""Approval through the SDK's own elicitation, in both protocol generations."""

import pytest
from mcp.types import ElicitResult

from support.sim import start_sim


@pytest.mark.parametrize("approve", [True, False])
def test_the_user_decides_whether_a_sub_ohm_load_is_set(labgate, approve):
    shown = []

    async def person(_context, request):
        shown.append(request.message)
        return ElicitResult(action="accept", content={"approve": True}) if approve else ElicitResult(action="decline")

    with start_sim("plz405w") as load:
        asking = '[rules.kikusui-conductance]\nenforce = "ask"\n'
        (labgate.home / "labgate.toml").write_text(load.table("load", "kikusui-plz5w") + asking)
        with labgate.serve(person=person) as agent:
            if approve:
                assert agent.call("load_set", resistance_ohm=0.5)["approval"]["via"] == "elicitation"
            else:
                assert "did not approve" in agent.refusal("load_set", resistance_ohm=0.5)["error"]
        assert load.changes() == ([":CONDuctance 2", ":FUNCtion CR"] if approve else [])
    (message,) = shown
    assert all(part in message for part in ("PLZ405W", ":CONDuctance 2", "short circuit"))
