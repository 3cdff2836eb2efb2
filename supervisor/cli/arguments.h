#pragma once

#include <string>
#include <vector>

#include "common/exit_status.h"

namespace kume::cli {

inline constexpr char kSystemConfig[] = "/etc/kume/kume.yaml";

// Whether the file exists, or a supervisor still runs it.
bool is_in_use(const std::string& config);

// What was typed. An option that was not given is empty or false.
struct Arguments {
  std::string config_option;
  std::vector<std::string> operands;
  std::string env, restore;
  bool undo = false, secrets = false, if_idle = false;
  std::vector<std::string> listen;
  std::string workers, name, status, lines, since, grep, worker, dir, path, input, overlap;
  bool help = false, version = false, detach = false, json = false, names = false, all = false;
  bool strict = false, tty = false;
  std::string link, keep;
  bool parallel = false;
  std::vector<std::string> watch;
  std::string until, stream;
  bool raw = false;
  bool dry_run = false, prune = false, kill = false, follow = false, yes = false, markdown = false;

  // Why the services named lead to no one cluster. `config` is then empty, and `find_supervisor` gives this
  // error, so that a command can first complain of its other arguments.
  std::string lookup_error;
  bool nothing_found = false;

  // The configuration's absolute path: from -c, else $KUME_CONFIG, ./kume.yaml, a ./Procfile that is running,
  // or /etc/kume/kume.yaml. For a command that names services, by_name.h has put their cluster in
  // `config_option`.
  std::string config() const;
  // Whether it comes from -c or $KUME_CONFIG.
  bool names_config() const;
};

}  // namespace kume::cli
