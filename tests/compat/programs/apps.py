"""HTTP apps on Node, the JVM, Erlang and Rust."""

import shutil

from ..program import HERE, TOOLS, Debian, Program
from ..protocols import Http

DEBIAN_CRATES = ["--config", 'source.crates-io.replace-with="debian"',
                 "--config", 'source.debian.directory="/usr/share/cargo/registry"']


class Rendering(Http):
    def answers(self):
        page = self.answer("GET", "/render")
        assert page[0] == 200 and "<body>42</body>" in page[2], page
        return [*super().answers(), page]


def build_jetty(scratch):
    (scratch.dir / "lib").mkdir()
    for jar in ["servlet-api", "jetty9-server", "jetty9-http", "jetty9-io", "jetty9-util"]:
        shutil.copy(f"/usr/share/java/{jar}.jar", scratch.dir / "lib")
    scratch.run("javac", "-cp", "lib/*", "App.java")


def build_tokio(scratch):
    """Debian's own compiler and crates. The folder is kept, so that only the first run compiles."""
    project = TOOLS / "tokio"
    shutil.copytree(HERE / "apps/tokio", project, dirs_exist_ok=True)
    (project / "Cargo.lock").unlink(missing_ok=True)
    scratch.run("cargo", *DEBIAN_CRATES, "build", "--offline", cwd=project,
                env={"PATH": "/usr/bin:/bin", "CARGO_HOME": project / "home"})
    shutil.copy(project / "target/debug/server", scratch.dir)


PROGRAMS = [
    Program("express", "Express", Debian("node-express"), env={"NODE_PATH": "/usr/share/nodejs"}),
    Program("chromium", "Chromium, run by a Node app", Debian("chromium"), Rendering),
    Program("jetty", "Jetty", Debian("libjetty9-java"), prepare=build_jetty),
    Program("erlang", "Erlang's httpd", Debian("erlang-inets"), prepare=lambda scratch: scratch.run("erlc", "app.erl")),
    Program("tokio", "tokio, with hyper", Debian("librust-tokio-dev"), prepare=build_tokio),
]
