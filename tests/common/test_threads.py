import threading

import pytest

from streampr.common.threads import Workers, threaded_map


def test_results_keep_their_order_and_an_error_reaches_the_caller():
    results = threaded_map(lambda number: 6 // number, [1, 2, 3, 0, 6])
    assert [next(results) for _ in range(3)] == [6, 3, 2]
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_leaving_the_block_waits_for_the_calls_and_ends_the_threads():
    done = []
    with Workers(1, "test-worker") as workers:
        for number in range(50):
            workers.submit(done.append, number)
    assert done == list(range(50))
    assert "test-worker" not in [thread.name for thread in threading.enumerate()]


def test_calls_run_in_place_where_python_starts_no_thread(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert list(threaded_map(abs, [-1, -2])) == [1, 2]
