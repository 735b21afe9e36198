"""The client that the manual of 0.1 gave to copy."""

import time

import httpx


def with_review(api: httpx.Client, tool, **args):
    """Run `tool` once it is approved. Returns its result, or text for the model."""
    call = {"agent": "billing", "tool": tool.__name__, "args": args}
    action = api.post("/actions", json=call).raise_for_status().json()
    path = f"/actions/{action['id']}"
    while (claim := api.post(f"{path}/claim")).status_code == 409:
        action = api.get(path).raise_for_status().json()
        if action["status"] not in ("pending", "approved"):
            return f"Not run ({action['status']}): {action['reason']}"
        time.sleep(1)
    approved = claim.raise_for_status().json()["args"]  # with the reviewer's edits
    try:
        result = tool(**approved)
    except Exception as error:
        api.post(f"{path}/outcome", json={"status": "failed", "result": str(error)})
        raise
    api.post(f"{path}/outcome", json={"status": "succeeded", "result": result})
    return result
