#include "api/client.h"

#include <thread>

#include "api/wire.h"
#include "common/percent.h"
#include "net/http_client.h"
#include "os/process_tree.h"
#include "os/unix_socket.h"

namespace kume::api {
namespace {

using namespace std::chrono_literals;
using Kind = ClientError::Kind;

constexpr auto kSocketWait = 5s;
constexpr int kTimeoutSeconds = 8;

ClientError no_supervisor(const std::string& config) {
  return ClientError(error("no supervisor is running for {}", config), Kind::no_supervisor);
}

ClientError cut() { return ClientError(error("the supervisor's answer was cut"), Kind::cut); }

// Gives the supervisor's pid.
ClientResult<pid_t> connect(net::HttpClient& http, const os::RuntimeDir& runtime_dir) {
  const std::string path = runtime_dir.control_socket();
  for (const TimePoint deadline = Clock::now() + kSocketWait;; std::this_thread::sleep_for(5ms)) {
    const Result<> connected = http.connect(kTimeoutSeconds);
    if (connected) {
      const ucred peer = os::peer_credentials(http.socket());
      if (peer.uid == runtime_dir.owner) return peer.pid;
      return error("{} is served by user {}, not by its owner", path, peer.uid);
    }
    const int code = connected.error().code;
    if (code == 0) return connected.error();
    const Error failure = error("cannot connect to {}: {}", path, std::generic_category().message(code));
    if (code == EACCES) {
      return error("{}; only its user, root and the members of control.group may use this supervisor",
                   failure.message);
    }
    if (code != ENOENT && code != ECONNREFUSED) return failure;
    if (os::presence(runtime_dir) != os::Presence::supervised) return no_supervisor(runtime_dir.config);
    if (Clock::now() > deadline) return error("the supervisor is there, but {}", failure.message);
  }
}

ClientError refusal(net::HttpClient& http, int status) {
  const Result<std::string> body = http.reader().whole_body();
  const Result<std::string> why = body ? parse_string_field(*body, "error") : body;
  return ClientError(why ? Error{*why} : error("the supervisor answers: {}", net::reason_phrase(status)),
                     status == 400 || status == 404 ? Kind::bad_request : Kind::failed);
}

// Sends a request, and succeeds once the head of a 200 answer has been read. With a `body`, it is a POST.
ClientResult<> request(net::HttpClient& http, const os::RuntimeDir& runtime_dir, const std::string& target,
                       const std::string& body = "") {
  for (int attempt = 0;; ++attempt) {
    const pid_t pid = KUME_TRY(connect(http, runtime_dir));
    const Result<net::HttpHead> head = http.send({target, "Accept: application/x-ndjson\r\n", body});
    if (head) return head->status == 200 ? ClientResult<>() : refusal(http, head->status);
    if (head.error().code == EAGAIN) {
      return error("the supervisor (pid {}) has not answered in {}s; it is stopped or stuck", pid,
                   kTimeoutSeconds);
    }
    // The supervisor is ending or upgrading. A GET is safe to repeat, but a command may have been carried
    // out.
    if (!body.empty() || attempt == 3) return error("lost the supervisor: {}", head.error().message);
    std::this_thread::sleep_for(10ms);
  }
}

ClientResult<> read_lines(net::HttpClient& http, const Client::LineHandler& handler) {
  net::set_timeout(http.socket(), SO_RCVTIMEO, 0);
  return http.reader().each_line(handler) ? ClientResult<>() : cut();
}

}  // namespace

ClientResult<Client> Client::find(const std::string& config) {
  std::optional<os::RuntimeDir> runtime_dir = os::find_runtime_dir(config);
  if (!runtime_dir) return no_supervisor(config);
  return Client(std::move(*runtime_dir));
}

ClientResult<std::string> Client::get(const std::string& target) const {
  net::HttpClient http({.path = runtime_dir_.control_socket()});
  KUME_TRY(request(http, runtime_dir_, target));
  Result<std::string> body = http.reader().whole_body();
  if (!body) return cut();
  return *std::move(body);
}

ClientResult<Status> Client::status(const std::string& target) const {
  const std::string document = KUME_TRY(get(target));
  return KUME_TRY(parse_status(document));
}

ClientResult<> Client::stream(const std::string& target, const LineHandler& handler) const {
  net::HttpClient http({.path = runtime_dir_.control_socket()});
  KUME_TRY(request(http, runtime_dir_, target));
  return read_lines(http, handler);
}

ClientResult<Outcome> Client::send(const Command& command, const LineHandler& progress) const {
  return post("/api/" + verb_name(command.verb), command_json(command), progress);
}

ClientResult<Outcome> Client::post(const std::string& target, const std::string& body,
                                   const LineHandler& progress) const {
  net::HttpClient http({.path = runtime_dir_.control_socket()});
  KUME_TRY(request(http, runtime_dir_, target, body));
  ClientResult<Outcome> outcome = error("the supervisor ended before the command did; see `status`");
  (void)read_lines(http, [&](std::string_view line) {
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
}

ClientResult<Fd> Client::process() const {
  net::HttpClient http({.path = runtime_dir_.control_socket()});
  return os::open_process(KUME_TRY(connect(http, runtime_dir_)));
}

std::string query_value(const std::string& text) {
  return percent_encode(text, "!\"#$%&'()*+,/:;<=>?@[\\]^`{|}");
}

}  // namespace kume::api
