#include "keeper/channel.h"

#include <fcntl.h>
#include <poll.h>

#include <cstring>

#include "os/unix_socket.h"

namespace kume::keeper {
namespace {

constexpr size_t kChunkSize = 32768;
constexpr size_t kMaxMessageSize = size_t{64} << 20;

struct Frame {
  uint32_t value_size;
  uint16_t key_size;
  Message::Type type;
  uint8_t fd_count;
};

int milliseconds(Duration duration) {
  return static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(duration).count());
}

}  // namespace

void Channel::send(Message::Type type, std::string_view key, std::string_view value,
                   const os::BorrowedFds& fds) {
  if (outgoing_.empty() || outgoing_.back().bytes.size() >= kChunkSize || !outgoing_.back().copies.empty() ||
      outgoing_.back().fds.size() + fds.size() > os::kMaxMessageFds) {
    outgoing_.emplace_back();
  }
  Chunk& chunk = outgoing_.back();
  std::string names(key);
  for (const auto& [name, fd] : fds) {
    names.append(1, '\0').append(name);
    chunk.fds.push_back(fd);
  }
  const Frame frame{static_cast<uint32_t>(value.size()), static_cast<uint16_t>(names.size()), type,
                    static_cast<uint8_t>(fds.size())};
  chunk.bytes.append(reinterpret_cast<const char*>(&frame), sizeof frame).append(names).append(value);
  borrows_fds_ = borrows_fds_ || !fds.empty();
}

bool Channel::write_some() {
  bool progressed = false;
  while (!outgoing_.empty()) {
    Chunk& chunk = outgoing_.front();
    const ssize_t sent = os::send_with_fds(fd(), chunk.bytes, chunk.fds);
    if (sent < 0) {
      if (errno == EPIPE || errno == ECONNRESET) outgoing_.clear();
      break;
    }
    progressed = true;
    chunk.bytes.erase(0, sent);
    chunk.fds.clear();
    chunk.copies.clear();
    if (chunk.bytes.empty()) outgoing_.pop_front();
  }
  return progressed;
}

bool Channel::flush() {
  const bool progressed = write_some();
  if (!std::exchange(borrows_fds_, false)) return progressed;
  for (Chunk& chunk : outgoing_) {
    if (!chunk.copies.empty()) continue;
    for (int& borrowed : chunk.fds)
      borrowed = chunk.copies.emplace_back(::fcntl(borrowed, F_DUPFD_CLOEXEC, 0)).get();
  }
  return progressed;
}

bool Channel::flush_within(Duration patience, const std::function<bool()>& give_up) {
  for (TimePoint deadline = Clock::now() + patience; has_backlog();) {
    if (write_some()) deadline = Clock::now() + patience;
    if (!has_backlog()) break;
    if (Clock::now() > deadline || (give_up && give_up())) return false;
    os::wait_for(fd(), POLLOUT, 100);
  }
  borrows_fds_ = false;
  return true;
}

std::optional<Message> Channel::receive() {
  while (!broken_) {
    if (auto message = parse()) return message;
    incoming_.erase(0, std::exchange(parsed_, 0));
    char buffer[16384];
    os::Received received = os::receive_with_fds(fd(), buffer);
    if (received.size < 0 && (errno == EAGAIN || errno == EINTR)) break;
    broken_ = broken_ || received.size <= 0 || received.truncated;
    if (broken_) break;
    incoming_.append(buffer, received.size);
    std::move(received.fds.begin(), received.fds.end(), std::back_inserter(incoming_fds_));
  }
  return std::nullopt;
}

std::optional<Message> Channel::receive_within(Duration patience) {
  auto message = receive();
  while (!message && !broken_ && os::wait_for(fd(), POLLIN, milliseconds(patience))) message = receive();
  return message;
}

std::optional<Message> Channel::parse() {
  const std::string_view rest = std::string_view(incoming_).substr(parsed_);
  Frame frame{};
  if (rest.size() < sizeof frame) return std::nullopt;
  std::memcpy(&frame, rest.data(), sizeof frame);
  const size_t size = sizeof frame + frame.key_size + frame.value_size;
  broken_ = size > kMaxMessageSize || frame.fd_count > incoming_fds_.size();
  if (broken_ || rest.size() < size) return std::nullopt;

  std::string_view names = rest.substr(sizeof frame, frame.key_size);
  const auto next_name = [&] {
    std::string name(names.substr(0, names.find('\0')));
    names.remove_prefix(std::min(name.size() + 1, names.size()));
    return name;
  };
  Message message{frame.type, next_name(),
                  std::string(rest.substr(sizeof frame + frame.key_size, frame.value_size))};
  for (int i = 0; i < frame.fd_count; ++i, incoming_fds_.pop_front())
    message.fds[names.empty() ? std::to_string(i) : next_name()] = std::move(incoming_fds_.front());
  parsed_ += size;
  return message;
}

}  // namespace kume::keeper
