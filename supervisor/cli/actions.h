#pragma once

#include "cli/arguments.h"

// What each command does. Each gives an exit status, and gets as many operands as its Verb allows.
namespace kume::cli {

// local.cpp
ExitStatus supervise(const Arguments& arguments);
ExitStatus check(const Arguments& arguments);
ExitStatus import_file(const Arguments& arguments);
ExitStatus schema(const Arguments& arguments);
ExitStatus run_drill(const Arguments& arguments);

// one_command.cpp
ExitStatus run_one_command(const Arguments& arguments);

// commands.cpp
ExitStatus start(const Arguments& arguments);
ExitStatus stop(const Arguments& arguments);
ExitStatus restart(const Arguments& arguments);
ExitStatus deploy(const Arguments& arguments);
ExitStatus rollback(const Arguments& arguments);
ExitStatus reload(const Arguments& arguments);
ExitStatus scale(const Arguments& arguments);
ExitStatus signal(const Arguments& arguments);
ExitStatus upgrade(const Arguments& arguments);
ExitStatus shutdown(const Arguments& arguments);

// Each in a file of its own
ExitStatus list(const Arguments& arguments);
ExitStatus describe(const Arguments& arguments);
ExitStatus exec(const Arguments& arguments);
ExitStatus delete_service(const Arguments& arguments);
ExitStatus startup(const Arguments& arguments);
ExitStatus init(const Arguments& arguments);

// status.cpp
ExitStatus status(const Arguments& arguments);
ExitStatus dashboard(const Arguments& arguments);

// test_alert.cpp
ExitStatus test_alert(const Arguments& arguments);

// history.cpp
ExitStatus show_logs(const Arguments& arguments);
ExitStatus show_events(const Arguments& arguments);

// releases.cpp
ExitStatus show_history(const Arguments& arguments);

// attach.cpp
ExitStatus attach(const Arguments& arguments);

// top.cpp
ExitStatus top(const Arguments& arguments);

// help.cpp
ExitStatus help(const Arguments& arguments);
ExitStatus manual(const Arguments& arguments);

// completions.cpp
ExitStatus completions(const Arguments& arguments);

}  // namespace kume::cli
