#pragma once

#include "config/source.h"
#include "config/spec.h"

namespace kume::config {

// As read_source, but a pipe is refused: it could be read only once, and might never end.
Result<Source> read_env_source(const std::string& path);

// Adds the file's NAME=value lines to `values`. A ${VAR} in it looks in `values`, then in `inherited`.
// Unlike in the configuration, `$$` is itself. No problem or warning quotes a value, which may be a secret.
void parse_dotenv(const Source& source, const Environment& inherited, Environment& values, Problems& problems,
                  Problems* warnings = nullptr);

}  // namespace kume::config
