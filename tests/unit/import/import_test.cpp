#include "import/import.h"

#include <csignal>

#include "../config/scratch.h"
#include "os/self.h"

using namespace kume;
using namespace kume::config;
using namespace std::chrono_literals;

namespace {

// Imports a file, and loads the result from another directory.
struct Importing : Scratch {
  Config loaded;
  std::string notes;

  void run(const std::string& name, std::string_view text) {
    const importer::Imported imported = value_of(importer::import_file(write(name, text)));
    INFO(imported.yaml);
    loaded = value_of(load(write("elsewhere/kume.yaml", imported.yaml), host));
    notes = join(imported.notes, "\n");
  }
  std::string refusal(const std::string& name, std::string_view text) const {
    return error_of(importer::import_file(write(name, text)));
  }

  const Service& service(const std::string& name) const {
    for (const Service& found : loaded.services) {
      if (found.name == name) return found;
    }
    throw std::out_of_range("no service " + name);
  }
  Words argv(const std::string& name, const char* slot = "0") const {
    return value_of(
        arguments(service(name).process.command, {host.environment, {}, {{"KUME_WORKER", slot}}}));
  }
  Environment env(const std::string& name, const char* slot = "0") const {
    const Process& process = service(name).process;
    return value_of(environment(
        process, {host.environment, value_of(read_env_files(process, {})), {{"KUME_WORKER", slot}}}));
  }
};

}  // namespace

TEST_CASE_METHOD(Importing, "supervisord's defaults carry over") {
  run("a.conf", "[program:a]\ncommand=app\n");
  const auto& [name, process, policy, logs] = service("a");
  CHECK(process.dir == dir);
  CHECK(policy.restart == Restart::on_failure);
  CHECK(policy.stop_timeout == 10s);
  CHECK(policy.backoff.max_restarts == 3);
  CHECK(policy.backoff.reset == 1s);
  CHECK(env("a").at("SUPERVISOR_PROCESS_NAME") == "a");
}

TEST_CASE_METHOD(Importing, "supervisord's settings carry over") {
  run("a.conf", R"([supervisord]
directory=/srv
minfds=9000
[fcgi-program:a]
Command: app
socket=unix:///run/%(program_name)s.sock
socket_owner=www:www
numprocs=2
directory=app
autostart=off
autorestart=TRUE
exitcodes=0, 2
startsecs=90
stopsignal=quit
stopasgroup=true
stopwaitsecs=3
stdout_logfile_maxbytes=1MB
stdout_logfile_backups=2
)");
  const auto& [name, process, policy, logs] = service("a");
  CHECK(process.listen ==
        std::vector<Listen>{{{.path = "/run/a.sock"}, false, false, "a", 4096, 0700, "www:www"}});
  CHECK(process.pass == Pass::standard_input);
  CHECK(process.dir == "/srv/app");
  CHECK(process.limits.at(0).soft == 9000);
  CHECK(policy.workers == 2);
  CHECK_FALSE(policy.autostart);
  CHECK(policy.restart == Restart::always);
  CHECK(policy.success_codes == std::vector{0, 2});
  CHECK(policy.min_uptime == 90s);
  CHECK(policy.start_timeout > 90s);
  CHECK(policy.stop_signal == SIGQUIT);
  CHECK(policy.stop_scope == StopScope::tree);
  CHECK(policy.stop_timeout == 3s);
  CHECK(logs.max_size == 1 << 20);
  CHECK(logs.keep == 2);
}

TEST_CASE_METHOD(Importing, "process numbers become slots where that is exact") {
  run("a.conf", R"([program:pool]
command=app 80%(process_num)02d
numprocs=10
[program:apart]
command=app %(process_num)d
numprocs=2
numprocs_start=1
[program:named]
command=app
process_name=%(program_name)s_%(process_num)02d
numprocs=16
)");
  CHECK(argv("pool", "9") == Words{"app", "8009"});
  CHECK(argv("apart-1") == Words{"app", "1"});
  CHECK(argv("apart-2") == Words{"app", "2"});
  CHECK(service("named").policy.workers == 16);
  CHECK_HAS(notes, "named: the number in SUPERVISOR_PROCESS_NAME");
}

