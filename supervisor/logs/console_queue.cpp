#include "logs/console_queue.h"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <utility>

#include "common/thread.h"
#include "logs/framing.h"
#include "logs/journal.h"

namespace kume::logs {
namespace {

using namespace std::chrono_literals;

constexpr size_t kServiceShare = size_t{2} << 20;
constexpr size_t kTotal = size_t{8} << 20;
constexpr size_t kBatchOverhead = 128;
constexpr Duration kStall = 5s;
constexpr Duration kDrainStall = 500ms;
constexpr Duration kDrainLimit = 3s;

// Whole lines, few enough for a pipe to keep them together whoever else writes to it.
std::string_view next_piece(std::string_view lines) {
  const size_t newline = lines.rfind('\n', PIPE_BUF - 1);
  return lines.substr(0, newline == std::string_view::npos ? PIPE_BUF : newline + 1);
}

}  // namespace

struct ConsoleQueue::State {
  struct Batch {
    std::string service;
    std::string lines;
    size_t cost() const { return lines.size() + kBatchOverhead; }
  };

  int fd = -1;
  bool is_file = false;
  std::optional<Journal> journal;
  std::atomic<TimePoint> progress;
  std::mutex mutex;
  std::condition_variable changed;
  bool started = false;
  bool closed = false;
  std::deque<Batch> batches;
  std::map<std::string, size_t> queued;  // by service, with the batch being written
  size_t total = 0;
  std::map<std::string, uint64_t> losses;

  // Gives what could not be written.
  std::string_view write(const Batch& batch) {
    std::string_view lines = batch.lines;
    while (journal && !batch.service.empty() && !lines.empty()) {
      const size_t sent = journal->send(batch.service, lines);
      if (sent == 0) break;  // a sandbox may hide its socket, and the descriptor still works
      lines.remove_prefix(sent);
      progress = Clock::now();
    }
    while (!lines.empty()) {
      const std::string_view piece = is_file ? lines : next_piece(lines);
      if (const ssize_t put = ::write(fd, piece.data(), piece.size()); put > 0) {
        lines.remove_prefix(put);
        progress = Clock::now();
      } else if (errno == EAGAIN) {
        pollfd writable{.fd = fd, .events = POLLOUT};
        ::poll(&writable, 1, -1);
      } else if (errno != EINTR) {
        break;
      }
    }
    return lines;
  }

  void settle(const Batch& batch, std::string_view unwritten) {
    if (!unwritten.empty()) losses[batch.service] += count_lines(unwritten);
    total -= batch.cost();
    queued[batch.service] -= batch.cost();
    if (queued[batch.service] == 0) queued.erase(batch.service);
  }

  void run() {
    std::unique_lock lock(mutex);
    while (true) {
      changed.wait(lock, [this] { return closed || !batches.empty(); });
      if (closed) return;
      const Batch batch = std::move(batches.front());
      batches.pop_front();
      lock.unlock();
      const std::string_view unwritten = write(batch);
      lock.lock();
      settle(batch, unwritten);
      if (total == 0) changed.notify_all();
    }
  }
};

ConsoleQueue::ConsoleQueue(int fd) : state_(std::make_shared<State>()) {
  struct stat status{};
  state_->fd = fd;
  state_->is_file = ::fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
}

ConsoleQueue::~ConsoleQueue() {
  const std::lock_guard lock(state_->mutex);
  state_->closed = true;
  state_->changed.notify_all();
}

void ConsoleQueue::use_journal() { state_->journal = Journal::behind(state_->fd); }

bool ConsoleQueue::has_room(const std::string& service) const {
  const std::lock_guard lock(state_->mutex);
  const auto own = state_->queued.find(service);
  if (own == state_->queued.end()) return state_->total < 2 * kTotal;
  return own->second < kServiceShare && state_->total < kTotal;
}

bool ConsoleQueue::stalled() const { return !empty() && Clock::now() - state_->progress.load() > kStall; }

bool ConsoleQueue::empty() const {
  const std::lock_guard lock(state_->mutex);
  return state_->total == 0;
}

void ConsoleQueue::push(const std::string& service, std::string lines) {
  State::Batch batch{service, std::move(lines)};
  const std::lock_guard lock(state_->mutex);
  if (state_->total == 0) state_->progress = Clock::now();
  state_->total += batch.cost();
  state_->queued[service] += batch.cost();
  // A file is no slower than the logs themselves, and so need never lose a line.
  if (state_->is_file) return state_->settle(batch, state_->write(batch));
  batch.lines.shrink_to_fit();
  state_->batches.push_back(std::move(batch));
  state_->changed.notify_all();
  if (state_->started) return;
  // At the limit on tasks, the next batch tries again.
  if (auto thread = start_thread([state = state_] { state->run(); })) {
    thread->detach();
    state_->started = true;
  }
}

void ConsoleQueue::drain() {
  const TimePoint limit = Clock::now() + kDrainLimit;
  std::unique_lock lock(state_->mutex);
  while (state_->total > 0) {
    const TimePoint deadline = std::min(limit, state_->progress.load() + kDrainStall);
    if (Clock::now() >= deadline) break;
    state_->changed.wait_until(lock, deadline);
  }
  for (const auto& batch : std::exchange(state_->batches, {})) state_->settle(batch, batch.lines);
}

std::map<std::string, uint64_t> ConsoleQueue::take_losses() {
  const std::lock_guard lock(state_->mutex);
  return std::exchange(state_->losses, {});
}

}  // namespace kume::logs
