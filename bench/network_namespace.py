"""Isolates a benchmark in a network namespace that has only loopback."""

import os
import subprocess
import sys

NAMESPACE_VARIABLE = "MANNERLY_BENCH_INSIDE"


def enter_network_namespace(*extra_arguments: str) -> None:
    """Executes the script again, with `extra_arguments`, in a new namespace. Returns only in that second process."""
    if NAMESPACE_VARIABLE not in os.environ:
        environment = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
        command = ["unshare", "--net", "--map-root-user", sys.executable, *sys.argv, *extra_arguments]
        os.execvpe("unshare", command, environment | {NAMESPACE_VARIABLE: "1"})
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
