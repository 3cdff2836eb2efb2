// The calls that move bytes. On anything but an accepted connection they cost one look-up.

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "preload/connections.h"
#include "preload/listeners.h"
#include "preload/next.h"

namespace kume::preload {
namespace {

Buffers buffers_of(const iovec* parts, ssize_t count) {
  return {parts, static_cast<size_t>(std::max<ssize_t>(count, 0))};
}

bool starts_with_request(Buffers buffers, size_t count) {
  constexpr size_t kLongestLine = 8192;
  constexpr std::string_view kVersion = " HTTP/1.";
  return memmem(buffers[0].iov_base, std::min({count, buffers[0].iov_len, kLongestLine}), kVersion.data(),
                kVersion.size()) != nullptr;
}

ssize_t received(int fd, Buffers buffers, int flags, ssize_t result) {
  if (result > 0 && received_descriptors.take(fd) && !sandboxed && starts_with_request(buffers, result))
    recognise_descriptor(fd);
  if (result > 0 && may_accept_unseen()) note_unseen_read(fd, starts_with_request(buffers, result));
  Connection* connection = connection_at(fd);
  if (connection == nullptr || (flags & (MSG_PEEK | MSG_OOB | MSG_ERRQUEUE)) != 0) return result;
  if (result <= 0) {
    if (!buffers.empty() && (result < 0 || buffers[0].iov_len > 0)) note_failure(*connection, result);
    return result;
  }
  if ((flags & MSG_TRUNC) != 0) {
    connection->conversation.received_unseen(result);
  } else {
    note_received(*connection, buffers, result);
  }
  return result;
}

ssize_t received(int fd, void* data, size_t size, int flags, ssize_t result) {
  const iovec part{data, size};
  return received(fd, {&part, 1}, flags, result);
}

template <class Call>
ssize_t sending(int fd, Buffers buffers, int flags, Call call) {
  Connection* connection = connection_at(fd);
  if (connection == nullptr || (flags & MSG_OOB) != 0) return call();
  ssize_t result;
  if (!send_closing(fd, *connection, buffers, flags, result)) result = call();
  if (result == 0 || connection != connection_at(fd)) return result;
  result > 0 ? note_sent(fd, *connection, buffers, result) : note_failure(*connection, result);
  return result;
}

template <class Call>
ssize_t sending(int fd, const void* data, size_t size, int flags, Call call) {
  const iovec part{const_cast<void*>(data), size};
  return sending(fd, {&part, 1}, flags, call);
}

ssize_t moved_unseen(int from, int to, ssize_t result) {
  if (result <= 0) return result;
  if (Connection* connection = connection_at(from)) {
    note_activity(*connection);
    connection->conversation.received_unseen(result);
  }
  if (Connection* connection = connection_at(to)) {
    note_activity(*connection);
    connection->conversation.sent_unseen(result);
  }
  return result;
}

template <class Visit>
void for_each_descriptor(msghdr message, Visit visit) {
  if (offers().empty() || message.msg_control == nullptr) return;
  const char* end = static_cast<const char*>(message.msg_control) + message.msg_controllen;
  // CMSG_NXTHDR would call a function that only glibc has.
  for (const char* at = static_cast<const char*>(message.msg_control);
       end - at >= ssize_t{sizeof(cmsghdr)};) {
    const auto* header = reinterpret_cast<const cmsghdr*>(at);
    const size_t size = static_cast<socklen_t>(header->cmsg_len);
    if (size < sizeof(cmsghdr) || size > static_cast<size_t>(end - at)) return;
    const bool rights = header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS;
    for (size_t offset = CMSG_LEN(0); rights && offset + sizeof(int) <= size; offset += sizeof(int)) {
      int fd;
      std::memcpy(&fd, at + offset, sizeof fd);
      visit(fd);
    }
    at += CMSG_ALIGN(size);
  }
}

}  // namespace

KUME_HOOK(ssize_t, read, int fd, void* data, size_t size) {
  return received(fd, data, size, 0, NEXT(read)(fd, data, size));
}

KUME_HOOK(ssize_t, readv, int fd, const iovec* parts, int count) {
  return received(fd, buffers_of(parts, count), 0, NEXT(readv)(fd, parts, count));
}

KUME_HOOK(ssize_t, recv, int fd, void* data, size_t size, int flags) {
  return received(fd, data, size, flags, NEXT(recv)(fd, data, size, flags));
}

KUME_HOOK(ssize_t, recvfrom, int fd, void* data, size_t size, int flags, sockaddr* from,
          socklen_t* from_size) {
  return received(fd, data, size, flags, NEXT(recvfrom)(fd, data, size, flags, from, from_size));
}

KUME_HOOK(ssize_t, recvmsg, int fd, msghdr* message, int flags) {
  const ssize_t result = NEXT(recvmsg)(fd, message, flags);
  if (result < 0) return result;
  for_each_descriptor(*message, [](int passed) {
    set_fd_info(passed, {});
    received_descriptors.set(passed);
    if (holds_lent_socket && !sandboxed) recognise_descriptor(passed);
  });
  return received(fd, buffers_of(message->msg_iov, static_cast<int>(message->msg_iovlen)), flags, result);
}

// Programs built with _FORTIFY_SOURCE call these three.
KUME_HOOK(ssize_t, __read_chk, int fd, void* data, size_t size, size_t room) {
  if (size > room) std::abort();
  return hook_read(fd, data, size);
}

KUME_HOOK(ssize_t, __recv_chk, int fd, void* data, size_t size, size_t room, int flags) {
  if (size > room) std::abort();
  return hook_recv(fd, data, size, flags);
}

KUME_HOOK(ssize_t, __recvfrom_chk, int fd, void* data, size_t size, size_t room, int flags, sockaddr* from,
          socklen_t* from_size) {
  if (size > room) std::abort();
  return hook_recvfrom(fd, data, size, flags, from, from_size);
}

KUME_HOOK(ssize_t, write, int fd, const void* data, size_t size) {
  return sending(fd, data, size, 0, [&] { return NEXT(write)(fd, data, size); });
}

KUME_HOOK(ssize_t, writev, int fd, const iovec* parts, int count) {
  return sending(fd, buffers_of(parts, count), 0, [&] { return NEXT(writev)(fd, parts, count); });
}

KUME_HOOK(ssize_t, send, int fd, const void* data, size_t size, int flags) {
  return sending(fd, data, size, flags, [&] { return NEXT(send)(fd, data, size, flags); });
}

KUME_HOOK(ssize_t, sendto, int fd, const void* data, size_t size, int flags, const sockaddr* to,
          socklen_t to_size) {
  return sending(fd, data, size, flags, [&] { return NEXT(sendto)(fd, data, size, flags, to, to_size); });
}

KUME_HOOK(ssize_t, sendmsg, int fd, const msghdr* message, int flags) {
  const auto call = [&] { return NEXT(sendmsg)(fd, message, flags); };
  if (message == nullptr || connection_table == nullptr) return call();
  bool has_descriptors = false;
  for_each_descriptor(*message, [&](int passed) {
    has_descriptors = true;
    note_shared(passed);
    if (ListenerView* view = known_listener(passed)) view->passed_on = true;
  });
  // A rewritten response head would be sent without the descriptors. Any unusual flag turns rewriting off.
  const int unless_plain = has_descriptors ? MSG_CTRUNC : 0;
  return sending(fd, buffers_of(message->msg_iov, static_cast<int>(message->msg_iovlen)),
                 flags | unless_plain, call);
}

KUME_HOOK(ssize_t, sendfile, int to, int from, off_t* offset, size_t size) {
  return moved_unseen(from, to, NEXT(sendfile)(to, from, offset, size));
}

KUME_HOOK(ssize_t, sendfile64, int to, int from, off64_t* offset, size_t size) {
  return moved_unseen(from, to, NEXT(sendfile64)(to, from, offset, size));
}

KUME_HOOK(ssize_t, splice, int from, off64_t* from_offset, int to, off64_t* to_offset, size_t size,
          unsigned flags) {
  return moved_unseen(from, to, NEXT(splice)(from, from_offset, to, to_offset, size, flags));
}

}  // namespace kume::preload
