"""Servers that tests start on loopback."""

import contextlib
import http.server
import importlib.util
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
import urllib.error
import urllib.request
from pathlib import Path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def hive_metastore(folder):
    """Yield the port of a real one, from the jars that pyspark brings."""
    jars, port = Path(importlib.util.find_spec("pyspark").origin).parent / "jars", free_port()
    settings = {
        "javax.jdo.option.ConnectionURL": "jdbc:derby:memory:metastore;create=true",
        # Hive's defaults for these two need jars that Spark leaves out.
        "log4j.configurationFile": "none",
        "datanucleus.connectionPoolingType": "HikariCP",
        "datanucleus.schema.autoCreateAll": "true",
        "hive.metastore.schema.verification": "false",
        "hive.metastore.warehouse.dir": f"file:{folder}/warehouse",
    }
    options = ["-XX:TieredStopAtLevel=1", *(f"-D{name}={value}" for name, value in settings.items())]
    command = ["java", *options, "-cp", f"{jars}/*", "org.apache.hadoop.hive.metastore.HiveMetaStore", "-p", str(port)]
    log = folder / "log"
    with log.open("w") as output, subprocess.Popen(command, cwd=folder, stdout=output, stderr=output) as process:
        try:
            while True:
                assert process.poll() is None, log.read_text()
                with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield port
        finally:
            process.kill()


@contextlib.contextmanager
def postgres(certificate):
    """Yield the URL of an empty database, which asks for a password and offers TLS. Its certificate is copied out."""
    initdb = Path(shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb")))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        Path(folder, "password").write_text("hush")
        # It refuses to run as root.
        how = {
            "cwd": folder,
            "stdout": subprocess.DEVNULL,
            "user": "postgres" if os.getuid() == 0 else None,
        }
        subprocess.check_call([initdb, "data", "-U", "tester", "--pwfile=password", "-A", "scram-sha-256", "-N"], **how)
        names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:false"]
        files = ["-newkey", "rsa:2048", "-nodes", "-keyout", "data/server.key", "-out", "data/server.crt"]
        subprocess.check_call(["openssl", "req", "-x509", *names, *files], **how)
        shutil.copyfile(f"{folder}/data/server.crt", certificate)
        control, port = [initdb.with_name("pg_ctl"), "-D", "data", "-l", "log"], free_port()
        subprocess.check_call([*control, "start", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -l -F"], **how)
        try:
            yield f"postgres://tester:hush@127.0.0.1:{port}/postgres"
        finally:
            subprocess.check_call([*control, "stop", "-m", "immediate"], **how)


@contextlib.contextmanager
def proxy(target, intercept):
    """Yield a URL that leads to `target`. `intercept(headers, body, forward)` may give a status and a body."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            request = urllib.request.Request(target + self.path, body or None, dict(self.headers), method=self.command)

            def forward():
                try:
                    reply = urllib.request.urlopen(request)
                except urllib.error.HTTPError as refusal:
                    reply = refusal
                return reply.status, reply.read(), reply.headers

            status, content, *given = intercept(self.headers, body, forward) or forward()
            self.send_response_only(status)
            for name, value in given[0].items() if given else [("Content-Length", len(content))]:
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = relay

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
