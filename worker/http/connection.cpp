#include "http/connection.h"

#include <sys/socket.h>
#include <sys/syscall.h>

#include "http/server.h"

namespace kume::http {
namespace {

using namespace std::chrono_literals;

// Past these, a client that pipelines faster than it reads is left waiting in the kernel's buffers.
constexpr size_t kInputBacklog = size_t{32} * 1024;
constexpr size_t kOutputBacklog = size_t{64} * 1024;
constexpr Duration kLinger = 1s;

// libc's recv and send are cancellation points, which costs each call two atomic operations for nothing.
ssize_t receive_from(const Fd& socket, char* buffer, size_t size) {
  return ::syscall(SYS_recvfrom, socket.get(), buffer, size, 0, nullptr, nullptr);
}
ssize_t send_to(const Fd& socket, std::string_view bytes, int flags) {
  return ::syscall(SYS_sendto, socket.get(), bytes.data(), bytes.size(), flags, nullptr, 0);
}

// The kernel's last tick, a few milliseconds ago at most, for a fraction of the cost of Clock::now().
TimePoint roughly_now() {
  timespec now{};
  ::clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return TimePoint(std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec));
}

// Keeps an idle connection small.
void discard(std::string& buffer, size_t count) {
  buffer.erase(0, count);
  if (buffer.empty() && buffer.capacity() > 4096) buffer.shrink_to_fit();
}

}  // namespace

Connection::Connection(Server& server, Fd socket, const sockaddr_storage& address)
    : server_(server),
      socket_(std::move(socket)),
      timer_(server.loop_, [this] { on_timer(); }),
      reply_(*this, address) {}

Connection::~Connection() { reply_.link_->connection = nullptr; }

void Connection::serve() {
  receive();
  advance();
}

void Connection::on_events(uint32_t events) {
  if ((events & (EPOLLERR | EPOLLHUP)) != 0 && phase_ == Phase::kHandling) return server_.remove(*this);
  if ((events & EPOLLIN) != 0) receive();
  if ((events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0) caught_up_ = false;  // the end is still to be read
  advance();
}

void Connection::on_timer() {
  if (wait_ == Wait::kNothing) return;
  if (deadline_ > timer_due_) return timer_.at(timer_due_ = deadline_);
  if (wait_ == Wait::kRoomToWrite || wait_ == Wait::kClientClose) return server_.remove(*this);
  // The loop may have been blocked while the request came in time.
  if (receive()) {
    timer_.after(1ms);
  } else if (parser_.midway()) {
    refuse({408, "zaman_asimi"});
  } else {
    return server_.remove(*this);
  }
  advance();
}

// True if it read data, the end of the stream or an error.
bool Connection::receive() {
  char block[16384];
  const ssize_t got = receive_from(socket_, block, sizeof block);
  caught_up_ = got < std::ssize(block);
  if (got < 0 && errno == EAGAIN) return false;
  if (got <= 0) {
    input_ended_ = true;
  } else if (phase_ != Phase::kLingering) {
    input_.append(block, got);
  }
  return true;
}

void Connection::advance() {
  bool held_back = false;
  do {
    handle_requests();
    held_back = output_.size() >= kOutputBacklog;
    if (!flush()) return server_.remove(*this);
  } while (held_back && output_.empty());
  discard(input_, std::exchange(parsed_, 0));

  if (!output_.empty()) return await(Wait::kRoomToWrite, EPOLLOUT);
  if (phase_ == Phase::kHandling) {
    // A drain reads no further ahead, or a client that keeps its pipeline full would never let it end.
    const bool enough = input_.size() >= kInputBacklog || server_.draining_;
    return await(Wait::kNothing, input_ended_ || enough ? 0 : uint32_t{EPOLLIN});
  }
  if (input_ended_ || (phase_ == Phase::kClosing && !must_linger_)) return server_.remove(*this);
  if (phase_ == Phase::kReading) {
    return await(parser_.midway() || !has_answered_ ? Wait::kRequest : Wait::kNextRequest, EPOLLIN);
  }
  if (std::exchange(phase_, Phase::kLingering) == Phase::kClosing) ::shutdown(socket_.get(), SHUT_WR);
  await(Wait::kClientClose, EPOLLIN);
}

void Connection::handle_requests() {
  while (phase_ == Phase::kReading && !unread().empty() && output_.size() < kOutputBacklog) {
    const Parser::Step step = parser_.feed(unread());
    parsed_ += step.used;
    asked_at_ = server_.loop_.woke_at();
    if (step.refusal) return refuse(*step.refusal);
    if (step.wants_continue) output_ += "HTTP/1.1 100 Continue\r\n\r\n";
    if (!step.complete) return;
    phase_ = Phase::kHandling;
    wait_ = Wait::kNothing;
    in_handler_ = true;
    server_.handler_(parser_.request(), reply_);
    in_handler_ = false;
  }
}

void Connection::answer(const Response& response) {
  if (phase_ != Phase::kHandling) return;
  const Request& request = parser_.request();
  // Draining still answers the pipelined requests that it has read.
  const bool close =
      !request.keep_alive || (server_.draining_ && unread().find("\r\n\r\n") == std::string_view::npos);
  serialize(response, request, close, output_);
  server_.count_answer(request, response.status, asked_at_);
  has_answered_ = true;
  phase_ = close ? Phase::kClosing : Phase::kReading;
  must_linger_ = request.keep_alive || !unread().empty() || !request.body.empty();
  if (!in_handler_) advance();
}

void Connection::refuse(const Parser::Refusal& refusal) {
  serialize({refusal.status, failure_json(refusal.code)}, parser_.request(), true, output_);
  server_.count_answer(parser_.request(), refusal.status, asked_at_);
  phase_ = Phase::kClosing;
  must_linger_ = true;
}

// False if the client can no longer be written to.
bool Connection::flush() {
  if (output_.empty()) return true;
  // MSG_MORE lets the last answer and the FIN share a packet.
  const int flags = MSG_NOSIGNAL | (phase_ == Phase::kClosing ? MSG_MORE : 0);
  const ssize_t sent = send_to(socket_, output_, flags);
  if (sent < 0) return errno == EAGAIN;
  discard(output_, sent);
  if (wait_ == Wait::kRoomToWrite) wait_ = Wait::kNothing;
  return true;
}

void Connection::await(Wait wait, uint32_t events) {
  if (wait != wait_) set_deadline(wait);
  // Edge triggering spares epoll a second look at the socket, but is safe only with nothing left to read.
  if (events == EPOLLIN) events |= EPOLLRDHUP | (caught_up_ ? uint32_t{EPOLLET} : 0);
  try {
    if (watch_) return watch_->change(events);
    watch_.emplace(server_.loop_, socket_.get(), events, [this](uint32_t ready) { on_events(ready); });
  } catch (const std::system_error&) {  // the kernel's limit on watches
    server_.remove(*this);
  }
}

void Connection::set_deadline(Wait wait) {
  wait_ = wait;
  if (wait == Wait::kNothing) return;
  const Timeouts& timeouts = server_.timeouts_;
  Duration allowed = timeouts.request;
  if (wait == Wait::kNextRequest) allowed = server_.draining_ ? timeouts.idle_in_drain : timeouts.idle;
  if (wait == Wait::kClientClose) allowed = kLinger;
  deadline_ = roughly_now() + allowed;  // the loop's own time is stale after a handler that blocked
  if (!timer_.armed() || deadline_ < timer_due_) timer_.at(timer_due_ = deadline_);
}

void Connection::shorten_idle_wait() {
  if (wait_ == Wait::kNextRequest) set_deadline(wait_);
}

}  // namespace kume::http
