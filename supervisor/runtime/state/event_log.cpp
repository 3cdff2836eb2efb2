#include "runtime/state/event_log.h"

#include <fcntl.h>

#include <climits>

#include "logs/capture.h"
#include "logs/text.h"

namespace kume::runtime {

using namespace std::chrono_literals;

Result<> EventLog::open(keeper::Link& link, os::NamedFds inherited) {
  fds_ = std::move(inherited);
  if (fds_.empty()) {
    int ends[2];
    if (::pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0) return errno_error("cannot create a pipe");
    fds_["read"].reset(ends[0]);
    fds_["write"].reset(ends[1]);
    fds_["spool"] = KUME_TRY(logs::create_spool());
  }
  link.put(keeper::kEventsKey, "", os::borrow(fds_));
  return {};
}

void EventLog::write(logs::Event event) {
  constexpr size_t kMaxMessage = 2000;
  constexpr size_t kMaxUnsent = size_t{4} << 20;
  event.time = WallClock::now();
  event.message.resize(logs::whole_characters(event.message, kMaxMessage));
  if (unsent_.size() < kMaxUnsent) {
    unsent_.append(logs::to_json(event)).push_back('\n');
  } else {
    ++dropped_;
  }
  for (const auto& subscriber : subscribers_) subscriber(event);
}

void EventLog::flush() {
  // Whole lines, in writes small enough to be atomic, so that our death leaves no half line.
  std::string_view rest = unsent_;
  while (!rest.empty() && !fds_.empty()) {
    const size_t end = rest.rfind('\n', PIPE_BUF - 1);
    const ssize_t put = ::write(fds_.at("write").get(), rest.data(),
                                (end != std::string_view::npos ? end : rest.find('\n')) + 1);
    if (put <= 0) break;
    rest.remove_prefix(put);
  }
  unsent_ = std::string(rest);
  if (unsent_.empty()) unsent_.shrink_to_fit();
  if (unsent_.empty() && dropped_ > 0) {
    write(logs::Level::warning, logs::EventKind::dropped, "",
          fmt::format("{} events were dropped while the keeper read none", std::exchange(dropped_, 0)));
  }
  if (!unsent_.empty()) retry_.after(10ms);
}

}  // namespace kume::runtime
