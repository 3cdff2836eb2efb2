#include "routes/holds.h"

#include <algorithm>
#include <cctype>

#include "routes/json.h"

namespace kume::routes {
namespace {

using http::Reply;
using http::Request;
using store::Outcome;
using Kind = store::Operation::Kind;
using Status = Outcome::Status;

constexpr int64_t kMostHolds = 100;  // of one member
constexpr std::string_view kHoldPath = "/rezervasyon/";

// The check digit is not tested, since a library has books that are older than ISBNs.
bool is_isbn(std::string_view text) {
  return text.size() <= 32 && text.find_first_not_of('-') != std::string_view::npos &&
         std::all_of(text.begin(), text.end(), [](unsigned char c) { return std::isalnum(c) || c == '-'; });
}

constexpr Field kIsbn{"isbn", is_isbn, "must be 1 to 32 digits, letters and hyphens"};

// A book is the same however its number is hyphenated.
std::string hold_key(std::string_view isbn) {
  std::string key = "hold:";
  for (const unsigned char c : isbn) {
    if (c != '-') key += static_cast<char>(std::toupper(c));
  }
  return key;
}

// A valid ISBN needs no escaping.
std::string hold_json(std::string_view isbn, store::Lifetime remaining) {
  return fmt::format(R"({{"isbn":"{}","kalanSaniye":{}}})", isbn,
                     std::chrono::ceil<std::chrono::seconds>(remaining).count());
}

}  // namespace

Holds::Holds(Router& router, const Services& services, const Members& members, const Policy& policy)
    : services_(services), lifetime_(std::chrono::ceil<store::Lifetime>(policy.hold_lifetime)) {
  const auto for_members = [this, &members](Action action) {
    return [this, &members, action](const Request& request, const Reply& reply) {
      members.authenticate(request, reply, [this, action, request, reply](const std::string& member) {
        (this->*action)(request, reply, member);
      });
    };
  };
  router.add("POST", "/rezervasyon", for_members(&Holds::reserve));
  router.add("GET", "/rezervasyon", for_members(&Holds::list));
  router.add("DELETE", kHoldPath, for_members(&Holds::release));
}

void Holds::reserve(const Request& request, const Reply& reply, const std::string& member) const {
  const auto fields = read_fields(request, reply, {kIsbn});
  if (!fields) return;
  const std::string& isbn = fields->front();
  services_.query(reply, {Kind::kInsert, hold_key(isbn), isbn, member, kMostHolds, lifetime_},
                  [this, reply, isbn](const Outcome& hold) {
                    if (hold.status == Status::kTaken) return reply.fail(409, "kitap_ayrilmis");
                    if (hold.status == Status::kOverLimit) return reply.fail(403, "cok_rezervasyon");
                    reply.send({201, hold_json(isbn, lifetime_)});
                  });
}

void Holds::list(const Request& /*request*/, const Reply& reply, const std::string& member) const {
  services_.query(reply, {.kind = Kind::kList, .owner = member}, [reply](const Outcome& holds) {
    std::vector<Outcome::Entry> found = holds.found;
    std::sort(found.begin(), found.end(), [](const auto& a, const auto& b) { return a.value < b.value; });
    std::string items;
    for (const auto& hold : found)
      items.append(items.empty() ? "" : ",") += hold_json(hold.value, hold.remaining);
    reply.send({200, R"({"rezervasyonlar":[)" + items + "]}"});
  });
}

void Holds::release(const Request& request, const Reply& reply, const std::string& member) const {
  const std::string isbn = request.path.substr(kHoldPath.size());
  if (!is_isbn(isbn)) return reply.fail(404, "rezervasyon_yok");
  services_.query(reply, {.kind = Kind::kRemove, .key = hold_key(isbn), .owner = member},
                  [reply, isbn](const Outcome& hold) {
                    if (hold.status == Status::kAbsent) return reply.fail(404, "rezervasyon_yok");
                    if (hold.status == Status::kTaken) return reply.fail(403, "baskasinin");
                    reply.send({200, json_object("isbn", isbn)});
                  });
}

}  // namespace kume::routes
