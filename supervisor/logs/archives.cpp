#include "logs/archives.h"

#include <fnmatch.h>

#include <algorithm>
#include <functional>
#include <tuple>

#include "common/environment.h"
#include "logs/directory.h"
#include "logs/timestamp.h"

namespace kume::logs {
namespace {

// One file of a log, by what follows the log's own name.
struct Suffix {
  std::string stem;         // "", ".2" or "-20270102"
  std::string compression;  // "" or such as ".gz"

  std::optional<uint64_t> number() const {
    return stem.empty() ? 0 : stem[0] == '.' ? whole_number(stem.substr(1)) : std::nullopt;
  }
  bool is_ours() const { return number() && compression.empty(); }
};

std::optional<Suffix> parse_suffix(const std::string& text) {
  const size_t end = std::min(text.find_first_not_of("0123456789-_", 1), text.size());
  Suffix suffix{text.substr(0, end), text.substr(end)};
  constexpr std::string_view kCompressions[] = {"", ".gz", ".xz", ".zst", ".bz2", ".lz4"};
  if (end < 2 || (text[0] != '.' && text[0] != '-') ||
      std::ranges::count(kCompressions, suffix.compression) == 0)
    return std::nullopt;
  return suffix;
}

std::optional<WallTime> first_time(std::string_view start) {
  constexpr std::string_view kJsonStart = R"({"time":")";
  return parse_stamp(start.substr(start.starts_with(kJsonStart) ? kJsonStart.size() : 0, kStampLength));
}

struct File {
  Suffix suffix;
  SegmentPtr segment;
  std::optional<WallTime> begins;

  // Dates go up and numbers down, and the file that is being written comes last.
  auto place_by_name() const {
    return std::tuple(suffix.number().has_value(), ~suffix.number().value_or(0), suffix.stem,
                      suffix.is_ours());
  }
};

// Nothing for a file that is empty or has gone.
Result<std::optional<File>> open_file(const std::string& base, const Suffix& suffix) {
  const std::string path = base + suffix.stem + suffix.compression;
  if (!suffix.compression.empty() && suffix.compression != ".gz")
    return error("cannot read {}: of compressed files, only .gz can be read", path);
  const SegmentPtr segment = KUME_TRY(open_segment(path, static_cast<int>(suffix.number().value_or(0))));
  if (!segment) return std::optional<File>();
  std::string start;
  KUME_TRY(segment->read(0, 64, start));
  segment->leave();
  if (start.empty() && !suffix.stem.empty()) return std::optional<File>();
  return std::optional(File{suffix, segment, first_time(start)});
}

}  // namespace

bool is_rotated_file(const std::string& name) { return ::fnmatch("*.log[.-][0-9]*", name.c_str(), 0) == 0; }

std::vector<std::string> list_rotated_files(const std::string& dir) {
  std::vector<std::string> names = list_directory(dir);
  std::erase_if(names, std::not_fn(is_rotated_file));
  std::ranges::sort(names);
  return names;
}

History open_history(const Log& log, const std::vector<std::string>& rotated) {
  const std::string name = log_name(log.service);
  std::vector<Suffix> suffixes(1);
  for (auto each = std::ranges::lower_bound(rotated, name); each != rotated.end() && each->starts_with(name);
       ++each) {
    if (auto suffix = parse_suffix(each->substr(name.size()))) suffixes.push_back(*std::move(suffix));
  }
  History history;
  if (std::ranges::all_of(suffixes, &Suffix::is_ours)) return history;

  std::vector<File> files;
  for (const Suffix& suffix : suffixes) {
    auto file = open_file(log.dir + "/" + name, suffix);
    if (!file) history.unreadable.push_back(file.error());
    if (!file || !*file) continue;
    // While a file is being compressed it is there twice, and the original sorts first.
    const bool copy =
        !files.empty() && files.back().suffix.stem == suffix.stem && files.back().begins == (*file)->begins;
    if (!copy) files.push_back(**std::move(file));
  }
  std::ranges::sort(files, {}, &File::place_by_name);
  // Kume's own rotation leaves logrotate's files alone, so names can mislead where both have been at work.
  const auto older = std::ranges::subrange(
      files.begin(), std::ranges::find_if(files, [](const File& file) { return file.suffix.stem.empty(); }));
  if (std::ranges::all_of(older, [](const File& file) { return file.begins.has_value(); }))
    std::ranges::stable_sort(older, {}, &File::begins);
  for (File& file : files) history.segments.push_back(std::move(file.segment));
  return history;
}

}  // namespace kume::logs
