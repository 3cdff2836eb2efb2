#include "config/source.h"

#include <glob.h>

#include <algorithm>
#include <boost/nowide/utf/utf.hpp>
#include <memory>

#include "common/file.h"
#include "config/text.h"

namespace kume::config {

std::optional<size_t> find_non_text(std::string_view text) {
  namespace utf = boost::nowide::utf;
  for (const char* next = text.begin(); next != text.end();) {
    const size_t at = next - text.begin();
    const utf::code_point code = utf::utf_traits<char>::decode(next, text.end());
    if (code == 0 || code == utf::illegal || code == utf::incomplete) return at;
  }
  return std::nullopt;
}

Result<Source> read_source(const std::string& path) {
  const std::string bytes = KUME_TRY(read_file(path, kMaxFileSize));
  const std::string_view text = std::string_view(bytes).substr(bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0);
  Source source{path, replace_all(replace_all(text, "\r\n", "\n"), "\r", "\n")};
  if (const auto offset = find_non_text(source.text)) {
    return error("{}: this is not UTF-8 text; save the file as UTF-8", Place{&source, *offset}.text());
  }
  return source;
}

size_t Place::line() const {
  const std::string_view before = std::string_view(source->text).substr(0, offset);
  return 1 + std::count(before.begin(), before.end(), '\n');
}

size_t Place::column() const {
  std::string_view before = std::string_view(source->text).substr(0, offset);
  before.remove_prefix(before.rfind('\n') + 1);
  return 1 + std::count_if(before.begin(), before.end(), [](char c) { return (c & 0xC0) != 0x80; });
}

std::string Place::text() const { return fmt::format("{}:{}:{}", source->path, line(), column()); }

void Problems::add(Place place, std::string_view message) {
  if (full()) return;
  const size_t file = std::find(files_.begin(), files_.end(), place.source->path) - files_.begin();
  if (file == files_.size()) files_.push_back(place.source->path);
  found_.emplace(file, place.offset,
                 printable(place.source->generated ? message : fmt::format("{}: {}", place.text(), message)));
}

std::vector<std::string> Problems::lines() const {
  std::vector<std::string> lines;
  lines.reserve(found_.size());
  for (const auto& [file, offset, line] : found_) lines.push_back(line);
  return lines;
}

Error Problems::error() const {
  return {join(lines(), "\n") + (full() ? fmt::format("\nstopped after {} errors", kMost) : "")};
}

std::string path_from(std::string_view base, std::string_view path) {
  const std::string whole = path.starts_with('/') ? std::string(path) : fmt::format("{}/{}", base, path);
  std::string clean;
  for (const std::string_view part : split(whole, '/')) {
    if (!part.empty() && part != ".") clean.append("/").append(part);
  }
  return clean.empty() ? "/" : clean;
}

std::string directory_of(std::string_view path) {
  return std::string(path.substr(0, std::max<size_t>(path.rfind('/'), 1)));
}

Result<std::vector<std::string>> matching_files(std::string_view base, std::string_view pattern) {
  std::string literal_base;
  for (const char c : base) {
    if (c == '\\' || c == '*' || c == '?' || c == '[') literal_base += '\\';
    literal_base += c;
  }
  // A directory that cannot be read must not pass for an empty one.
  const auto is_fatal = [](const char*, int code) -> int { return code != ENOENT && code != ENOTDIR; };
  glob_t matches{};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&matches, ::globfree);
  const int outcome = ::glob(path_from(literal_base, pattern).c_str(), GLOB_MARK, is_fatal, &matches);
  if (outcome != 0 && outcome != GLOB_NOMATCH) return errno_error("cannot list {}", path_from(base, pattern));
  std::vector<std::string> files(matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
  std::erase_if(files, [](const std::string& file) { return file.ends_with('/'); });
  return files;
}

}  // namespace kume::config
