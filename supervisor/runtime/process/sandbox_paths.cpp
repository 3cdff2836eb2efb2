#include "runtime/process/sandbox_paths.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "common/file.h"
#include "preloader/session.h"

namespace kume::runtime {
namespace {

constexpr const char* kAlwaysWritable[] = {"/dev/null", "/dev/zero", "/dev/full", "/dev/tty",
                                           "/dev/ptmx", "/dev/pts",  "/dev/shm"};
// The two files in /etc are often symlinks that lead out of it.
constexpr const char* kAlwaysReadable[] = {"/usr",
                                           "/bin",
                                           "/sbin",
                                           "/lib",
                                           "/lib64",
                                           "/etc",
                                           "/etc/resolv.conf",
                                           "/etc/localtime",
                                           "/run/systemd/resolve",
                                           "/proc",
                                           "/sys",
                                           "/dev/random",
                                           "/dev/urandom"};

// Programs put Unix sockets in $TMPDIR, with names of some 30 bytes, and such a path may have 107.
constexpr size_t kLongestTemporaryDir = 64;

std::string real_temporary_dir(const Release& release) { return release.state_dir + "/.tmp"; }

// The service's user owns the directory above, and may put something else in its place at any moment.
Result<> make_temporary_dir(const Release& release, const HostInfo& host) {
  const std::string path = real_temporary_dir(release);
  const std::string name = temporary_dir(release, host);
  if (name != path && ::symlink(path.c_str(), name.c_str()) != 0 && errno != EEXIST)
    return errno_error("cannot create {}", name);
  if (::mkdir(path.c_str(), 0700) != 0)
    return errno == EEXIST ? Result<>() : errno_error("cannot create {}", path);
  const Fd dir(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (release.account && ::fchown(dir.get(), release.uid(), release.gid()) != 0)
    return errno_error("cannot give {} to {}", path, release.account->name);
  return {};
}

}  // namespace

std::string temporary_dir(const Release& release, const HostInfo& host) {
  std::string path = real_temporary_dir(release);
  if (path.size() <= kLongestTemporaryDir) return path;
  return fmt::format("{}/{}.tmp", host.runtime_dir.path, os::instance_name(path));
}

Result<> check_sandbox_paths(const config::Sandbox& sandbox) {
  for (const auto& [key, paths] :
       {std::pair("writable", sandbox.writable),
        std::pair("readable", sandbox.readable.value_or(std::vector<std::string>()))}) {
    for (const std::string& path : paths) {
      if (!path_exists(path)) return errno_error("sandbox.{} names {}, which must exist first", key, path);
      const std::string target = real_path(path);
      for (const std::string& above : sandbox.writable) {
        if (path.starts_with(above + "/") && !deploys::is_within(target, real_path(above)))
          return error("sandbox.{} names {}, a symlink that the service could repoint; name its target, {}",
                       key, path, target);
      }
    }
  }
  return {};
}

Result<os::Sandbox> make_sandbox(const Release& release, const HostInfo& host, const Target& target) {
  const config::Sandbox sandbox = release.process.sandbox.value_or(config::Sandbox{});
  KUME_TRY(make_temporary_dir(release, host));
  std::vector<os::Sandbox::Path> paths{{release.state_dir, true, true},
                                       {host.runtime_dir.peer_table(release.service), true}};
  for (const char* path : kAlwaysWritable) paths.push_back({path, true});
  const auto add_listed = [&](const std::vector<std::string>& listed, bool writable) {
    for (const std::string& path : listed)
      paths.push_back(
          {target.link_moved ? deploys::bypass_link(path, release.link, release.link.target) : path, writable,
           true});
  };
  add_listed(sandbox.writable, true);
  if (sandbox.readable) {
    add_listed(*sandbox.readable, false);
    for (const char* path : kAlwaysReadable) paths.push_back({path});
    paths.push_back({target.held ? fmt::format("/proc/self/fd/{}", release.program.get()) : target.path});
    if (const auto library = release.process.listen.empty()
                                 ? Error{}
                                 : preloader::library_path(host.host.bin_dir, host.runtime_dir.path))
      paths.push_back({*library});
  }
  // What lies in a writable directory is covered already, and may by now be a symlink of the service's own.
  const std::vector<os::Sandbox::Path> all = paths;
  std::erase_if(paths, [&](const os::Sandbox::Path& path) {
    return std::ranges::any_of(all, [&](const os::Sandbox::Path& above) {
      return above.writable && path.name.starts_with(above.name + "/");
    });
  });
  // With the token it could command the supervisor through status.listen. Other users cannot read it anyway.
  std::vector<std::string> secrets;
  if (release.uid() == ::geteuid()) secrets = {host.state_dir + "/.token", sandbox.token_file};
  return os::Sandbox::create(paths, sandbox.readable.has_value(), secrets);
}

}  // namespace kume::runtime
