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

// LD_PRELOAD splits at the first two, and expands the third.
bool fits_ld_preload(const std::string& path) { return path.find_first_of(" :$") == std::string::npos; }

// Only root's workers can be other users.
bool open_to_workers(std::string path) {
  if (geteuid() != 0) return true;
  for (; !path.empty(); path.resize(path.rfind('/'))) {
    struct stat status;
    if (stat(path.c_str(), &status) < 0) return false;
    if ((status.st_mode & (S_ISDIR(status.st_mode) ? S_IXOTH : S_IROTH)) == 0) return false;
  }
  return true;
}

bool can_hold_code(const std::string& directory) {
  struct statvfs mount;
  return fits_ld_preload(directory) && open_to_workers(directory) &&
         statvfs(directory.c_str(), &mount) == 0 && (mount.f_flag & ST_NOEXEC) == 0;
}

}  // namespace

Result<std::string> library_path(const std::string& bin_dir, const std::string& site_dir) {
  const std::string expected = fmt::format("{}/../lib/kume/{}.so", bin_dir, kLibraryStem);
  char resolved[PATH_MAX];
  if (realpath(expected.c_str(), resolved) == nullptr) {
    return errno_error("cannot find the library that lends the socket, {}", expected);
  }
  const std::string installed = resolved;
  if (fits_ld_preload(installed) && open_to_workers(installed)) return installed;

  // Named by its content, so that running workers keep theirs across an upgrade.
  const std::string content = KUME_TRY(read_file(installed, kMaxLibrarySize));
  const std::string name =
      fmt::format("/{}-{:x}.so", kLibraryStem, std::hash<std::string>{}(installed + content));
  // A link needs no right to execute where it lies, which /run seldom gives.
  if (open_to_workers(installed) && open_to_workers(site_dir) && fits_ld_preload(site_dir)) {
    const std::string link = site_dir + name;
    if (symlink(installed.c_str(), link.c_str()) < 0 && errno != EEXIST)
      return errno_error("cannot create {}", link);
    return link;
  }
  const bool in_site = can_hold_code(site_dir);
  if (!in_site && !(make_directories(kSystemCache, 0755) && can_hold_code(kSystemCache))) {
    return error("workers can't load {}; install Kume where every user may read it, on a path without spaces",
                 installed);
  }
  const std::string copy = (in_site ? site_dir : kSystemCache) + name;
  KUME_TRY(replace_file(copy, content, 0644));
  return copy;
}

}  // namespace kume::preloader
