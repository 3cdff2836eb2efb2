#include "daemon/loss_report.h"

#include "common/file.h"
#include "config/text.h"

namespace kume::daemon {
namespace {

constexpr int kMaxLines = 20;
constexpr size_t kMaxNamed = 5;

}  // namespace

std::string describe(const preloader::Losses& losses) {
  std::string text;
  const auto add = [&](int count, const char* noun, const char* fate) {
    if (count > 0)
      text += fmt::format("{}{} {}{} {}", text.empty() ? "" : "; ", count, noun,
                          count == 1 ? " was" : "s were", fate);
  };
  add(losses.requests, "request", "cut before the answer had ended");
  add(losses.streams, "connection", "cut that may have been in use");
  add(losses.idle, "connection", "closed with no request seen under way");
  return text.empty() ? text : "was stopped with connections open: " + text;
}

std::string name_processes(const std::vector<pid_t>& pids) {
  std::vector<std::string> names;
  for (size_t index = 0; index < std::min(pids.size(), kMaxNamed); ++index) {
    const auto name = read_file(fmt::format("/proc/{}/comm", pids[index]), 64);
    names.push_back(
        fmt::format("{} (pid {})", name ? config::printable(config::trim(*name)) : "a process", pids[index]));
  }
  if (pids.size() > kMaxNamed) names.push_back(fmt::format("and {} more", pids.size() - kMaxNamed));
  return config::join(names, ", ");
}

void LossReport::add(const logs::Event& event) {
  if (event.kind != logs::EventKind::cut && event.kind != logs::EventKind::killed &&
      event.kind != logs::EventKind::port && event.kind != logs::EventKind::queued)
    return;
  if (++count_ <= kMaxLines) lines_ += fmt::format("\n{}: {}", event.service, event.message);
}

std::string LossReport::text() const {
  return count_ <= kMaxLines
             ? lines_
             : fmt::format("{}\nand {} more; `events` has them all", lines_, count_ - kMaxLines);
}

}  // namespace kume::daemon
