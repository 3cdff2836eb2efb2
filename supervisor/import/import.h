#pragma once

#include <string>
#include <vector>

#include "common/result.h"

namespace kume::importer {

struct Imported {
  std::string yaml;                // a kume.yaml that means the same wherever it is saved
  std::vector<std::string> notes;  // what has no equivalent, one line each; also comments in `yaml`
};

// Translates a supervisord file, a Procfile, a systemd unit or a PM2 ecosystem file. A JavaScript one is run
// by `node`. `env` is as PM2's --env, or empty.
Result<Imported> import_file(const std::string& path, const std::string& env = "");

// The kume.yaml to save in this absolute directory: from another manager's file there, or else from a recipe.
Result<Imported> import_project(const std::string& dir, const std::string& env);

// Whether the name is a Procfile's, such as Procfile or Procfile.dev.
bool is_procfile(const std::string& path);
// The configuration that runs the Procfile at this absolute path.
Result<std::string> procfile_yaml(const std::string& path);

}  // namespace kume::importer
