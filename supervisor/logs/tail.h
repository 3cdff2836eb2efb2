#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kume::logs {

// The last few lines of a process's output, cut short, for the message that tells of its end.
class Tail {
 public:
  static constexpr size_t kLines = 20;

  // The last line needs no newline.
  void add(std::string_view lines);
  size_t size() const { return lines_.size(); }
  std::vector<std::string> take() && { return std::move(lines_); }

 private:
  std::vector<std::string> lines_;
};

}  // namespace kume::logs
