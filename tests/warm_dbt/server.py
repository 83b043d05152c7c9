"""Loads dbt, and forks for each client. It ends when its standard input does."""

import gc
import json
import os
import select
import socket
import socketserver
import sys
import threading
from pathlib import Path

from dbt.cli.main import cli, dbtRunner
from dbt_common.tests import enable_test_caching

OUTPUT = "{type: postgres, host: /nowhere, user: a, password: a, port: 1, dbname: a, schema: a}"
PROJECT = {
    "dbt_project.yml": "{name: warm, profile: warm}",
    "profiles.yml": f"warm: {{target: a, outputs: {{a: {OUTPUT}}}}}",
    "models/a.sql": "select 1 as id",
    "models/a.yml": "models: [{name: a, columns: [{name: id, data_tests: [unique]}]}]",
}


def warm_up():
    """A first parse builds dbt's schemas, and reads the adapter's macros."""
    enable_test_caching()
    Path("models").mkdir()
    for name, text in PROJECT.items():
        Path(name).write_text(text)
    # The static parser would start threads, which a fork would lack and wait for.
    quiet = ["--log-level=none", "--log-level-file=none"]
    parsed = dbtRunner().invoke(["parse", "--no-static-parser", *quiet])
    assert parsed.success, parsed.exception
    assert threading.active_count() == 1
    gc.freeze()


class Run(socketserver.StreamRequestHandler):
    def handle(self):
        _, streams, _, _ = socket.recv_fds(self.request, 1, 3)
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
        arguments, folder, variables = json.loads(self.rfile.readline())
        sys.argv = ["dbt", *arguments]
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(variables)
        threading.Thread(target=self._end_with_the_client, daemon=True).start()
        self.wfile.write(b"%d\n" % os.getpid())
        try:
            cli()
        except SystemExit as ending:
            sys.stdout.flush()
            self.wfile.write(b"%d\n" % (ending.code or 0))

    def _end_with_the_client(self):
        self.request.recv(1)
        os._exit(1)


class Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    pass


if __name__ == "__main__":
    warm_up()
    with Server("socket", Run) as server:
        print("ready", flush=True)
        while sys.stdin not in select.select([sys.stdin, server], [], [])[0]:
            server.handle_request()
            server.collect_children()
