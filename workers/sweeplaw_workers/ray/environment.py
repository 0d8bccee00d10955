"""The variables that a process needs before it imports Ray. Ray's own children inherit them."""

from sweeplaw_workers.ray.addresses import Address, is_loopback

START_TIMEOUT_SECONDS = 600
"""For each stage of Ray's start-up. Its defaults of 30 to 60 s expire on a loaded machine."""

_FIXED = {
    "RAY_gcs_server_port_wait_time_s": str(START_TIMEOUT_SECONDS),
    "RAY_raylet_start_wait_time_s": str(START_TIMEOUT_SECONDS),
    "RAY_worker_register_timeout_seconds": str(START_TIMEOUT_SECONDS),
    "RAY_agent_register_timeout_ms": str(1000 * START_TIMEOUT_SECONDS),
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ROTATION_MAX_BYTES": str(10 * 2**20),
    "RAY_ROTATION_BACKUP_COUNT": "1",
    "RAY_AUTH_MODE": "token",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # Tune's actors would not use the workers that Ray starts in advance.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    # Even when silent, Tune's newer output counts the cluster's resources after every event.
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_INIT": "1",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    # SQL holds all that is needed to resume, so Tune's snapshots would be wasted work.
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    # The searcher itself keeps the trials down to one for each slot.
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",
    "OMP_NUM_THREADS": "1",
}


def ray_environment(token: str, cluster: Address | None = None) -> dict[str, str]:
    beyond_loopback = cluster is not None and not is_loopback(cluster.host)
    # Despite its name, this is what keeps every listener on loopback, on Linux too.
    return _FIXED | {"RAY_AUTH_TOKEN": token, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": str(int(beyond_loopback))}
