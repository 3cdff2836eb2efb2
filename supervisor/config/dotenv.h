#pragma once

#include "config/source.h"
#include "config/spec.h"

namespace kume::config {

// Adds the file's NAME=value lines to `values`. A ${VAR} in it looks in `values`, then in `inherited`.
// No problem quotes a value, which may be a secret.
void parse_dotenv(const Source& source, const Environment& inherited, Environment& values,
                  Problems& problems);

}  // namespace kume::config
