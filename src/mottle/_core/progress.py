"""Progress and messages. They go to the ``mottle`` logger, and the command line draws them."""

import logging
import time
from dataclasses import dataclass, field

log = logging.getLogger("mottle")


@dataclass(eq=False)
class Progress:
    """A count of work done, sent with each change as the ``progress`` attribute of a debug record."""

    description: str
    total: int | None
    done: int = 0
    started: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        self.advance(0)

    def advance(self, amount: int = 1) -> None:
        self.done += amount
        log.debug("%s: %d of %s", self.description, self.done, self.total, extra={"progress": self})
