"""The scheduler process. Any error ends it, and its supervisor starts another."""

from pathlib import Path

from sweeplaw.scheduler.announcing import Announcer
from sweeplaw.scheduler.collector import collect_files_forever
from sweeplaw.scheduler.heartbeat import Heartbeat
from sweeplaw.scheduler.searching import Searcher
from sweeplaw.scheduler.source import SqlPackSource
from sweeplaw.scheduler.supervisor import SchedulerOrders
from sweeplaw.store.database import Database
from sweeplaw.system.processes import before_exit, run_as_child, start_vital_thread
from sweeplaw_workers.loading import loading_libraries
from sweeplaw_workers.processes.pool import import_torch_once
from sweeplaw_workers.ray.logs import remove_old_logs_forever


def main(message: str, scratch: Path) -> None:
    orders = SchedulerOrders.model_validate_json(message)
    settings = orders.settings
    database = Database(settings, waits_for_server=True)
    heartbeat = Heartbeat(database, orders.scheduler_id)
    heartbeat.wait_for_lock(orders.predecessors)
    before_exit(heartbeat.release_lock)
    searcher = Searcher(settings, database)
    for work in (heartbeat.beat_forever, searcher.search_forever, lambda: remove_old_logs_forever(scratch)):
        start_vital_thread(work)
    start_vital_thread(Announcer(settings, database).announce_forever)
    start_vital_thread(lambda: collect_files_forever(database, orders.file_store.location))

    trains_here = settings.gpus or settings.cpus or (settings.cpus is None and not settings.ray_address)
    if trains_here:
        import_torch_once(scratch)
    # A scheduler that stands by needs no Ray.
    with loading_libraries():
        from sweeplaw_workers.ray import start
        from sweeplaw_workers.ray.driver import drive
        from sweeplaw_workers.ray.slots import Slots

    start_vital_thread(start.wait_until_ray_process_exits)
    if settings.ray_address and settings.ray:
        node = start.join(scratch, settings.cpus or 0, settings.gpus or 0, settings.ray)
        start.drive_from(node)
    else:
        node = start.start_head(scratch, settings.cpus, settings.gpus, settings.ray)
    start_vital_thread(lambda: start.wait_until_lost(node))

    slots = Slots(settings.packs_per_gpu, settings.idle_seconds, settings.reattach_seconds)
    drive(SqlPackSource(settings, database, heartbeat, searcher, orders.file_store), slots, scratch)


if __name__ == "__main__":
    run_as_child(main)
