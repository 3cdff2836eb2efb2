"""Finding a cluster by a service's name, `ls`, and the commands of other managers."""

import grp
import json

from support.basics import wait_for
from support.status_port import IDLE

TALKER = ["sh", "-c", "echo hello from $KUME_SERVICE; exec sleep 600"]


def supervisor_of(me, config):
    return json.loads(me.kume("-c", config, "status", "--json").stdout)["supervisor"]["pid"]


def test_what_run_started_is_found_from_any_directory(me):
    assert "\n  kume restart api\n" in me.kume("run", "--name", "api", "--detach", "--", *TALKER).stdout
    me.start("shop", {"web": IDLE})
    first, web = me.pids("api"), me.pids("web")
    me.kume("restart", "api", cwd="/")
    assert me.pids("api") not in ([], first)
    wait_for(lambda: me.kume("logs", "api", cwd="/").stdout.count("hello from api") == 2)
    me.kume("scale", "api", 2, cwd=f"{me.home}/shop")
    assert len(me.pids("api")) == 2
    me.kume("stop", "api", cwd="/")
    assert me.pids("api") == []
    me.kume("delete", "api", cwd="/")
    assert [(each["name"], each["pids"]) for each in me.listed()] == [("web", web)]
    for verb in ("restart", "logs", "history", "rollback", "attach", "describe", "delete"):
        assert 'did you mean "web"' in me.kume(verb, "wbe", check=3).stderr


def test_an_ambiguous_name_lists_the_choices_and_changes_nothing(me):
    live = me.start("live", {"web": IDLE, "mail": IDLE})
    test = me.start("test", {"web": IDLE, "seed": IDLE})
    before = me.pids("*")
    for operands in (["web"], ["*"], ["mail", "seed"]):
        refusal = me.kume("stop", *operands, check=2).stderr
        assert f"-c {live}" in refusal and f"-c {test}" in refusal
    assert "ambiguous" in me.kume("logs", "web", check=2).stderr
    assert f"-c {live}" in me.kume("stop", "mail", cwd=f"{me.home}/test", check=2).stderr
    me.kume("stop", "mail", env={"KUME_CONFIG": test}, check=2)
    me.kume("stop", "--all", check=3)
    assert me.pids("*") == before
    me.kume("stop", "web", "seed")
    assert [each["config"] for each in me.listed() if each["state"] == "running"] == [live, live]


def test_a_cluster_whose_supervisor_is_dead_or_stuck_keeps_its_names(shell_of):
    me = shell_of("nobody")
    dead, stuck, well = (me.start(name, {"web": IDLE, name: IDLE}) for name in ("dead", "stuck", "well"))
    me.run("kill", "-KILL", supervisor_of(me, dead))
    wait_for(lambda: f"{dead}: its supervisor has died" in me.kume("ls").stderr)
    assert "running unsupervised" in me.kume("restart", "dead", check=3).stderr
    me.run("kill", "-STOP", supervisor_of(me, stuck))
    refusal = me.kume("stop", "web", check=2).stderr
    assert all(config in refusal for config in (dead, stuck, well))


def test_ls_shows_each_user_what_that_user_may_use(shell_of):
    root, nobody, other = map(shell_of, ("root", "nobody", "daemon"))
    root.start("private", {"private": IDLE})
    root.start("shared", {"shared": IDLE}, control={"group": "daemon"})
    config = nobody.start("a \x1b[2J dir", {"mine": {**IDLE, "workers": 2}})
    assert {(each["name"], each["user"]) for each in root.listed()} == {
        ("private", "root"), ("shared", "root"), ("mine", "nobody")}
    assert [each["name"] for each in other.listed()] == ["shared"]
    [mine] = nobody.listed()
    assert (mine["config"], mine["ready"], len(mine["pids"])) == (config, 2, 2)
    table = nobody.kume("ls")
    assert table.stdout.splitlines()[1].split()[:3] == ["mine", "running", "2/2"]
    assert "\x1b" not in table.stdout and table.stderr == ""
    nobody.kume("stop", "shared", check=3)
    nobody.groups = [str(grp.getgrnam("daemon").gr_gid)]
    nobody.kume("stop", "shared")
    root.kume("stop", "mine")
    assert [each["name"] for each in root.listed() if each["pids"]] == ["private"]


