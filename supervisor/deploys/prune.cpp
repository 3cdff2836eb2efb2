#include "deploys/prune.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <ranges>
#include <set>
#include <utility>

#include "common/environment.h"
#include "common/file.h"
#include "config/text.h"
#include "deploys/lineage.h"
#include "deploys/link.h"

namespace kume::deploys {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kTrashPrefix = ".kume-deleting-";

std::vector<fs::path> entries_of(const fs::path& dir) {
  std::vector<fs::path> paths;
  std::error_code failure;
  for (fs::directory_iterator each(dir, failure); !failure && each != fs::directory_iterator();
       each.increment(failure))
    paths.push_back(each->path());
  return paths;
}

// The directories and programs of every process that we may look at, and every mount point.
Result<std::vector<std::string>> paths_in_use() {
  std::vector<std::string> paths;
  std::error_code ignored;
  for (const fs::path& process : entries_of("/proc")) {
    if (!whole_number(process.filename().native())) continue;
    for (const char* name : {"cwd", "exe"}) paths.push_back(fs::read_symlink(process / name, ignored));
  }
  const std::string mounts = KUME_TRY(read_file("/proc/self/mounts", size_t{64} << 20));
  for (const std::string_view line : config::split(mounts, '\n')) {
    const auto fields = config::split(line, ' ');
    std::string& path = paths.emplace_back(fields.size() > 1 ? fields[1] : "");
    // Blanks and backslashes are written in octal.
    for (size_t at = 0; (at = path.find('\\', at)) != std::string::npos; ++at)
      path.replace(at, 4, 1, static_cast<char>(std::strtol(path.substr(at + 1, 3).c_str(), nullptr, 8)));
  }
  return paths;
}

// Adds each symlink that resolving the path passes, and where it ends.
void follow(const fs::path& path, std::set<std::string>& reached, int depth = 0) {
  constexpr int kMostSymlinks = 40;
  std::error_code failure;
  fs::path here = "/";
  for (const fs::path& part : path.relative_path()) {
    const fs::path next = (here / part).lexically_normal();
    const fs::path target = fs::read_symlink(next, failure);
    if (!failure && depth < kMostSymlinks && reached.insert(next).second)
      follow(here / target, reached, depth + 1);
    here = failure ? next : fs::path(real_path(next));
    if (here.empty()) return;
  }
  reached.insert(here);
}

// A release may borrow from an older one through symlinks, as for its dependencies.
Result<> follow_symlinks_in(const std::string& dir, std::set<std::string>& reached) {
  std::error_code failure;
  for (fs::recursive_directory_iterator each(dir, failure); !failure && each != fs::end(each);
       each.increment(failure)) {
    if (each->is_symlink(failure)) follow(each->path(), reached);
  }
  return failure ? Result<>(error("cannot read all of {}: {}", dir, failure.message())) : Result<>();
}

}  // namespace

std::string identity_of(const std::string& dir) {
  struct statx status{};
  if (::statx(AT_FDCWD, dir.c_str(), AT_SYMLINK_NOFOLLOW, STATX_INO | STATX_BTIME, &status) != 0) return "";
  const statx_timestamp born = status.stx_btime;
  return fmt::format("{}-{}.{}", status.stx_ino, born.tv_sec, born.tv_nsec);
}

Result<std::vector<std::string>> find_unneeded(const std::string& state_dir, Pruning pruning) {
  const History history = KUME_TRY(read_history(state_dir));
  std::vector<std::string>& needed = pruning.needed;
  std::ranges::move(KUME_TRY(paths_in_use()), std::back_inserter(needed));
  for (const auto& [link, lineage] : lineages(history)) {
    needed.insert(needed.end(), {link, real_path(link)});
    if (lineage.unfinished) needed.push_back(lineage.unfinished->from);
    const auto exists = [](const std::string& dir) { return real_path(dir) == dir; };
    const ptrdiff_t keep = link == pruning.link ? std::max(pruning.keep, 2) : std::ssize(lineage.passed);
    std::ranges::copy(
        lineage.passed | std::views::reverse | std::views::filter(exists) | std::views::take(keep),
        std::back_inserter(needed));
  }
  const fs::path parent = fs::path(real_path(pruning.link)).parent_path();
  std::set<std::string> unneeded;
  for (const Entry& entry : history) {
    if (entry.command == "deploy" && entry.outcome == Verdict::passed && entry.link == pruning.link &&
        fs::path(entry.dir).parent_path() == parent && !entry.identity.empty() &&
        identity_of(entry.dir) == entry.identity)
      unneeded.insert(entry.dir);
  }

  // Each round looks into the releases that the last has found to be needed.
  std::set<std::string> reached(needed.begin(), needed.end());
  std::set<std::string> staying;
  for (bool more = true; std::exchange(more, false) && !unneeded.empty();) {
    for (const fs::path& dir : entries_of(parent)) {
      const auto is_inside = [&](const std::string& path) { return is_within(path, dir.native()); };
      if (staying.contains(dir) || std::ranges::none_of(reached, is_inside)) continue;
      staying.insert(dir);
      const bool is_release =
          unneeded.erase(dir) > 0 || std::ranges::count(history, dir.native(), &Entry::dir) +
                                             std::ranges::count(history, dir.native(), &Entry::from) >
                                         0;
      if (is_release) KUME_TRY(follow_symlinks_in(dir, reached));
      more = true;
    }
  }
  return std::vector(unneeded.begin(), unneeded.end());
}

Result<SetAside> set_aside(const std::string& link, const std::string& present,
                           const std::vector<std::string>& releases) {
  if (real_path(link) != present) return error("{} has been repointed meanwhile", link);
  const fs::path parent = fs::path(present).parent_path();
  SetAside done;
  for (const std::string& dir : releases) {
    if (::rename(dir.c_str(), (parent / (std::string(kTrashPrefix) + identity_of(dir))).c_str()) != 0)
      return errno_error("cannot delete {}", dir);
    done.releases.push_back(dir);
  }
  for (const fs::path& entry : entries_of(parent)) {
    if (entry.filename() == std::string(kTrashPrefix) + identity_of(entry)) done.trash.push_back(entry);
  }
  return done;
}

Result<> delete_trash(const std::vector<std::string>& trash) {
  for (const std::string& dir : trash) {
    std::error_code failure;
    fs::remove_all(dir, failure);
    if (failure) return error("cannot delete {}: {}", dir, failure.message());
  }
  return {};
}

}  // namespace kume::deploys
