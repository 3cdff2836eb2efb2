#include "runtime/runtime_dir_watch.h"

#include <sys/inotify.h>

namespace kume::runtime {

using namespace std::chrono_literals;

// After the last deletion, so that an `rm -r` can finish. Also after start-up, which has no time for this.
constexpr Duration kPause = 100ms;
constexpr Duration kRetry = 1s;

RuntimeDirWatch::RuntimeDirWatch(EventLoop& loop, std::string path, EventLog& log,
                                 std::function<Result<bool>()> repair,
                                 std::function<bool(std::string_view)> is_needed)
    : loop_(loop),
      path_(std::move(path)),
      log_(log),
      repair_(std::move(repair)),
      is_needed_(std::move(is_needed)) {
  timer_.after(kPause);
}

void RuntimeDirWatch::read_events() {
  alignas(inotify_event) char buffer[4096];
  const ssize_t size = ::read(inotify_.get(), buffer, sizeof buffer);
  for (ssize_t at = 0; at < size;) {
    const auto* event = reinterpret_cast<const inotify_event*>(buffer + at);
    if (event->len == 0 || is_needed_(event->name)) timer_.after(kPause);
    at += static_cast<ssize_t>(sizeof(inotify_event) + event->len);
  }
}

void RuntimeDirWatch::check() {
  if (!inotify_) inotify_.reset(::inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
  if (inotify_ && !watch_)
    watch_.emplace(loop_, inotify_.get(), EPOLLIN, [this](uint32_t) { read_events(); });
  // A directory that has to be made first is watched, and checked again, at the retry.
  const bool watched =
      ::inotify_add_watch(inotify_.get(), path_.c_str(), IN_DELETE | IN_MOVED_FROM | IN_MOVE_SELF) >= 0;
  const Result<bool> repaired = repair_();
  if (!watched || !repaired) timer_.after(repaired && *repaired ? Duration::zero() : kRetry);

  const std::string fault = repaired ? "" : repaired.error().message;
  if (std::exchange(fault_, fault) != fault && !repaired)
    log_.write(logs::Level::error, logs::EventKind::runtime_dir, "",
               "cannot restore the runtime directory: " + fault);
  if (repaired && *repaired)
    log_.write(logs::Level::warning, logs::EventKind::runtime_dir, "",
               "the runtime directory had lost files, and has been restored");
}

}  // namespace kume::runtime
