#pragma once

#include <string>
#include <vector>

#include "common/exit_status.h"

namespace kume::cli {

// What was typed. An option that was not given is empty or false.
struct Arguments {
  std::string config_option;
  std::vector<std::string> operands;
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

  // The configuration's absolute path: from -c, else $KUME_CONFIG, ./kume.yaml or /etc/kume/kume.yaml.
  std::string config() const;
};

}  // namespace kume::cli
