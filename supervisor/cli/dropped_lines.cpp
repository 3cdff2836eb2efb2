#include "cli/dropped_lines.h"

#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <map>

#include "api/wire.h"
#include "cli/output.h"
#include "cli/remote.h"
#include "common/file.h"
#include "config/source.h"

namespace kume::cli {
namespace {

// Only the keeper knows why its writes failed, so this looks for the likely cause, without writing.
Error write_error(const std::string& dir, pid_t supervisor) {
  std::string nearest = dir;
  while (!path_exists(nearest) && errno == ENOENT) nearest = config::directory_of(nearest);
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

void explain_dropped_lines(const Arguments& arguments, const std::vector<api::LogDir>& dirs) {
  const auto document = get_for_services(arguments, "/durum");
  if (!document) return;
  const Result<api::Status> cluster = api::parse_status(*document);
  if (!cluster) return;
  std::map<std::string_view, std::string> paths;
  for (const api::LogDir& entry : dirs) paths[entry.service] = entry.dir;
  std::map<std::string, uint64_t> dropped;  // by directory
  for (const api::ServiceStatus& service : cluster->services) {
    if (service.dropped_file_lines > 0 && paths.contains(service.name))
      dropped[paths[service.name]] += service.dropped_file_lines;
  }
  for (const auto& [dir, count] : dropped) {
    print_stderr(fmt::format("note: {} line{} dropped: {}", count, count == 1 ? " was" : "s were",
                             write_error(dir, cluster->supervisor.pid).message));
  }
}

}  // namespace kume::cli
