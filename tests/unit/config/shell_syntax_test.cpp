#include "scratch.h"

using namespace kume;
using namespace kume::config;

namespace {

struct Warnings : Scratch {
  // For a service with these keys, the first of which is on line 3.
  std::string of(const std::string& keys) const {
    const std::string text = "services:\n  web:\n    " + replace_all(keys, "\n", "\n    ") + "\n";
    Words lines;
    value_of(load(write("kume.yaml", text), host, &lines));
    return join(lines, "\n");
  }
};

}  // namespace

TEST_CASE_METHOD(Warnings, "shell syntax that no shell will see is named") {
  const std::pair<const char*, const char*> cases[] = {
      {"command: app --port $PORT", "kume.yaml:3:14: warning: \"command\" in service \"web\": $PORT stays"},
      {"command: app \"--to=$TARGET\"", "write ${TARGET}"},
      {"command: [bash, run.sh, $PORT]", "${PORT}"},
      {"command: php -S 0.0.0.0:$PORT", "${PORT}"},
      {"command: app -c $HOME/app.ini", "${HOME}"},
      {"command: app $mode\nenv: {mode: fast}", "${mode}"},
      {"command: app ~/data", "expands ~"},
      {"command: [app, --data=~/data]", "expands ~"},
      {"command: app \"$(date)\"", "$(...)"},
      {"command: java -jar target/app-*.jar", "expands \"target/app-*.jar\""},
      {"command: [app, '>', log]", "\">\" is passed as an argument"},
      {"command: app %(ENV_X)s", "supervisord"},
      {"command: app\nenv: {PATH: '/opt/venv/bin:$PATH'}", "\"env.PATH\" in service \"web\": $PATH"},
      {"command: app\nenv: {A: '/lib:$LD_LIBRARY_PATH'}", "${LD_LIBRARY_PATH}"},
      {"command: app\nenv: {A: '/bin:~/bin'}", "expands ~"},
      {"command: app\ndir: $HOME/app", "${HOME}"},
      {"command: app\nlogs: {dir: $HOME/logs}", "${HOME}"},
      {"command: app\nhealth: {exec: check $PORT}", "${PORT}"},
      {"command: app\nhealth: {http: 'http://localhost:$PORT/'}", "${PORT}"},
      {"command: app\nenv_file: env", "env:1:1: warning: PATH: $PATH"},
  };
  write("env", "PATH=/opt/bin:$PATH\n");
  for (const auto& [keys, part] : cases) CHECK_HAS(of(keys), part);
}

TEST_CASE_METHOD(Warnings, "scripts, passwords and quoted text get no warning") {
  write("env", "A='$HOME'\nB=\"\\$HOME\"\nC=pa$$HOME\nD=$2b$10$ABCDEF\n");
  for (const char* keys : {
           "command: app --port $PORT ~/x\nshell: true",
           "command: sh -c 'app $PORT ~/x'",
           "command: /bin/bash -lc \"app $PORT $(date)\"",
           "command: [env, A=1, sh, -c, 'exec app $PORT']",
           "command: [awk, '{print $NF, $HOME}']",
           "command: [perl, -e, 'print $ENV{A}']",
           "command: app $$PORT \\$PORT '$PORT' '~/x' '*.log' ${HOME} a~b host:~/x",
           "command: app --password pa$WORD $1 5$ ^a$ $remote_addr",
           "command: java -cp lib/* --bind *:80 --host *.example.com",
           "command: [find, ., -name, '*.log', -exec, rm, '{}', ';']",
           "command: app\nenv: {A: $ECRET, B: 'x$(y)', C: $$HOME, D: ~}",
           "command: app\nenv_file: env",
       }) {
    INFO(keys);
    CHECK(of(keys).empty());
  }
}
