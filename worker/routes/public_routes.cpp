#include "routes/public_routes.h"

#include <unistd.h>

#include <charconv>

namespace kume::routes {
namespace {

using http::Reply;
using http::Request;

constexpr std::string_view kBooks =
    R"({"kitaplar":[{"isbn":"978-0262033848","ad":"Algoritmalara Giris","raf":"R-12"}]})";

constexpr std::string_view kBlockingPath = "/uye/dogrula-bloklayan";
constexpr std::string_view kPooledPath = "/uye/dogrula-havuzda";
constexpr const char* kSamplePassword = "parola";
constexpr const char* kSalt = "tuz";
constexpr ScryptCost kCost{.n = 65536, .r = 8, .p = 8};

void send_digest(const Reply& reply, std::string_view key, std::string_view path) {
  reply.send({200, fmt::format(R"({{"ozet":"{}","yol":"{}"}})", key.substr(0, 16), path)});
}

// Holds up the event loop on purpose, to show what that does to a worker's other clients.
void verify_on_the_loop(const Request& /*request*/, const Reply& reply) {
  const auto key = scrypt(kSamplePassword, kSalt, kCost);
  if (!key) return reply.fail(500, "turetme");
  send_digest(reply, *key, kBlockingPath);
}

void append(std::string& text, std::string_view before, uint64_t number) {
  char digits[20];
  text.append(before).append(digits, std::to_chars(digits, std::end(digits), number).ptr - digits);
}

}  // namespace

PublicRoutes::PublicRoutes(Router& router, const Services& services, const Peers& peers)
    : services_(services), peers_(peers), pid_(::getpid()) {
  router.add("GET", "/durum", [this](const Request&, const Reply& reply) { report(reply); });
  router.add("GET", "/odunc", [this](const Request&, const Reply& reply) { lend(reply); });
  router.add("GET", "/kitaplar", [](const Request&, const Reply& reply) { reply.send({200, kBooks}); });
  router.add("GET", kBlockingPath, verify_on_the_loop);
  router.add("GET", kPooledPath, [this](const Request&, const Reply& reply) {
    services_.derive(reply, kSamplePassword, kSalt, kCost,
                     [reply](const std::string& key) { send_digest(reply, key, kPooledPath); });
  });
}

void PublicRoutes::lend(const Reply& reply) {
  services_.query(
      reply, {.kind = store::Operation::Kind::kAdd, .key = "loans", .number = 1},
      [reply, pid = pid_, own = ++loans_](const store::Outcome& total) {
        reply.send({200, fmt::format(R"({{"pid":{},"oduncSayaci":{},"toplam":{}}})", pid, own, total.count)});
      });
}

void PublicRoutes::report(const Reply& reply) {
  status_.clear();
  append(status_, R"({"pid":)", pid_);
  append(status_, R"(,"oduncSayaci":)", loans_);
  status_ += R"(,"isciler":[)";
  for (PeerEntry& entry : peers_.all()) {
    // Its own entry may not have been filled in yet.
    const int32_t pid = &entry == &peers_.self() ? pid_ : peek(entry.pid);
    if (pid > 0) append(status_, status_.back() == '[' ? "" : ",", pid);
  }
  status_ += "]}";
  reply.send({200, status_});
}

}  // namespace kume::routes
