import threading
from concurrent.futures import ThreadPoolExecutor

from treated import Guard
from treated.detectors.combined.normalize.normalizer import Normalizer
from treated.lazy import cached_property


def test_a_value_is_computed_once():
    class Counting:
        calls = 0

        @cached_property
        def value(self):
            self.calls += 1
            return [self.calls]

    counting = Counting()
    assert counting.value is counting.value
    assert counting.calls == 1


def test_a_slow_text_holds_no_other_thread(toy_splits, monkeypatch):
    texts = [example.text for example in toy_splits.train]
    guard = Guard.calibrate(
        lambda texts: [[0.2, 0.8] if "good" in text else [0.7, 0.3] for text in texts],
        texts,
        lexicons=[],
    )
    stuck, released, clean = threading.Event(), threading.Event(), Normalizer.clean

    def slowly(reader, text):
        if text == "slow":
            stuck.set()
            released.wait()
        return clean(reader, text)

    monkeypatch.setattr(Normalizer, "clean", slowly)
    with ThreadPoolExecutor(2) as pool:
        try:
            pool.submit(guard, ["slow"])
            assert stuck.wait(60)
            assert pool.submit(guard, ["a good film"]).result(60)[0].label == 1
        finally:
            released.set()
