#include "logs/capture.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/ioctl.h>

#include <csignal>
#include <cstring>
#include <set>

#include "logs/outputs.h"
#include "logs/spool.h"
#include "logs/tail.h"
#include "logs/text.h"

namespace kume::logs {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kEventSource = UINT64_MAX;
constexpr Duration kTidyInterval = 1s;
constexpr Duration kRetry = 5ms;
constexpr Duration kGather = 1ms;
constexpr int kBusyTurns = 24;  // within kGather
constexpr int kNarrowPipe = 64 << 10;
constexpr int kWidePipe = 1 << 20;
constexpr int kTerminalCapacity = 128 << 10;  // at most; FIONREAD counts only its first 4 KiB
constexpr size_t kMaxWidePipes = 8;

struct Feed;

struct Pipe {
  Feed* feed = nullptr;
  int fd = -1;  // -1 once it has ended
  bool is_terminal = false;
  Stream stream = Stream::out;
  Lane* lane = nullptr;
  std::optional<Watch> watch;
  TimePoint counted_since;
  int turns = 0;
};

struct Feed {
  Source source;
  Pipe pipes[2];
  Tail tail;
  bool inherited = false;  // its earlier lines went through another Capture
};

class PipeCapture final : public Capture {
 public:
  PipeCapture(EventLoop& loop, std::unique_ptr<Spool> spool) : loop_(loop), spool_(std::move(spool)) {
    for (Lane* lane : spool_->lanes_in_use()) inherited_[{lane->source(), lane->origin().stream}] = lane;
  }

  void configure(const std::string& service, const config::Logs& settings) override {
    outputs_.configure(service, settings);
  }
  void forget(const std::string& service) override { outputs_.forget(service); }

  void attach(const Source& source) override {
    const auto [entry, is_new] = feeds_.try_emplace(source.id);
    Feed& feed = entry->second;
    feed.source = source;
    if (!is_new) return;
    connect(feed.pipes[0], feed, source.out, source.id == kEventSource ? Stream::event : Stream::out);
    connect(feed.pipes[1], feed, source.err, Stream::err);
  }

  void attach_events(int pipe) override {
    detach(kEventSource);
    attach({.id = kEventSource, .out = pipe});
  }

  void resume() override {
    for (auto& [id, feed] : feeds_) feed.inherited = true;
    for (const auto& [key, lane] : std::exchange(inherited_, {})) {
      Feed gone;
      Pipe pipe{.feed = &gone, .lane = lane};
      write_lines(pipe, lane->bytes().size());
      end(pipe);
    }
    tidy_soon();
  }

  std::vector<std::string> last_lines(uint64_t id) override {
    const auto found = feeds_.find(id);
    if (found == feeds_.end()) return {};
    Feed& feed = found->second;
    for (Pipe& pipe : feed.pipes) drain(pipe);
    Tail tail = feed.tail;
    if (feed.inherited && tail.size() < Tail::kLines) {
      if (Tail stored = outputs_.recall(feed.source); stored.size() > tail.size()) tail = std::move(stored);
    }
    for (const Pipe& pipe : feed.pipes) {
      if (pipe.lane != nullptr) tail.add(pipe.lane->bytes());
    }
    return std::move(tail).take();
  }

  void detach(uint64_t id) override {
    const auto found = feeds_.find(id);
    if (found == feeds_.end()) return;
    for (Pipe& pipe : found->second.pipes) {
      drain(pipe);
      end(pipe);
    }
    feeds_.erase(found);
  }

  void flush() override {
    for (auto& [id, feed] : feeds_) {
      for (Pipe& pipe : feed.pipes) drain(pipe);
    }
    outputs_.tidy();
    outputs_.drain_console();
  }

  std::map<std::string, Dropped> dropped() const override { return outputs_.dropped(); }

 private:
  void connect(Pipe& pipe, Feed& feed, int fd, Stream stream) {
    pipe.feed = &feed;
    pipe.fd = fd;
    pipe.is_terminal = ::isatty(fd) != 0;
    pipe.stream = stream;
    if (const auto left = inherited_.extract({feed.source.id, stream})) {
      pipe.lane = left.mapped();
      write_lines(pipe, pipe.lane->bytes().size());
    }
    if (fd >= 0) watch(pipe);
  }

  void watch(Pipe& pipe) {
    pipe.watch.emplace(loop_, pipe.fd, EPOLLIN, [this, &pipe](uint32_t) { serve(pipe); });
  }

  // One chunk a turn, so that a flood starves no other pipe.
  void serve(Pipe& pipe) {
    if (pipe.stream != Stream::event && outputs_.must_wait(pipe.feed->source.service)) {
      return pause(pipe, kRetry);
    }
    const ssize_t got = take(pipe);
    if (got < 0 && errno != EAGAIN) return pause(pipe, kRetry);
    if (got <= 0) return;

    // A busy writer gets a wider pipe. If its writes are small, they may gather there for a moment:
    // keeping up with each one would take a whole CPU.
    const TimePoint now = Clock::now();
    if (now - pipe.counted_since > kGather) {
      pipe.counted_since = now;
      pipe.turns = 0;
    }
    if (++pipe.turns > kBusyTurns) {
      if (widen(pipe)) pause(pipe, kGather);
    } else if (got > kNarrowPipe / 2) {
      widen(pipe);
    }
  }