TEST_CASE_METHOD(Importing, "supervisord's variables stay variables") {
  host.environment = {{"OPTIONS", "-a -b"}, {"COPIES", "3"}};
  run("a.conf",
      "[program:a]\ncommand=app %(ENV_OPTIONS)s \"%(ENV_OPTIONS)s\" '' '$x|'\nnumprocs=%(ENV_COPIES)s\n");
  CHECK(argv("a") == Words{"app", "-a", "-b", "-a -b", "", "$x|"});
  CHECK(service("a").policy.workers == 3);
  CHECK_HAS(notes, "OPTIONS is not set");
}

TEST_CASE_METHOD(Importing, "priorities become an order, without dependence") {
  run("a.conf", R"([DEFAULT]
command=app
[program:last]
[program:db]
priority=1
[program:manual]
priority=2
autostart=false
[program:setup]
priority=3
autorestart=false
[group:site]
programs=web, cache
priority=5
[program:web]
priority=2
[program:cache]
priority=1
)");
  CHECK(service("db").policy.after.empty());
  CHECK(service("setup").policy.after == Words{"db"});
  CHECK(service("cache").policy.after == Words{"setup"});
  CHECK(service("web").policy.after == Words{"cache"});
  CHECK(service("last").policy.after == Words{"cache", "web"});
  for (const Service& each : loaded.services) CHECK(each.policy.depends_on.empty());
}

TEST_CASE_METHOD(Importing, "quotes in a variable count, even if they come after the import") {
  host.environment = {{"LATER", "--name=\"two words\""}};
  run("a.conf", "[program:a]\ncommand=app %(ENV_LATER)s\n");
  CHECK(argv("a") == Words{"app", "--name=two words"});
}

TEST_CASE_METHOD(Importing, "what the old tool did is written out where Kume's default differs") {
  run("a.conf",
      "[program:a]\ncommand=app\nuser=www\nstartretries=5\n"
      "[fcgi-program:b]\ncommand=app\nsocket=tcp://localhost:9000\nnumprocs=2\n");
  CHECK(service("a").process.input == Input::open);
  CHECK(service("a").process.inherit_env == Words{"*"});
  CHECK_FALSE(service("b").policy.overlap);
  CHECK_HAS(notes, "gave_up");
  run("a.json", "{script: 'a.js', user: 'www', exec_mode: 'cluster', env: {PORT: 3000}}");
  CHECK(service("a").process.input == Input::open);
  CHECK(service("a").process.inherit_env == Words{"*"});
  CHECK(service("a").policy.overlap);
  run("Procfile", "js: esbuild --watch\n");
  CHECK(service("js").process.input == Input::open);
}

TEST_CASE_METHOD(Importing, "PM2's memory limit on a wrapper is not applied to its children") {
  for (const char* script : {"npm", "npm run start", "/usr/bin/yarn", "start.sh", "cd app && node a.js"}) {
    run("a.json", fmt::format("{{name: 'a', script: '{}', max_memory_restart: '100M'}}", script));
    CHECK_FALSE(service("a").policy.max_memory);
    CHECK_HAS(notes, "x-max_memory");
  }
}

TEST_CASE_METHOD(Importing, "PM2's jobs get a schedule, and what cannot carry over is named") {
  run("a.json", R"([
    {script: 'job.js', autorestart: false, autostart: false, cron_restart: '*/5 * * * *'},
    {script: 'retried.js', stop_exit_codes: [0], cron_restart: '0 30 2 * * *', wait_ready: true},
    {script: 'often.js', autorestart: false, cron_restart: '*/5 * * * * *'},
    {script: 'parent.js', treekill: false}])");
  CHECK(service("job").policy.schedule == "*/5 * * * *");
  CHECK(service("job").policy.autostart);
  CHECK(service("retried").policy.schedule == "30 2 * * *");
  CHECK(service("retried").policy.restart == Restart::on_failure);
  CHECK(service("often").policy.schedule.empty());
  CHECK_HAS(notes, "often: cron_restart");
  CHECK_HAS(notes, "parent: treekill: false");
}

