#include "preload/framing.h"

#include <random>
#include <string>

#include "catch.h"

using namespace kume::preload;

namespace {

const std::string kGet = "GET / HTTP/1.1\r\nHost: a\r\n\r\n";
const std::string kOk = "HTTP/1.1 200 OK\r\n";
const std::string kEmpty = "Content-Length: 0\r\n\r\n";

Conversation after(const std::string& request, const std::string& response = "") {
  Conversation conversation{};
  conversation.received(request);
  conversation.sent(response);
  return conversation;
}

bool owes(const Conversation& conversation) { return conversation.asked != conversation.answered; }

std::string rewritten(const Conversation& conversation, const std::string& bytes) {
  std::string out(bytes.size() + kConnectionClose.size(), '\0');
  const Rewrite rewrite = add_connection_close(conversation, bytes, out.data());
  return out.substr(0, rewrite.size) + bytes.substr(rewrite.replaced);
}

}  // namespace

TEST_CASE("an answer is owed until its last byte, however the bytes are split") {
  const std::pair<std::string, std::string> exchanges[] = {
      {kGet, kOk + "content-LENGTH:  17 \r\n\r\n" + kOk},
      {"PROXY UNKNOWN\r\nHEAD / HTTP/1.1\r\n\r\n", kOk + "Content-Length: 7\r\n\r\n"},
      {kGet, kOk + "X: " + std::string(500, 'x') + "\r\n" + kEmpty},
      {kGet, kOk + "Transfer-Encoding: gzip, chunked\r\n\r\n11;a=b\r\n" + kOk + "\r\n0\r\nA: b\r\n\r\n"},
      {kGet, "HTTP/1.1 103 Early Hints\r\nLink: a\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n"},
      {kGet, "HTTP/1.1 304 Not Modified\nContent-Length: 9\n\n"},
      {"HEAD / HTTP/1.1\r\n\r\n", kOk + "Content-Length: 9\r\n\r\n"},
      {"POST / HTTP/1.1\r\nContent-Length: 27\r\n\r\n" + kGet + "\r\n", kOk + kEmpty},
      {"PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1B\r\n" + kGet + "\r\n0\r\n\r\n", kOk + kEmpty},
      {kGet + "HEAD / HTTP/1.1\r\n\r\n",
       kOk + "Content-Length: 1\r\n\r\nx" + kOk + "Content-Length: 1\r\n\r\n"},
  };
  for (size_t step = 1; step < 100; ++step) {
    Conversation conversation{};
    for (const auto& [request, response] : exchanges) {
      CAPTURE(step, request, response);
      for (size_t at = 0; at < request.size(); at += step) conversation.received(request.substr(at, step));
      for (size_t at = 0; at < response.size(); at += step) {
        REQUIRE(owes(conversation));
        conversation.sent(response.substr(at, step));
      }
      REQUIRE(conversation.protocol == Protocol::http);
      REQUIRE_FALSE(owes(conversation));
    }
  }
}

TEST_CASE("a binary PROXY header is passed over, however it is split") {
  const std::string signature("\r\n\r\n\0\r\nQUIT\n", 12);
  for (const std::string& header :
       {signature + std::string("\x20\0\0\0", 4), signature + "\x21\x11\x01\x02" + std::string(258, '\n')}) {
    for (size_t step = 1; step < 40; ++step) {
      Conversation conversation{};
      for (size_t at = 0; at < header.size(); at += step) conversation.received(header.substr(at, step));
      REQUIRE_FALSE(owes(conversation));
      conversation.received(kGet);
      REQUIRE(conversation.in_last_head());
    }
  }
  CHECK(after(std::string("\0\0\0\x08", 4)).protocol == Protocol::request_reply);
}

TEST_CASE("an event stream is endless only while it lasts") {
  Conversation conversation =
      after(kGet, kOk + "Content-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n");
  CHECK(conversation.is_streaming());
  conversation.sent("0\r\n\r\n");
  conversation.received(kGet);
  CHECK(conversation.awaits_answer());
}

