"""Debian's PostgreSQL on loopback, with its files in a folder of its own."""

import os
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