TEST_CASE_METHOD(Importing, "what supervisord has and Kume lacks is named, but no password") {
  run("a.conf", R"([inet_http_server]
password=hunter2
[include]
files=none/*.conf
[eventlistener:mail]
command=crashmail
[program:a]
command=app
stdout_logfile=/var/log/a.log
serverurl=AUTO
)");
  for (const char* part : {"inet_http_server", "none/*.conf", "crashmail", "/var/log/a.log", "serverurl"}) {
    CHECK_HAS(notes, part);
    CHECK_HAS(value_of(read_file(dir + "/elsewhere/kume.yaml")), part);
  }
  CHECK(notes.find("hunter2") == std::string::npos);
}

TEST_CASE_METHOD(Importing, "what supervisord refuses is refused, with every place") {
  const std::string errors =
      refusal("a.conf", "[program:a]\ncommand=echo \"\nenvironment=A=1 B=2\nnumprocs=x\n[program:b]\n");
  for (const char* part : {"a.conf:2:1", "a.conf:3:1", "a.conf:4:1", "a.conf:5:1"}) CHECK_HAS(errors, part);
  CHECK_HAS(refusal("a.conf", "[supervisord]\n"), "no program");
  CHECK_HAS(refusal("a.conf", "[include]\nfiles=conf.d/*.ini\n"), "no file matches " + dir + "/conf.d/*.ini");
  CHECK_HAS(refusal("a.conf", "\n"), "empty");
}

TEST_CASE_METHOD(Importing, "a systemd unit is told from a supervisord file") {
  CHECK_HAS(refusal("a.conf", "[Unit]\nAfter=b\n[Service]\nType=simple\n"), "no ExecStart");
}

TEST_CASE_METHOD(Importing, "a limit that systemd ignores is left out, and named") {
  run("a.service", "[Service]\nExecStart=/bin/app\nLimitNOFILE=100\nLimitNoFile=5\nLimitFILES=5\n");
  REQUIRE(service("a").process.limits.size() == 1);
  CHECK(service("a").process.limits[0].soft == 100);
  CHECK_HAS(notes, "no equivalent for LimitFILES, LimitNoFile");
}

TEST_CASE_METHOD(Importing, "a pasted no-break space changes no setting unseen") {
  run("a.conf", "[program:a]\ncommand=\u00a0app\u00a0; why\nuser\u00a0=\u00a0www\u00a0\n");
  CHECK(argv("a") == Words{"app"});
  CHECK(service("a").process.user == "www");
  CHECK_HAS(refusal("Procfile", "web:\u00a0app\n"), "Procfile:1:5: this is a no-break space");
}

TEST_CASE_METHOD(Importing, "a template's placeholders are kept, and named") {
  run("a.conf", R"([program:a]
command=date +%F %A%%B% 100%% %(port)s %X%(program_name)s 5%
directory=%HOME%/app
user=%USER%
process_name={{ name }}
environment=QUOTED="%HOME%",BARE=%USER%,LAST=1
)");
  CHECK(argv("a") == Words{"date", "+%F", "%A%%B%", "100%", "%(port)s", "%Xa", "5%"});
  CHECK(service("a").process.dir == dir + "/elsewhere/%HOME%/app");
  CHECK(service("a").process.user == "%USER%");
  CHECK(env("a").at("QUOTED") == "%HOME%");
  CHECK(env("a").at("BARE") == "%USER%");
  CHECK(env("a").at("LAST") == "1");
  for (const char* part :
       {"%F and the like in command", "%HOME% in directory", "%USER% in user", "{{...}} in process_name"})
    CHECK_HAS(notes, part);
}

TEST_CASE_METHOD(Importing, "a log file beside syslog is named too") {
  run("a.conf", "[program:a]\ncommand=app\nstdout_syslog=true\nstdout_logfile=/var/log/a.log\n");
  CHECK_HAS(notes, "syslog");
  CHECK_HAS(notes, "/var/log/a.log");
}

TEST_CASE_METHOD(Importing, "any text survives the trip through YAML") {
  for (const std::string text :
       {"no", "010", "1e3",  "~",    "null",   "a: b", "a #b",  "- a",     "*a", "@a", "{a}", " a ",
        "",   "$$",  "${A}", "it's", "a\\\\b", "\\\"", "a\\nb", "\\u001b", "çğ", "a:", "[a",  "a,b"}) {
    const std::string meant =
        replace_all(replace_all(replace_all(replace_all(text, "\\n", "\n"), "\\u001b", "\x1b"), "\\\"", "\""),
                    "\\\\", "\\");
    run("a.json", fmt::format(R"({{"script": "a.js", "args": ["{0}"], "env": {{"A": "{0}"}}}})", text));
    CHECK(argv("a") == Words{"node", "a.js", meant});
    CHECK(env("a").at("A") == meant);
  }
}

TEST_CASE_METHOD(Importing, "a Procfile") {
  write(".env", "PORT=3000\nA=b\n");
  run("Procfile",
      "# comment\r\nworker: work | tee log\r\nweb:serve -p $PORT # why\r\nrelease: ./migrate\r\n");
  CHECK(argv("web") == Words{"/bin/sh", "-c", "serve -p $PORT # why"});
  CHECK(env("web").at("PORT") == "3000");
  CHECK(env("worker").at("PORT") == "3100");
  CHECK(env("release").at("A") == "b");
  CHECK(service("release").policy.oneshot);
  CHECK(service("worker").policy.depends_on == Words{"release"});
  CHECK(service("worker").process.dir == dir);
  CHECK_HAS(refusal("Procfile", "web: a\nweb: b\n"), "Procfile:2:1");
  CHECK_HAS(refusal("Procfile", "web: a \\\n  --more\n"), "Procfile:2:3");
}

TEST_CASE_METHOD(Importing, "PM2's defaults carry over") {
  run("a.yaml",
      "apps:\n  - script: ./src/api.js\n    instances: max\n    watch: [src]\n    cron_restart: 0 0 * * *\n");
  const auto& [name, process, policy, logs] = service("api");
  CHECK(argv("api") == Words{"node", "./src/api.js"});
  CHECK(env("api", "4").at("NODE_APP_INSTANCE") == "4");
  CHECK(process.dir == dir);
  CHECK(policy.workers == 6);
  CHECK(policy.stop_signal == SIGINT);
  CHECK(policy.stop_scope == StopScope::tree);
  CHECK(policy.stop_timeout == 1600ms);
  CHECK(policy.backoff.max_restarts == 15);
  CHECK(policy.schedule.empty());
  CHECK(policy.watch == Words{"src"});
  for (const char* part : {"listen", "cron_restart"}) CHECK_HAS(notes, part);
}

TEST_CASE_METHOD(Importing, "PM2's watch and ignore_watch become globs") {
  run("a.json", R"({"apps": [
    {"script": "all.js", "watch": true},
    {"script": "off.js", "watch": false, "ignore_watch": ["logs"]},
    {"script": "one.js", "watch": "my src"},
    {"script": "but.js", "watch": [], "ignore_watch": "uploads public/img"},
    {"script": "some.js", "watch": ["*.js", "lib/**/*.js", "!gen"], "ignore_watch": ["[\\/]\\.", "*.txt"]},
    {"script": "odd.js", "watch": ["+(a|b).js"], "ignore_watch": ["logs"]}]})");
  CHECK(service("all").policy.watch == Words{"."});
  CHECK(service("off").policy.watch.empty());
  CHECK(service("one").policy.watch == Words{"my src"});
  CHECK(service("but").policy.watch == Words{"!./uploads", "!public/img"});
  CHECK(service("some").policy.watch == Words{"./*.js", "lib/**/*.js", "!./gen", "!./*.txt"});
  CHECK(service("odd").policy.watch.empty());
  for (const char* part : {"in ignore_watch is left out", "in watch is left out"}) CHECK_HAS(notes, part);
}

