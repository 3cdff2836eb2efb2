#include <sys/stat.h>
#include <sys/statvfs.h>

#include <climits>
#include <cstdlib>
#include <functional>

#include "common/file.h"
#include "preloader/obstacles.h"
#include "preloader/session.h"

namespace kume::preloader {
namespace {

constexpr size_t kMaxLibrarySize = size_t{64} << 20;
constexpr char kSystemCache[] = "/var/cache/kume";

// The loader splits LD_PRELOAD at spaces and colons, and expands `$`.
bool fits_ld_preload(const std::string& path) { return path.find_first_of(" :$") == std::string::npos; }

// Whether every worker can read the path. Only a supervisor that is root runs workers as other users.
bool readable_by_workers(std::string path) {
  if (geteuid() != 0) return true;
  for (; !path.empty(); path.resize(path.rfind('/'))) {
    struct stat status;
    if (stat(path.c_str(), &status) < 0) return false;
    if ((status.st_mode & (S_ISDIR(status.st_mode) ? S_IXOTH : S_IROTH)) == 0) return false;
  }
  return true;
}

bool can_load_from(const std::string& directory) {
  struct statvfs mount;
  return fits_ld_preload(directory) && readable_by_workers(directory) &&
         statvfs(directory.c_str(), &mount) == 0 && (mount.f_flag & ST_NOEXEC) == 0;
}

}  // namespace

Result<std::string> library_path(const std::string& bin_dir, const std::string& runtime_dir) {
  const std::string expected = fmt::format("{}/../lib/kume/{}.so", bin_dir, kLibraryStem);
  char resolved[PATH_MAX];
  if (realpath(expected.c_str(), resolved) == nullptr) {
    return errno_error("cannot find the library that lends the socket, {}", expected);
  }
  const std::string installed = resolved;
  if (fits_ld_preload(installed) && readable_by_workers(installed)) return installed;

  // Named by its content, so that running workers keep theirs across an upgrade.
  const std::string content = KUME_TRY(read_file(installed, kMaxLibrarySize));
  const std::string name =
      fmt::format("/{}-{:x}.so", kLibraryStem, std::hash<std::string>{}(installed + content));
  // Prefer a symlink to a copy: it works even on a noexec mount, which /run usually is.
  if (readable_by_workers(installed) && readable_by_workers(runtime_dir) && fits_ld_preload(runtime_dir)) {
    const std::string link = runtime_dir + name;
    if (symlink(installed.c_str(), link.c_str()) < 0 && errno != EEXIST)
      return errno_error("cannot create {}", link);
    return link;
  }
  const bool in_runtime_dir = can_load_from(runtime_dir);
  if (!in_runtime_dir && !(make_directories(kSystemCache, 0755) && can_load_from(kSystemCache))) {
    return error("workers can't load {}; install Kume where every user may read it, on a path without spaces",
                 installed);
  }
  const std::string copy = (in_runtime_dir ? runtime_dir : kSystemCache) + name;
  KUME_TRY(replace_file(copy, content, 0644));
  return copy;
}

}  // namespace kume::preloader
