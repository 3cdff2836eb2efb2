#pragma once

#include <optional>
#include <string>

#include "common/event_loop.h"
#include "http/parser.h"
#include "http/reply.h"

namespace kume::http {

class Server;

// One client. Its requests are handled one at a time, so pipelined answers keep their order. Any of its
// calls may end with the server destroying it.
class Connection {
 public:
  Connection(Server& server, Fd socket, const sockaddr_storage& address);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  // Reads what has come, handles it, writes what it can, and waits for whatever is needed next.
  void serve();
  void answer(const Response& response);
  // Called when the server begins to drain.
  void shorten_idle_wait();
  bool client_gone() const { return input_ended_; }

 private:
  enum class Phase {
    kReading,    // a request, or waiting for one
    kHandling,   // the handler owes an answer
    kClosing,    // the last answer is being written
    kLingering,  // input is discarded until the client closes: a reset could destroy the last answer
  };
  // What the deadline is for. It runs from when that wait began, however the bytes trickle.
  enum class Wait { kNothing, kRequest, kNextRequest, kRoomToWrite, kClientClose };

  void on_events(uint32_t events);
  void on_timer();
  bool receive();
  void advance();
  void handle_requests();
  void refuse(const Parser::Refusal& refusal);
  bool flush();
  void await(Wait wait, uint32_t events);
  void set_deadline(Wait wait);
  std::string_view unread() const { return std::string_view(input_).substr(parsed_); }

  Server& server_;
  Fd socket_;
  std::optional<Watch> watch_;  // made at the first wait, which a one-request connection may never have
  Timer timer_;
  TimePoint asked_at_;  // when the loop woke to the end of the current request
  TimePoint deadline_;
  TimePoint timer_due_;  // at or before the deadline: moving a deadline later leaves the timer alone
  Reply reply_;
  Parser parser_;
  std::string input_;
  size_t parsed_ = 0;
  std::string output_;
  Phase phase_ = Phase::kReading;
  Wait wait_ = Wait::kNothing;
  bool in_handler_ = false;
  bool has_answered_ = false;
  bool caught_up_ = false;  // the last read emptied the socket
  bool input_ended_ = false;
  bool must_linger_ = false;
};

}  // namespace kume::http
