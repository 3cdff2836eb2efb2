// HTTP, as the worker parses it and as the preloaded library follows it.
#include <tuple>
#include <vector>

#include "config/text.h"
#include "http/parser.h"
#include "preload/framing.h"
#include "targets.h"

namespace kume::fuzz {
namespace {

using preload::Conversation;

constexpr size_t kPieces[] = {1, 7};

std::vector<std::string> parse_requests(std::string_view stream, size_t piece) {
  http::Parser parser;
  std::vector<std::string> found;
  std::string unused;
  for (size_t at = 0; at < stream.size(); at += piece) {
    unused += stream.substr(at, piece);
    for (bool more = true; more && !unused.empty();) {
      const http::Parser::Step step = parser.feed(unused);
      if (step.refusal) return found;
      require(step.used <= unused.size(), "no more is used than was given");
      unused.erase(0, step.used);
      more = step.complete;
      if (!more) break;
      const http::Request& request = parser.request();
      require(request.body.size() <= http::kMaxBody, "a body is within the limit");
      found.push_back(fmt::format("{} {}\n{}\n{}\n{} {}\n{}", request.method, request.path,
                                  request.authorization, request.forwarded_for, request.keep_alive,
                                  request.http_1_0, request.body));
    }
  }
  return found;
}

// Only HTTP is followed byte by byte; in other protocols the calls themselves are the turns.
auto outcome(const Conversation& all) {
  const Conversation seen = all.protocol == preload::Protocol::http ? all : Conversation{};
  return std::tuple(all.protocol, seen.asked, seen.answered, seen.request.part, seen.response.part,
                    seen.between_requests(), seen.in_last_head(), seen.is_streaming(), seen.cut_by_closing());
}

// Gives the status of each answer that would be counted, and whether it is to a probe.
std::vector<std::pair<int, bool>> pass(Conversation& conversation, bool from_client, std::string_view bytes,
                                       size_t piece) {
  static std::vector<std::pair<int, bool>> counted;
  const auto count = [](const Conversation& all) {
    counted.emplace_back(all.response.status, all.request.probe);
  };
  for (size_t at = 0; at < bytes.size(); at += piece) {
    const std::string_view part = bytes.substr(at, piece);
    from_client ? conversation.received(part) : conversation.sent(part, count);
  }
  return std::exchange(counted, {});
}

// As with sendfile. The library may give up on such bytes, but must not lose its place.
void check_unseen(Conversation seen, bool from_client, std::string_view bytes) {
  Conversation unseen = seen;
  from_client ? unseen.received_unseen(bytes.size()) : unseen.sent_unseen(bytes.size());
  pass(seen, from_client, bytes, bytes.size());
  require(unseen.protocol == preload::Protocol::streaming || outcome(unseen) == outcome(seen),
          "a body reads the same whether or not it is seen", bytes);
}

void check_rewrite(Conversation plain, std::string_view bytes) {
  std::vector<char> out(bytes.size() + preload::kConnectionClose.size());
  const preload::Rewrite rewrite = preload::add_connection_close(plain, bytes, out.data());
  require(rewrite.replaced <= bytes.size() && rewrite.size <= out.size(), "a rewrite stays in its buffers");
  Conversation closing = plain;
  closing.sent(std::string(out.data(), rewrite.size).append(bytes.substr(rewrite.replaced)));
  plain.sent(bytes);
  require(outcome(closing) == outcome(plain), "a rewrite moves no message's end");
}

}  // namespace

void requests(std::string_view input) {
  const auto whole = parse_requests(input, input.size());
  for (const size_t piece : kPieces) {
    require(parse_requests(input, piece) == whole, "a stream reads the same however it is cut");
  }
}

// The client and the server take turns, each ended by a `|`.
void framing(std::string_view input) {
  for (const size_t piece : kPieces) {
    Conversation whole{.declared_http = piece == 1};
    Conversation cut = whole;
    bool from_client = true;
    for (const std::string_view turn : config::split(input, '|')) {
      if (!from_client) check_rewrite(whole, turn);
      check_unseen(whole, from_client, turn);
      const uint32_t owed = whole.asked - whole.answered;
      const auto counted = pass(whole, from_client, turn, turn.size());
      require(counted.size() <= owed, "no more answers are counted than were asked for", turn);
      require(pass(cut, from_client, turn, piece) == counted, "the same answers are counted", turn);
      require(outcome(cut) == outcome(whole), "a conversation reads the same however it is cut", turn);
      from_client = !from_client;
    }
  }
}

}  // namespace kume::fuzz
