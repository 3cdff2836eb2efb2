// What HAProxy says on its admin socket: statistics, tables, and the ring of errors.
#include <algorithm>
#include <numeric>

#include "common/file.h"
#include "config/text.h"
#include "os/unix_socket.h"
#include "proxy/answer_reader.h"
#include "proxy/commands.h"
#include "proxy/names.h"
#include "targets.h"

namespace kume::fuzz {
namespace {

using namespace proxy;

constexpr size_t kLongestAnswer = 16384;  // a socket holds this much unread, and one call reads it

std::string admin_path() { return scratch() + "/admin.sock"; }

// Runs what is due, without waiting.
void turn(EventLoop& loop) {
  loop.post([] {});
  loop.run_once();
}

// Gives the bytes to whoever has connected, and ends the answer.
void answer(EventLoop& loop, const Fd& listener, std::string_view bytes) {
  turn(loop);
  const Fd client(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!client) return;
  require(!!write_all(client.get(), bytes), "the socket takes an answer");
  ::shutdown(client.get(), SHUT_WR);
  for (int step = 0; step < 3; ++step) turn(loop);
}

void check_commands(const Stats& stats) {
  Wanted wanted;
  for (const auto& [name, service] : stats.services) wanted.workers[name] = {{"127.0.0.1", 61000}};
  for (const std::string& command : commands_to_reach(wanted, stats))
    require(command.find('\n') == command.npos, "a command is one line", command);
}

void check_table(std::string_view text) {
  for (const std::string& command : commands_to_copy("web.clients", text)) {
    require(is_printable(command) && command.find_first_of(";\n") == command.npos &&
                config::split(command, ' ').size() == 7,
            "no client's key becomes a command", command);
  }
}

void check_answers(const Stats& stats, std::string_view text) {
  const Fd listener = *os::listen_unix(admin_path());
  EventLoop loop;
  uint64_t answered = 0;
  uint64_t timed = 0;
  const auto add = [&](const std::string&, const NewAnswers& news) {
    for (const auto& [server, count] : news.servers) answered += count.total();
    timed = std::accumulate(news.latency.begin(), news.latency.end(), timed);
  };
  AnswerReader reader(loop, admin_path(), {add, nullptr});
  reader.on_stats(stats);
  const uint64_t first = answered;
  answer(loop, listener, text);
  reader.finish();
  require(answered == first, "the same statistics count no answer twice");
  require(timed <= answered, "no more answers are timed than were given");
}

void check_ring(std::string_view text) {
  const Fd listener = *os::listen_unix(admin_path());
  EventLoop loop;
  size_t errors = 0;
  const ErrorWatch watch(loop, admin_path(), [&](const std::string& name) {
    errors += 1;
    require(unescaped(name).size() <= name.size(), "a name does not grow");
  });
  answer(loop, listener, text);
  require(errors == (config::replace_all(text, ">\n", "> \n").size() - text.size()),
          "each whole line is one error");
}

// Sums of counts near the end of their type wrap, and no instance lives that long.
bool has_huge_count(const Stats& stats) {
  uint64_t bits = 0;
  for (const auto& [name, service] : stats.services) {
    for (const auto& [protocol, servers] : service.backends) {
      for (const auto& [server, state] : servers) bits |= state.answers.good | state.answers.errors;
    }
  }
  return bits >> 48 != 0;
}

}  // namespace

void haproxy(std::string_view input) {
  input = input.substr(0, kLongestAnswer);
  require(unescaped(escaped(input)) == input, "a service's name reads back");
  check_table(input);
  if (const auto stats = parse_stats(input)) {
    check_commands(*stats);
    if (!has_huge_count(*stats)) check_answers(*stats, input);
  }
  check_ring(input);
}

}  // namespace kume::fuzz
