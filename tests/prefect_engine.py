"""Runs each flow run whose id it reads, with Prefect's engine. See prefect_server.py."""

import json
import sys
import threading
from urllib.request import urlopen

from prefect import flow, get_client, task
from prefect.flow_engine import run_flow
from prefect.runtime import deployment


@task
def call_back(parameters):
    urlopen(f"{sys.argv[1]}/{deployment.id}", json.dumps(parameters).encode()).close()


@flow(validate_parameters=False)
def job(parameters):
    # The parameter `forgiving` makes it a flow that treats its task's failure as a warning.
    call_back(parameters, return_state=parameters.get("forgiving", False))


def execute(run_id):
    with get_client(sync_client=True) as client:
        run = client.read_flow_run(run_id)
    run_flow(job, run, {"parameters": run.parameters}, return_type="state")


for line in sys.stdin:
    threading.Thread(target=execute, args=[line.strip()], daemon=True).start()
