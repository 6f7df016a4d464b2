import asyncio

from indexer.base.errors import StoreError
from symserver.server.duty import Duty


def test_a_duty_outlives_errors_and_bugs(caplog):
    errors = [KeyError("a bug"), StoreError("no room")]

    async def main():
        has_succeeded = asyncio.Event()

        async def work():
            if errors:
                raise errors.pop()
            has_succeeded.set()

        task = asyncio.create_task(Duty("sweeping", work, pause=0.001).repeat())
        await asyncio.wait_for(has_succeeded.wait(), 30)
        task.cancel()

    asyncio.run(main())
    logged = [(record.getMessage(), bool(record.exc_info)) for record in caplog.records]
    assert logged == [("sweeping failed: no room", False), ("sweeping failed", True)]


def test_waking_a_duty_while_it_works_brings_one_more_run():
    runs = []

    async def main():
        async def work():
            runs.append(len(runs))
            if len(runs) == 1:
                duty.wake.set()

        duty = Duty("scanning", work, pause=None)
        task = asyncio.create_task(duty.repeat())
        await asyncio.sleep(0.05)
        task.cancel()

    asyncio.run(main())
    assert runs == [0, 1]
