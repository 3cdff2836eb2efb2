"""Programs from npm and conda-forge, which only `./dev compat` runs."""

from ..downloads import CondaForge, Npm
from ..program import Program
from ..protocols import SocketIo
from ..queues import Celery

NEXT = Npm({"next": "16.5.3", "react": "19.3.1", "react-dom": "19.3.1"})
SOCKET_IO = Npm({"socket.io": "4.8.4", "socket.io-client": "4.8.4"})
DOTNET = CondaForge({"dotnet-aspnetcore": "10.0.0", "dotnet-sdk": "10.0.100"}, "lib/dotnet")


def build_next(scratch):
    """The bundler refuses a node_modules that is a link to somewhere outside the app."""
    scratch.run("cp", "--archive", NEXT.dir / "node_modules", ".")
    scratch.run("node_modules/.bin/next", "build")


def build_kestrel(scratch):
    """The app needs no package, so the only source of packages is an empty folder."""
    (scratch.dir / "packages").mkdir()
    scratch.run("dotnet", "publish", "source", "--source", "packages", "--output", ".", "--disable-build-servers",
                env={**scratch.env, "DOTNET_CLI_HOME": scratch.dir, "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
                     "DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE": "1", "DOTNET_GENERATE_ASPNET_CERTIFICATE": "0"})


PROGRAMS = [
    Program("next", "Next.js", NEXT, prepare=build_next, env={"NEXT_TELEMETRY_DISABLED": "1"}),
    Program("socket.io", "Socket.IO", SOCKET_IO, SocketIo,
            prepare=lambda scratch: (scratch.dir / "node_modules").symlink_to(SOCKET_IO.dir / "node_modules")),
    Program("bun", "Bun", Npm({"bun": "1.5.0"}), env={"DO_NOT_TRACK": "1"}),
    Program("deno", "Deno", Npm({"deno": "2.9.6"}), env={"DENO_NO_UPDATE_CHECK": "1"}),
    Program("kestrel", "Kestrel (ASP.NET Core)", DOTNET, prepare=build_kestrel),
    # Debian's Celery 5.2 loses the job that Redis hands it while it shuts down, under any manager or none.
    Program("celery", "Celery", CondaForge({"celery": "5.6.3", "redis-py": "6.4.0"}, "bin"), Celery),
]
