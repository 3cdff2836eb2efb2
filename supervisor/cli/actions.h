#pragma once

#include "cli/arguments.h"

// What each command does. Each gives an exit status, and gets as many operands as its Verb allows.
namespace kume::cli {

// local.cpp
int supervise(const Arguments& arguments);
int check(const Arguments& arguments);
int import_file(const Arguments& arguments);
int schema(const Arguments& arguments);
int run_drill(const Arguments& arguments);

// one_command.cpp
int run_one_command(const Arguments& arguments);

// orders.cpp
int start(const Arguments& arguments);
int stop(const Arguments& arguments);
int restart(const Arguments& arguments);
int reload(const Arguments& arguments);
int scale(const Arguments& arguments);
int signal(const Arguments& arguments);
int upgrade(const Arguments& arguments);
int shutdown(const Arguments& arguments);

// status.cpp
int status(const Arguments& arguments);
int dashboard(const Arguments& arguments);

// history.cpp
int show_logs(const Arguments& arguments);
int show_events(const Arguments& arguments);

// top.cpp
int top(const Arguments& arguments);

// help.cpp
int help(const Arguments& arguments);
int manual(const Arguments& arguments);

// completions.cpp
int completions(const Arguments& arguments);

}  // namespace kume::cli
