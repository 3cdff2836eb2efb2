#include "logs/capture.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/ioctl.h>

#include <csignal>
#include <cstring>
#include <set>

#include "logs/colours.h"
#include "logs/outputs.h"
#include "logs/spool.h"
#include "logs/tail.h"
#include "logs/text.h"

namespace kume::logs {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kEventSource = UINT64_MAX;
constexpr Duration kCleanUpInterval = 1s;
constexpr Duration kRetry = 5ms;
constexpr Duration kBatchDelay = 1ms;
constexpr int kBusyReads = 24;  // within kBatchDelay
constexpr int kNarrowPipe = 64 << 10;
constexpr int kWidePipe = 1 << 20;
constexpr int kTerminalCapacity = 128 << 10;  // at most; FIONREAD counts only its first 4 KiB
constexpr size_t kMaxWidePipes = 8;

struct AttachedSource;

struct Pipe {
  AttachedSource* attached = nullptr;
  int fd = -1;  // -1 once it has ended
  bool is_terminal = false;
  Stream stream = Stream::out;
  PipeBuffer* buffer = nullptr;
  std::optional<Watch> watch;
  TimePoint counted_since;
  int reads = 0;
  std::optional<ssize_t> gathered;  // read since a pause of kBatchDelay, until the pipe is empty again
};

struct AttachedSource {
  Source source;
  Pipe pipes[2];
  Tail tail;
  bool inherited = false;  // its earlier lines went through another Capture
};

class PipeCapture final : public Capture {
 public:
  PipeCapture(EventLoop& loop, std::unique_ptr<Spool> spool) : loop_(loop), spool_(std::move(spool)) {
    for (PipeBuffer* buffer : spool_->buffers_in_use())
      inherited_[{buffer->source(), buffer->origin().stream}] = buffer;
  }

  void configure(const std::string& service, const config::Logs& settings) override {
    outputs_.configure(service, settings);
  }
  void forget(const std::string& service) override { outputs_.forget(service); }

  void attach(const Source& source) override {
    const auto [entry, is_new] = sources_.try_emplace(source.id);
    AttachedSource& attached = entry->second;
    attached.source = source;
    if (!is_new) return;
    connect(attached.pipes[0], attached, source.out, source.id == kEventSource ? Stream::event : Stream::out);
    connect(attached.pipes[1], attached, source.err, Stream::err);
  }

  void attach_events(int pipe) override {
    detach(kEventSource);
    attach({.id = kEventSource, .out = pipe});
  }

  void resume() override {
    for (auto& [id, attached] : sources_) attached.inherited = true;
    for (const auto& [key, buffer] : std::exchange(inherited_, {})) {
      AttachedSource gone;
      Pipe pipe{.attached = &gone, .buffer = buffer};
      write_lines(pipe, buffer->bytes().size());
      end(pipe);
    }
    schedule_clean_up();
  }

  std::vector<std::string> last_lines(uint64_t id) override {
    const auto found = sources_.find(id);
    if (found == sources_.end()) return {};
    AttachedSource& attached = found->second;
    for (Pipe& pipe : attached.pipes) drain(pipe);
    Tail tail = attached.tail;
    if (attached.inherited && tail.size() < Tail::kLines) {
      if (Tail stored = outputs_.read_tail(attached.source); stored.size() > tail.size())
        tail = std::move(stored);
    }
    for (const Pipe& pipe : attached.pipes) {
      if (pipe.buffer != nullptr) tail.add(pipe.buffer->bytes());
    }
    std::vector<std::string> lines = std::move(tail).take();
    for (std::string& line : lines) line = without_colours(line);
    return lines;
  }

  Recent recent(uint64_t id) const override {
    const auto found = sources_.find(id);
    if (found == sources_.end()) return {};
    Recent shown{Tail(found->second.tail).take()};
    for (const Pipe& pipe : found->second.pipes) {
      if (pipe.buffer != nullptr) shown.unfinished += pipe.buffer->bytes();
    }
    return shown;
  }

  void observe(Observer observer) override { observer_ = std::move(observer); }

  void detach(uint64_t id) override {
    const auto found = sources_.find(id);
    if (found == sources_.end()) return;
    for (Pipe& pipe : found->second.pipes) {
      drain(pipe);
      end(pipe);
    }
    sources_.erase(found);
  }

  void flush() override {
    for (auto& [id, attached] : sources_) {
      for (Pipe& pipe : attached.pipes) drain(pipe);
    }
    outputs_.clean_up();
    outputs_.drain_console();
  }

  std::map<std::string, Dropped> dropped() const override { return outputs_.dropped(); }

 private:
  void connect(Pipe& pipe, AttachedSource& attached, int fd, Stream stream) {
    pipe.attached = &attached;
    pipe.fd = fd;
    pipe.is_terminal = ::isatty(fd) != 0;
    pipe.stream = stream;
    if (const auto left = inherited_.extract({attached.source.id, stream})) {
      pipe.buffer = left.mapped();
      write_lines(pipe, pipe.buffer->bytes().size());
    }
    if (fd >= 0) watch(pipe);
  }

  void watch(Pipe& pipe) {
    pipe.watch.emplace(loop_, pipe.fd, EPOLLIN, [this, &pipe](uint32_t) { serve(pipe); });
  }

