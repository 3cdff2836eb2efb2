#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"
#include "config/spec.h"

// Turns a service's templates into what one process is given.
namespace kume::config {

// The contents of `process.env_files`; the later wins.
Result<Environment> read_env_files(const Process& process, const Environment& inherited);

// The three sources of ${VAR}; the later wins.
struct Variables {
  const Environment& inherited;  // the supervisor's, whatever `inherit_env` lets through to the worker
  const Environment& files;
  const Environment& provided;  // KUME_*, PORT, and HOME, USER and LOGNAME under `user`
};

Result<std::string> expand(std::string_view text, const Variables& variables);

// Never empty. Under `shell` it is /bin/sh -c LINE.
Result<std::vector<std::string>> arguments(const Command& command, const Variables& variables);

// What `inherit_env` lets through, then `provided`, the env files and `env`. The files override
// neither KUME_* nor PORT. With `keep_secrets`, an unset `inherit_env` lets only PATH, the locale and the
// time zone through.
Result<Environment> environment(const Process& process, const Variables& variables,
                                bool keep_secrets = false);

}  // namespace kume::config
