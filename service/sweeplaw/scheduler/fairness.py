"""Which sweep gets the next worker, and which pack makes way for it.

Each device's slots are shared equally between users, and a user's by priority and then equally between
sweeps. What does not divide is had in turns.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import get_args

from sweeplaw.scheduler.shares import LEAST_TURN_SECONDS, Lease, Share
from sweeplaw_workers.protocol import Device, Worker

_TURN = 0.1
"""A user's turn, as a share of the time that they have had: switching gets rarer, and shares stay close."""


@dataclass
class _Account:
    start: float
    """A newcomer begins level with the others, and is owed nothing for the time before."""
    seconds: float = 0.0

    @property
    def clock(self) -> float:
        return self.start + self.seconds

    def is_owed_by(self, other: _Account) -> bool:
        return other.clock - self.clock > max(LEAST_TURN_SECONDS, _TURN * min(self.seconds, other.seconds))


class Fairness:
    def __init__(self) -> None:
        self._accounts: dict[tuple[str, Device], _Account] = {}
        self._counted_at = 0.0

    def count(self, shares: Sequence[Share], now: float) -> None:
        """Call this often, with the sweeps that train or could."""
        accounts = {}
        for device in get_args(Device):
            held = _slots_by_owner(shares, device)
            waiting = {
                each.owner for each in shares if each.backlog and (device == "gpu" or not each.resources.gpu)
            }
            for owner in waiting | set(+held):
                accounts[owner, device] = account = self._account(owner, device, held)
                account.seconds += held[owner] * (now - (self._counted_at or now))
        self._accounts, self._counted_at = accounts, now

    def _account(self, owner: str, device: Device, held: Counter[str]) -> _Account:
        clocks = (self._accounts[each, device].clock for each in +held if (each, device) in self._accounts)
        return self._accounts.get((owner, device)) or _Account(min(clocks, default=0.0))

    def in_turn(
        self, claimants: Sequence[Share], shares: Iterable[Share], device: Device, now: float
    ) -> list[Share]:
        if len(claimants) < 2:
            return list(claimants)
        held = _slots_by_owner(shares, device)
        return sorted(claimants, key=lambda share: self._place(share, device, held, now))

    def _place(self, share: Share, device: Device, held: Counter[str], now: float) -> tuple[float, ...]:
        of_its_owner = held[share.owner], self._account(share.owner, device, held).clock
        return *of_its_owner, -share.priority, len(share.leases), share.seconds(now)

    def pack_to_yield(self, shares: Sequence[Share], idle: Sequence[Worker], now: float) -> Lease | None:
        """For a sweep that has less than its share and finds no idle worker."""
        claimants = [
            share for share in shares if share.backlog and share.is_below_cap and not share.can_start(idle)
        ]
        if not claimants or len(shares) < 2:
            return None
        found = (self._on_device(claimants, shares, device, now) for device in get_args(Device))
        return next(filter(None, found), None)

    def _on_device(
        self, claimants: Sequence[Share], shares: Sequence[Share], device: Device, now: float
    ) -> Lease | None:
        held = _slots_by_owner(shares, device)
        own = {each.id: [it for it in each.leases.values() if it.worker.device == device] for each in shares}
        leaving = sum(lease.slots for leases in own.values() for lease in leases if lease.is_leaving(now))
        ranked = sorted(shares, key=lambda share: self._place(share, device, held, now))
        for claimant in (share for share in ranked if any(share is each for each in claimants)):
            # Those that are leaving may all go to it. It grows by doubling, so that it gets none in vain.
            if leaving >= min(len(claimant.leases) or 1, claimant.backlog.trainings):
                continue
            for holder in reversed(ranked):
                lead, is_overdue = self._lead(holder, claimant, device, held, now)
                for lease in reversed(own[holder.id]) if lead > 0 else ():
                    size = lease.slots if holder.owner != claimant.owner else 1
                    is_owed = lead - 2 * leaving > size or (lead == size and is_overdue and not leaving)
                    if is_owed and lease.is_settled(now) and claimant.wants(lease.worker):
                        return lease
        return None

    def _lead(
        self, holder: Share, claimant: Share, device: Device, held: Counter[str], now: float
    ) -> tuple[float, bool]:
        """How much more the holder has, and whether the claimant's turn has come."""
        if holder.owner != claimant.owner:
            theirs, own = (self._account(each.owner, device, held) for each in (holder, claimant))
            return held[holder.owner] - held[claimant.owner], own.is_owed_by(theirs)
        if holder.priority != claimant.priority:
            return float("inf") * (claimant.priority - holder.priority), True
        # With more sweeps than workers, turns double in length, so that switching costs little.
        is_overdue = not claimant.leases and holder.seconds(now) > 2 * claimant.seconds(now)
        return len(holder.leases) - len(claimant.leases), is_overdue


def _slots_by_owner(shares: Iterable[Share], device: Device) -> Counter[str]:
    held: Counter[str] = Counter()
    for share in shares:
        held[share.owner] += share.slots(device)
    return held
