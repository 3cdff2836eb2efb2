#include "catch.h"
#include "net/target.h"
#include "recorded.h"

namespace kume::net {
namespace {

using Found = std::vector<std::string>;
using enum HttpReader::Side;

constexpr std::string_view kChunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n";

TEST_CASE("messages read the same however the stream is cut") {
  const size_t piece = GENERATE(1, 2, 7, 4096);
  CHECK(read_all("POST /a HTTP/1.1\r\nContent-Length: 3\r\n\r\n\n\nx\r\nGET /b HTTP/1.0\nA: b\n\n", piece,
                 requests) == Found{"/a \n\nx", "/b ", "cut"});
  CHECK(read_all(std::string(kChunked) + "1\r\nc\r\n0\r\n\r\nHTTP/1.0 404 No\r\n\r\nto the end", piece,
                 responses) == Found{"200 abc", "404 to the end", "cut"});
}

TEST_CASE("an answer that stops early is never taken for a whole one") {
  CHECK(read_all(kChunked, 4096, responses) == Found{"cut"});
  CHECK(read_all("HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nab", 4096, responses) == Found{"cut"});
  CHECK(read_all("HTTP/1.1 200 OK\r\n", 4096, responses) == Found{"cut"});
}

TEST_CASE("another protocol, or a part without end, is refused") {
  const std::string endless(2 * HttpReader::kMaxHead, '0');
  CHECK(read_all("SSH-2.0", 4096, responses) == Found{"malformed"});
  CHECK(read_all("GET / HTTP/1.1\r\nA: " + endless, 4096, requests) == Found{"malformed"});
  CHECK(read_all(std::string(kChunked) + endless, 65536, responses) == Found{"malformed"});
}

TEST_CASE("a target is decoded once") {
  const auto target = parse_target("http://host/a%20b+c?x=1+%2B%2520&&y&x=[a=b]?#z");
  REQUIRE(target);
  CHECK(target->path == "/a b+c");
  CHECK(target->parameters == Parameters{{"x", "1 +%20"}, {"x", "[a=b]?"}, {"y", ""}});
  for (const char* broken : {"/%", "/%2", "/%2z", "/%-1", "/?a=%g0", "/?%=a"}) CHECK(!parse_target(broken));
}

}  // namespace
}  // namespace kume::net
