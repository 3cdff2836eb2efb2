"""The configuration, as the real supervisor reads it."""

import json
import re

import jsonschema
import pytest
import yaml

from support.basics import SOURCE, free_port
from support.reports import Reports

AWKWARD = ["100%", "%(here)s", "$$", "$HOME", "it's", '"quoted"', "a,b", "a #b",
           "two\nlines", "no", "010", "çğİış"]
TWO_SERVICES = """\
state_dir: state
services:
  first:
    command: sleep 600
  second:
    command: "sleep 601"
"""


def test_values_arrive_as_typed(cluster):
    reports = Reports(cluster)
    cluster.script("app.env", "\ufeffexport A=100% a,b#c $$ # note\r\nB=\"x\r\ny\"\r\nC='$$'\r\n")
    written = [value if value.isalnum() else json.dumps(value) for value in AWKWARD]
    cluster.config.write_text(f"""\
state_dir: state
services:
  app:
    command: [./self_report, {", ".join(written)}]
    env_file: app.env
    env: {{{", ".join(f"V{i}: {value}" for i, value in enumerate(written))}}}
""", encoding="utf-8-sig")
    cluster.start()

    [report] = reports.take(1)
    expected = [value.replace("$$", "$") for value in AWKWARD]
    assert report.argv[1:] == expected
    assert [report.env[f"V{i}"] for i in range(len(AWKWARD))] == expected
    assert [report.env[name] for name in "ABC"] == ["100% a,b#c $$", "x\ny", "$$"]


def test_templates_expand_for_each_worker(cluster):
    reports = Reports(cluster)
    port = free_port()
    for slot in "01":
        (cluster.dir / f"slot{slot}").mkdir()
    cluster.start({"app": {
        "command": f"{reports.program} ${{KUME_WORKER}} '${{KUME_SERVICE}} ${{PORT}}' ${{UNSET:-a b}}",
        "workers": 2, "listen": port, "min_uptime": "10ms", "pass": "activation", "dir": "slot${KUME_WORKER}",
        "inherit_env": ["REPORTS", "KUME_TEST"], "env": {"DATA": "${KUME_STATE_DIR}/${KUME_PEER}"}}})

    for slot, report in enumerate(reports.take(2)):
        assert report.argv[1:] == [str(slot), f"app {port}", "a", "b"]
        assert report.cwd == str(cluster.dir / f"slot{slot}")
        assert report.env["DATA"] == f"{report.env['KUME_STATE_DIR']}/{report.env['KUME_PEER']}"
        assert "XDG_STATE_HOME" not in report.env


def test_check_reports_every_error(cluster):
    cluster.config.write_text("""\
services:
  web:
    command: serve ${NO_SUCH_VARIABLE}
    wokers: 2
  job:
    command: dump | gzip
    env_file: missing.env
""")
    errors = cluster.run("check", check=2).output
    assert re.findall(r"kume\.yaml:(\d+:\d+):", errors) == ["3:14", "4:5", "6:14", "7:15"]
    for cause in ("NO_SUCH_VARIABLE is not set", 'did you mean "workers"?', "shell: true", "missing.env"):
        assert cause in errors
    assert not cluster.processes()


def test_check_and_start_up_name_shell_syntax_that_stays_as_typed(cluster):
    reports = Reports(cluster)
    cluster.write({"app": {"command": f"{reports.program} --port $PORT ~/data", "min_uptime": "10ms",
                           "env": {"PATH": "/opt/venv/bin:$PATH"}}})
    outputs = [cluster.run(*command).stderr for command in (["check"], ["check", "--strict"], ["--detach"])]
    for output in (*outputs, cluster.run("events").stdout):
        for advice in ("write ${PORT}", "write ${PATH}", "write ${HOME}"):
            assert advice in output
    assert reports.take(1)[0].argv[1:] == ["--port", "$PORT", "~/data"]


def test_a_broken_file_changes_nothing_on_reload(cluster):
    cluster.config.write_text(TWO_SERVICES)
    cluster.start()
    before = cluster.pids("first") + cluster.pids("second")
    assert len(before) == 2

    for text, cause in [("", "empty"),
                        (TWO_SERVICES + "    wokers: 2\n", "wokers"),
                        (TWO_SERVICES[:-3] + "\n", "never closed"),
                        (TWO_SERVICES.partition("  second")[0], "--prune")]:
        cluster.config.write_text(text)
        refused = cluster.run("reload", check=None)
        assert refused.returncode != 0 and cause in refused.output
        assert cluster.pids("first") + cluster.pids("second") == before


@pytest.fixture(scope="module")
def schema():
    document = json.loads((SOURCE / "conf/kume.schema.json").read_text())
    jsonschema.Draft7Validator.check_schema(document)
    return jsonschema.Draft7Validator(document)


def test_the_schema_accepts_the_examples(schema):
    texts = [path.read_text() for path in (SOURCE / "conf").rglob("*.yaml") if path.name != "alerts.yaml"]
    texts += re.findall(r"```yaml\n(.*?)```", (SOURCE / "docs/reference/configuration.md").read_text(), re.S)
    for text in texts:
        # PyYAML follows YAML 1.1, where a bare `on` is a boolean.
        schema.validate(yaml.safe_load(re.sub(r"\bon:", '"on":', text)))


@pytest.mark.parametrize("keys, valid", [
    ({"workers": "auto", "stop_timeout": "1m30s", "restart_delay": 0, "x-note": 1}, True),
    ({"workers": "3", "autostart": "no", "nice": "${NICE:-1}", "limits": {"nofile": "1:2"}}, True),
    ({"listen": [80, {"address": "unix:a", "mode": "0600"}], "ready": {"http": "/", "status": [200]}}, True),
    ({"stdin": None}, True),
    ({"stdin": "null"}, True),
    ({"stdin": "closed"}, False),
    ({"wokers": 1}, False),
    ({"workers": -1}, False),
    ({"stop_timeout": 30}, False),
    ({"restart": "sometimes"}, False),
    ({"listen": {"name": "a"}}, False),
    ({"health": {"tcp": 80, "intervall": "1s"}}, False),
])
def test_the_schema_agrees_with_check(cluster, schema, keys, valid):
    cluster.write({"app": {"command": "true", **keys}})
    assert schema.is_valid(json.loads(cluster.config.read_text())) == valid
    cluster.run("check", check=0 if valid else 2)
