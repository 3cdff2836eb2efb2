#include "os/cgroup.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <filesystem>
#include <mutex>
#include <set>
#include <sstream>
#include <thread>

#include "common/file.h"
#include "os/proc.h"

namespace kume::os {
namespace {

namespace fs = std::filesystem;

constexpr char kRoot[] = "/sys/fs/cgroup";
// A cgroup that gives controllers to its children may hold no process, so its own move into this child.
constexpr char kMainLeaf[] = "/kume.main";
constexpr std::string_view kTagPrefix = ".kume-";
constexpr size_t kTagDigits = 16;
constexpr int kCpuPeriod = 100'000;  // microseconds

std::atomic<bool> has_cgroups = false;

std::string parent_of(const std::string& dir) { return dir.substr(0, dir.rfind('/')); }

std::string read_value(const std::string& dir, const char* name) {
  Result<std::string> text = read_file(dir + "/" + name);
  return text ? *std::move(text) : "";
}

Result<> write_value(const std::string& dir, const char* name, const std::string& value) {
  const Fd file(::open((dir + "/" + name).c_str(), O_WRONLY | O_CLOEXEC));
  if (file && ::write(file.get(), value.data(), value.size()) >= 0) return {};
  return errno_error("cannot write {} to {}/{}", value, dir, name);
}

std::set<std::string> read_words(const std::string& dir, const char* name) {
  std::istringstream text(read_value(dir, name));
  return {std::istream_iterator<std::string>(text), {}};
}

bool is_writable(const std::string& dir) {
  return ::access(dir.c_str(), W_OK) == 0 && ::access((dir + "/cgroup.procs").c_str(), W_OK) == 0;
}

bool is_mounted() {
  struct statfs found{};
  return ::statfs(kRoot, &found) == 0 && found.f_type == CGROUP2_SUPER_MAGIC;
}

// As /proc names it, from the root of the hierarchy.
std::string cgroup_of(pid_t pid) {
  const std::string lines = "\n" + read_proc(pid, "cgroup");
  const size_t found = lines.find("\n0::/");
  return found == std::string::npos ? "" : lines.substr(found + 4, lines.find('\n', found + 1) - found - 4);
}

std::optional<Tag> tag_in(std::string_view path) {
  const size_t found = path.rfind(kTagPrefix);
  if (found == std::string_view::npos) return std::nullopt;
  const std::string_view digits = path.substr(found + kTagPrefix.size(), kTagDigits);
  Tag tag = 0;
  const char* end = std::from_chars(digits.begin(), digits.end(), tag, 16).ptr;
  return end == digits.begin() + kTagDigits ? std::optional(tag) : std::nullopt;
}

// The cgroup that holds the workers' own. It is inside ours, unless ours is a unit that systemd still puts
// processes into: that fails once the unit has children with limits, so a supervisor that died would never be
// restarted. It is then beside the unit.
std::string workers_dir() {
  std::string own = own_cgroup();
  if (own.ends_with(kMainLeaf)) return parent_of(own) + "/kume.workers";
  const bool is_delegated = ::getxattr(own.c_str(), "user.delegate", nullptr, 0) > 0 ||
                            ::getxattr(own.c_str(), "trusted.delegate", nullptr, 0) > 0;
  const bool is_systemds = own.ends_with(".service") || (own.ends_with(".scope") && !is_delegated);
  return own + (is_systemds && is_writable(parent_of(own)) ? ".workers" : "/kume.workers");
}

std::vector<std::string> controllers_for(const CgroupLimits& limits) {
  std::vector<std::string> names;
  if (limits.memory > 0) names.emplace_back("memory");
  if (limits.millicores > 0) names.emplace_back("cpu");
  if (limits.tasks > 0) names.emplace_back("pids");
  return names;
}

bool can_enable(const std::string& dir, const std::string& controller) {
  return is_writable(dir) && (read_words(dir, "cgroup.controllers").contains(controller) ||
                              (dir != kRoot && can_enable(parent_of(dir), controller)));
}

// The true root, which alone has no type, may keep its processes.
Result<> move_processes_to_leaf(const std::string& dir) {
  if (read_value(dir, "cgroup.type").empty()) return {};
  for (int round = 0; round < 10; ++round) {
    const std::set<std::string> pids = read_words(dir, "cgroup.procs");
    if (pids.empty()) return {};
    ::mkdir((dir + kMainLeaf).c_str(), 0755);
    for (const std::string& pid : pids) std::ignore = write_value(dir + kMainLeaf, "cgroup.procs", pid);
  }
  return error("cannot move the processes out of {}; start the supervisor in a cgroup of its own", dir);
}

// Lets the children of `dir` use the controller.
Result<> enable(const std::string& dir, const std::string& controller) {
  if (read_words(dir, "cgroup.subtree_control").contains(controller)) return {};
  if (dir != kRoot) KUME_TRY(enable(parent_of(dir), controller));
  return write_value(dir, "cgroup.subtree_control", "+" + controller);
}

// Makes the cgroup `name` among the workers', with these controllers, and gives its path.
Result<std::string> make_cgroup(const std::string& name, const CgroupLimits& limits) {
  static std::mutex mutex;
  static std::string dir;

  const std::lock_guard lock(mutex);
  const std::vector<std::string> needed = controllers_for(limits);
  const auto make = [&] { return ::mkdir((dir + "/" + name).c_str(), 0755) == 0; };
  // Another supervisor in the same cgroup may have made the directory anew, with other controllers.
  const auto enabled = dir.empty() ? std::set<std::string>() : read_words(dir, "cgroup.subtree_control");
  if (!dir.empty() && std::ranges::all_of(needed, [&](const auto& each) { return enabled.contains(each); }) &&
      make())
    return dir + "/" + name;

  KUME_TRY(check_cgroups(limits));
  dir = workers_dir();

  KUME_TRY(move_processes_to_leaf(parent_of(dir)));
  if (::mkdir(dir.c_str(), 0755) != 0 && errno != EEXIST)
    return errno_error("cannot make the cgroup {}", dir);
  for (const std::string& controller : needed) KUME_TRY(enable(dir, controller));
  if (!make()) return errno_error("cannot make the cgroup {}/{}", dir, name);
  return dir + "/" + name;
}

std::vector<std::string> children_of_cgroup(const std::string& dir) {
  std::vector<std::string> found;
  std::error_code failure;
  for (fs::directory_iterator each(dir, failure); !failure && each != fs::directory_iterator();
       each.increment(failure)) {
    if (std::error_code ignored; each->is_directory(ignored)) found.push_back(each->path());
  }
  return found;
}

// A worker that runs as our user may have made cgroups inside its own.
bool remove_tree(const std::string& dir) {
  if (::rmdir(dir.c_str()) == 0 || errno == ENOENT) return true;
  if (number_after(read_value(dir, "cgroup.events"), "populated") != 0) return false;
  return std::ranges::all_of(children_of_cgroup(dir), remove_tree) && ::rmdir(dir.c_str()) == 0;
}

// Removes the cgroup that held the workers' own, and the leaf if nothing else needs it.
void release(const std::string& dir) {
  const std::string base = parent_of(dir);
  if (::rmdir(dir.c_str()) != 0 || children_of_cgroup(base) != std::vector{base + kMainLeaf}) return;
  for (const std::string& controller : read_words(base, "cgroup.subtree_control"))
    std::ignore = write_value(base, "cgroup.subtree_control", "-" + controller);
  for (const std::string& pid : read_words(base + kMainLeaf, "cgroup.procs"))
    std::ignore = write_value(base, "cgroup.procs", pid);
  ::rmdir((base + kMainLeaf).c_str());
}

}  // namespace

std::string own_cgroup() {
  const std::string path = is_mounted() ? cgroup_of(::getpid()) : "";
  return path.empty() ? "" : kRoot + (path == "/" ? "" : path);
}

Result<> check_cgroups(const CgroupLimits& limits) {
  if (own_cgroup().empty()) {
    return error(
        "resources need cgroup v2 at {}; boot with systemd.unified_cgroup_hierarchy=1, or use max_memory and "
        "limits instead",
        kRoot);
  }
  const std::string base = parent_of(workers_dir());
  if (!is_writable(base)) {
    return error(
        "resources need a cgroup that the supervisor may write, and {} is not one; run it as root, in a unit "
        "with "
        "Delegate=yes and without ProtectControlGroups (restart the unit after a change), under `systemd-run "
        "--user --scope -p Delegate=yes`, or in a container whose {} is writable",
        base, kRoot);
  }
  for (const std::string& controller : controllers_for(limits)) {
    if (can_enable(base, controller)) continue;
    return error(
        "resources need the {0} controller, which {1} does not have; add {0} to Delegate= of the unit above "
        "it (user@.service for a user's), or to the container's or the kernel's controllers",
        controller, base);
  }
  return {};
}

CgroupUsage cgroup_usage(const std::string& path) {
  const std::string cpu = read_value(path, "cpu.stat");
  return {.cpu = std::chrono::microseconds(number_after(cpu, "usage_usec")),
          .throttled = std::chrono::microseconds(number_after(cpu, "throttled_usec")),
          .memory = number_after(read_value(path, "memory.current"), ""),
          .tasks = number_after(read_value(path, "pids.current"), ""),
          .tasks_refused = number_after(read_value(path, "pids.events"), "max")};
}

Result<std::shared_ptr<const Cgroup>> Cgroup::create(const std::string& name, Tag tag,
                                                     const CgroupLimits& limits) {
  auto cgroup = std::make_shared<const Cgroup>(
      KUME_TRY(make_cgroup(fmt::format("{}{}{:0{}x}", name, kTagPrefix, tag, kTagDigits), limits)));
  const std::string& path = cgroup->path();
  if (limits.memory > 0) {
    KUME_TRY(write_value(path, "memory.max", std::to_string(limits.memory)));
    // Half a worker is of no use, and one that swaps slows the whole machine.
    KUME_TRY(write_value(path, "memory.oom.group", "1"));
    if (auto swap = write_value(path, "memory.swap.max", "0"); !swap && swap.error().code != ENOENT)
      return swap.error();
  }
  if (limits.millicores > 0)
    KUME_TRY(write_value(path, "cpu.max",
                         fmt::format("{} {}", limits.millicores * (kCpuPeriod / 1000), kCpuPeriod)));
  if (limits.tasks > 0) KUME_TRY(write_value(path, "pids.max", std::to_string(limits.tasks)));
  return cgroup;
}

std::map<Tag, std::shared_ptr<const Cgroup>> Cgroup::find(const std::function<bool(Tag)>& wanted) {
  std::map<Tag, std::shared_ptr<const Cgroup>> found;
  for (std::vector<std::string> dirs(is_mounted() ? 1 : 0, kRoot); !dirs.empty();) {
    const std::string dir = std::move(dirs.back());
    dirs.pop_back();
    // Another user may have copied the name.
    struct stat status{};
    if (const auto tag = tag_in(dir);
        tag && wanted(*tag) && ::stat(dir.c_str(), &status) == 0 && status.st_uid == ::geteuid()) {
      found[*tag] = std::make_shared<const Cgroup>(dir);
    } else {
      std::ranges::move(children_of_cgroup(dir), std::back_inserter(dirs));
    }
  }
  return found;
}

Cgroup::Cgroup(std::string path) : path_(std::move(path)) { has_cgroups = true; }

Cgroup::OomKill Cgroup::oom_kill() const {
  const std::string events = read_value(path_, "memory.events");
  if (number_after(events, "\noom_kill ") == 0) return OomKill::none;
  return number_after(events, "\noom ") > 0 ? OomKill::at_own_limit : OomKill::from_outside;
}

uint64_t Cgroup::peak_memory() const { return number_after(read_value(path_, "memory.peak"), ""); }

void Cgroup::kill() const { std::ignore = write_value(path_, "cgroup.kill", "1"); }

bool Cgroup::remove() const { return remove_tree(path_); }

void Cgroup::destroy() const {
  kill();
  for (int tries = 0; tries < 100 && !remove(); ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  release(parent_of(path_));
}

std::optional<Tag> cgroup_tag_of(pid_t pid) { return has_cgroups ? tag_in(cgroup_of(pid)) : std::nullopt; }

void release_cgroups() {
  if (!own_cgroup().empty()) release(workers_dir());
}

}  // namespace kume::os
