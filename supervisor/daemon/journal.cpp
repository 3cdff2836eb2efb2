#include "daemon/journal.h"

#include <fcntl.h>

#include <climits>

#include "daemon/public_text.h"
#include "logs/capture.h"
#include "logs/text.h"

namespace kume::daemon {

using namespace std::chrono_literals;

Result<> Journal::open(keeper::Link& link, std::vector<Fd> pipe, Fd spool) {
  pipe_ = std::move(pipe);
  if (pipe_.empty()) {
    int ends[2];
    if (::pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0) return errno_error("cannot create a pipe");
    for (const int end : ends) pipe_.emplace_back(end);
  }
  spool_ = spool ? std::move(spool) : KUME_TRY(logs::create_spool());
  link.put(keeper::kEventsKey, "", {pipe_[0].get(), pipe_[1].get()});
  link.put(keeper::kSpoolKey, "", {spool_.get()});
  return {};
}

void Journal::write(logs::Level level, logs::EventKind kind, std::string service, std::string message,
                    std::optional<int> slot, std::optional<int> pid) {
  constexpr size_t kMaxMessage = 2000;
  constexpr size_t kMaxUnsent = size_t{4} << 20;
  message.resize(logs::whole_characters(message, kMaxMessage));
  logs::Event event{WallClock::now(), level, kind, std::move(service), slot, pid, std::move(message)};
  const bool own_error = event.service.empty() && level == logs::Level::error;
  if (!own_error && kind != logs::EventKind::hook && kind != logs::EventKind::hint)
    event.public_message = public_text(event.message);
  if (unsent_.size() < kMaxUnsent) {
    unsent_.append(logs::to_json(event)).push_back('\n');
  } else {
    ++dropped_;
  }
  for (const auto& subscriber : subscribers_) subscriber(event);
}

void Journal::flush() {
  // Whole lines, in writes small enough to be atomic, so that our death leaves no half line.
  std::string_view rest = unsent_;
  while (!rest.empty() && !pipe_.empty()) {
    const size_t end = rest.rfind('\n', PIPE_BUF - 1);
    const ssize_t put =
        ::write(pipe_[1].get(), rest.data(), (end != std::string_view::npos ? end : rest.find('\n')) + 1);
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

}  // namespace kume::daemon
