import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import ContextVar
from uuid import uuid4

import pytest

from agents import event_loop
from agents.event_loop import LoopBlocked, Threads, leaving_by, run_async
from approvals.core.log_context import working_on


async def running_loop():
    return asyncio.get_running_loop()


@pytest.fixture
def impatient(settings, monkeypatch):
    settings.HITL_LONGEST_STALL = 0.2
    monkeypatch.setattr(event_loop, "LOOK_EVERY_SECONDS", 0.1)


def test_what_is_made_on_import_serves_every_run():
    lock, arrived = asyncio.Lock(), asyncio.Barrier(20)

    async def work():
        await arrived.wait()
        async with lock:
            await asyncio.sleep(0.001)
        return await running_loop()

    with ThreadPoolExecutor(20) as runs:
        assert len(set(runs.map(lambda _: run_async(work()), range(20)))) == 1


def test_the_sync_code_of_many_runs_works_at_once():
    arrived = threading.Barrier(60, timeout=30)

    async def work():
        return await asyncio.gather(*(asyncio.to_thread(arrived.wait) for _ in range(60)))

    assert sorted(run_async(work())) == [*range(60)]


@pytest.mark.parametrize("error", [SystemExit, KeyboardInterrupt, ValueError])
def test_an_error_reaches_its_caller_and_leaves_the_loop_running(error):
    async def fail():
        raise error

    before = run_async(running_loop())
    with pytest.raises(error):
        run_async(fail())
    assert run_async(running_loop()) is before


def in_a_run(work, *, can_leave=False):
    with working_on(uuid4()), leaving_by(lambda: can_leave):
        return run_async(work)


def test_code_that_blocks_the_loop_keeps_it_and_the_others_leave_or_wait(impatient):
    waits, blocks, may_end = threading.Event(), threading.Event(), threading.Event()

    async def innocent():
        waits.set()
        await asyncio.sleep(60)

    async def block():
        blocks.set()
        may_end.wait(60)
        return await running_loop()

    with ThreadPoolExecutor(3) as runs:
        cut_off = runs.submit(in_a_run, innocent(), can_leave=True)
        waits.wait(60)
        blocker = runs.submit(in_a_run, block(), can_leave=True)
        blocks.wait(60)
        newcomer = runs.submit(in_a_run, running_loop())

        assert isinstance(cut_off.exception(60), LoopBlocked)
        assert wait([newcomer], 0.5).not_done
        may_end.set()
        assert blocker.result() is newcomer.result()


def test_sync_code_on_the_loop_can_run_async_code_of_its_own(impatient):
    async def outer():
        return run_async(running_loop()), await running_loop()

    inner, shared = in_a_run(outer())

    assert inner is not shared


def test_what_one_job_sets_in_a_context_variable_reaches_no_other():
    tenant, threads = ContextVar("tenant", default=None), Threads()

    for _ in range(20):
        threads.submit(tenant.set, "acme").result()
        assert threads.submit(tenant.get).result() is None
