#include "preloader/waiting_requests.h"

#include <algorithm>

namespace kume::preloader {

// Asking the kernel is slow, so that is done only for connections that have been silent for this long.
constexpr int32_t kSilenceMs = 250;

uint32_t count_waiting_requests(preload::ConnectionTable& table, OpenConnections::Listeners listeners,
                                OpenConnections& open, bool speaks_http) {
  std::vector<Entry> entries = entries_of(table);
  std::erase_if(entries, [&](Entry entry) {
    const preload::Conversation& conversation = table.connections[entry.index].conversation;
    if (conversation.protocol != preload::Protocol::unknown) return !conversation.awaits_status_line();
    return conversation.opaque || !(speaks_http || conversation.declared_http);
  });
  const auto is_silent = [&](Entry entry) {
    return since(table.connections[entry.index].active_at) > kSilenceMs;
  };
  if (std::ranges::any_of(entries, is_silent))
    open.update_sharing(table, listeners, Clock::now() - std::chrono::seconds(1));
  return std::ranges::count_if(entries, [&](Entry entry) {
    if (table.keys[entry.index] != entry.key) return false;
    const preload::Conversation& conversation = table.connections[entry.index].conversation;
    const OpenSocket socket = open.last_seen(entry);
    if (conversation.protocol == preload::Protocol::unknown) return socket.unread;
    return !(conversation.has_sent_nothing() && socket.has_sent);  // written through stdio, say
  });
}

}  // namespace kume::preloader
