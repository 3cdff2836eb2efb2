#pragma once

#include <functional>
#include <memory>
#include <unordered_map>

#include "common/event_loop.h"
#include "common/peers.h"
#include "http/acceptor.h"
#include "http/answer_meter.h"
#include "http/reply.h"

namespace kume::http {

struct Timeouts {
  Duration request = std::chrono::seconds(10);        // to send a whole request, or to read some of an answer
  Duration idle = std::chrono::seconds(75);           // between requests; proxies commonly give up at 60
  Duration idle_in_drain = std::chrono::seconds(20);  // within the default stop_timeout
};

// An HTTP/1.1 server on one event loop. It publishes its connections and requests in the peer table.
class Server {
 public:
  // The request is valid during the call only.
  using Handler = std::function<void(const Request&, const Reply&)>;

  Server(EventLoop& loop, Peers& peers, AnswerMeter& meter, Listeners listeners, Timeouts timeouts,
         Handler handler);
  ~Server();

  // Closes the listeners. Each connection ends with its next answer, or once it has been idle for a while.
  void drain();
  bool drained() const { return draining_ && connections_.empty(); }

 private:
  friend class Connection;
  Connection& add(Fd socket, const sockaddr_storage& address);
  void remove(Connection& connection);
  void count_answer(const Request& request, int status, TimePoint asked_at);

  EventLoop& loop_;
  Peers& peers_;
  AnswerMeter& meter_;
  Timeouts timeouts_;
  Handler handler_;
  std::unordered_map<Connection*, std::unique_ptr<Connection>> connections_;
  uint64_t answered_ = 0;
  bool draining_ = false;
  Acceptor acceptor_;
};

}  // namespace kume::http