TEST_CASE_METHOD(Importing, "PM2's settings carry over, from JSON as people write it") {
  write("bin/www", "require('../app')\n");
  run("a.json", R"({
  // it's a comment
  apps: [
    {name: 'my app', script: 'bin/www', node_args: '--a --b', args: "x 'y z' --k='v w'", exec_mode: 'cluster',
     env: {PORT: 3000, ON: true, LIST: [1], HALF: 0.5}, env_production: {A: 'b'}, wait_ready: true,
     max_memory_restart: '1G', kill_timeout: 5000, restart_delay: 4000, stop_exit_codes: [0, 3],},
    {name: "npm", script: "npm", args: "start", cwd: "sub/../other", autorestart: false, env_file: 'x'},
    {name: "queue", script: "q.js", instances: 2, env: {PORT: 3000}},
    {name: "line", script: "a && b $$"},
    {name: "py", script: "a.py", interpreter: "python3", instances: 2, increment_var: "PORT", env: {PORT: 8009}},
  ],
  deploy: {},
})");
  const auto& [name, process, policy, logs] = service("my-app");
  CHECK(argv(name) == Words{"node", "--a", "--b", "bin/www", "x", "y z", "--k='v w'"});
  CHECK(process.env == Environment{{"PORT", "3000"},
                                   {"ON", "true"},
                                   {"LIST", "[1]"},
                                   {"HALF", "0.5"},
                                   {"NODE_APP_INSTANCE", "${KUME_WORKER}"}});
  CHECK(process.listen.at(0).address.text() == "127.0.0.1:3000");
  CHECK(process.ready == Ready::node_ipc);
  CHECK(policy.max_memory == 1U << 30);
  CHECK(policy.stop_timeout == 5s);
  CHECK(policy.restart_delay == 4s);
  CHECK_FALSE(policy.backoff.max_restarts);
  CHECK(policy.restart == Restart::on_failure);
  CHECK(policy.success_codes == std::vector{0, 3});
  CHECK(argv("npm") == Words{"npm", "start"});
  CHECK(service("npm").process.dir == dir + "/other");
  CHECK(service("npm").policy.restart == Restart::never);
  CHECK(service("queue").process.listen.empty());
  CHECK(argv("line") == Words{"bash", "-c", "a && b $$"});
  CHECK(env("py-1").at("PORT") == "8010");
  CHECK(env("py-1").at("PYTHONUNBUFFERED") == "1");
  for (const char* part : {"env_production", "env_file", "deploy", "renamed"}) CHECK_HAS(notes, part);
}

