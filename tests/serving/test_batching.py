import asyncio
from contextlib import closing

import pytest

from tests.serving.scripted import PATIENCE, Scripted, scripted_guard, until
from treated.serving.batching import LONG_TEXT, PART_TEXTS, Batcher
from treated.serving.messages import Abandoned, GuardFailed, GuardHung, Overloaded, TimedOut


@pytest.fixture
def guard():
    guard = scripted_guard(Scripted())
    guard.classifier.batches.clear()
    return guard


def ask(batcher, texts, client="one", hung_up=None):
    return asyncio.ensure_future(batcher.verdicts(texts, client, hung_up or asyncio.Future()))


def run(scenario, guard, max_requests=256, timeout=PATIENCE):
    async def with_batcher():
        with closing(Batcher(guard, max_requests, timeout, on_hang=lambda: None)) as batcher:
            return await asyncio.wait_for(scenario(batcher), PATIENCE)

    return asyncio.run(with_batcher())


def answers(guard, requests, **options):
    async def at_once(batcher):
        asked = (ask(batcher, texts) for texts in requests)
        return await asyncio.gather(*asked, return_exceptions=True)

    return run(at_once, guard, **options)


def test_concurrent_requests_share_a_batch_and_each_gets_its_own_verdicts(guard):
    requests = [["good " * n, "bad " * n][: n % 3] for n in range(32)]
    given = answers(guard, requests)
    assert len(guard.classifier.batches) == 1
    assert given == list(map(guard, requests))


def test_a_failure_reaches_only_its_own_request_and_is_logged_without_the_text(guard, caplog):
    requests = [["great"], ["bad", "poison ivy"], ["awful"], ["good"], ["poison oak"]]
    first, second, third, fourth, fifth = answers(guard, requests)
    assert isinstance(second, GuardFailed) and isinstance(fifth, GuardFailed)
    assert first + third + fourth == guard(["great", "awful", "good"])
    assert "ValueError" in caplog.text and "scripted.py" in caplog.text
    assert "ivy" not in caplog.text


def test_a_small_request_overtakes_large_ones_even_of_its_own_client(guard):
    large = [*["great", "awful", "so so"] * 100, "x" * (LONG_TEXT + 1), "good", "bad"]
    given = answers(guard, [*[large] * 20, ["fine"]])
    assert "fine" in guard.classifier.batches[0]
    assert given[0] == guard(large)


def test_a_client_gains_nothing_by_sending_many_requests(guard):
    async def scenario(batcher):
        many = [ask(batcher, ["good"] * 10 * PART_TEXTS) for _ in range(20)]
        await asyncio.gather(*many, ask(batcher, ["bad"] * 10 * PART_TEXTS, "another"))

    run(scenario, guard)
    judged = [text for batch in guard.classifier.batches for text in batch]
    assert "bad" not in judged[22 * PART_TEXTS :]
    assert judged[: 20 * PART_TEXTS].count("good") >= 9 * PART_TEXTS


def test_a_long_text_holds_up_no_short_one(guard, hold):
    async def scenario(batcher):
        long = ask(batcher, [hold.text + " " * LONG_TEXT])
        await asyncio.to_thread(hold.wait)
        assert (await ask(batcher, ["great"]))[0].label == "positive"
        assert not long.done()
        hold.release()
        await long

    run(scenario, guard)


def test_a_bulky_request_takes_several_places_and_gives_way_to_a_small_one(guard):
    bulky = [" " * LONG_TEXT] * 30
    first, second = answers(guard, [bulky, bulky], max_requests=2)
    assert len(first) == 30 and isinstance(second, Overloaded)
    first, second = answers(guard, [bulky, ["good"]], max_requests=2)
    assert isinstance(first, Overloaded) and len(second) == 1


def test_a_client_that_fills_the_worker_shuts_out_only_itself(guard, hold):
    async def scenario(batcher):
        flood = [ask(batcher, [hold.text]) for _ in range(5)]
        await asyncio.to_thread(hold.wait)
        assert batcher.room.is_full_for("one") and not batcher.room.is_full_for("another")
        other = ask(batcher, ["great"] * 30, "another")
        await asyncio.sleep(0)
        hold.release()
        return await asyncio.gather(*flood, other, return_exceptions=True)

    refused = [isinstance(each, Overloaded) for each in run(scenario, guard, max_requests=4)]
    assert refused == [False, False, False, True, True, False]


@pytest.mark.parametrize("padding", ["", " " * LONG_TEXT], ids=["short", "long"])
def test_abandoned_requests_free_their_places_at_once_and_are_not_judged(guard, hold, padding):
    async def scenario(batcher):
        hung_up = asyncio.Future()
        flood = [ask(batcher, [hold.text + padding] * 100, hung_up=hung_up)]
        await asyncio.to_thread(hold.wait)
        flood += [ask(batcher, ["bad" + padding], hung_up=hung_up) for _ in range(3)]
        await asyncio.sleep(0)
        hung_up.set_result(None)
        assert set(map(type, await asyncio.gather(*flood, return_exceptions=True))) == {Abandoned}
        assert batcher.room.requests_of("one") == 0
        hold.release()
        await ask(batcher, ["good" + padding])

    run(scenario, guard)
    assert guard.classifier.batches[1:] == [["good" + padding]]


def test_those_who_wait_behind_a_hung_call_are_turned_away(guard, hold):
    async def scenario(batcher):
        asked = [ask(batcher, [hold.text] * PART_TEXTS) for _ in range(3)]
        return await asyncio.gather(*asked, return_exceptions=True)

    assert list(map(type, run(scenario, guard, timeout=0.1))) == [TimedOut, TimedOut, GuardHung]


def test_a_long_text_has_more_time(guard, hold, caplog):
    async def scenario(batcher):
        ask(batcher, [hold.text.ljust(1_000_000)]).add_done_callback(lambda done: done.exception())
        await asyncio.to_thread(until, lambda: batcher.hung)

    run(scenario, guard, timeout=0.01)
    assert "not answered in 0.1 seconds" in caplog.text
