"""The slots of a sitting that have not started, in the order in which they get their chance."""

from collections import deque
from collections.abc import Iterable, Iterator

from evx.core.plan import Slot


class Backlog:
    """Of each lane only one slot is in line. One that has to wait steps aside, and holds up none but its like."""

    def __init__(self, slots: Iterable[Slot]) -> None:
        self._main: deque[Slot] = deque()
        self._aside: dict[object, deque[Slot]] = {}  # By what they wait for.
        self._lanes: dict[str, deque[Slot]] = {}  # Those behind the one whose turn it is.
        for slot in slots:
            if slot.lane and slot.lane in self._lanes:
                self._lanes[slot.lane].append(slot)
                continue
            self._main.append(slot)
            if slot.lane:
                self._lanes[slot.lane] = deque()

    def __len__(self) -> int:
        """The most that could start together."""
        return len(self._main) + sum(map(len, self._aside.values()))

    def lines(self) -> Iterator[deque[Slot]]:
        """The lines to take slots from, the longest waiting first."""
        self._aside = {key: line for key, line in self._aside.items() if line}
        yield from [*self._aside.values(), self._main]

    def step_aside(self, line: deque[Slot], key: object) -> bool:
        """Move the head of a line behind those that wait for the same. False when it is there already."""
        if (own := self._aside.setdefault(key, deque())) is not line:
            own.append(line.popleft())
        return own is not line

    def again(self, slot: Slot) -> None:
        self._main.appendleft(slot)

    def pass_turn(self, lane: str) -> bool:
        """Let the next slot of the lane into line. False when it has none left."""
        if more := bool(self._lanes[lane]):
            self._main.appendleft(self._lanes[lane].popleft())
        return more
