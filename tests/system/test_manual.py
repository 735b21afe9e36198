"""The commands in docs/elsewhere.md, run as they are written."""

import json
import subprocess

from tests.support.manual import examples
from tests.support.servers import require_program
from tests.support.site import Site


def test_its_commands_take_a_call_from_proposal_to_outcome(tmp_path):
    require_program("curl", "curl")
    define, *commands = (x for x in examples("elsewhere.md", "sh")[0].splitlines() if x[0] != "#")
    submit, wait, claim, report = commands
    with Site(tmp_path).start() as site:
        env = site.env | {"API": f"{site.url}/api/v1", "SHOP": site.tokens["app"], "no_proxy": "*"}

        def send(command):
            script = ["bash", "-c", f"{define}\n{command}"]
            return json.loads(subprocess.check_output(script, env=env))

        env["ID"] = send(submit)["id"]
        (review,) = site.get("/reviews").json()["items"]
        site.decide(review, args={"order": "A1", "amount": 180})

        assert send(wait)["status"] == "approved"
        assert send(claim)["args"] == {"order": "A1", "amount": 180}
        assert send(report)["status"] == "succeeded"
