#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>

#include "scratch.h"

using namespace kume;
using namespace kume::config;
using namespace std::chrono_literals;

namespace {

// A file with one service, `web`, that has a command and these lines, the first of which is line 4.
std::string web(std::string_view lines) {
  return "services:\n  web:\n    command: app\n    " + replace_all(lines, "\n", "\n    ") + "\n";
}

Words names(const Config& config) {
  Words found;
  for (const Service& service : config.services) found.push_back(service.name);
  return found;
}

}  // namespace

TEST_CASE_METHOD(Scratch, "defaults") {
  const Config loaded = config(web(""));
  const Service& service = loaded.services.at(0);
  CHECK(service.process == Process{.command = {.line = "app"}, .dir = dir});
  CHECK(service.policy == Policy{.success_codes = {0},
                                 .backoff = {100ms, 30s, 10s},
                                 .min_uptime = 1s,
                                 .start_timeout = 60s,
                                 .drain_timeout = 30s,
                                 .stop_signal = SIGTERM,
                                 .stop_timeout = 30s});
  CHECK(service.logs == Logs{.dir = "/state/logs", .max_size = 50'000'000, .keep = 10});
  CHECK(loaded.status == Status{});
  host.is_init = true;
  CHECK_FALSE(config(web("")).services[0].logs.files);
}

TEST_CASE_METHOD(Scratch, "defaults that follow from other keys") {
  const auto policy = [&](std::string_view lines) { return config(web(lines)).services.at(0).policy; };
  CHECK_FALSE(policy("listen: 80").overlap);
  CHECK(policy("listen: http://127.0.0.1:80").overlap);
  CHECK(policy("listen: 80\nworkers: 2").overlap);
  CHECK(policy("shell: true").stop_scope == StopScope::commands);
  CHECK(policy("essential: true").restart == Restart::never);
  CHECK(policy("schedule: '@daily'").oneshot);
  CHECK(policy("type: oneshot").restart == Restart::never);
  CHECK(policy("type: oneshot\nrestart: on-failure").restart == Restart::on_failure);
}

TEST_CASE_METHOD(Scratch, "keys reach their fields") {
  write("app.env", "WEB_PORT=81\n");
  const Config loaded = config(R"(
state_dir: ./state/
status: {listen: "0.0.0.0:90", token_file: token, tls: {cert: /c.pem, key: k.pem}}
control: {group: ops}
logs: {format: json, keep: 3}
hooks: [{on: [crash, unhealthy], command: "notify ${KUME_SERVICE}"}]
services:
  web:
    command: [app, 010, "${KUME_WORKER}"]
    workers: auto
    listen: ["http://[::]:${WEB_PORT}", {address: "unix:${KUME_SERVICE}.sock", mode: 0660, name: admin}]
    env_file: app.env
    inherit_env: [PATH]
    dir: ../current
    user: www
    umask: 027
    nice: -5
    limits: {nofile: "1024:4096", core: unlimited, as: {soft: 1MiB, hard: 2MiB}, cpu: 1m}
    backoff: {max: 1m, max_restarts: 010}
    ready: {exec: test -e ready}
    health: {http: /up, headers: {Host: a}, status: 204, failures: 2}
    max_memory: 1GiB
    logs: {keep: 5}
)");
  CHECK(loaded.status == Status{Address{"0.0.0.0", 90}, dir + "/token", "/c.pem", dir + "/k.pem"});
  CHECK(loaded.control_group == "ops");
  CHECK(loaded.hooks ==
        std::vector<Hook>{{{"crash", "unhealthy"}, {.line = "notify ${KUME_SERVICE}"}, dir, 30s}});
  const auto& [name, process, policy, logs] = loaded.services.at(0);
  CHECK(process.command.words == Words{"app", "010", "${KUME_WORKER}"});
  CHECK(process.listen ==
        std::vector<Listen>{{{"::", 81}, true, false, "web", 4096},
                            {{.path = dir + "/web.sock"}, false, false, "admin", 4096, 0660}});
  CHECK(process.dir == dir + "/../current");
  CHECK(process.inherit_env == Words{"PATH"});
  CHECK(process.umask == 027U);
  CHECK(process.nice == -5);
  CHECK(process.limits == std::vector<Limit>{{RLIMIT_NOFILE, 1024, 4096},
                                             {RLIMIT_CORE, RLIM_INFINITY, RLIM_INFINITY},
                                             {RLIMIT_AS, 1 << 20, 2 << 20},
                                             {RLIMIT_CPU, 60, 60}});
  CHECK(process.ready_probe == Probe{Probe::Kind::exec, "", {}, {}, {.line = "test -e ready"}, 100ms, 5s, 3});
  CHECK(policy.health == Probe{Probe::Kind::http, "/up", {{"Host", "a"}}, {204}, {}, 10s, 5s, 2});
  CHECK(policy.workers == 6);
  CHECK(policy.backoff == Backoff{100ms, 1min, 10s, 10});
  CHECK(policy.max_memory == 1U << 30);
  CHECK(logs == Logs{dir + "/state/logs", true, true, LogFormat::json, 50'000'000, 5});
}