  // Only a few, and only until the next `tidy`: the kernel limits the pipe memory of each user.
  bool widen(Pipe& pipe) {
    if (widened_.contains(&pipe)) return true;
    if (widened_.size() == kMaxWidePipes || ::fcntl(pipe.fd, F_SETPIPE_SZ, kWidePipe) < 0) return false;
    widened_.insert(&pipe);
    return true;
  }

  void pause(Pipe& pipe, Duration delay) {
    pipe.watch.reset();
    paused_.insert(&pipe);
    if (!unpause_.armed()) unpause_.after(delay);
  }

  void unpause() {
    for (Pipe* pipe : std::exchange(paused_, {})) watch(*pipe);
  }

  // Returns as read() does.
  ssize_t take(Pipe& pipe) {
    if (pipe.lane == nullptr) {
      const Source& source = pipe.feed->source;
      pipe.lane = spool_->claim(source.id, {{}, source.service, source.slot, source.pid, pipe.stream});
      if (pipe.lane == nullptr) return -1;
    }
    const ssize_t got =
        pipe.is_terminal ? spool_->fill_from_terminal(*pipe.lane, pipe.fd) : pipe.lane->fill(pipe.fd);
    const int code = errno;
    if (got == 0) {
      end(pipe);
    } else {
      write_lines(pipe, std::max<ssize_t>(got, 0));
    }
    errno = code;
    return got;
  }

  // Takes what the pipe holds now, and no more: the writer may never stop.
  void drain(Pipe& pipe) {
    int left = kTerminalCapacity;
    if (pipe.fd < 0 || (!pipe.is_terminal && ::ioctl(pipe.fd, FIONREAD, &left) != 0)) return;
    for (ssize_t got = 0; left > 0 && (got = take(pipe)) > 0;) left -= static_cast<int>(got);
  }

  // Writes the lane's finished lines. Only its last `fresh` bytes can hold a newline.
  void write_lines(Pipe& pipe, size_t fresh) {
    std::string_view held = pipe.lane->bytes();
    if (held.size() > kMaxLine && held.find('\n', held.size() - fresh) > kMaxLine) {
      write(pipe, whole_characters(held, kMaxLine));
      held = pipe.lane->bytes();
      fresh = held.size();
    }
    if (const auto* newline = static_cast<const char*>(::memrchr(held.end() - fresh, '\n', fresh))) {
      write(pipe, newline + 1 - held.begin());
    }
    if (pipe.lane->bytes().empty()) {
      spool_->release(*std::exchange(pipe.lane, nullptr));
    } else {
      spool_->touch(*pipe.lane);
    }
    tidy_soon();
  }

  void write(Pipe& pipe, size_t length) {
    if (pipe.stream != Stream::event) pipe.feed->tail.add(pipe.lane->bytes().substr(0, length));
    outputs_.write(*pipe.lane, length);
  }

  void end(Pipe& pipe) {
    pipe.watch.reset();
    paused_.erase(&pipe);
    widened_.erase(&pipe);
    pipe.fd = -1;
    if (pipe.lane == nullptr) return;
    if (const size_t length = pipe.lane->bytes().size(); length > 0) write(pipe, length);
    spool_->release(*std::exchange(pipe.lane, nullptr));
    tidy_soon();
  }

  void tidy_soon() {
    if (!tidy_.armed()) tidy_.after(kTidyInterval);
  }

  void tidy() {
    std::erase_if(widened_, [](Pipe* pipe) { return ::fcntl(pipe->fd, F_SETPIPE_SZ, kNarrowPipe) >= 0; });
    spool_->trim();
    if (outputs_.tidy() || !widened_.empty()) tidy_soon();
    ::malloc_trim(0);
  }

  EventLoop& loop_;
  std::unique_ptr<Spool> spool_;
  mutable Outputs outputs_{*spool_};  // reading the counts gathers them
  std::map<std::pair<uint64_t, Stream>, Lane*> inherited_;
  std::map<uint64_t, Feed> feeds_;
  std::set<Pipe*> paused_;
  std::set<Pipe*> widened_;
  Timer unpause_{loop_, [this] { unpause(); }};
  Timer tidy_{loop_, [this] { tidy(); }};
};

}  // namespace

Result<std::unique_ptr<Capture>> Capture::open(EventLoop& loop, int spool) {
  std::signal(SIGXFSZ, SIG_IGN);  // a limit on file size is then a failed write like any other
  auto opened = KUME_TRY(Spool::open(spool));
  return std::unique_ptr<Capture>(std::make_unique<PipeCapture>(loop, std::move(opened)));
}

}  // namespace kume::logs
