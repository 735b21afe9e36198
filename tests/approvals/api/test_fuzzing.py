import hypothesis
import pytest
import schemathesis
from django.core.wsgi import get_wsgi_application
from hypothesis import strategies as st
from schemathesis import GenerationMode

from approvals.accounts.users import issue_token
from hitl_site.api import api
from tests.support.api import Api
from tests.support.desk import user
from tests.support.work import label, refund

ROUTES = [(m, path) for path, methods in api.get_openapi_schema()["paths"].items() for m in methods]


@pytest.mark.parametrize(("method", "path"), ROUTES)
def test_no_generated_request_gets_a_server_error(waiting, method, path):
    boss = user("boss", "admin")
    headers = {"Authorization": f"Bearer {issue_token(boss, 'test')}"}
    schema = schemathesis.openapi.from_wsgi(
        "/api/v1/openapi.json", get_wsgi_application(), headers=headers
    )
    # Random ids would only ever meet a 404.
    reviews = [waiting(refund()), waiting(label()), waiting({"args": {}}, "asker")]
    action = Api(boss).post("/actions", {"agent": "a", "tool": "b", "args": {}}).json()["id"]
    ids = {"runs": [reviews[0].run_id], "reviews": [r.pk for r in reviews], "actions": [action]}
    operation, statuses = schema[path][method], set()
    cases = st.one_of(*(operation.as_strategy(mode) for mode in GenerationMode))

    @hypothesis.seed(1)
    @hypothesis.settings(
        max_examples=30,
        deadline=None,
        database=None,
        suppress_health_check=[*hypothesis.HealthCheck],
    )
    @hypothesis.given(cases, st.sampled_from(ids.get(path.split("/")[3], [None])), st.booleans())
    def send(case, real_id, aims_well):
        if aims_well and "{id}" in path:
            case.path_parameters = {"id": str(real_id)}
        if aims_well and isinstance(case.body, dict):
            case.body |= {
                k: v for k, v in {"agent": "caller", "version": 1}.items() if k in case.body
            }
        status = case.call(headers=headers).status_code
        assert status < 500
        statuses.add(status)

    send()

    assert statuses - {401, 404}
