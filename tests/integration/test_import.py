"""Imported files, run by the real supervisor."""

import os
import subprocess

import pytest

from support.basics import wait_for
from support.reports import Reports
from support.services import all_ready, events

SUPERVISORD = """\
[supervisord]
logfile=%(here)s/supervisord.log
pidfile=%(here)s/supervisord.pid
childlogdir=%(here)s
environment=SHARED="from the top",REPLACED=top

[include]
files = conf.d/*.conf

[group:site]
programs=quoting, pool

[program:quoting]
command=%(here)s/self_report quoting 'a b' "c \\" \\d" e\\ f "" 100%% $HOME $$ ${X} a;b a#b > | ; a comment
    continued %(ENV_OUTER)s "%(ENV_OUTER)s" %(ENV_SHARED)s %(ENV_PLAIN)s
; a comment between the lines of a value
    %(program_name)s %(group_name)s çğİış %(ENV_OPTIONS)s x%(ENV_OPTIONS)sy "a %(ENV_QUOTED)s" '%(ENV_QUOTED)s'
environment=
    PLAIN=/a/b:c.d+e-f,SINGLE='a, "b" c',DOUBLE="it's",
    EMPTY="",NUMBER=010,WORD=no,REPLACED=own,DOLLARS="$$ ${X}",SLASH="a\\b",
    PATH="/extra:%(ENV_PATH)s", PERCENT = "5%%",LETTER=ç,BARE=%(ENV_QUOTED)s,%(ENV_PAIRS)s
Directory: %(here)s/conf.d
umask=027

[program:pool]
command=%(here)s/self_report pool 80%(process_num)02d %(numprocs)d
process_name=%(program_name)s_%(process_num)02d
numprocs=2
environment=INDEX=%(process_num)s
"""

INCLUDED = """\
[program:apart]
command=%(here)s/../self_report apart %(process_num)d
process_name=apart%(process_num)d
numprocs=2
numprocs_start=9
directory=%(here)s
priority=1
startsecs=0
autorestart=true

[fcgi-program:fastcgi]
command=%(here)s/../self_report fastcgi
socket=unix://%(here)s/fastcgi.sock
"""

OTHER_USER = """\
[program:other]
command=%(here)s/../self_report other
user=nobody
environment=HOME="%(ENV_HOME)s",USER="someone",LOGNAME="someone"
"""


def import_file(cluster, path):
    """Saves the import as the cluster's file, which is in another directory, and gives the notes."""
    done = cluster.run("import", path)
    cluster.config.write_text(done.stdout)
    return done.stderr


def program_variables(report):
    # Python sets LC_CTYPE for itself in the C locale.
    managers = ("KUME_", "LISTEN_", "NOTIFY_SOCKET", "LD_PRELOAD", "ASAN_", "LC_CTYPE", "PYTHONUNBUFFERED")
    return {name: value for name, value in report.env.items() if not name.startswith(managers)}


def test_children_start_as_under_supervisord(cluster):
    reports = Reports(cluster)
    cluster.env = {name: cluster.env[name] for name in ("PATH", "REPORTS", "KUME_TEST", "XDG_STATE_HOME")}
    cluster.env.update(OUTER="two words", HOME="/home/outer", QUOTED='"b c"', PAIRS='ONE=1,TWO="2 2"',
                       OPTIONS=r"""--name="two words" '' a\ b "\"\d" $HOME ; 'x'""" + " ")
    old = cluster.dir / "old"
    original = cluster.script("old/supervisord.conf", SUPERVISORD)
    cluster.script("old/conf.d/more.conf", INCLUDED)
    os.link(reports.program, old / "self_report")
    count = 6
    if os.geteuid() == 0:
        cluster.script("old/conf.d/other.conf", OTHER_USER)
        count += 1

    command = ["supervisord", "--nodaemon", "-c", original]
    with subprocess.Popen(command, env=cluster.env, cwd=old) as supervisord:
        try:
            expected = reports.take(count)
        finally:
            supervisord.terminate()
    import_file(cluster, original)
    cluster.start()

    for ours, theirs in zip(reports.take(count), expected):
        assert program_variables(ours) == program_variables(theirs)
        assert {**vars(ours), "env": None} == {**vars(theirs), "env": None}
    assert len(cluster.pids("pool")) == 2


