#include "logs/directory.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <climits>
#include <memory>

namespace kume::logs {

std::string log_name(const std::string& service, int rotation) {
  const std::string name = (service.empty() ? "@events" : service) + ".log";
  return rotation == 0 ? name : fmt::format("{}.{}", name, rotation);
}

std::vector<std::string> list_directory(const std::string& path) {
  std::vector<std::string> names;
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(::opendir(path.c_str()), ::closedir);
  while (const dirent* entry = listing ? ::readdir(listing.get()) : nullptr)
    names.emplace_back(entry->d_name);
  return names;
}

Result<Fd> open_log_directory(const std::string& path) {
  constexpr int kFlags = O_PATH | O_NOFOLLOW | O_CLOEXEC;
  Fd dir;
  std::string rest = path;
  for (int links = 0; !rest.empty();) {
    const size_t slash = rest.find('/');
    const std::string name = slash == 0 ? "/" : rest.substr(0, slash);
    rest.erase(0, rest.find_first_not_of('/', slash));

    Fd next(::openat(dir.get(), name.c_str(), kFlags));
    if (!next && errno == ENOENT) {
      // Workers of other users must get through the parents, to their own state.
      if (::mkdirat(dir.get(), name.c_str(), rest.empty() ? 0700 : 0755) != 0 && errno != EEXIST) {
        return errno_error("cannot create the directory {}", path);
      }
      next.reset(::openat(dir.get(), name.c_str(), kFlags));
    }
    struct stat status{};
    if (!next || ::fstat(next.get(), &status) != 0) return errno_error("cannot open the directory {}", path);
    if (!S_ISLNK(status.st_mode)) {
      dir = std::move(next);
      continue;
    }
    if (status.st_uid != 0 && status.st_uid != ::geteuid()) {
      return error("will not write to {}: \"{}\" is a symlink that belongs to another user", path, name);
    }
    char target[PATH_MAX];
    const ssize_t length = ::readlinkat(next.get(), "", target, sizeof target);
    if (length < 0 || ++links > 40) return error("cannot follow the symlink \"{}\" in {}", name, path);
    rest = fmt::format("{}/{}", std::string_view(target, length), rest);
  }
  return dir;
}

}  // namespace kume::logs