def test_another_user_cannot_take_a_name_from_the_systems_cluster(shell_of):
    root, nobody = shell_of("root"), shell_of("nobody")
    root.write("/etc/kume/kume.yaml", {"services": {"web": IDLE}})
    nobody.start("own", {"web": IDLE})
    root.kume("stop", "web", check=3)
    root.kume("--detach")
    root.kume("stop", "web")
    assert [each["user"] for each in root.listed() if each["pids"]] == ["nobody"]
    nobody.kume("stop", "web")
    assert root.pids("web") == []


def test_commands_from_other_managers_work_or_name_ours(me):
    me.start(".", {"web": {"command": TALKER, "min_uptime": "20ms"}, "job": IDLE})
    me.write("app.js", "")
    assert me.kume("list", "--names").stdout == "web\njob\n"
    wait_for(lambda: "hello from web" in me.kume("tail", "web").stdout)
    assert "hello from web" in me.kume("tail", "web", "stdout").stdout
    assert me.kume("tail", "web", "stderr").stdout == ""
    assert me.kume("reread").stdout == me.kume("reload", "--dry-run").stdout
    assert "hello from $KUME_SERVICE" in me.kume("show", "web").stdout
    before = me.pids("*")
    me.kume("restart", "all")
    after = me.pids("*")
    assert len(after) == 2 and not set(before) & set(after)
    for line, ours in {"update": "`reload`", "delete web": "`reload --prune`", "save": "`startup`",
                       "kill": "`shutdown`", "restart web:*": "write web;", "start app.js": "`run --detach",
                       "signal HUP web": "`signal web HUP`", "connect web": "`attach`",
                       "restart web.0": "`web --worker 0`", "stop web:0": "`web --worker 0`",
                       "tail -100 web": "`-n 100`", "logs web --err": "`--stream err`",
                       "restart web --update-env": "env files"}.items():
        assert ours in me.kume(*line.split(), check=2).stderr
    assert me.pids("*") == after


def test_outside_a_project_all_is_what_run_started(shell_of):
    root, nobody = shell_of("root"), shell_of("nobody")
    for shell, name in ((root, "a"), (root, "b"), (nobody, "theirs")):
        shell.kume("run", "--name", name, "--detach", "--", *TALKER)
    root.kume("stop", "all")
    assert [each["name"] for each in root.listed() if each["pids"]] == ["theirs"]
    config = root.start("project", {"web": IDLE})
    assert config in root.kume("delete", "all", check=2).stderr
    root.kume("-c", config, "shutdown")
    root.kume("delete", "all")
    assert [each["name"] for each in root.listed()] == ["theirs"]
    assert "name a service" in root.kume("logs", check=2).stderr


def test_running_a_name_again_says_what_became_of_the_first(me):
    line = ["run", "--name", "api", "--detach", "--", *TALKER]
    assert me.kume(*line).stderr == ""
    [first] = me.listed()
    again = me.kume(*line, check=1)
    assert again.stdout == "" and "`restart api`" in again.stderr
    assert f"-c {first['config']} delete api" in me.kume(*line, "changed").stderr


def test_another_users_release_cannot_drive_the_terminal(shell_of):
    root, nobody = shell_of("root"), shell_of("nobody")
    nobody.write("app/v\x1b[2J/file", "")
    nobody.run("ln", "-s", "v\x1b[2J", "app/current")
    nobody.start("app", {"web": {**IDLE, "dir": "current"}})
    for line in (["ls"], ["status", "web"]):
        shown = root.kume(*line).stdout
        assert "v\\x1b[2J" in shown and "\x1b" not in shown


def test_a_service_called_all_is_only_itself(me):
    me.start(".", {"all": IDLE, "web": IDLE})
    me.kume("stop", "all")
    assert [each["name"] for each in me.listed() if each["pids"]] == ["web"]
