"""Hands its arguments, folder, variables, streams and signals to a fork of the server."""

import json
import os
import signal
import socket
import sys
from pathlib import Path

if __name__ == "__main__":
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(sys.argv[1])
        socket.send_fds(server, [b"."], [0, 1, 2])
        server.sendall(f"{json.dumps([sys.argv[2:], str(Path.cwd()), {**os.environ}])}\n".encode())
        replies = server.makefile()
        pid = int(replies.readline())
        signal.signal(signal.SIGINT, lambda number, _: os.kill(pid, number))
        sys.exit(int(replies.readline()))
