import ipaddress
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from sweeplaw.client import Client
from sweeplaw.web.server import running_service
from tests.support.harness import SWEEPLAW, descendants, serve
from tests.support.sweeps import small_spec, wait_for


def test_32_clients_submit_and_poll_during_a_sweep_without_an_error(database_url, tmp_path):
    def be_a_client(number):
        with Client(server.client.url) as client:
            *_, sweep = client.follow(client.submit(small_spec(2, lr=[0.1, 0.001 * (number + 1)])).id)
            client.best(sweep.id), client.sweeps(), client.export(sweep.id)
            return sweep.counts["completed"]

    with serve(tmp_path, "--cpus", 2, *(["--database-url", database_url] if database_url else [])) as server:
        server.wait_until_ready()
        long = server.client.submit(small_spec(8, steps=10**9, evaluations=10_000, width=[5, 6])).id
        with ThreadPoolExecutor(32) as threads:
            assert list(threads.map(be_a_client, range(32))) == [4] * 32
        assert server.client.sweep(long).counts["failed"] == 0


def test_schemathesis_finds_no_server_error(settings, database_url, tmp_path):
    with running_service(settings, train=False) as url, Client(url) as client:
        rows = [f"{lr},{size},{(size - 9 * lr) ** 2}" for lr in (1, 2) for size in (4, 8, 32)]
        table = "\n".join(["lr,batch_size,loss", *rows])
        known = client.import_results(table).id, client.submit(small_spec(batch_size=[2, 4])).id
        (tmp_path / "schemathesis.toml").write_text(
            f"[dictionaries.sweeps]\nvalues = {list(known)}\n"
            '[parameters]\n"path.sweep_id" = { dictionary = "sweeps", probability = 0.8 }\n'
        )
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{url}/openapi.json", "--seed=1"]
        command += [
            "--checks=not_a_server_error",
            "--max-examples=8",
            # These rate how efficiently specs are generated, and not the server.
            "--suppress-health-check=filter_too_much,too_slow",
            # The stricter database gets the longer list of edge cases.
            *([] if database_url else ["--phases=fuzzing"]),
            # They take the options of the fits, which are tried.
            "--exclude-path-regex=/figures$",
            "--exclude-method=DELETE",
            "--no-color",
            f"--header=Authorization: Bearer {settings.api_token()}",
        ]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def is_local(host):
    address = ipaddress.ip_address(host)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def test_the_server_and_its_children_hold_loopback_sockets_only(server):
    wait_for(server.client, small_spec())
    processes = [psutil.Process(server.process.pid), *descendants(server.process)]
    sockets = [each for process in processes for each in process.net_connections()]
    assert sum(each.status == "LISTEN" for each in sockets) > 4
    assert [
        each for each in sockets if not all(is_local(end.ip) for end in (each.laddr, each.raddr) if end)
    ] == []


def test_a_whole_run_never_names_an_address_beyond_loopback(tmp_path):
    """A probe is over too soon for a look at the open sockets to see it."""
    if not shutil.which("strace"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no strace on PATH")
    trace = tmp_path / "trace"
    command = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-e",
        "trace=bind,connect",
        "-o",
        trace,
        *SWEEPLAW,
        "run",
        "-",
    ]
    subprocess.run([*command, "--home", tmp_path, "--cpus", "1"], input=b"parameters: {steps: 5}", check=True)
    hosts = set(re.findall(r'inet_(?:addr\(|pton\(AF_INET6, )"([^"]+)"', trace.read_text()))
    assert hosts
    assert [host for host in hosts if not is_local(host)] == []
