"""From a project to a running cluster: `init`, `-c Procfile`, and `import` of systemd units and PM2's --env."""

import json
import re

import pytest

from support.basics import SOURCE, free_port, wait_for
from support.client import request


def printed(me, service):
    return [json.loads(line)["text"] for line in me.kume("logs", service, "--json").stdout.splitlines()]


def test_init_writes_a_file_that_serves_and_overwrites_nothing(me):
    assert "package.json" in me.kume("init", check=2).stderr
    me.write("package.json", "{")
    assert "not JSON" in me.kume("init", check=2).stderr
    port = free_port()
    me.write("package.json", {"scripts": {"start": "node src/main.js"}})
    me.write("src/main.js", f"require('http').createServer((_, out) => out.end(process.env.WORD)).listen({port})")
    me.write(".env", "WORD=hello")
    me.kume("init")
    text = me.path("kume.yaml").read_text()
    assert len(text.splitlines()) <= 6 and me.home not in text
    me.kume("--detach")
    assert request(port).body == b"hello"
    me.write("Procfile", "other: sleep 1")
    assert "overwrites nothing" in me.kume("init", check=2).stderr
    me.run("ln", "-s", "elsewhere", "link.yaml")
    me.kume("init", "-c", "link.yaml", check=2)
    assert me.path("kume.yaml").read_text() == text and not me.path("elsewhere").exists()


def recipe(name):
    return re.search("  command: (.*)", (SOURCE / f"conf/examples/{name}.yaml").read_text())[1]


@pytest.mark.parametrize("files, expected", [
    ({"package.json": '{"scripts": {"start": "tsx app.ts"}}'}, [recipe("npm")]),
    ({"package.json": '{"main": "app.js"}', "app.js": ""}, [recipe("node")]),
    ({"package.json": '{"dependencies": {"next": "15"}}'}, [recipe("next")]),
    ({"manage.py": "", "mysite/wsgi.py": "", "mysite/celery.py": "", "package.json": "{}"},
     [recipe("django"), recipe("celery").replace("tasks", "mysite")]),
    ({"Gemfile": "gem 'puma'\ngem \"sidekiq\"", "config.ru": ""}, [*recipe("puma").split(), "sidekiq"]),
    ({"go.mod": "module x", "cmd/shop/main.go": ""}, ["go build -o bin/app ./cmd/shop", "pass: proxy"]),
    ({"Procfile": "clock: sleep 5", "package.json": "{}", ".env": ""}, ["sleep 5", "env_file: .env"]),
    ({"supervisord.conf": "[program:a]\ncommand=sleep 6"}, ["sleep 6"]),
    ({"ecosystem.config.js": "module.exports = {apps: [{script: 'a.js'}]}", "a.js": ""}, ["a.js"]),
])
def test_init_follows_the_recipes(shell_of, files, expected):
    me = shell_of("nobody")
    for name, text in files.items():
        me.write(name, text)
    me.kume("init")
    text = me.path("kume.yaml").read_text()
    assert [part for part in expected if part not in text] == [] and "dir:" not in text
    me.kume("check")


def test_a_procfile_runs_directly_and_reloads(me):
    me.write(".env", "WORD=hello\nPORT=4100")
    me.write("Procfile", "web: echo $WORD $PORT; exec sleep 600\nrelease: echo migrated\n")
    me.kume("-c", "Procfile", "--detach")
    wait_for(lambda: printed(me, "web") == ["hello 4100"] and printed(me, "release") == ["migrated"])
    web = me.pids("web")
    me.write("Procfile", me.path("Procfile").read_text() + "clock: sleep 600\n")
    me.kume("reload")
    assert me.pids("web") == web and len(me.pids("clock")) == 1
    me.write("Procfile", "web: sleep 1\nno colon\n")
    assert "Procfile:2:1" in me.kume("reload", check=2).stderr
    me.kume("shutdown")
    assert me.listed() == [] and not me.path("kume.yaml").exists()


def test_import_applies_a_pm2_environment(me):
    app = {"name": "app", "script": "echo $A $B $C; sleep 600", "min_uptime": 20, "env": {"A": 1, "B": 1, "C": 1},
           "env_production": {"B": 2}, "env_staging": {"A": 9}}
    me.write("pm2.json", {"apps": [app], "deploy": {"production": {"env": {"B": 3, "C": 3}}}})
    assert "production, staging" in me.kume("import", "pm2.json", "--env", "prod", check=2).stderr
    me.write("kume.yaml", me.kume("import", "pm2.json", "--env", "production").stdout)
    me.kume("--detach")
    wait_for(lambda: printed(me, "app") == ["1 2 3"])
    me.write("Procfile", "web: true")
    assert "is for a PM2 file" in me.kume("import", "Procfile", "--env", "production", check=2).stderr


def test_a_unit_with_a_dynamic_user_does_not_run_as_root(shell_of):
    root = shell_of("root")
    unit = root.write("app.service", "[Service]\nDynamicUser=yes\nExecStart=/bin/sleep 600\n")
    root.write("kume.yaml", root.kume("import", unit).stdout)
    root.kume("--detach")
    assert root.kume("exec", "app", "--", "id", "-un").stdout == "nobody\n"


def test_import_translates_a_systemd_unit(me):
    me.write("vars", "BOTH=file\nFLAGS=-a 'b c'\n")
    me.write("app.sh", 'printf "[%s]" "$@" "$BOTH" "$SPACED" "$(id -un)" "$PWD" "$(ulimit -n)" "$(cat made)"; echo\n'
                       "exec sleep 600\n")
    unit = me.write("shop@eu.service", f"""[Unit]
After=network.target postgresql.service
[Service]
User={me.user}
WorkingDirectory={me.home}
Environment=BOTH=unit "SPACED=x y"
Environment=OWN=z
EnvironmentFile={me.home}/vars
EnvironmentFile=-/no/such/file
ExecStartPre=/bin/sh -c 'echo before >made'
ExecStart=/bin/false
Restart=always
RestartSec=0.5
TimeoutStopSec=1min 5s
LimitNOFILE=222
ProtectSystem=full
""")
    me.write(unit + ".d/override.conf", """[Service]
ExecStart=
ExecStart=/bin/sh app.sh %i 100%% \\
# a comment
  $FLAGS ${SPACED} $SPACED a${OWN}b $$OWN "it's" $UNSET
""")
    imported = me.kume("import", unit)
    assert all(part in imported.stderr for part in ("ProtectSystem", "postgresql.service", "/no/such/file"))
    me.write("kume.yaml", imported.stdout)
    me.kume("--detach")
    wait_for(lambda: printed(me, "shop@eu"))
    assert printed(me, "shop@eu") == [
        f"[eu][100%][-a][b c][x y][x][y][azb][$OWN][it's][file][x y][{me.user}][{me.home}][222][before]"]
    assert "SIGKILL after 1m5s" in me.kume("describe", "shop@eu").stdout

    me.write("old.service", "[Service]\nType=forking\nExecStart=/bin/true\n")
    assert "foreground" in me.kume("import", "old.service", check=2).stderr
    me.write("web.service", "[Service]\nExecStart=/bin/true\n")
    me.write("web.socket", "[Socket]\nListenStream=8080\nListenStream=/run/web.sock\n")
    assert 'listen: ["[::]:8080", "unix:/run/web.sock"]' in me.kume("import", "web.service").stdout
