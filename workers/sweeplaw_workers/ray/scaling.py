"""Fitting the cluster to the work: idle slots are given back, and Ray's autoscaler hears of the demand."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from ray.autoscaler.sdk import request_resources

from sweeplaw_workers.protocol import Demand, Device, Node

_MOST_BUNDLES = 5_000


class Room:
    """How many trials there should be on each device. It outlasts a Tuner."""

    def __init__(self, packs_per_gpu: int) -> None:
        self._packs_per_gpu = packs_per_gpu
        self.slots: Counter[Device] = Counter()
        self.resting: Counter[Device] = Counter()
        self._bundles: list[dict[str, int]] | None = None

    @property
    def awake(self) -> Counter[Device]:
        return self.slots - self.resting

    def recount(self, nodes: Iterable[Node]) -> None:
        before, self.slots = self.slots, Counter()
        for node in nodes:
            self.slots[node.device] += node.slots
        self.slots = +self.slots
        # A node that has gone by agreement took resting slots along.
        self.resting = (self.resting - (before - self.slots)) & self.slots

    def rest(self, device: Device) -> None:
        self.resting[device] += 1

    def wake(self, demand: Sequence[Demand], starting: Counter[Device]) -> None:
        for device in list(self.resting):
            wanted = sum(
                each.waiting * max(math.ceil(each.gpus * self._packs_per_gpu), each.cores)
                for each in demand
                if device == "gpu" or not each.gpus
            )
            self.resting -= Counter({device: max(wanted - starting[device], 0)})

    def tell_the_autoscaler(self, demand: Sequence[Demand]) -> None:
        """If there is one, it keeps enough nodes for these bundles, as far as its own limits allow."""
        bundles = [
            # A node with GPUs offers no cores, so that no trial of another kind lands on it.
            {"GPU": math.ceil(each.gpus)} if each.gpus else {"CPU": each.cores}
            for each in demand
            for _ in range(min(math.ceil(each.lasting * min(each.gpus or 1, 1)), _MOST_BUNDLES))
        ][:_MOST_BUNDLES]
        if bundles != self._bundles:
            self._bundles = bundles
            request_resources(bundles=bundles)
