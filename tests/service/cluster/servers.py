"""RabbitMQ, PostgreSQL and workers, each a child process on free loopback ports."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tests.brokers import Daemon, Process, listening, until
from tests.support import COMMAND, ROOT, free_port, missing_program

DEPLOY = ROOT / "deploy" / "rabbitmq"
USER, PASSWORD = "fleet", "s3cret-phrase"
# Erlang's schedulers spin while they wait for work, unless told not to.
_ERLANG = (
    "+S 1:1 +sbwt none +sbwtdcpu none +sbwtdio none -start_epmd false "
    "-kernel inet_dist_use_interface {127,0,0,1}"
)


def program(name, *folders):
    path = os.pathsep.join([os.environ["PATH"], *map(str, folders)])
    return shutil.which(name, path=path) or missing_program(name)


class Server(Process):
    """Its processes are one group, so that a signal reaches them all."""

    def __init__(self, command, log_path, **options):
        super().__init__(command, log_path, start_new_session=True, **options)

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        return self.process.wait(60)

    def await_line(self, text, times=1):
        until(lambda: self.log.count(text) >= times or self.process.poll() is not None, text)
        assert self.process.poll() is None, self.log


class RabbitNode(Server):
    def __init__(self, folder, name, peers, epmd_port, cookie):
        self.port, amqp, stream = free_port(), free_port(), free_port()
        self.url = f"mqtt://{USER}:{PASSWORD}@127.0.0.1:{self.port}?amqp={amqp}&stream={stream}"
        self.name, self.starts, self.folder = name, 0, folder / name.partition("@")[0]
        (self.folder / "conf.d").mkdir(parents=True)
        shutil.copy(DEPLOY / "streamfilter.conf", self.folder / "conf.d")
        shutil.copy(DEPLOY / "enabled_plugins", self.folder)
        settings = {
            "listeners.tcp.default": f"127.0.0.1:{amqp}",
            "mqtt.listeners.tcp.default": f"127.0.0.1:{self.port}",
            "stream.listeners.tcp.1": f"127.0.0.1:{stream}",
            "default_user": USER,
            "default_pass": PASSWORD,
            "anonymous_login_user": USER,
            "anonymous_login_pass": PASSWORD,
            "log.console": "true",
            "log.file": "false",
        } | {f"cluster_formation.classic_config.nodes.{i}": each for i, each in enumerate(peers)}
        lines = "".join(f"{key} = {value}\n" for key, value in settings.items())
        (self.folder / "conf.d" / "test.conf").write_text(lines)
        environment = os.environ | {
            "HOME": str(folder),
            "ERL_EPMD_PORT": str(epmd_port),
            "ERL_CRASH_DUMP_SECONDS": "0",
            "RABBITMQ_ALLOW_INPUT": "",
            "RABBITMQ_NODENAME": name,
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONFIG_FILES": str(self.folder / "conf.d"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(DEPLOY / "advanced.config"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.folder / "enabled_plugins"),
            "RABBITMQ_MNESIA_BASE": str(self.folder / "data"),
            "RABBITMQ_LOG_BASE": str(self.folder),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": f"{_ERLANG} -setcookie {cookie}",
        }
        super().__init__([program("rabbitmq-server")], self.folder / "log", env=environment)

    def start(self):
        self.starts += 1
        return super().start()

    def ready(self):
        self.await_line("Server startup complete", self.starts)


@contextmanager
def rabbitmq(folder, size=1):
    """Yield the nodes of a cluster, once all have started."""
    program("rabbitmq-server")
    names, port = [f"node{index}@localhost" for index in range(size)], free_port()
    epmd = [program("epmd"), "-port", str(port), "-address", "127.0.0.1"]
    with ExitStack() as stack:
        stack.enter_context(Server(epmd, folder / "epmd.log"))
        until(lambda: listening(port), "epmd")
        peers, cookie = names if size > 1 else [], secrets.token_hex()
        nodes = [stack.enter_context(RabbitNode(folder, n, peers, port, cookie)) for n in names]
        for node in nodes:
            node.ready()
        yield nodes


class Postgres(Server):
    def __init__(self, folder):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        server, self.port, self.starts = program("postgres", *debian), free_port(), 0
        self.url = f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        options = {"cwd": folder}
        if os.geteuid() == 0:  # it refuses to run as root
            options["user"] = "nobody"
            shutil.chown(folder, "nobody")
        (folder / "password").write_text(PASSWORD)
        initdb = [program("initdb", *debian), "-D", "data", "-U", USER, "--pwfile=password"]
        initdb += ["--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--no-sync"]
        subprocess.run(initdb, check=True, capture_output=True, **options)
        command = [server, "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        super().__init__(command, folder / "log", **options)

    def start(self):
        self.starts += 1
        super().start().await_line("ready to accept connections", self.starts)
        return self

    def kill(self):
        """Its children leave its group. On this signal it ends them, with no checkpoint."""
        return self.stop(signal.SIGQUIT)


@contextmanager
def postgresql():
    # Not under pytest's folder, which another user cannot enter.
    with tempfile.TemporaryDirectory() as folder, Postgres(Path(folder)) as server:
        yield server


class Worker(Process):
    """`streamfilter worker`. It is started without waiting, so that several start together."""

    await_log = Daemon.await_log

    def __init__(self, config, name, http="off", env=None):
        self.name = name
        command = [*COMMAND, "worker", config, "--name", name, "--http", http]
        environment = os.environ | (env or {})
        super().__init__(command, config.parent / f"{name}.log", cwd=ROOT, env=environment)