TEST_CASE("a body may pass unseen, or run until the connection closes") {
  Conversation conversation = after(kGet, kOk + "Content-Length: 5000000000\r\n\r\n");
  conversation.sent_unseen(4'999'999'999);
  CHECK(owes(conversation));
  conversation.sent_unseen(1);
  CHECK_FALSE(owes(conversation));
  CHECK(owes(after(kGet, kOk + "\r\n" + kOk + kEmpty)));
}

TEST_CASE("what cannot be followed ends only when it is closed") {
  CHECK(after(kGet, "HTTP/1.1 101 Switching Protocols\r\n\r\n").protocol == Protocol::streaming);
  CHECK(after("CONNECT a:1 HTTP/1.1\r\n\r\n").protocol == Protocol::streaming);
  CHECK(after("PRI * HTTP/2.0\r\n\r\n").protocol == Protocol::streaming);
  CHECK(after("\x16\x03\x01").protocol == Protocol::streaming);
  CHECK(after(kGet, kOk + kEmpty + "more").protocol == Protocol::streaming);
  CHECK(after(kGet, kOk + "Content-Length: 1, 1\r\n\r\n").protocol == Protocol::streaming);
}

TEST_CASE("other protocols owe an answer to whatever was read last") {
  CHECK(owes(after("*1\r\n")));
  CHECK_FALSE(owes(after("*1\r\n", "+OK\r\n")));
  CHECK_FALSE(owes(after("GET a\r\n", "$-1\r\n")));
  CHECK_FALSE(owes(after("", "220 ready\r\n")));
}

TEST_CASE("Connection: close goes into the head of the last final response, and nowhere else") {
  const std::string close(kConnectionClose);
  const std::string body = kOk + "Connection: keep-alive\r\n\r\n";
  const std::string rest = "Content-Length: 43\r\n\r\n" + body;
  const std::string interim = "HTTP/1.1 100 Continue\r\n\r\n";
  CHECK(rewritten(after(kGet), kOk + "connection: Keep-Alive\r\nKeep-Alive: timeout=5\r\n" + rest) ==
        kOk + close + rest);
  CHECK(rewritten(after(kGet), interim + kOk + rest) == interim + kOk + close + rest);
  CHECK(rewritten(after(kGet, "HTTP/1."), "1 200 OK\r\n" + rest) == "1 200 OK\r\n" + close + rest);
  CHECK(rewritten(after(kGet, kOk + "A: b"), "c\r\n" + rest) == "c\r\n" + close + rest);

  const std::string upgrade = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\n\r\n";
  CHECK(rewritten(after(kGet), upgrade + body) == upgrade + body);
  CHECK(rewritten(after(kGet, upgrade), body) == body);
  CHECK(rewritten(after(kGet, kOk + "Content-Length: 43\r\n\r\n"), body) == body);
  CHECK(rewritten(after(kGet, kOk + "\r\n"), body) == body);
  CHECK(rewritten(after(kGet + kGet), kOk + rest) == kOk + rest);
}

TEST_CASE("a rewrite of any bytes adds at most the one field") {
  const std::string pieces[] = {kOk,
                                kGet,
                                kEmpty,
                                "\r\n",
                                "\n",
                                "H",
                                "Connection: close\r\n",
                                "5\r\n",
                                "Transfer-Encoding: chunked\r\n",
                                "Content-Length: 3\r\n",
                                std::string(60, '9')};
  std::mt19937 random(1);
  const auto noise = [&] {
    std::string bytes = random() % 2 == 0 ? kOk : "";
    for (int count = random() % 6; count > 0; --count) bytes += pieces[random() % std::size(pieces)];
    return bytes;
  };
  for (int round = 0; round < 20000; ++round) {
    const std::string bytes = noise();
    REQUIRE(rewritten(after(kGet, noise()), bytes).size() <= bytes.size() + kConnectionClose.size());
  }
}

TEST_CASE("each final status is observed once, with whether a probe asked, however the bytes are split") {
  static std::string seen;
  const StatusObserver observer = [](const Conversation& each) {
    seen += std::to_string(each.response.status) + (each.request.probe ? "p " : " ");
  };
  const std::pair<std::string, std::string> exchanges[] = {
      {"GET / HTTP/1.1\r\nKume-Probe: 1\r\n\r\n", kOk + kEmpty},
      {kGet, "HTTP/1.1 100 Continue\r\n\r\n" + kOk + "Content-Length: 17\r\n\r\n" + kOk},
      {kGet, "HTTP/1.0 503 Busy\r\n\r\n" + kOk}};
  for (size_t piece = 1; piece < 100; ++piece) {
    Conversation conversation{};
    seen.clear();
    for (const auto& [request, response] : exchanges) {
      for (size_t at = 0; at < request.size(); at += piece) conversation.received(request.substr(at, piece));
      for (size_t at = 0; at < response.size(); at += piece)
        conversation.sent(response.substr(at, piece), observer);
    }
    CHECK(seen == "200p 200 503 ");
  }
}