TEST_CASE_METHOD(Scratch, "a directory stays a template, and becomes absolute") {
  CHECK(config(web("dir: ${HOME}/app")).services[0].process.dir == "${HOME}/app");
  CHECK(config(web("dir: w${KUME_WORKER}")).services[0].process.dir == dir + "/w${KUME_WORKER}");
  CHECK(value_of(load(write("a$$b/kume.yaml", web("")), host)).services[0].process.dir == dir + "/a$$$$b");
}

TEST_CASE_METHOD(Scratch, "values arrive as typed") {
  const Config loaded = config(web(R"(env:
  BLANK:
  null: ~
  A: no
  B: 010
  C: 1.10
  D: &nothing null
  E: "100% a,b # 'c' $$\n\_"
  F: çğİış)"));
  CHECK(loaded.services[0].process.env == Environment{{"BLANK", ""},
                                                      {"null", "~"},
                                                      {"A", "no"},
                                                      {"B", "010"},
                                                      {"C", "1.10"},
                                                      {"D", "null"},
                                                      {"E", "100% a,b # 'c' $$\n\u00a0"},
                                                      {"F", "çğİış"}});
}

TEST_CASE_METHOD(Scratch, "files as people save them") {
  const std::string clean = "# Ödünç\n" + web("workers: 2\nautostart: false\nenv:\n  A: |\n    x\n    y");
  const Config expected = config(clean);
  CHECK(expected.services[0].process.env.at("A") == "x\ny\n");
  for (const std::string& saved :
       {"\xEF\xBB\xBF" + replace_all(clean, "\n", "\r\n"), replace_all(clean, ":\n", ":  \n"),
        "---\n" + clean + "---\n", replace_all(clean, "2", "\"2\" \t"), replace_all(clean, "false", "No")}) {
    CHECK(config(saved) == expected);
  }
  CHECK_HAS(errors("# \xD6\x64\xFC\n" + clean), "kume.yaml:1:3: this is not UTF-8");
}

TEST_CASE_METHOD(Scratch, "anchors and merges") {
  const Config loaded = config(R"(
x-a: &a {command: app, workers: 2}
x-b: &b {workers: 3, nice: 1}
services:
  first: {<<: [*a, *b]}
  second: {workers: 4, <<: *a}
)");
  CHECK(loaded.services[0].policy.workers == 2);
  CHECK(loaded.services[0].process.nice == 1);
  CHECK(loaded.services[1].policy.workers == 4);
}

TEST_CASE_METHOD(Scratch, "included files add services") {
  write("conf.d/a.yaml", "services: {db: {command: db, depends_on: cache}}");
  write("conf.d/b.yaml", "services: {cache: {command: cache}}");
  write("conf.d/off.yaml", "# services:\n");
  const std::string main = "include: [conf.d/*.yaml, '*.yaml', none/*]\n" + web("depends_on: [db, db]");
  const Config loaded = config(main);
  CHECK(names(loaded) == Words{"cache", "db", "web"});
  CHECK(loaded.services[0].process.dir == dir + "/conf.d");
  CHECK(loaded.services[2].policy.depends_on == Words{"db"});

  write("conf.d/c.yaml", "logs: {}\nservices: {web: {command: x}}");
  write("conf.d/d.yaml", "");
  CHECK_HAS(errors(main), "conf.d/c.yaml:1:1: unknown key \"logs\" in an included file");
  CHECK_HAS(errors(main), "conf.d/c.yaml:2:12: duplicate service \"web\", first defined at kume.yaml:3:3");
  CHECK_HAS(errors(main), "conf.d/d.yaml is empty");
  CHECK_HAS(errors("include: missing.yaml\n" + web("")),
            "kume.yaml:1:10: \"include\": cannot open missing.yaml");
}

TEST_CASE_METHOD(Scratch, "every fault is reported once, in order") {
  CHECK(errors(R"(services:
  web:
    comand: app
    wokers: 2
    listen: çç:99999
    health: {http: /up}
    cwd: /srv
    stop_timeout: 1s
    stop_timeout: 2s
  ödünç: {command: x, restart: allways}
)") == R"(kume.yaml:3:5: unknown key "comand" in service "web"; did you mean "command"?
kume.yaml:4:5: unknown key "wokers" in service "web"; did you mean "workers"?
kume.yaml:5:13: "listen" in service "web": "çç:99999" is not an address: write PORT, HOST:PORT, [::]:PORT or unix:PATH, with a port from 1 to 65535
kume.yaml:7:5: unknown key "cwd" in service "web"; did you mean "dir"?
kume.yaml:9:5: duplicate key "stop_timeout", first given on line 8; remove or rename one
kume.yaml:10:32: "restart" in service "ödünç": "allways" is not one of always, on-failure, never; did you mean "always"?)");
}

TEST_CASE_METHOD(Scratch, "a faulty service names the cause") {
  const auto [lines, cause] = GENERATE(table<const char*, const char*>({
      {"workers: -1", "4:14: \"workers\" in service \"web\": expected a whole number from 0 to 4096"},
      {"workers:\nnice: 1", "4:5: \"workers\" in service \"web\": expected a single value, but nothing"},
      {"stop_timeout: 30", "needs a unit"},
      {"max_memory: 512", "give a unit"},
      {"umask: 089", "octal"},
      {"dir: ~/app", "${HOME}"},
      {"env: [A=1]", "NAME: value"},
      {"env: {A: '${NO}'}", "4:14: \"env.A\" in service \"web\": the variable NO is not set"},
      {"env: {A: '${PORT}'}", "PORT is not set"},
      {"env: {A: \"\\0\"}", "NUL"},
      {"listen: 80${KUME_WORKER}", "known only to a running worker"},
      {"env_file: none.env", "4:15: \"env_file\" in service \"web\": cannot open none.env"},
      {"limits: {nofile: '2:1'}", "soft limit is above"},
      {"listen: {address: 80, mode: 600}", "only to a unix: address"},
      {"listen: /run/a.sock", "unix:/run/a.sock"},
      {"listen: [80, '0.0.0.0:80']", "already has 127.0.0.1:80"},
      {"listen: [::]:80", "IPv6 address in quotes"},
      {"listen: 0.0.0.0:80\nhealth: {tcp: '${PORT}'}", "own listener"},
      {"listen: 80\nready: {tcp: 'localhost:80'}", "own listener"},
      {"listen: '[::]:80'\nready: {tcp: 80}", "own listener"},
      {"health: {http: /up}", "needs a listener"},
      {"health: {http: 'https://a/'}", "TLS"},
      {"health: {http: 'http://a/', headers: {A: \"b\\r\\nc\"}}", "line break"},
      {"health: {tcp: db}", "not an address"},
      {"health: {exec: a | b}", "shell: true"},
      {"health: {tcp: 1, exec: a}", "exactly one of"},
      {"health: {tcp: 1, status: 200}", "only to an http probe"},
      {"pass: stdin", "exactly one address"},
      {"timeout: 1s", "only a oneshot"},
      {"type: oneshot\nrestart: always", "never completes"},
      {"type: service\nschedule: '@daily'", "is a oneshot"},
      {"schedule: 0 0 31 2 *", "no date"},
      {"schedule: */5 * * * *", "in quotes"},
      {"backoff: {min: 1m}", "is above max"},
      {"depends_on: wbe", "unknown service \"wbe\"; did you mean \"web\"?"},
      {"depends_on: web", "cycle: web -> web"},
      {"user: !root x", "unknown tag"},
      {"user: \"www", "never closed"},
      {"\"\\e[2J\": 1", "unknown key \"\\x1b[2J\""},
  }));
  const std::string found = errors(web(lines));
  CHECK_HAS(found, cause);
  CHECK(split(found, '\n').size() == 1);
}

TEST_CASE_METHOD(Scratch, "a faulty file names the cause") {
  const auto [text, cause] = GENERATE(table<std::string, const char*>({
      {"", "1:1: the file is empty"},
      {"services:\n", "no services"},
      {"services:\n  web:\n", "2:3: service \"web\": expected keys such as \"command: ...\""},
      {"services: {web: {workers: 1}}", "\"command\" is missing"},
      {"services: {web: {command: [a], shell: true}}", "one string"},
      {"services: {../x: {command: a}}", "cannot name a service"},
      {"services:\n\tweb:\n\t\tcommand: a\n", "not tabs"},
      {"web: {command: a}", "under \"services\""},
      {web("env:\n  A:\u00a0b: c"), "5:9: this is a no-break space"},
      {",", "cannot stand here"},
      {"&a [*a]", "inside its own anchor"},
      {web("") + "---\na: b\n", "second YAML document"},
      {web("") + "\x04", "control character"},
      {"status: {listen: '0.0.0.0:80'}\n" + web(""), "needs TLS"},
      {"status: {listen: 80}\n" + web("listen: 80"), "the status server already has"},
      {"hooks: [{on: crashed, command: a}]\n" + web(""), "did you mean \"crash\""},
      {web("listen: 80") + "  api: {command: a, listen: 80}", "service \"web\" already has"},
      {web("depends_on: a") + "  a: {command: a, depends_on: b}\n  b: {command: a, depends_on: a}",
       "cycle: a -> b -> a"},
      {web("depends_on: a") + "  a: {command: a, schedule: '@daily'}", "only on its schedule"},
  }));
  CHECK_HAS(errors(text), cause);
}

TEST_CASE_METHOD(Scratch, "a pipe is not read as an env file") {
  REQUIRE(::mkfifo((dir + "/pipe").c_str(), 0600) == 0);
  CHECK_HAS(errors(web("env_file: pipe")), "4:15: \"env_file\" in service \"web\": pipe is a pipe");
}

TEST_CASE_METHOD(Scratch, "probes of other addresses are allowed") {
  for (const char* target : {"81", "8080", "db.invalid:5432", "192.0.2.1:80", "unix:/run/db.sock"}) {
    CHECK(
        config(web(fmt::format("listen: 0.0.0.0:80\nhealth:\n  tcp: {}", target))).services[0].policy.health);
  }
}

TEST_CASE_METHOD(Scratch, "input past a limit is refused") {
  CHECK_HAS(errors(std::string(kMaxFileSize + 1, '#')), "larger than the limit");
  CHECK_HAS(errors(std::string(40, '[') + std::string(40, ']')), "deeper than the limit");
  CHECK_HAS(errors(std::string(kMaxFileSize, '[')), "deeper than the limit");
  std::string laughs = "x-0: &a0 [ha]\n";
  for (int i = 1; i < 20; ++i) laughs += fmt::format("x-{0}: &a{0} [*a{1}, *a{1}, *a{1}, *a{1}]\n", i, i - 1);
  CHECK_HAS(errors(laughs), "aliases expand");
}

TEST_CASE_METHOD(Scratch, "the longest chain of dependencies loads in order") {
  std::string text = "services:\n  last: {command: a}\n";
  for (size_t i = 1; i < kMaxServices; ++i) {
    text += fmt::format("  s{}: {{command: a, depends_on: {}}}\n", i,
                        i + 1 < kMaxServices ? fmt::format("s{}", i + 1) : "last");
  }
  CHECK(config(text).services.back().name == "s1");
  CHECK_HAS(errors(text + "  more: {command: a}\n"), "more services than the limit");
}

TEST_CASE_METHOD(Scratch, "after orders the services, and its faults are named") {
  const std::string rest = "  db: {command: a}\n  job: {command: a, schedule: '@daily'}\n";
  const Config loaded = config(web("after: [job, db, job]") + rest);
  CHECK(names(loaded) == Words{"job", "db", "web"});
  CHECK(loaded.services[2].policy.after == Words{"job", "db"});
  CHECK_HAS(errors(web("after: jib") + rest),
            "4:12: service \"web\" starts after the unknown service \"jib\"");
  CHECK_HAS(errors(web("after: db") + "  db: {command: a, depends_on: web}\n"), "cycle: web -> db -> web");
}

TEST_CASE_METHOD(Scratch, "stdin takes YAML's null however it is written") {
  for (const std::string null : {"null", "~", "\"null\"", "NULL", ""})
    CHECK(config(web("stdin: " + null)).services[0].process.input == Input::null);
  CHECK(config(web("stdin: open")).services[0].process.input == Input::open);
  CHECK_HAS(errors(web("stdin: open\nlisten: 80\npass: stdin")), "the listener is the worker's input");
}
