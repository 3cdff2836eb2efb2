#include "monitor/link.h"

#include <poll.h>

#include "api/wire.h"
#include "net/forward.h"
#include "os/unix_socket.h"

namespace kume::monitor {

Link::Link(const std::string& runtime_dir, const std::string& key, int supervisor_pidfd)
    : socket_{.path = runtime_dir + api::kLinkSocket},
      key_header_(fmt::format("{}: {}\r\n", api::kKeyHeader, key)),
      pidfd_(supervisor_pidfd) {}

bool Link::has_ended() const { return os::wait_for(pidfd_, POLLIN, 0); }

Result<> Link::connect(net::HttpClient& client, int timeout_seconds) const {
  const TimePoint deadline = Clock::now() + std::chrono::seconds(timeout_seconds);
  for (int pause_ms = 0; !os::wait_for(pidfd_, POLLIN, pause_ms); pause_ms = 10) {
    Result<> connected = client.connect(timeout_seconds);
    if (connected || Clock::now() > deadline) return connected;
  }
  return error("the supervisor has ended");
}

Result<> Link::get(net::HttpClient& client, const std::string& target, int timeout_seconds) const {
  KUME_TRY(connect(client, timeout_seconds));
  const net::HttpHead head = KUME_TRY(client.send({target, key_header_}));
  return head.status == 200 ? Result<>() : error("the supervisor answers with {}", head.status);
}

Result<api::Status> Link::status() const {
  net::HttpClient client(socket_);
  KUME_TRY(get(client, "/durum", 5));
  return api::parse_status(KUME_TRY(client.reader().whole_body()));
}

void Link::read_events(bool follow, const std::function<void(logs::Record)>& handler) const {
  net::HttpClient client(socket_);
  if (!get(client, fmt::format("{}{}", api::kFeedPath, follow ? "?follow=1" : ""), follow ? 5 : 1)) return;
  if (follow) net::set_timeout(client.socket(), SO_RCVTIMEO, 0);
  std::optional<Result<logs::Record>> whole;
  client.reader().each_line([&](std::string_view line) {
    Result<logs::Record> record = logs::parse_event(line);
    if (!whole) return void(whole = std::move(record));
    if (*whole && record) {
      (*whole)->public_message = std::move(record->text);
      handler(std::move(**whole));
    }
    whole.reset();
  });
}

Result<> Link::forward(net::Exchange& exchange) const {
  std::string headers = key_header_;
  if (exchange.trusted)
    headers += fmt::format("Authorization: {}\r\n", exchange.header("Authorization").value_or(""));
  for (int attempt = 0;; ++attempt) {
    net::HttpClient client(socket_);
    KUME_TRY(connect(client, 5));
    if (exchange.method == "POST" && exchange.client_gone())
      return exchange.refuse(400, "keep the connection open until the command has begun"), Result<>();
    Result<> sent = net::forward(exchange, client, headers);
    // A supervisor that ends or upgrades cuts the request. A GET is safe to repeat, but a command may have
    // run.
    if (sent || sent.error().code == EAGAIN || exchange.method == "POST" || attempt == 3) return sent;
  }
}

}  // namespace kume::monitor
