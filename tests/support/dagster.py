"""A real Dagster web server, with the code location that the Dagster pack expects."""

import contextlib

from tests.support import servers

_SETTINGS = """\
telemetry: {enabled: false}
run_coordinator: {module: dagster._core.run_coordinator, class: DefaultRunCoordinator}
"""
DEFINITIONS = """\
import dagster as dg

@dg.asset(partitions_def=dg.DynamicPartitionsDefinition(name="customers"))
def report(): ...

@dg.op
def hello(): ...

@dg.job(executor_def=dg.in_process_executor)
def hello_job():
    hello()

defs = dg.Definitions(assets=[report], jobs=[hello_job])
"""


@contextlib.contextmanager
def running_dagster():
    """Gives its address."""
    programs, port = servers.from_pypi("dagster==1.13.33", "dagster-webserver==1.13.33"), servers.free_port()
    with servers.data_folder("dagster") as folder:
        (folder / "dagster.yaml").write_text(_SETTINGS)
        (folder / "defs.py").write_text(DEFINITIONS)
        env = {"HOME": str(folder), "DAGSTER_HOME": str(folder), "DAGSTER_DISABLE_TELEMETRY": "1"}
        env |= {"PATH": f"{programs}:/usr/bin:/bin", "PYTHONPYCACHEPREFIX": str(programs.parent / "bytecode")}
        argv = [programs / "dagster-webserver", "-h", "127.0.0.1", "-p", str(port), "-f", "defs.py"]
        with servers.serving(argv, folder, env, f"http://127.0.0.1:{port}/server_info"):
            yield f"http://127.0.0.1:{port}"
