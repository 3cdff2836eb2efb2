#include "control/client.h"

#include <Poco/Net/HTTPClientSession.h>
#include <Poco/Net/HTTPRequest.h>
#include <Poco/Net/HTTPResponse.h>
#include <Poco/Net/StreamSocketImpl.h>
#include <Poco/URI.h>

#include <istream>
#include <thread>

#include "control/wire.h"
#include "os/process_tree.h"
#include "os/unix_socket.h"

namespace kume::control {
namespace {

using namespace Poco::Net;
using namespace std::chrono_literals;

constexpr auto kSocketWait = 5s;
constexpr int kAnswerWaitSeconds = 8;

Error no_supervisor(const std::string& config) {
  return {fmt::format("no supervisor is running for {}", config), kNoSupervisor};
}

Result<Fd> connect_to(const os::Site& site) {
  const kume::SocketAddress address = KUME_TRY(socket_address({.path = site.control_socket()}));
  for (const TimePoint deadline = Clock::now() + kSocketWait;; std::this_thread::sleep_for(5ms)) {
    Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const timeval patience{.tv_sec = kAnswerWaitSeconds};  // for room in the listener's queue
    ::setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    if (socket && ::connect(socket.get(), address.get(), address.size) == 0) {
      const ucred peer = os::peer_credentials(socket.get());
      if (peer.uid == site.owner) return socket;
      return error("{} is served by user {}, not by its owner", site.control_socket(), peer.uid);
    }
    const Error failure = errno_error("cannot connect to {}", site.control_socket());
    if (failure.code == EACCES) {
      return error("{}; only its user, root and the members of control.group may use this supervisor",
                   failure.message);
    }
    if (failure.code != ENOENT && failure.code != ECONNREFUSED) return Error{failure.message};
    if (os::presence(site) != os::Presence::supervised) return no_supervisor(site.config);
    if (Clock::now() > deadline) return error("the supervisor is there, but {}", failure.message);
  }
}

// One request and its answer.
class Call {
 public:
  explicit Call(Fd socket) : session_(StreamSocket(new StreamSocketImpl(socket.release()))) {
    session_.socket().setReceiveTimeout({kAnswerWaitSeconds, 0});
  }

  // Reads the head of the answer. With a `body`, it is a POST.
  Result<> begin(const std::string& target, const std::string& body) {
    HTTPRequest request(body.empty() ? "GET" : "POST", target, HTTPMessage::HTTP_1_1);
    request.setHost("localhost");
    request.set("Accept", kJsonLines);
    request.setContentLength(body.size());
    session_.sendRequest(request) << body;
    answer_ = &session_.receiveResponse(head_);
    if (head_.getStatus() == HTTPResponse::HTTP_OK) return {};
    const Result<std::string> why = parse_string_field(KUME_TRY(whole()), "error");
    const bool our_fault = head_.getStatus() == 400 || head_.getStatus() == 404;
    return Error{why ? *why : "the supervisor answers: " + head_.getReason(), our_fault ? kBadRequest : 0};
  }

  Result<std::string> whole() {
    std::string body;
    if (head_.hasContentLength()) {
      body.resize(head_.getContentLength64());
      answer_->read(body.data(), body.size());
    } else {
      std::getline(*answer_, body, '\0');
    }
    if (answer_->bad() || (!body.empty() && body.back() == '\0'))
      return error("the supervisor's answer was cut");
    return body;
  }

  Result<> each_line(const Client::LineHandler& handler) {
    session_.socket().setReceiveTimeout(0);
    std::string line;
    while (std::getline(*answer_, line) && !answer_->eof()) handler(line);
    if (answer_->bad() || !line.empty()) return error("the supervisor's answer was cut");
    return {};
  }

 private:
  HTTPClientSession session_;
  HTTPResponse head_;
  std::istream* answer_ = nullptr;
};

template <class T>
Result<T> call(const os::Site& site, const std::string& target, const std::string& body, auto read) {
  for (int attempt = 0;; ++attempt) {
    Fd socket = KUME_TRY(connect_to(site));
    const pid_t pid = os::peer_credentials(socket.get()).pid;
    try {
      Call request(std::move(socket));
      KUME_TRY(request.begin(target, body));
      return read(request);
    } catch (const Poco::TimeoutException&) {
      return error("the supervisor (pid {}) has not answered in {}s; it is stopped or stuck", pid,
                   kAnswerWaitSeconds);
    } catch (const Poco::Exception& failure) {
      // It is ending or upgrading. A question may be asked again; a command may have been carried out.
      if (!body.empty() || attempt == 3) return error("lost the supervisor: {}", failure.displayText());
      std::this_thread::sleep_for(10ms);
    }
  }
}

}  // namespace

Result<Client> Client::find(const std::string& config) {
  std::optional<os::Site> site = os::find_site(config);
  if (!site) return no_supervisor(config);
  return Client(std::move(*site));
}

Result<std::string> Client::get(const std::string& target) const {
  return call<std::string>(site_, target, "", [](Call& request) { return request.whole(); });
}

Result<> Client::stream(const std::string& target, const LineHandler& handler) const {
  return call<std::monostate>(site_, target, "", [&](Call& request) { return request.each_line(handler); });
}

Result<Outcome> Client::send(const Command& command, const LineHandler& progress) const {
  return call<Outcome>(site_, "/api/" + verb_name(command.verb), command_json(command), [&](Call& request) {
    Result<Outcome> outcome = error("the supervisor ended before the command did; see `supervisor status`");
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
  const Fd socket = KUME_TRY(connect_to(site_));
  return os::open_process(os::peer_credentials(socket.get()).pid);
}

std::string query_value(const std::string& text) {
  std::string encoded;
  Poco::URI::encode(text, "!#$&'()*+,/:;=?@[]", encoded);
  return encoded;
}

}  // namespace kume::control
