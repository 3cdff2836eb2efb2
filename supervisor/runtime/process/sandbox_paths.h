#pragma once

#include "runtime/process/release.h"

// What a sandboxed service may read and write. All but the first may hang on a filesystem.
namespace kume::runtime {

// Its $TMPDIR, as /tmp is shared with other services and may hold the supervisor's runtime directory.
std::string temporary_dir(const Release& release, const HostInfo& host);

// An error if a path that it names is not there.
Result<> check_sandbox_paths(const config::Sandbox& sandbox);

// For a release that has a `sandbox`. It makes the temporary directory too.
Result<os::Sandbox> make_sandbox(const Release& release, const HostInfo& host, const Target& target);

}  // namespace kume::runtime