  // Reads one chunk for each event, so that a flood starves no other pipe.
  void serve(Pipe& pipe) {
    if (pipe.stream != Stream::event && outputs_.must_wait(pipe.attached->source.service)) {
      return pause(pipe, kRetry);
    }
    const ssize_t got = take(pipe);
    if (got < 0 && errno != EAGAIN) return pause(pipe, kRetry);
    if (got > 0) pace(pipe, got);
  }

  // A busy writer gets a wider pipe. If its writes are small, they may gather there for a moment:
  // keeping up with each one would take a whole CPU, and slow the writer down.
  void pace(Pipe& pipe, ssize_t got) {
    if (pipe.gathered) {
      *pipe.gathered += got;
      if (got == static_cast<ssize_t>(kChunk)) return;
      // Another pause, unless the writer has calmed down or would fill the pipe meanwhile.
      const ssize_t total = *std::exchange(pipe.gathered, std::nullopt);
      if (total > kNarrowPipe / 4 && total < kWidePipe * 3 / 4) let_gather(pipe);
      return;
    }
    const TimePoint now = Clock::now();
    if (now - pipe.counted_since > kBatchDelay) {
      pipe.counted_since = now;
      pipe.reads = 0;
    }
    if (++pipe.reads > kBusyReads) {
      let_gather(pipe);
    } else if (got > kNarrowPipe / 2) {
      widen(pipe);
    }
  }

  void let_gather(Pipe& pipe) {
    if (!widen(pipe)) return;
    pipe.gathered = 0;
    pause(pipe, kBatchDelay);
  }

  // Enlarges the pipe until the next `clean_up`. Only a few at a time, as the kernel limits each user's pipe
  // memory.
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
    if (pipe.buffer == nullptr) {
      const Source& source = pipe.attached->source;
      pipe.buffer = spool_->acquire(source.id, {{}, source.service, source.slot, source.pid, pipe.stream});
      if (pipe.buffer == nullptr) return -1;
    }
    const ssize_t got =
        pipe.is_terminal ? spool_->fill_from_terminal(*pipe.buffer, pipe.fd) : pipe.buffer->fill(pipe.fd);
    const int code = errno;
    if (got > 0 && observer_) {
      const std::string_view held = pipe.buffer->bytes();
      observer_(pipe.attached->source.id, held.substr(held.size() - got));
    }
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

  // Writes the buffer's finished lines. Only its last `fresh` bytes can hold a newline.
  void write_lines(Pipe& pipe, size_t fresh) {
    std::string_view held = pipe.buffer->bytes();
    if (held.size() > kMaxLine && held.find('\n', held.size() - fresh) > kMaxLine) {
      write(pipe, whole_characters(held, kMaxLine));
      held = pipe.buffer->bytes();
      fresh = held.size();
    }
    if (const auto* newline = static_cast<const char*>(::memrchr(held.end() - fresh, '\n', fresh))) {
      write(pipe, newline + 1 - held.begin());
    }
    if (pipe.buffer->bytes().empty()) {
      spool_->release(*std::exchange(pipe.buffer, nullptr));
    } else {
      spool_->touch(*pipe.buffer);
    }
    schedule_clean_up();
  }

  void write(Pipe& pipe, size_t length) {
    if (pipe.stream != Stream::event) pipe.attached->tail.add(pipe.buffer->bytes().substr(0, length));
    outputs_.write(*pipe.buffer, length);
  }

  void end(Pipe& pipe) {
    pipe.watch.reset();
    paused_.erase(&pipe);
    widened_.erase(&pipe);
    pipe.fd = -1;
    if (pipe.buffer == nullptr) return;
    if (const size_t length = pipe.buffer->bytes().size(); length > 0) write(pipe, length);
    spool_->release(*std::exchange(pipe.buffer, nullptr));
    schedule_clean_up();
  }

  void schedule_clean_up() {
    if (!clean_up_timer_.armed()) clean_up_timer_.after(kCleanUpInterval);
  }

  void clean_up() {
    std::erase_if(widened_, [](Pipe* pipe) { return ::fcntl(pipe->fd, F_SETPIPE_SZ, kNarrowPipe) >= 0; });
    spool_->trim();
    if (outputs_.clean_up() || !widened_.empty()) schedule_clean_up();
    ::malloc_trim(0);
  }

  EventLoop& loop_;
  std::unique_ptr<Spool> spool_;
  mutable Outputs outputs_{*spool_};  // `dropped` first collects the console's counts
  std::map<std::pair<uint64_t, Stream>, PipeBuffer*> inherited_;
  std::map<uint64_t, AttachedSource> sources_;
  Observer observer_;
  std::set<Pipe*> paused_;
  std::set<Pipe*> widened_;
  Timer unpause_{loop_, [this] { unpause(); }};
  Timer clean_up_timer_{loop_, [this] { clean_up(); }};
};

}  // namespace

Result<std::unique_ptr<Capture>> Capture::open(EventLoop& loop, int spool) {
  std::signal(SIGXFSZ, SIG_IGN);  // a limit on file size is then a failed write like any other
  auto opened = KUME_TRY(Spool::open(spool));
  return std::unique_ptr<Capture>(std::make_unique<PipeCapture>(loop, std::move(opened)));
}

}  // namespace kume::logs
