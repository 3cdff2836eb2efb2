#include "http/parser.h"

#include <vector>

#include "catch.h"

using namespace kume::http;

namespace {

struct Parsed {
  std::vector<Request> requests;
  int refusal = 0;
};

Parsed parse(std::string_view stream, size_t piece) {
  Parser parser;
  Parsed parsed;
  std::string buffer;
  for (size_t at = 0; at < stream.size(); at += piece) {
    buffer += stream.substr(at, piece);
    for (bool more = true; more && !buffer.empty();) {
      const Parser::Step step = parser.feed(buffer);
      if (step.refusal) return {parsed.requests, step.refusal->status};
      buffer.erase(0, step.used);
      more = step.complete;
      if (step.complete) parsed.requests.push_back(parser.request());
    }
  }
  return parsed;
}

std::string repeat(const std::string& text, size_t times) {
  std::string all;
  while (times-- > 0) all += text;
  return all;
}

std::string head(const std::string& fields) { return "POST / HTTP/1.1\r\nHost: h\r\n" + fields + "\r\n"; }
std::string chunked(const std::string& body) { return head("Transfer-Encoding: chunked\r\n") + body; }

}  // namespace

TEST_CASE("a stream reads the same however it is cut") {
  const std::string stream =
      "POST /a?b=c HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer t\r\nX-Forwarded-For: 1\r\n"
      "x-forwarded-for: 2\r\nContent-Length: 4\r\n\r\nbody\r\n" +
      chunked("2;x=y\r\nab\r\n1\r\nc\r\n0\r\nAuthorization: late\r\n\r\n") + chunked("0\r\n\r\n") +
      "GET http://h:80/d?e=/f HTTP/1.0\r\n\r\n";
  for (size_t piece = 1; piece <= stream.size(); ++piece) {
    CAPTURE(piece);
    const Parsed parsed = parse(stream, piece);
    REQUIRE(parsed.refusal == 0);
    REQUIRE(parsed.requests.size() == 4);
    const auto summary = [&](size_t index) {
      const Request& r = parsed.requests[index];
      return r.method + " " + r.path + "|" + r.authorization + "|" + r.forwarded_for + "|" + r.body +
             (r.keep_alive ? "|keep" : "|close");
    };
    CHECK(summary(0) == "POST /a|Bearer t|1,2|body|keep");
    CHECK(summary(1) == "POST /|||abc|keep");
    CHECK(summary(2) == "POST /||||keep");
    CHECK(summary(3) == "GET /d||||close");
  }
}

TEST_CASE("each limit and each ambiguous framing has its status") {
  const size_t padding = kMaxHead - head("A: \r\n").size();
  const std::pair<int, std::string> cases[] = {
      {0, head("A: " + std::string(padding, 'a') + "\r\n")},
      {431, head("A: " + std::string(padding + 1, 'a') + "\r\n")},
      {431, head(repeat("A: b\r\n", 3000))},
      {414, "GET /" + std::string(kMaxHead, 'a') + " HTTP/1.1\r\n\r\n"},
      {0, head("Content-Length: 65536\r\n") + std::string(kMaxBody, 'a')},
      {413, head("Content-Length: 65537\r\n")},
      {0, chunked(repeat("1\r\na\r\n", kMaxBody) + "0\r\n\r\n")},
      {413, chunked(repeat("8000\r\n" + std::string(0x8000, 'a') + "\r\n", 2) + "1\r\n")},
      {413, chunked("1;" + std::string(kMaxHead, 'a'))},
      {413, chunked(repeat("1;" + std::string(1000, 'a') + "\r\na\r\n", 600))},
      {413, chunked("0\r\n" + repeat("A: b\r\n", 3000))},
      {400, chunked("x\r\n")},
      {400, chunked("1\r\nabc\r\n0\r\n\r\n")},
      {400, head("Transfer-Encoding: chunked, gzip\r\n")},
      {400, head("Transfer-Encoding: identity\r\n")},
      {501, head("Transfer-Encoding: gzip, chunked\r\n")},
      {400, head("Transfer-Encoding: chunked\r\nContent-Length: 1\r\n")},
      {400, head("Content-Length: 1\r\nTransfer-Encoding: chunked\r\n")},
      {400, head("Content-Length: 1\r\nContent-Length: 2\r\n")},
      {400, head("Content-Length: -1\r\n")},
      {400, head("Content-Length : 1\r\n")},
      {400, head("Host: again\r\n")},
      {400, "GET / HTTP/1.1\r\n\r\n"},
      {400, "POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n"},
      {417, head("Expect: more\r\n")},
      {505, "PRI * HTTP/2.0\r\n\r\n"},
  };
  for (const auto& [status, stream] : cases) {
    for (const size_t piece : {size_t{7}, size_t{5000}, stream.size()}) {
      CAPTURE(stream.substr(0, 90), piece);
      const Parsed parsed = parse(stream, piece);
      CHECK(parsed.refusal == status);
      CHECK(parsed.requests.size() == (status == 0 ? 1 : 0));
    }
  }
}
