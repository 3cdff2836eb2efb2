#include "cli/dropped_lines.h"

#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <map>

#include "cli/output.h"
#include "cli/remote.h"
#include "cli/view.h"
#include "config/source.h"

namespace kume::cli {
namespace {

// Only the keeper has the cause, so this tries what it does, as far as that can be done without writing.
Error obstacle(const std::string& dir, pid_t supervisor) {
  std::string nearest = dir;
  while (::access(nearest.c_str(), F_OK) != 0 && errno == ENOENT) nearest = config::directory_of(nearest);
  struct stat process{};
  const bool same_user =
      ::stat(fmt::format("/proc/{}", supervisor).c_str(), &process) == 0 && process.st_uid == ::getuid();
  if (::access((nearest + "/.").c_str(), W_OK) != 0 && (same_user || errno != EACCES))
    return errno_error("cannot write to {}", dir);
  struct statvfs disk{};
  if (::statvfs(nearest.c_str(), &disk) == 0 && disk.f_blocks > 0 && disk.f_bavail == 0)
    return error("the disk that holds {} is full", dir);
  return error("the log in {} could not be written; the supervisor's own output says why", dir);
}

}  // namespace

void tell_of_dropped_lines(const Arguments& arguments, const std::vector<control::LogPlace>& places) {
  const Result<std::string> document = ask_about_services(arguments, "/durum");
  const Result<View> view = document ? parse_view(*document) : document.error();
  if (!view) return;
  std::map<std::string_view, std::string> dirs;
  for (const control::LogPlace& place : places) dirs[place.service] = place.dir;
  std::map<std::string, uint64_t> dropped;  // by directory
  for (const View::Service& service : view->services) {
    if (service.dropped_lines > 0 && dirs.contains(service.name))
      dropped[dirs[service.name]] += service.dropped_lines;
  }
  for (const auto& [dir, count] : dropped) {
    tell(fmt::format("note: {} line{} dropped: {}", count, count == 1 ? " was" : "s were",
                     obstacle(dir, view->pid).message));
  }
}

}  // namespace kume::cli
