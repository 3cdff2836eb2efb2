#include "os/proc.h"

#include <fcntl.h>

#include <algorithm>
#include <charconv>

#include "common/fd.h"
#include "common/file.h"

namespace kume::os {

std::string read_proc(pid_t pid, std::string_view name) {
  auto content = read_file(fmt::format("/proc/{}/{}", pid, name), size_t{64} << 20);
  return content ? *std::move(content) : "";
}

std::string_view read_proc(pid_t pid, std::string_view name, std::span<char> buffer) {
  const Fd file(::open(fmt::format("/proc/{}/{}", pid, name).c_str(), O_RDONLY | O_CLOEXEC));
  const ssize_t size = file ? ::read(file.get(), buffer.data(), buffer.size()) : 0;
  return {buffer.data(), size > 0 ? static_cast<size_t>(size) : 0};
}

uint64_t take_number(std::string_view& text, std::string_view label, int base) {
  const size_t found = text.find(label);
  const size_t digits =
      found == std::string_view::npos ? found : text.find_first_not_of(" \t", found + label.size());
  text.remove_prefix(std::min(digits, text.size()));
  uint64_t number = 0;
  std::from_chars(text.begin(), text.end(), number, base);
  return number;
}

uint64_t number_after(std::string_view text, std::string_view label, int base) {
  return take_number(text, label, base);
}

std::optional<ProcStat> read_stat(pid_t pid) {
  char buffer[2048];
  const std::string_view line = read_proc(pid, "stat", buffer);
  const size_t name_end = line.rfind(") ");  // the program's name may itself hold blanks and parentheses
  if (name_end == std::string_view::npos) return std::nullopt;
  const std::string_view rest = line.substr(name_end + 2);
  int64_t field[53] = {};  // numbered as in proc(5), up to exit_code
  size_t number = 3;
  for (const char* at = rest.begin(); at != rest.end() && number + 1 < std::size(field);) {
    if (*at++ == ' ') at = std::from_chars(at, rest.end(), field[++number]).ptr;
  }
  static const Duration tick = Duration(std::chrono::seconds(1)) / ::sysconf(_SC_CLK_TCK);
  return ProcStat{.state = rest.front(),
                  .parent = static_cast<pid_t>(field[4]),
                  .threads = static_cast<uint64_t>(field[20]),
                  .user_time = field[14] * tick,
                  .system_time = field[15] * tick,
                  .started = field[22] * tick,
                  .rss_bytes = static_cast<uint64_t>(field[24]) * ::getpagesize(),
                  .wait_status = static_cast<int>(field[52])};
}

}  // namespace kume::os
