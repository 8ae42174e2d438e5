"""A bounded cache that threads share."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Cache(Generic[Value]):
    """Keeps the newest values within a budget, and always the very newest.

    Threads that want the same value wait for one of them to make it. Using a value does not renew it: in a
    pass over a slide, a tile that has just served its second window is the one least likely to serve again.

    >>> cache = Cache(budget=2, cost=len)
    >>> cache.get("a", lambda: "xx"), cache.get("a", lambda: "unused")
    ('xx', 'xx')
    >>> cache.get("b", lambda: "y"), cache.get("a", lambda: "again")
    ('y', 'again')
    """

    def __init__(self, budget: int, cost: Callable[[Value], int]) -> None:
        self._budget, self._cost, self._spent = budget, cost, 0
        self._values: dict[Hashable, Value] = {}
        self._coming: dict[Hashable, Future[Value]] = {}
        self._lock = threading.Lock()

    def get(self, key: Hashable, make: Callable[[], Value], *, keep: bool = True) -> Value:
        """The value for a key, made if need be. Failures are not remembered."""
        with self._lock:
            if key in self._values:
                return self._values[key]
            awaited = self._coming.get(key)
            if awaited is None and keep:
                promise = self._coming[key] = Future()
        if awaited is not None:
            return awaited.result()
        if not keep:
            return make()
        try:
            value = make()
            self._add(key, value)
            promise.set_result(value)
        except BaseException as error:
            promise.set_exception(error)
            raise
        finally:
            with self._lock:
                del self._coming[key]
        return value

    def _add(self, key: Hashable, value: Value) -> None:
        with self._lock:
            self._values[key] = value
            self._spent += self._cost(value)
            while self._spent > self._budget and len(self._values) > 1:
                self._spent -= self._cost(self._values.pop(next(iter(self._values))))