def test_a_broken_program_does_not_hold_up_later_priorities(cluster):
    import_file(cluster, cluster.script("old/supervisord.conf", """\
[program:broken]
command=false
priority=5
[program:reader]
command=cat
"""))
    assert "broken" in cluster.run("--detach", check=1).stderr
    all_ready(cluster, "reader", 1)
    assert [event["kind"] for event in events(cluster) if event["service"] == "reader"] == ["start", "ready"]


def test_a_pm2_batch_job_can_be_run_by_restart(cluster):
    cluster.script("app/job.sh", "echo ran >> runs\n")
    app = '{"script": "job.sh", "autorestart": false, "cron_restart": "0 0 29 2 *"}'
    import_file(cluster, cluster.script("app/ecosystem.json", app))
    cluster.start()
    cluster.run("restart", "job")
    assert (cluster.dir / "app/runs").read_text() == "ran\n"


def test_a_procfile_runs_its_release_first(cluster):
    reports = Reports(cluster)
    cluster.script("app/.env", "GREETING='hello there'\nPORT=3000\n")
    procfile = cluster.script("app/Procfile", f"""\
web: {reports.program} $PORT "$GREETING" $(cat released)
release: sleep 0.2 && echo done > released
""")
    import_file(cluster, procfile)
    cluster.start()

    [report] = reports.take(1)
    assert report.argv[1:] == ["3000", "hello there", "done"]
    assert report.cwd == str(procfile.parent)


@pytest.mark.parametrize("name, export", [("ecosystem.config.js", "module.exports ="),
                                          ("ecosystem.config.mjs", "export default")])
def test_a_pm2_module_is_evaluated(cluster, name, export):
    reports = Reports(cluster)
    ecosystem = cluster.script(f"app/{name}", f"""\
console.log('noise');
setInterval(() => {{}}, 1000);
{export} {{apps: [{{
  name: 'app', script: '../self_report', args: ['a b', 6 * 7], instances: 2, watch_delay: 5,
  increment_var: 'NUMBER', env: {{NUMBER: 40, FROM: process.env.REPORTS}},
}}]}};
""")
    notes = import_file(cluster, ecosystem)
    for text in (notes, cluster.config.read_text()):
        assert "`node`" in text and "watch" in text
    cluster.start()

    found = reports.take(2)
    assert sorted((r.env["NODE_APP_INSTANCE"], r.env["NUMBER"]) for r in found) == [("0", "40"), ("1", "41")]
    for report in found:
        assert (report.argv[1:], report.cwd) == (["a b", "42"], str(ecosystem.parent))
        assert report.env["FROM"] == str(reports.dir)


def test_pm2s_watch_restarts_on_what_is_not_ignored(cluster):
    reports = Reports(cluster)
    ecosystem = cluster.script("app/ecosystem.config.js", """\
module.exports = {apps: [{name: 'app', script: '../self_report', watch: true, ignore_watch: ['data', /old/]}]};
""")
    for folder in ("data", "src/data"):
        (ecosystem.parent / folder).mkdir(parents=True)
    assert "a regular expression in ignore_watch is left out" in import_file(cluster, ecosystem)
    cluster.start()
    reports.take(1)
    for name in ("data/ignored.js", "src/data/seen.js"):
        (ecosystem.parent / name).write_text("x")
    events = wait_for(lambda: "seen.js" in (text := cluster.run("events").stdout) and text)
    assert "ignored.js" not in events


def test_a_pm2_module_that_throws_gives_no_file(cluster):
    done = cluster.run("import", cluster.script("ecosystem.config.js", "require('absent-module')"), check=2)
    assert done.stdout == "" and "absent-module" in done.stderr
