#pragma once

#include <string>
#include <vector>

#include "common/result.h"

namespace kume::importer {

struct Imported {
  std::string yaml;                // a kume.yaml that means the same wherever it is saved
  std::vector<std::string> notes;  // what has no equivalent, one line each; also comments in `yaml`
};

// Translates a supervisord file, a Procfile or a PM2 ecosystem file. A JavaScript one is run by `node`.
Result<Imported> import_file(const std::string& path);

}  // namespace kume::importer