TEST_CASE_METHOD(Importing, "PM2's numbers are written as JavaScript writes them") {
  run("a.json",
      R"({script: "a.js", env: {O: {a: [1.5, "b"]}, SMALL: 0.00001, BIG: 1e20, HUGE: 1e21, ONE: 1.0}})");
  CHECK(env("a").at("O") == R"({"a":[1.5,"b"]})");
  CHECK(env("a").at("SMALL") == "0.00001");
  CHECK(env("a").at("BIG") == "100000000000000000000");
  CHECK(env("a").at("HUGE") == "1e+21");
  CHECK(env("a").at("ONE") == "1");
}

TEST_CASE_METHOD(Importing, "PM2's negative instances leave CPUs free") {
  run("a.json", "[{script: 'a.js', instances: -1}, {script: 'b.js', instances: -4000}]");
  CHECK(service("a").policy.workers == std::max(os::usable_cpus() - 1, 1));
  CHECK(service("b").policy.workers == 1);
}

TEST_CASE_METHOD(Importing, "what PM2 filters out of the environment stays out") {
  host.environment = {{"SECRET", "a"}, {"MY_SECRET_KEY", "b"}, {"HARMLESS", "c"}};
  for (const auto& [name, value] : host.environment) ::setenv(name.c_str(), value.c_str(), 1);
  run("a.json", "[{script: 'parts.js', filter_env: ['SECRET']}, {script: 'one.js', filter_env: 'SECRET'}]");
  CHECK(env("parts") == Environment{{"HARMLESS", "c"}, {"KUME_WORKER", "0"}, {"NODE_APP_INSTANCE", "0"}});
  CHECK(env("one").contains("MY_SECRET_KEY"));
  CHECK_FALSE(env("one").contains("SECRET"));
}

TEST_CASE_METHOD(Importing, "a faulty PM2 file names the cause") {
  CHECK_HAS(refusal("a.json", "{\n\"apps\": [\n}"), "a.json:3: not valid JSON");
  CHECK_HAS(refusal("a.json", R"([{"name": "a"}])"), "app \"a\": \"script\" is missing");
  CHECK_HAS(refusal("a.json", R"({"script": "a", "instances": "many"})"), "\"instances\" must be");
  CHECK_HAS(refusal("a.yaml", "services: {}"), "no PM2 app");
}
