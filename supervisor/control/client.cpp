#include "control/client.h"

#include <thread>

#include "common/percent.h"
#include "control/exchange.h"
#include "control/http_reader.h"
#include "control/wire.h"
#include "os/process_tree.h"
#include "os/unix_socket.h"

namespace kume::control {
namespace {

using namespace std::chrono_literals;

constexpr auto kSocketWait = 5s;
constexpr int kAnswerWaitSeconds = 8;

Error no_supervisor(const std::string& config) {
  return {fmt::format("no supervisor is running for {}", config), kNoSupervisor};
}

Result<Fd> connect_to(const os::RuntimeDir& runtime_dir) {
  const SocketAddress address = KUME_TRY(socket_address({.path = runtime_dir.control_socket()}));
  for (const TimePoint deadline = Clock::now() + kSocketWait;; std::this_thread::sleep_for(5ms)) {
    Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    set_timeout(socket.get(), SO_SNDTIMEO, kAnswerWaitSeconds);  // also for room in the listener's queue
    if (socket && ::connect(socket.get(), address.get(), address.size) == 0) {
      const ucred peer = os::peer_credentials(socket.get());
      if (peer.uid == runtime_dir.owner) return socket;
      return error("{} is served by user {}, not by its owner", runtime_dir.control_socket(), peer.uid);
    }
    const Error failure = errno_error("cannot connect to {}", runtime_dir.control_socket());
    if (failure.code == EACCES) {
      return error("{}; only its user, root and the members of control.group may use this supervisor",
                   failure.message);
    }
    if (failure.code != ENOENT && failure.code != ECONNREFUSED) return Error{failure.message};
    if (os::presence(runtime_dir) != os::Presence::supervised) return no_supervisor(runtime_dir.config);
    if (Clock::now() > deadline) return error("the supervisor is there, but {}", failure.message);
  }
}

Error cut() { return {"the supervisor's answer was cut", kCut}; }

// One request and its answer.
class Call {
 public:
  explicit Call(Fd socket) : socket_(std::move(socket)) {
    set_timeout(socket_.get(), SO_RCVTIMEO, kAnswerWaitSeconds);
  }

  // Gives the head of the answer. With a `body`, it is a POST.
  Result<HttpHead> begin(const std::string& target, const std::string& body) {
    const std::string request = fmt::format(
        "{} {} HTTP/1.1\r\nHost: localhost\r\nAccept: {}\r\nConnection: close\r\nContent-Length: "
        "{}\r\n\r\n{}",
        body.empty() ? "GET" : "POST", target, kJsonLines, body.size(), body);
    // A refusal may come before all has been sent.
    if (!transport_.write(request) && errno == EAGAIN) return errno_error("cannot send");
    return reader_.head();
  }

  Error refusal(int status) {
    const auto body = whole();
    const Result<std::string> why = body ? parse_string_field(*body, "error") : body;
    return {why ? *why : fmt::format("the supervisor answers: {}", reason_phrase(status)),
            status == 400 || status == 404 ? kBadRequest : 0};
  }

  Result<std::string> whole() {
    auto body = reader_.whole_body();
    return body ? std::move(body) : cut();
  }

  Result<> each_line(const Client::LineHandler& handler) {
    set_timeout(socket_.get(), SO_RCVTIMEO, 0);
    for (std::string line;;) {
      const auto part = reader_.part();
      if (!part || part->empty()) return part && line.empty() ? Result<>() : cut();
      std::string_view rest = *part;
      for (size_t end = 0; (end = rest.find('\n')) != std::string_view::npos; rest.remove_prefix(end + 1)) {
        handler(line.append(rest.substr(0, end)));
        line.clear();
      }
      line += rest;
    }
  }

 private:
  Fd socket_;
  PlainTransport transport_{socket_.get()};
  HttpReader reader_{transport_, HttpReader::Side::responses};
};

template <class T>
Result<T> call(const os::RuntimeDir& runtime_dir, const std::string& target, const std::string& body,
               auto read) {
  for (int attempt = 0;; ++attempt) {
    Fd socket = KUME_TRY(connect_to(runtime_dir));
    const pid_t pid = os::peer_credentials(socket.get()).pid;
    Call request(std::move(socket));
    const Result<HttpHead> head = request.begin(target, body);
    if (head) return head->status == 200 ? read(request) : request.refusal(head->status);
    if (head.error().code == EAGAIN) {
      return error("the supervisor (pid {}) has not answered in {}s; it is stopped or stuck", pid,
                   kAnswerWaitSeconds);
    }
    // It is ending or upgrading. A question may be asked again; a command may have been carried out.
    if (!body.empty() || attempt == 3) return error("lost the supervisor: {}", head.error().message);
    std::this_thread::sleep_for(10ms);
  }
}

}  // namespace

Result<Client> Client::find(const std::string& config) {
  std::optional<os::RuntimeDir> runtime_dir = os::find_runtime_dir(config);
  if (!runtime_dir) return no_supervisor(config);
  return Client(std::move(*runtime_dir));
}

Result<std::string> Client::get(const std::string& target) const {
  return call<std::string>(runtime_dir_, target, "", [](Call& request) { return request.whole(); });
}

Result<> Client::stream(const std::string& target, const LineHandler& handler) const {
  return call<std::monostate>(runtime_dir_, target, "",
                              [&](Call& request) { return request.each_line(handler); });
}

Result<Outcome> Client::send(const Command& command, const LineHandler& progress) const {
  return call<Outcome>(runtime_dir_, "/api/" + verb_name(command.verb), command_json(command),
                       [&](Call& request) {
                         Result<Outcome> outcome =
                             error("the supervisor ended before the command did; see `supervisor status`");
                         (void)request.each_line([&](std::string_view line) {
                           const auto item = parse_progress_or_outcome(line);
                           if (!item) {
                             outcome = item.error();
                           } else if (const Outcome* last = std::get_if<Outcome>(&*item)) {
                             outcome = *last;
                           } else if (progress) {
                             progress(std::get<std::string>(*item));
                           }
                         });
                         return outcome;
                       });
}

Result<Fd> Client::process() const {
  const Fd socket = KUME_TRY(connect_to(runtime_dir_));
  return os::open_process(os::peer_credentials(socket.get()).pid);
}

std::string query_value(const std::string& text) {
  return percent_encode(text, "!\"#$%&'()*+,/:;<=>?@[\\]^`{|}");
}

}  // namespace kume::control
