"""Read-backs against a mock that takes 50 ms, through `evx pack verify-generated`, beside one request at a time.

python -m tests.benchmarks.readback [COUNT]
"""

import bisect
import http.client
import sys
import time

from tests.benchmarks.timing import target
from tests.support import servers
from tests.support.shop import CREATE, TOKEN, Desk, Shop
from tests.support.user import User

LATENCY_SECONDS = 0.05
TASKS = 50
PER_SECOND = 250


def one_at_a_time(shop, ids):
    """The floor for any sequential verifier: one open connection, and no other work."""
    connection = http.client.HTTPConnection("127.0.0.1", shop.server_port)
    for id in ids:
        connection.request("GET", f"/items/{id}", headers={"Authorization": f"Bearer {TOKEN}"})
        assert b"Probe" in connection.getresponse().read()


def timed(work, *arguments):
    started = time.perf_counter()
    return work(*arguments), time.perf_counter() - started


def main(count=1000):
    with Shop() as shop, servers.data_folder("readback") as folder:
        desk = Desk(User(folder), shop)
        desk.save(tasks=[CREATE | {"id": f"t{n}"} for n in range(TASKS)], rate_limit={"per_second": PER_SECOND})
        desk.plan("--attempts", count // TASKS)
        for number, attempt in enumerate(desk.attempts):
            desk.report({f"t{n}": {"gid": shop.add(name=f"Probe {attempt['ns'][0]}")} for n in range(TASKS)}, number)
        shop.intercept = lambda seen: time.sleep(LATENCY_SECONDS)
        (status, result), ours = timed(desk.verify)
        assert (status, result["counts"]["passed"], len(shop.seen)) == (0, count, count)
        times = sorted(seen.at for seen in shop.seen)
        busiest = max(bisect.bisect_left(times, at + 1) - index for index, at in enumerate(times))
        sample = list(shop.items)[:1000]
        theirs = timed(one_at_a_time, shop, sample)[1] * count / len(sample)
    target(
        f"{count:,} read-backs on a 50 ms mock",
        f"8x one at a time, at most {PER_SECOND} a second",
        f"{theirs / ours:.1f}x, {busiest} in the busiest second",
        theirs / ours >= 8 and busiest <= PER_SECOND,
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
