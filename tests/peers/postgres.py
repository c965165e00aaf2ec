"""Debian's PostgreSQL on loopback, with its files in a folder of its own."""

import contextlib
import os
import socket
import threading
from pathlib import Path

from support import free_port, run

# PostgreSQL refuses to run as root.
AS_ITS_USER = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"] if os.getuid() == 0 else []


class Postgres:
    def __init__(self, folder):
        self.programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
        self.folder = Path(folder)
        self.folder.chmod(0o777)
        self.port = free_port()
        self.address = f"postgres://toolgate@127.0.0.1:{self.port}"
        self.run("initdb", "--pgdata=data", "--username=toolgate", "--auth=trust", "--encoding=UTF8", "--no-sync")
        self.start()

    def run(self, program, *arguments, check=True):
        return run(*AS_ITS_USER, self.programs / program, *arguments, cwd=self.folder, check=check).stdout

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -N 300"
        self.run("pg_ctl", "start", "--pgdata=data", "--log=log", "--options", options)

    def stop(self):
        self.run("pg_ctl", "stop", "--pgdata=data", "--mode=immediate", check=False)

    def sql(self, statement):
        return self.run("psql", self.address + "/postgres", "-Atc", statement)


def pgbouncer_command(postgres, pool_mode):
    """Debian's PgBouncer before that server, with its defaults. It listens on the port that this also returns."""
    port = free_port()
    (postgres.folder / "users.txt").write_text('"toolgate" ""\n')
    settings = postgres.folder / "pgbouncer.ini"
    settings.write_text(
        f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_type = trust\nauth_file = {postgres.folder}/users.txt\npool_mode = {pool_mode}\n"
        # Each test has a database of its own, whose connections would stay open for ten minutes.
        "server_idle_timeout = 3\n"
    )
    return [*AS_ITS_USER, "/usr/sbin/pgbouncer", settings], port


class Relay:
    """Passes connections on to a port, until it is told to let those that are open fall silent."""

    def __init__(self, port):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"postgres://toolgate@127.0.0.1:{self.listener.getsockname()[1]}"
        self.sockets, self.silent = [], set()
        # While it is set, the connection that next sends this text falls silent before it is passed on.
        self.silence_at = None
        threading.Thread(target=self.accept, args=[port], daemon=True).start()

    def accept(self, port):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                server = socket.create_connection(("127.0.0.1", port))
                self.sockets += [client, server]
                for ends in [(client, server), (server, client)]:
                    threading.Thread(target=self.copy, args=ends, daemon=True).start()

    def copy(self, source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if self.silence_at and self.silence_at in data:
                    self.silence_at = None
                    self.silent |= {source, target}
                if source not in self.silent:
                    target.sendall(data)
            if source not in self.silent:
                target.shutdown(socket.SHUT_WR)

    def silence_all(self):
        self.silent |= set(self.sockets)

    def close(self):
        for each in [self.listener, *self.sockets]:
            each.close()
