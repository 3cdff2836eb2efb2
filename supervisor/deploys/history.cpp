#include "deploys/history.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <boost/json/parse.hpp>
#include <map>
#include <ranges>
#include <set>

#include "api/selection.h"
#include "common/fd.h"
#include "common/file.h"
#include "config/text.h"
#include "logs/timestamp.h"
#include "logs/words.h"
#include "net/json_writer.h"

namespace kume::deploys {
namespace {

namespace json = boost::json;

constexpr size_t kLeastToCompact = size_t{512} << 10;
constexpr size_t kLargestFile = size_t{256} << 20;

constexpr std::pair<const char*, std::string Entry::*> kTexts[] = {
    {"user", &Entry::user},     {"command", &Entry::command}, {"dir", &Entry::dir},
    {"commit", &Entry::commit}, {"from", &Entry::from},       {"link", &Entry::link},
    {"reason", &Entry::reason}, {"id", &Entry::id},           {"identity", &Entry::identity}};

std::string path_in(const std::string& state_dir) { return state_dir + "/history.jsonl"; }

json::object parse_line(std::string_view line) {
  boost::system::error_code failure;
  json::value value = json::parse({line.data(), line.size()}, failure);
  return value.is_object() ? std::move(value.get_object()) : json::object();
}

std::string text_of(const json::value* value) {
  return value != nullptr && value->is_string() ? std::string(value->get_string()) : "";
}

// The file's first line holds its version, and its size when it was last written whole.
Result<size_t> read_header(const std::string& path, std::string_view text) {
  const json::object header = parse_line(text.substr(0, text.find('\n')));
  const auto number = [&](const char* name) {
    const json::value* value = header.if_contains(name);
    return value != nullptr && value->is_int64() ? value->get_int64() : 0;
  };
  if (number("version") <= kHistoryVersion) return static_cast<size_t>(number("size"));
  return error("{} has format version {}, and this program reads up to version {}", path, number("version"),
               kHistoryVersion);
}

History bounded(History history) {
  std::map<std::string, size_t> moves;
  History kept;
  for (size_t i = history.size(); i-- > 0;) {
    const bool needed = history[i].is_move() && ++moves[history[i].link] <= kMovesKept;
    if (needed || history.size() - i <= kEntriesKept) kept.push_back(std::move(history[i]));
  }
  std::ranges::reverse(kept);
  return kept;
}

}  // namespace

std::string history_json(const History& history) {
  std::string lines;
  for (const Entry& entry : history) {
    net::JsonWriter out;
    out.open('{').field("time", logs::stamp(entry.time)).field("services", entry.services);
    out.field("outcome", name_of(entry.outcome));
    for (const auto& [name, text] : kTexts) out.field(name, entry.*text);
    lines += out.close('}').line();
  }
  return lines;
}

History parse_history(std::string_view lines) {
  History history;
  for (const std::string_view line : config::split(lines, '\n')) {
    const json::object fields = parse_line(line);
    const auto time = logs::parse_stamp(text_of(fields.if_contains("time")));
    const auto outcome = logs::from_word<Verdict>(kVerdictNames, text_of(fields.if_contains("outcome")));
    const json::value* services = fields.if_contains("services");
    if (!time || !outcome || services == nullptr || !services->is_array()) continue;
    Entry& entry = history.emplace_back(Entry{.time = *time, .outcome = *outcome});
    for (const json::value& name : services->get_array()) entry.services.push_back(text_of(&name));
    for (const auto& [name, text] : kTexts) entry.*text = text_of(fields.if_contains(name));
  }
  return history;
}

Result<History> read_history(const std::string& state_dir) {
  const auto text = read_file(path_in(state_dir), kLargestFile);
  if (!text) return text.error().code == ENOENT ? Result<History>(History()) : text.error();
  KUME_TRY(read_header(path_in(state_dir), *text));
  return parse_history(*text);
}

Result<> append_history(const std::string& state_dir, const History& entries) {
  const std::string path = path_in(state_dir);
  const Fd file(::open(path.c_str(), O_RDWR | O_APPEND | O_NOFOLLOW | O_CLOEXEC));
  struct stat status{};
  if (file ? ::fstat(file.get(), &status) != 0 : errno != ENOENT) return errno_error("cannot open {}", path);
  char start[128] = {};
  char last = '\n';
  std::ignore = ::pread(file.get(), start, sizeof start - 1, 0);
  std::ignore = ::pread(file.get(), &last, 1, status.st_size - 1);
  const size_t compacted = KUME_TRY(read_header(path, start));

  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0 || size > std::max(kLeastToCompact, 2 * compacted)) {
    History all = KUME_TRY(read_history(state_dir));
    all.insert(all.end(), entries.begin(), entries.end());
    const std::string lines = history_json(bounded(std::move(all)));
    return replace_file_durably(
        path, fmt::format("{{\"version\":{},\"size\":{}}}\n{}", kHistoryVersion, lines.size(), lines), 0600);
  }
  if (!write_all(file.get(), (last == '\n' ? "" : "\n") + history_json(entries)) ||
      ::fdatasync(file.get()) != 0)
    return errno_error("cannot write {}", path);
  return {};
}

Result<History> select_history(History history, const std::vector<std::string>& globs,
                               std::vector<std::string> names) {
  std::set<std::string> ended;
  for (const Entry& entry : history) {
    if (entry.outcome != Verdict::started) ended.insert(entry.id);
    if (!globs.empty()) names.insert(names.end(), entry.services.begin(), entry.services.end());
  }
  const std::set known(names.begin(), names.end());
  KUME_TRY(api::check_selection(globs, {known.begin(), known.end()}));
  std::erase_if(history, [&](const Entry& entry) {
    const auto is_selected = [&](const std::string& name) { return api::is_selected(globs, name); };
    return (entry.outcome == Verdict::started && ended.contains(entry.id)) ||
           (!globs.empty() && std::ranges::none_of(entry.services, is_selected));
  });
  return history;
}

}  // namespace kume::deploys
