from tests.support.api import Api
from tests.support.desk import user


def test_an_inputs_errors_do_not_describe_another_teams_workflow(desk, workflow):
    workflow("state_schema: {salary: int}\nnodes: [{name: a, run: return}]")
    desk.publish("agents: {flow: {groups: [hr]}}")
    body = {"agent": "flow", "input": {"salary": "high"}}

    replies = [Api(user(name, groups=[name])).post("/runs", body) for name in ("hr", "sales")]

    assert [reply.status_code for reply in replies] == [422, 403]
